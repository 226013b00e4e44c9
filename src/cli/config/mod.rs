//! The settings. Each field declares one setting: its TOML key, type, default, flag, environment
//! variable and help text.
//!
//! `confique` derives a layer type from each struct, in which every field is optional. clap parses
//! flags and variables into one layer, and the file is parsed into another. Flags override
//! variables, which override the file, which overrides the defaults.

mod args;
mod file;
mod help;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use confique::{Config as _, Layer};
use serde::{Deserialize, Deserializer, de::IgnoredAny};

pub use self::{
    args::{DataDirectoryArgs, ServerLocationArgs, ServerSettingArgs, TokenArgs},
    help::add_defaults_to_help,
};
use super::{UsageError, paths::check_local_path};
use crate::{
    api::{
        auth::{JwtConfig, RateLimitConfig},
        http::{CorsConfig, TrustedProxies},
        tls::TlsConfig,
    },
    domain::{ConfigDuration, RetentionPeriod, cart::MergeStrategy},
    outbox::sinks::SinkConfig,
};

/// All settings. Does not implement `Debug`, because some values are secrets.
#[derive(confique::Config, PartialEq)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct Config {
    /// Other commands share this flag, so it is in [`DataDirectoryArgs`].
    #[config(default = "data", layer_attr(arg(skip)))]
    pub data_dir: PathBuf,

    /// `docket call` shares this flag, so it is in [`ServerLocationArgs`].
    #[config(default = "127.0.0.1:7420", layer_attr(arg(skip)))]
    pub tcp: String,

    /// The address of the HTTP API
    #[config(default = "127.0.0.1:7421")]
    #[config(layer_attr(arg(long, env = "DOCKET_HTTP", value_name = "ADDR")))]
    pub http: String,

    /// Allow plain text on addresses other than loopback, because a proxy terminates TLS
    #[config(default = false)]
    #[config(layer_attr(arg(long, env = "DOCKET_BEHIND_TLS_PROXY", value_name = "BOOL")))]
    #[config(layer_attr(arg(num_args = 0..=1, default_missing_value = "true")))]
    pub behind_tls_proxy: bool,

    /// The networks of proxies whose forwarding headers are trusted, separated by commas
    #[config(default = ["127.0.0.0/8", "::1"])]
    #[config(layer_attr(arg(long, env = "DOCKET_TRUSTED_PROXIES", value_name = "NETWORKS")))]
    pub trusted_proxies: TrustedProxies,

    /// How long after startup the deadlines that were set before it are postponed
    #[config(default = "15s")]
    #[config(layer_attr(arg(long, env = "DOCKET_RESTART_GRACE", value_name = "DURATION")))]
    pub restart_grace: ConfigDuration,

    /// How long a TCP connection may be idle before it is closed
    #[config(default = "5m")]
    #[config(layer_attr(arg(long, env = "DOCKET_IDLE_TIMEOUT", value_name = "DURATION")))]
    pub idle_timeout: ConfigDuration,

    /// How long after its last change a guest's cart expires
    #[config(default = "7d")]
    #[config(layer_attr(arg(long, env = "DOCKET_GUEST_CART_TTL", value_name = "DURATION")))]
    pub guest_cart_ttl: ConfigDuration,

    /// The minimum time for which a cart or a store retains an idempotency key
    #[config(default = "24h")]
    #[config(layer_attr(arg(long, env = "DOCKET_IDEMPOTENCY_KEY_TTL", value_name = "DURATION")))]
    pub idempotency_key_ttl: ConfigDuration,

    /// How a merge resolves a line that is in both carts: sum, guest_wins or member_wins
    #[config(default = "sum")]
    #[config(layer_attr(arg(long, env = "DOCKET_MERGE_STRATEGY", value_name = "STRATEGY")))]
    pub merge_strategy: MergeStrategy,

    #[config(nested, layer_attr(command(flatten)))]
    pub log: LogConfig,

    #[config(nested, layer_attr(command(flatten)))]
    pub archive: ArchiveConfig,

    #[config(nested, layer_attr(command(flatten)))]
    pub tls: TlsConfig,

    #[config(nested, layer_attr(command(flatten)))]
    pub cors: CorsConfig,

    #[config(nested, layer_attr(command(flatten)))]
    pub auth: AuthConfig,

    #[config(nested, layer_attr(command(flatten)))]
    pub limits: RateLimitConfig,

    /// The flag is in [`ServerSettingArgs`], because a clap error would print the secrets in it.
    #[config(default = [], deserialize_with = skip_sinks, layer_attr(arg(skip)))]
    pub sink: Vec<SinkConfig>,
}

/// The `[log]` section.
#[derive(confique::Config, PartialEq)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct LogConfig {
    /// The size of each log segment file
    #[config(default = "64MiB", layer_attr(arg(long = "log-segment-size")))]
    #[config(layer_attr(arg(env = "DOCKET_LOG_SEGMENT_SIZE", value_name = "SIZE")))]
    pub segment_size: ByteSize,

    /// The free disk space below which new orders are refused
    #[config(default = "256MiB", layer_attr(arg(long = "log-reserve")))]
    #[config(layer_attr(arg(env = "DOCKET_LOG_RESERVE", value_name = "SIZE")))]
    pub reserve: ByteSize,

    /// How long the log retains records that no checkpoint or sink needs
    #[config(default = "30d", layer_attr(arg(id = "log-retain", long)))]
    #[config(layer_attr(arg(env = "DOCKET_LOG_RETAIN", value_name = "DURATION")))]
    pub retain: RetentionPeriod,
}

/// The `[archive]` section.
#[derive(confique::Config, PartialEq)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct ArchiveConfig {
    /// How long the archive retains a closed order
    #[config(default = "forever", layer_attr(arg(id = "archive-retain", long)))]
    #[config(layer_attr(arg(env = "DOCKET_ARCHIVE_RETAIN", value_name = "DURATION")))]
    pub retain: RetentionPeriod,
}

/// The `[auth]` section.
#[derive(confique::Config, PartialEq)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct AuthConfig {
    #[config(nested, layer_attr(command(flatten)))]
    pub jwt: JwtConfig,
}

/// Accepts the `sink` key without reading it. [`file::read_layer`] parses the value separately,
/// because the fields of a sink depend on its `kind`.
fn skip_sinks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SinkConfig>, D::Error> {
    IgnoredAny::deserialize(deserializer).map(|IgnoredAny| Vec::new())
}

impl Default for Config {
    fn default() -> Config {
        Config::from_overrides(ConfigLayer::empty())
    }
}

impl Config {
    /// Uses the default value of each setting that `overrides` does not contain.
    pub(super) fn from_overrides(overrides: ConfigLayer) -> Config {
        Config::from_layer(overrides.with_fallback(ConfigLayer::default_values()))
            .expect("every required setting has a default value")
    }

    /// Checks the settings that only a server uses.
    fn validate_server_settings(&self) -> anyhow::Result<()> {
        for (setting_name, path) in [
            ("tls.certificate_file", &self.tls.certificate_file),
            ("tls.key_file", &self.tls.key_file),
            ("auth.jwt.public_key_file", &self.auth.jwt.public_key_file),
            ("auth.jwt.jwks_file", &self.auth.jwt.jwks_file),
        ] {
            if let Some(path) = path {
                check_local_path(setting_name, path)?;
            }
        }
        self.cors.validate().context(UsageError("cors.origins".into()))?;
        let segment_size = self.log.segment_size;
        ensure!(
            (ByteSize::kib(4)..=ByteSize::gib(1)).contains(&segment_size),
            UsageError(format!("log.segment_size is {segment_size}; expected 4KiB to 1GiB"))
        );
        for (setting_name, duration) in [
            ("idle_timeout", &self.idle_timeout),
            ("guest_cart_ttl", &self.guest_cart_ttl),
            ("idempotency_key_ttl", &self.idempotency_key_ttl),
        ] {
            ensure!(
                !duration.to_duration().is_zero(),
                UsageError(format!("{setting_name} must be above zero"))
            );
        }
        Ok(())
    }
}
