//! The operations console: a web page, embedded in the binary, that calls the HTTP API with a token
//! from its user. The files contain no data, so they are served without authentication.

use hyper::{Response, StatusCode, body::Bytes, header};
use iso_currency::{Currency, IntoEnumIterator};

/// Expands to the name and contents of each listed file in `assets/`.
macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("assets/", $name))),)*] };
}

const FILES: &[(&str, &str)] = files!(
    "alerts.js" "api.js" "app.js" "axis.js" "base.css" "board.css" "board.js" "chart.js"
    "command.js" "components.css" "components.js" "connection.js" "dialog.js" "dom.js" "errors.js"
    "feed.js" "format.js" "icon.svg" "index.html" "input_guard.js" "labels.js" "money.js"
    "order.css" "order.js" "order_actions.js" "order_history.js" "order_lines.js" "order_lookup.js"
    "overview.css" "overview.js" "polling.js" "redraw.js" "routes.js" "search.js" "session.js"
    "shell.css" "shell.js" "sinks.js" "store_pause.js" "store_picker.js" "stores.js" "ticket.js"
    "timeline.js"
);

/// Allows only the embedded scripts to run, and allows requests only to this origin.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Returns the URL that opens the console at `origin`, logged in with `token`. The token is in the
/// URL's fragment, which a browser never sends to a server.
pub fn build_login_url(origin: &str, token: &str) -> String {
    let encoded_token = String::from_iter(form_urlencoded::byte_serialize(token.as_bytes()));
    format!("{origin}/console#token={encoded_token}")
}

/// A path under `/console`.
pub enum Route<'a> {
    File {
        name: &'a str,
    },
    CurrencyTable,
    /// `/console/`, where the page's relative URLs would resolve incorrectly.
    TrailingSlash,
}

impl Route<'_> {
    /// Returns `None` if `path` is not under `/console`.
    pub fn from_path(path: &str) -> Option<Route<'_>> {
        match path.strip_prefix("/console")? {
            "" => Some(Route::File { name: "index.html" }),
            "/" => Some(Route::TrailingSlash),
            "/currencies.json" => Some(Route::CurrencyTable),
            subpath => Some(Route::File { name: subpath.strip_prefix('/')? }),
        }
    }

    /// Returns the response to a GET request for this route.
    pub fn build_response(&self) -> Response<Bytes> {
        let builder = Response::builder();
        let result = match self {
            Route::File { name } => match FILES.iter().find(|(file_name, _)| file_name == name) {
                Some((_, contents)) => builder
                    .header(header::CONTENT_TYPE, get_media_type(name))
                    .header(header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY)
                    .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
                    .header(header::REFERRER_POLICY, "no-referrer")
                    .header(header::CACHE_CONTROL, "no-cache")
                    .body(Bytes::from_static(contents.as_bytes())),
                None => builder.status(StatusCode::NOT_FOUND).body(Bytes::new()),
            },
            Route::CurrencyTable => builder
                .header(header::CONTENT_TYPE, "application/json")
                .body(build_currency_table().to_string().into()),
            Route::TrailingSlash => builder
                .status(StatusCode::TEMPORARY_REDIRECT)
                .header(header::LOCATION, "../console")
                .body(Bytes::new()),
        };
        result.expect("the constant headers are valid")
    }
}

fn get_media_type(file_name: &str) -> &'static str {
    match file_name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}

/// Maps each currency code to its ISO 4217 decimal places. A browser's `Intl` data follows local
/// convention instead, and differs for some currencies.
fn build_currency_table() -> serde_json::Value {
    Currency::iter().map(|currency| (currency.code(), currency.exponent().unwrap_or(0))).collect()
}
