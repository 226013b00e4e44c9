//! The client's address, scheme and requested host, as a reverse proxy reports them.
//!
//! Forwarding headers are read only in this module, and only from a trusted peer.

use std::net::{IpAddr, SocketAddr};

use hyper::header;

use super::{request::RequestHead, state::Settings};

/// Returns the last address in `X-Forwarded-For` that is not a trusted proxy.
///
/// Each proxy appends its own peer, so everything before that address is the client's input.
/// If the list ends first, or has an invalid entry, the farthest trusted proxy is returned.
pub fn get_client_address(settings: &Settings, head: &RequestHead) -> IpAddr {
    let mut client_address = head.connection.peer_address;
    if !is_peer_trusted(settings, head) {
        return client_address;
    }
    let header_values = head.parts.headers.get_all("x-forwarded-for").into_iter();
    let entries = header_values
        .rev()
        .flat_map(|value| value.as_bytes().rsplit(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|entry| !entry.is_empty());
    for address in entries.map_while(parse_forwarded_address) {
        client_address = address;
        if !settings.trusted_proxies.contains(address) {
            break;
        }
    }
    client_address
}

/// Returns true if the client used HTTPS, to this server or to a trusted proxy.
pub fn is_client_secure(settings: &Settings, head: &RequestHead) -> bool {
    settings.tls.is_some()
        || settings.behind_tls_proxy
        || find_forwarded_value(settings, head, "proto", "x-forwarded-proto")
            .is_some_and(|scheme| scheme.eq_ignore_ascii_case("https"))
}

/// Returns the host and port that the client addressed.
pub fn get_requested_host<'a>(settings: &Settings, head: &'a RequestHead) -> Option<&'a str> {
    find_forwarded_value(settings, head, "host", "x-forwarded-host")
        .or_else(|| head.get_header(header::HOST))
}

fn is_peer_trusted(settings: &Settings, head: &RequestHead) -> bool {
    settings.behind_tls_proxy || settings.trusted_proxies.contains(head.connection.peer_address)
}

/// Returns the first `parameter_name` in `Forwarded` (RFC 7239), or else the first entry in
/// `fallback_header`. Returns `None` if the peer is not trusted.
fn find_forwarded_value<'a>(
    settings: &Settings,
    head: &'a RequestHead,
    parameter_name: &str,
    fallback_header: &str,
) -> Option<&'a str> {
    if !is_peer_trusted(settings, head) {
        return None;
    }
    let header_values = head.parts.headers.get_all(header::FORWARDED).into_iter();
    header_values
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split([';', ',']))
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, _)| name.trim().eq_ignore_ascii_case(parameter_name))
        .map(|(_, value)| value.trim().trim_matches('"'))
        .or_else(|| head.get_header(fallback_header)?.split(',').next().map(str::trim))
}

/// Parses one `entry` of `X-Forwarded-For`. Some proxies append the port, or put an IPv6 address in
/// brackets.
fn parse_forwarded_address(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?;
    let address = match entry.parse::<SocketAddr>() {
        Ok(socket_address) => socket_address.ip(),
        Err(_) => entry.trim_matches(['[', ']']).parse().ok()?,
    };
    Some(address.to_canonical())
}
