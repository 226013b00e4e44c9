//! Tokens and TLS on both listeners.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    sync::Arc,
};

use crate::harness::*;

#[test]
fn revoking_or_rotating_token_closes_its_connections() {
    let server = TestServer::start_with_store(&[]);
    let mut admin = server.connect();
    for method in ["token.revoke", "token.rotate"] {
        let token_result = admin
            .call_ok("token.create", json!({"name": "till", "role": "terminal", "store_id": "s"}));
        let mut terminal = server.connect_unauthenticated();
        let token = token_result["token"].as_str().unwrap();
        assert_eq!(terminal.call_ok("hello", json!({"token": token}))["store_id"], "s");
        let error_response = terminal.send_and_receive(format!("{}\n", "[".repeat(257 << 10)));
        assert_eq!(error_response["error"]["data"]["limit_bytes"], 256 << 10);
        assert!(is_token_accepted(&server, token));
        admin.call_ok(method, json!({"token_id": token_result["token_id"]}));
        assert!(!is_token_accepted(&server, token));
        assert_eq!(terminal.read_response(), None);
    }
}

#[test]
fn admin_token_in_url_is_rejected() {
    let server = TestServer::start_with_store(&[]);
    let mut admin = server.connect();
    let order_id = admin.call_ok("order.place", build_order("k"))["order_id"].take();
    let token_result = admin.call_ok("token.create", json!({"name": "deputy", "role": "admin"}));
    for token in [&*server.read_admin_token(), token_result["token"].as_str().unwrap()] {
        for resource in ["stores/s", &format!("orders/{}", order_id.as_str().unwrap())] {
            let mut stream = server.connect_http();
            let target = format!("/v1/{resource}/events?access_token={token}");
            write!(stream, "GET {target} HTTP/1.1\r\nHost: docket\r\n\r\n").unwrap();
            // Read only the status line, because an accepted event stream never ends.
            let status_line = BufReader::new(stream).lines().next().unwrap().unwrap();
            assert_eq!(status_line, "HTTP/1.1 401 Unauthorized");
            let response = server.request_http(&format!("GET {target}"), &[], "");
            assert!(response.text.contains("admin role"), "{response:?}");
        }
        assert!(is_token_accepted(&server, token));
    }
}

#[test]
fn both_listeners_require_tls_when_certificate_is_configured() {
    let directory = create_temp_directory();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    let directory = directory.path();
    fs::write(directory.join("chain.pem"), identity.cert.pem()).unwrap();
    fs::write(directory.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    fs::write(
        directory.join("docket.toml"),
        "[tls]\ncertificate_file = 'chain.pem'\nkey_file = 'key.pem'\n",
    )
    .unwrap();
    let process = ServerProcess::start(directory, &[SMALL_SEGMENTS_FLAG, "--config=docket.toml"]);

    let items: Value = (0..5000)
        .map(|index| json!({"sku": index.to_string(), "name": "x".repeat(200), "price": 1}))
        .collect();
    fs::write(directory.join("menu.json"), json!({"menu_id": "m", "items": items}).to_string())
        .unwrap();
    let run_call = |arguments: &[&str]| {
        run_docket(directory, &[&["call", "--tcp", &process.tcp_address], arguments].concat())
    };
    assert_exit_status(run_call(&["--config=docket.toml", "menu.put", "@menu.json"]), 0);
    assert!(
        assert_exit_status(
            run_call(&["--tls-ca-file=chain.pem", "menu.get", r#"{"menu_id": "m"}"#]),
            0
        )
        .contains("\"4999\"")
    );
    assert_exit_status(run_call(&["store.list"]), 1);
    assert!(
        !run_call(&["--tls", "store.list"]).status.success(),
        "the system's root store must not trust a self-signed certificate"
    );

    let client_config = Arc::new(
        docket::api::tls::build_client_config(Some(&directory.join("chain.pem"))).unwrap(),
    );
    let connection =
        rustls::ClientConnection::new(client_config, "127.0.0.1".try_into().unwrap()).unwrap();
    let stream =
        rustls::StreamOwned::new(connection, TcpStream::connect(&process.http_address).unwrap());
    assert!(
        send_http_request(stream, "GET /v1/carts/me", &[], "")
            .get_header("set-cookie")
            .unwrap()
            .contains("Secure")
    );
}
