//! The registry of sink kinds.

use serde::{Deserialize, Deserializer};

use super::{delivery::Delivery, settings::StartPosition};

/// Defines [`Kind`] and [`KindConfig`] from module names, which are also the values of the `kind`
/// setting. Each module exports `DEFAULT_START` and a `Config` with a `build_delivery` method.
macro_rules! define_kinds {
    ($($module:ident),*) => {
        /// The `kind` setting.
        #[derive(Deserialize)]
        #[allow(non_camel_case_types, reason = "each variant is named after its module")]
        pub enum Kind {
            $($module,)*
        }

        /// The kind-specific settings of a sink.
        #[derive(PartialEq, strum::IntoStaticStr)]
        #[allow(non_camel_case_types, reason = "each variant is named after its module")]
        pub enum KindConfig {
            $($module(super::$module::Config),)*
        }

        impl KindConfig {
            pub fn parse_settings<'de, D: Deserializer<'de>>(
                kind: Kind,
                settings: D,
            ) -> Result<KindConfig, D::Error> {
                match kind {
                    $(Kind::$module => Deserialize::deserialize(settings).map(KindConfig::$module),)*
                }
            }

            pub fn get_default_start(&self) -> StartPosition {
                match self {
                    $(KindConfig::$module(_) => super::$module::DEFAULT_START,)*
                }
            }

            pub fn build_delivery(&self) -> anyhow::Result<Box<dyn Delivery>> {
                match self {
                    $(KindConfig::$module(config) => Ok(Box::new(config.build_delivery()?)),)*
                }
            }
        }
    };
}

define_kinds!(redis, webhook);
