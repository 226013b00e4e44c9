//! Each message limit, at its value and one above it, over TCP and HTTP.

use std::io::Write;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

use crate::harness::*;

fn pad_with_spaces(text: &str, bytes: usize) -> String {
    format!("{}{text}", " ".repeat(bytes - text.len()))
}

#[test]
fn message_size_limit_depends_on_role_and_is_exact() {
    let server = TestServer::start_with_store(&[]);
    let terminal_token = server.create_token("terminal")["token"].as_str().unwrap().to_string();
    for (token, limit) in [(server.read_admin_token(), 4 << 20), (terminal_token, 256 << 10)] {
        let mut client = server.connect_unauthenticated();
        let authorization = format_bearer_header(&token);
        let hello = format_request(1, "hello", json!({"token": token}));
        let resume = format_request(1, "store.resume", json!({"store_id": "s"}));
        for (call, limit) in [(hello, 8 << 10), (resume, limit)] {
            let mut send =
                |bytes| client.send_and_receive(pad_with_spaces(call.trim_end(), bytes) + "\r\n");
            let expected_error = json!({"code": "too_large", "limit_bytes": limit});
            assert_eq!(send(limit + 1)["error"]["data"], expected_error);
            assert!(send(limit)["result"].is_object());
        }
        let route = "POST /v1/stores/s/resume";
        for (bytes, status) in [(limit + 1, 413), (limit, 200)] {
            let body = pad_with_spaces("{}", bytes);
            assert_eq!(server.request_http(route, &[&authorization], &body).status, status);

            let mut stream = server.connect_http();
            let head = format!("{route} HTTP/1.1\r\nHost: docket\r\n{authorization}\r\n");
            let framing_headers = "Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
            write!(stream, "{head}{framing_headers}{bytes:x}\r\n{body}\r\n0\r\n\r\n").unwrap();
            assert_eq!(read_http_response(stream).status, status, "with chunked encoding");
        }
    }
}

#[test]
fn field_at_limit_is_accepted_and_field_over_limit_is_named_in_error() {
    fn build_text(bytes: usize) -> Value {
        "x".repeat(bytes).into()
    }
    fn build_lines(field: &str, value: Value) -> Value {
        let mut line = json!({"sku": "bun", "quantity": 1});
        line[field] = value;
        json!([line])
    }
    type BuildValue = fn(usize) -> Value;
    let limits: [(&str, usize, BuildValue); 13] = [
        ("customer_id", 128, build_text),
        ("external_id", 128, build_text),
        ("idempotency_key", 255, build_text),
        ("note", 1000, build_text),
        ("lines[0].note", 1000, |size| build_lines("note", build_text(size))),
        ("lines[0].quantity", 99, |size| build_lines("quantity", size.into())),
        ("lines[0].options", 100, |size| build_lines("options", json!(vec!["o"; size]))),
        ("lines", 200, |size| json!(vec![json!({"sku": "bun", "quantity": 1}); size])),
        ("fees", 20, |size| json!(vec![json!({"name": "F", "amount": 1}); size])),
        ("fees[0].name", 256, |size| json!([{"name": build_text(size), "amount": 1}])),
        ("metadata", 4096, |size| json!({"a": build_text(size - r#"{"a":""}"#.len())})),
        ("metadata", 127, |size| (0..size).fold(json!(1), |inner, _| json!({"a": inner}))),
        ("expected_total", (1 << 53) - 1, Value::from),
    ];
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let admin = format_bearer_header(&server.read_admin_token());
    let options = json!([{"id": "o", "name": "O", "price": 0}]);
    let group = json!({"id": "g", "name": "G", "min": 0, "max": 200, "options": options});
    let item = json!({"sku": "bun", "name": "Bun", "price": 1, "option_groups": [group]});
    client.call_ok("menu.put", json!({"menu_id": "m", "items": [item]}));
    for (key, (path, limit, build_value)) in limits.into_iter().enumerate() {
        let [at_limit, over_limit] = [limit, limit + 1].map(|size| {
            let mut order = build_order(key);
            order[path.split('[').next().unwrap()] = build_value(size);
            order
        });
        let post_order =
            |order: &Value| server.request_http("POST /v1/orders", &[&admin], &order.to_string());
        let tcp_error = client.call("order.place", over_limit.clone())["error"]["data"].take();
        for error in [tcp_error, post_order(&over_limit).body] {
            assert_eq!([&error["code"], &error["path"]], ["invalid_request", path]);
        }
        assert_eq!(post_order(&at_limit).status, 201, "{path}");
        assert_eq!(client.call_ok("order.place", at_limit)["replayed"], true);
    }
    assert_eq!(server.request_http("GET /v1/orders", &[&admin], "").status, 200);
    run_docket_expecting(server.directory.path(), &["wal", "dump", "--json"], 0);
}

#[test]
fn oversized_metadata_is_rejected_without_being_parsed() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let initial_bytes = server.process.get_resident_bytes();
    let metadata = format!(r#""metadata":{{"a":[{}1]}},"lines""#, "1,".repeat(2_000_000));
    let response = client.send_and_receive(
        format_request(1, "order.place", build_order("k")).replace(r#""lines""#, &metadata),
    );
    assert_eq!(response["error"]["data"]["path"], "metadata");
    assert!(server.process.get_resident_bytes() < initial_bytes + (64 << 20));
}

#[test]
fn minimum_and_maximum_cursors_return_a_page() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    client.place_paid_order(build_order("k"));
    for (number, time, expected_count) in
        [(i64::MIN, "-009999-01-02T01:59:59Z", 0), (i64::MAX, "9999-12-30T22:00:00Z", 1)]
    {
        let build_params =
            |position: Value| json!({"cursor": BASE64.encode(json!([position]).to_string())});
        let orders = client.call_ok("order.list", build_params(json!(number)))["orders"].take();
        assert_eq!(orders.as_array().unwrap().len(), expected_count);
        assert_eq!(
            client.call_ok("ledger.list", build_params(json!([time, "s", number])))["entries"],
            json!([])
        );
    }
}
