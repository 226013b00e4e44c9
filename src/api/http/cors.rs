//! The `cors` setting, and the CORS policy that it configures.

use std::time::Duration;

use anyhow::ensure;
use hyper::header::{self, HeaderValue};
use reqwest::Url;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

/// How long a browser may cache the response to a preflight request.
const PREFLIGHT_MAX_AGE: Duration = Duration::from_hours(1);

// The `[cors]` settings. The field's doc comment is its help text.
#[derive(Clone, PartialEq, confique::Config)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct CorsConfig {
    /// The origins whose pages may call the API, separated by commas
    #[config(default = [], layer_attr(arg(long = "cors-origins", value_delimiter = ',')))]
    #[config(layer_attr(arg(env = "DOCKET_CORS_ORIGINS", value_name = "ORIGINS")))]
    pub origins: Vec<String>,
}

impl CorsConfig {
    /// Fails if an origin is not in the form that browsers send, because it would never match.
    pub fn validate(&self) -> anyhow::Result<()> {
        for origin in &self.origins {
            ensure!(
                normalize_origin(origin).as_ref() == Some(origin) && !origin.contains('*'),
                "{origin:?} is not an origin as browsers send it, such as \"https://order.example.com\""
            );
        }
        Ok(())
    }

    /// Returns the middleware for a validated configuration, or `None` if there are no origins.
    pub(super) fn build_layer(&self) -> Option<CorsLayer> {
        if self.origins.is_empty() {
            return None;
        }
        let origins = self.origins.iter().map(|origin| {
            HeaderValue::from_str(origin).expect("a validated origin is a valid header value")
        });
        let layer = CorsLayer::new()
            .allow_origin(AllowOrigin::list(origins))
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .allow_credentials(true)
            .expose_headers([header::RETRY_AFTER, header::LOCATION])
            .max_age(PREFLIGHT_MAX_AGE);
        Some(layer)
    }
}

/// Returns the `Origin` header that a page at `url` sends, or `None` if `url` is invalid.
fn normalize_origin(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let port_suffix = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{}{port_suffix}", url.scheme(), url.host_str()?))
}
