//! Trust in forwarding headers. The peer address is always 127.0.0.1.

use std::fs;

use crate::harness::*;

const ONE_GUEST_PER_ADDRESS: &str = "--limits-new-guests-per-minute=1";

/// Requests a new guest, with one `X-Forwarded-For` header for each of `header_values`.
fn create_guest(server: &TestServer, header_values: &[&str]) -> u16 {
    let headers =
        Vec::from_iter(header_values.iter().map(|value| format!("X-Forwarded-For: {value}")));
    server
        .request_http("GET /v1/carts/me", &Vec::from_iter(headers.iter().map(String::as_str)), "")
        .status
}

#[test]
fn guests_behind_trusted_proxies_have_separate_limits() {
    let config_directory = create_temp_directory();
    let config_file = config_directory.path().join("docket.toml");
    fs::write(&config_file, "trusted_proxies = ['127.0.0.1', '10.0.0.0/8']").unwrap();
    let config_flag = format!("--config={}", config_file.display());
    for (flags, appended_entries) in [
        (&[][..], ""),
        (&[&*config_flag], ", 10.1.2.3"),
        (&["--trusted-proxies=127.0.0.0/8, fd00::/8"], ", fd00::1, 127.0.0.2"),
        (&["--behind-tls-proxy", "--trusted-proxies=10.0.0.0/8"], ", 10.1.2.3"),
    ] {
        let server = TestServer::start_with_store(flags);
        for index in 0..70 {
            let header_value = format!("192.0.2.{index}{appended_entries}");
            assert_eq!(create_guest(&server, &[&header_value]), 200, "{flags:?}: {header_value}");
        }
    }
}

#[test]
fn client_address_is_last_entry_that_is_not_a_trusted_proxy() {
    let server = TestServer::start_with_store(&[
        ONE_GUEST_PER_ADDRESS,
        "--trusted-proxies=127.0.0.1,10.0.0.0/8",
    ]);
    assert_eq!(create_guest(&server, &["192.0.2.1"]), 200);
    for header_values in [
        &["192.0.2.2, 192.0.2.1"][..],
        &["10.0.0.9, 192.0.2.1, 10.0.0.1"],
        &["192.0.2.3", "192.0.2.1", "10.0.0.1"],
        &["서울, 192.0.2.1:5000,, [::ffff:10.0.0.1]"],
    ] {
        assert_eq!(create_guest(&server, header_values), 429, "{header_values:?}");
    }
    // Entries before an invalid one are ignored, so both requests count against the proxy's
    // address.
    assert_eq!(create_guest(&server, &["192.0.2.4, unknown, 10.0.0.1"]), 200);
    assert_eq!(create_guest(&server, &["192.0.2.5, unknown, 10.0.0.1"]), 429);
}

#[test]
fn cookie_is_secure_if_trusted_proxy_reports_https() {
    let server = TestServer::start_with_store(&[]);
    for (header, expected) in [
        ("X-Forwarded-Proto: https", true),
        ("X-Forwarded-Proto: HTTPS, http", true),
        ("Forwarded: for=192.0.2.1;proto=https", true),
        ("X-Forwarded-Proto: http", false),
        ("X-Forwarded-For: 192.0.2.1", false),
    ] {
        let response = server.request_http("GET /v1/carts/me", &[header], "");
        assert_eq!(
            response.get_header("set-cookie").unwrap().contains("Secure"),
            expected,
            "{header}"
        );
    }
}

#[test]
fn forwarding_headers_from_untrusted_peer_are_ignored() {
    for (trusted_proxies, is_trusted) in [("127.0.0.1", true), ("10.0.0.0/8", false), ("", false)] {
        let directory = create_temp_directory();
        let mut serve = create_command(DOCKET_BINARY, directory.path());
        serve.args(["serve", SMALL_SEGMENTS_FLAG, ONE_GUEST_PER_ADDRESS]).args(ANY_PORT_FLAGS);
        let process = ServerProcess::spawn(serve.env("DOCKET_TRUSTED_PROXIES", trusted_proxies));
        let server = TestServer { process, directory, flags: Vec::new() }.with_store();

        let guest = server.request_http("GET /v1/carts/me", &["X-Forwarded-Proto: https"], "");
        assert_eq!(guest.get_header("set-cookie").unwrap().contains("Secure"), is_trusted);
        assert_eq!(create_guest(&server, &["192.0.2.1"]), if is_trusted { 200 } else { 429 });
        let headers = [
            &guest.format_cookie_header(),
            "Idempotency-Key: k",
            "Origin: https://order.example.com",
            "X-Forwarded-Host: order.example.com",
        ];
        let body = json!({"store_id": "s", "sku": "bun", "quantity": 1}).to_string();
        let response = server.request_http("POST /v1/carts/me/lines", &headers, &body);
        assert_eq!(response.status, if is_trusted { 200 } else { 403 }, "{response:?}");
    }
}
