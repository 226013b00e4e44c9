//! The cookie that holds a guest's credential, and its protection against cross-site requests.

use cookie::{Cookie, SameSite, time::Duration};
use hyper::header::{self, HeaderValue};

use super::{forwarding, request::RequestHead, state::Settings};

pub const GUEST_COOKIE_NAME: &str = "docket_guest";
/// The maximum that browsers allow. The cookie outlives the cart, as it also gives access to orders.
const MAX_AGE: Duration = Duration::days(400);
const FETCH_SITE_HEADER: &str = "sec-fetch-site";

/// Returns the value of every guest cookie in `head`.
pub fn list_credentials(head: &RequestHead) -> impl Iterator<Item = String> {
    let header_values = head.parts.headers.get_all(header::COOKIE).into_iter();
    header_values
        // The header also has the cookies of other services, in any encoding.
        .map(|value| String::from_utf8_lossy(value.as_bytes()))
        .flat_map(Cookie::split_parse)
        .flatten()
        .filter(|cookie| cookie.name() == GUEST_COOKIE_NAME)
        .map(|cookie| cookie.value().to_string())
}

/// Returns the `Set-Cookie` value that stores `credential`, for the response to `head`.
pub fn build_cookie(settings: &Settings, head: &RequestHead, credential: &str) -> HeaderValue {
    format_cookie(settings, head, credential, MAX_AGE)
}

/// Returns the `Set-Cookie` value that deletes the cookie, for the response to `head`.
pub fn build_removal_cookie(settings: &Settings, head: &RequestHead) -> HeaderValue {
    format_cookie(settings, head, "", Duration::ZERO)
}

fn format_cookie(
    settings: &Settings,
    head: &RequestHead,
    value: &str,
    max_age: Duration,
) -> HeaderValue {
    let is_secure = forwarding::is_client_secure(settings, head);
    // A CORS origin may be another site, and browsers accept `SameSite=None` only with `Secure`.
    let allows_cross_site = is_secure && !settings.cors.origins.is_empty();
    let cookie = Cookie::build((GUEST_COOKIE_NAME, value))
        .path("/")
        .http_only(true)
        .secure(is_secure)
        .max_age(max_age)
        .same_site(if allows_cross_site { SameSite::None } else { SameSite::Lax });
    cookie.to_string().try_into().expect("a guest credential is ASCII")
}

/// Returns true if a browser sent `head` from a page whose origin is neither this server's nor in
/// `cors.origins`.
pub fn is_cross_site(settings: &Settings, head: &RequestHead) -> bool {
    let origin = head.get_header(header::ORIGIN).unwrap_or_default();
    let is_same_origin = match head.get_header(FETCH_SITE_HEADER) {
        Some(fetch_site) => matches!(fetch_site, "same-origin" | "none"),
        // Browsers send at least one of the two headers with every write.
        None if !head.has_header(header::ORIGIN) => return false,
        None => origin.split_once("://").is_some_and(|(_, origin_host)| {
            forwarding::get_requested_host(settings, head) == Some(origin_host)
        }),
    };
    !is_same_origin && !settings.cors.origins.iter().any(|allowed_origin| allowed_origin == origin)
}
