//! The REST interface, including cookies, CORS and HTTP framing.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::Shutdown,
    thread::sleep,
    time::{Duration, Instant},
};

use docket::api::{COMMANDS, Command};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::harness::*;

const BUN_LINE: &str = r#"{"store_id": "s", "sku": "bun", "quantity": 1}"#;

/// Calls `method` on its REST route. The idempotency key and the path fields are moved out of the
/// body. Returns the result, or the error without its RFC 9457 fields.
fn call_over_http(server: &TestServer, method: &str, mut params: Value) -> Value {
    let command = Command::find_by_name(method).unwrap();
    let mut route = format!("{} {}", command.http_method, command.path);
    let fields = params.as_object_mut().unwrap();
    for field in command.list_path_fields() {
        let value = fields.remove(field).unwrap();
        let text = value.as_str().map_or(value.to_string(), String::from);
        route = route.replace(
            &format!("{{{field}}}"),
            &utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string(),
        );
    }
    let key_header = match fields.remove("idempotency_key") {
        Some(key) => format!("Idempotency-Key: {}", key.as_str().unwrap()),
        None => "X-Unused: unused".into(),
    };
    let body = if fields.is_empty() { String::new() } else { params.to_string() };
    let mut response = server.request_http(
        &route,
        &[&format_bearer_header(&server.read_admin_token()), &key_header],
        &body,
    );
    if response.status >= 400 {
        let problem = response.body.as_object_mut().unwrap();
        problem.retain(|name, _| !["type", "title", "status", "detail"].contains(&name.as_str()));
    }
    response.body
}

/// Calls every non-streaming command through `send`, including some calls that fail. Returns the
/// results, with the fields that differ between servers masked.
fn run_scenario(mut send: impl FnMut(&str, Value) -> Value) -> Vec<Value> {
    fn mask_variable_fields(value: &mut Value) {
        let is_variable = |name: &str| {
            [
                "order_id",
                "refund_id",
                "subject",
                "token_id",
                "token",
                "deadline",
                "at",
                "business_day",
                "slots",
                "now",
                "since",
                "series",
                "stored",
                "records_since_checkpoint",
            ]
            .contains(&name)
                || ["_at", "_seconds", "_lookups"].iter().any(|suffix| name.ends_with(suffix))
        };
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| {
                if is_variable(name) {
                    *field = json!(field.is_null())
                } else {
                    mask_variable_fields(field)
                }
            }),
            Value::Array(values) => values.iter_mut().for_each(mask_variable_fields),
            _ => {}
        }
    }
    let script = "menu.put menu.get store.put store.get store.list store.menu store.slots stock.set stock.adjust
        item.suspend order.place item.resume store.pause order.place store.resume token.create token.create token.list
        token.rotate token.revoke cart.add cart.set cart.merge cart.get cart.checkout order.accept payment.begin
        payment.approve order.accept order.start order.ready order.pickup refund.request refund.fail refund.complete refund.record
        order.get cart.add cart.clear cart.move order.place payment.decline order.cancel order.place payment.approve
        order.reject order.fail order.no_show stock.get alert.list alert.clear sink.list sink.retry sink.discard order.list ledger.list restore.release
        stats.get caller.get";
    let methods: BTreeSet<_> = script.split_whitespace().collect();
    assert_eq!(
        methods,
        COMMANDS
            .iter()
            .filter(|command| !command.is_streaming)
            .map(|command| command.name)
            .collect()
    );
    let mut ids = json!({});
    let mut results = Vec::new();
    for (index, method) in script.split_whitespace().enumerate() {
        let command = Command::find_by_name(method).unwrap();
        let mut params: Value =
            serde_json::from_str(&command.example.replace("gangnam", "강남/1 %2F+?")).unwrap();
        for (name, id) in
            ids.as_object().unwrap().iter().filter(|(name, _)| command.example.contains(*name))
        {
            params[name] = id.clone();
        }
        if command.http_method != "GET" {
            params["idempotency_key"] = index.to_string().into();
        }
        let mut result = send(method, params);
        for name in ["order_id", "refund_id", "token_id"] {
            if let Some(id) = result.pointer("/orders/0").unwrap_or(&result).get(name) {
                ids[name] = id.clone();
            }
        }
        mask_variable_fields(&mut result);
        results.push(result);
    }
    results
}

#[test]
fn scenario_has_same_results_over_tcp_and_http() {
    let tcp_server = TestServer::start_with_store(&[]);
    let http_server = TestServer::start_with_store(&[]);
    let mut client = tcp_server.connect();
    let expected = run_scenario(|method, params| {
        let response = client.call(method, params);
        response.get("result").unwrap_or(&response["error"]["data"]).clone()
    });
    let error_codes: Vec<_> =
        expected.iter().filter_map(|result| result["code"].as_str()).collect();
    let invalid_transition = "invalid_transition";
    let initial_codes = ["item_unavailable", "store_paused", "name_taken"];
    let not_found = "not_found";
    assert_eq!(
        error_codes,
        [
            &initial_codes[..],
            &[invalid_transition, "refund_conflict", not_found],
            &[invalid_transition; 3],
            &[not_found; 4]
        ]
        .concat()
    );
    assert_eq!(
        run_scenario(|method, params| call_over_http(&http_server, method, params)),
        expected
    );
}

#[test]
fn idempotency_key_is_shared_between_tcp_and_http() {
    let server = TestServer::start_with_store(&[]);
    let admin = format_bearer_header(&server.read_admin_token());
    let first_response = server.connect().call_ok("order.place", build_order("k"));
    let retry = server.request_http(
        "POST /v1/orders",
        &[&admin, "Idempotency-Key: \"k\""],
        &build_order("k").to_string(),
    );
    assert_eq!(
        (retry.status, &retry.body["order_id"], &retry.body["replayed"]),
        (201, &first_response["order_id"], &json!(true))
    );
    assert_eq!(
        server
            .request_http(&format!("GET {}", retry.get_header("location").unwrap()), &[&admin], "")
            .body["version"],
        1
    );
}

#[test]
fn each_error_is_problem_json_with_matching_status() {
    let server = TestServer::start_with_store(&[]);
    let admin = &*format_bearer_header(&server.read_admin_token());
    let key = "Idempotency-Key: k";
    let viewer = format_bearer_header(
        server.connect().call_ok("token.create", json!({"name": "v", "role": "viewer"}))["token"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(
        server
            .request_http(
                "POST /v1/carts/user:u/lines",
                &[admin, key],
                &format!("\u{feff}{BUN_LINE}\r\n")
            )
            .status,
        200
    );
    let add_line_route = "POST /v1/carts/user:u/lines";
    let oversized_body = " ".repeat(257 << 10);
    for (route, headers, body, status, code, path) in [
        (add_line_route, &[admin][..], BUN_LINE, 400, "invalid_request", Some("idempotency_key")),
        (add_line_route, &[admin, key], "sku=bun", 400, "invalid_request", Some("")),
        (add_line_route, &[admin, key], "[]", 400, "invalid_request", Some("")),
        (
            add_line_route,
            &[admin, key],
            r#"{"cart_id": "user:v"}"#,
            400,
            "invalid_request",
            Some("cart_id"),
        ),
        (
            add_line_route,
            &[admin, key],
            r#"{"sku": "a", "sku": "b"}"#,
            400,
            "invalid_request",
            Some("sku"),
        ),
        (
            "PATCH /v1/carts/user:u/lines/one",
            &[admin],
            r#"{"quantity": 1}"#,
            400,
            "invalid_request",
            Some("line_id"),
        ),
        ("GET /v1/stores/%ff", &[admin], "", 400, "invalid_request", Some("store_id")),
        ("GET /v1/stores/s/slots?form=2027", &[admin], "", 400, "invalid_request", Some("form")),
        ("GET /v1/stores", &[], "", 401, "unauthenticated", None),
        ("GET /v1/carts/me", &["Authorization: Bearer guess"], "", 401, "unauthenticated", None),
        ("GET /v1/tokens", &[&viewer], "", 403, "forbidden", None),
        ("GET /v1/stores/none", &[admin], "", 404, "not_found", None),
        ("GET /v2/stores", &[admin], "", 404, "not_found", None),
        ("DELETE /v1/stores/s", &[admin], "", 405, "invalid_request", Some("")),
        ("POST /v1/carts/user:v/checkout", &[admin, key], "", 409, "cart_empty", None),
        (add_line_route, &[&viewer], &oversized_body, 413, "too_large", None),
        ("DELETE /v1/carts/user:u", &[admin, key], "", 422, "idempotency_conflict", None),
    ] {
        let response = server.request_http(route, headers, body);
        let problem = &response.body;
        assert_eq!(
            json!([response.status, problem["status"], problem["code"], problem["path"]]),
            json!([status, status, code, path]),
            "{route}: {problem}"
        );
        assert_eq!(response.get_header("content-type"), Some("application/problem+json"));
    }
}

#[test]
fn declared_but_unsent_bodies_reserve_no_buffer_space() {
    let server = TestServer::start_with_store(&[]);
    let admin = format_bearer_header(&server.read_admin_token());
    let send_head_only = |_| {
        let mut stream = server.connect_http();
        let length = 4 << 20;
        write!(stream, "PUT /v1/menus/m HTTP/1.1\r\nHost: docket\r\n{admin}\r\nContent-Length: {length}\r\n\r\n").unwrap();
        stream
    };
    let _streams: Vec<_> = (0..20).map(send_head_only).collect();
    assert_eq!(
        server.request_http("POST /v1/stores/s/resume", &[&admin], &" ".repeat(4 << 20)).status,
        200
    );
}

#[test]
fn guest_fills_cart_logs_in_checks_out_and_reads_order() {
    let server = TestServer::start_with_store(&[JWT_SECRET_FLAG]);
    let first_response = server.request_http("GET /v1/carts/me", &[], "");
    assert!(
        ["HttpOnly", "SameSite=Lax"]
            .iter()
            .all(|attribute| first_response.get_header("set-cookie").unwrap().contains(attribute)),
        "{first_response:?}"
    );
    assert_eq!(first_response.get_header("cache-control"), Some("no-store"));
    let cookie = &*first_response.format_cookie_header();
    let member_header = &*format_bearer_header(&sign_hs256_jwt(JWT_SECRET.as_bytes(), json!({})));
    let bulk_line = BUN_LINE.replace('1', "50");
    assert_eq!(
        server
            .request_http("POST /v1/carts/me/lines", &[cookie, "Idempotency-Key: a"], &bulk_line)
            .body["cart_id"],
        first_response.body["cart_id"]
    );
    server.request_http(
        "POST /v1/carts/me/lines",
        &[member_header, "Idempotency-Key: a"],
        &bulk_line,
    );

    let forged_cookie =
        cookie.replacen(&first_response.body["cart_id"].as_str().unwrap()[6..14], "00000000", 1);
    assert_eq!(server.request_http("DELETE /v1/carts/me", &[&forged_cookie], "").status, 401);
    assert_eq!(
        server
            .request_http(
                "POST /v1/carts/me/merge",
                &[member_header],
                &json!({"from": first_response.body["cart_id"]}).to_string()
            )
            .status,
        403
    );

    let merged_cart = server.request_http("GET /v1/carts/me", &[member_header, cookie], "").body;
    assert_eq!(
        json!([
            merged_cart["cart_id"],
            merged_cart["lines"][0]["quantity"],
            merged_cart["adjustments"][0]["kind"]
        ]),
        json!(["user:u", 99, "capped"])
    );
    assert_eq!(server.request_http("GET /v1/carts/me", &[cookie], "").body["lines"], json!([]));
    let placed_order = server
        .request_http(
            "POST /v1/carts/me/checkout",
            &[member_header, cookie, "Idempotency-Key: b"],
            "",
        )
        .body;
    let order_route =
        format!("GET /v1/orders/{}", placed_order["orders"][0]["order_id"].as_str().unwrap());
    assert_eq!(server.request_http(&order_route, &[member_header], "").body["customer_id"], "u");
    let server = server.kill_and_restart();
    assert_eq!(
        server.request_http(&order_route, &[cookie], "").status,
        404,
        "after a restart, the guest cookie must be valid but have no access to the member's order"
    );
}

#[test]
fn only_allowed_origins_may_read_or_write_with_cookie() {
    let server = TestServer::start_with_store(&["--cors-origins=https://order.example.com"]);
    let cookie = &*server.request_http("GET /v1/carts/me", &[], "").format_cookie_header();
    let allowed_origin = "Origin: https://order.example.com";
    let other_origin = "Origin: https://other.example.com";
    for (headers, status, is_readable) in [
        (&[allowed_origin, "Sec-Fetch-Site: cross-site"][..], 200, true),
        (&["Origin: http://docket"], 200, false),
        (&["Origin: https://behind.example.com", "Sec-Fetch-Site: same-origin"], 200, false),
        (&[], 200, false),
        (&[other_origin], 403, false),
        (&[other_origin, "X-Forwarded-Host: docket"], 403, false),
        (&["Origin: null"], 403, false),
        (&["Sec-Fetch-Site: same-site"], 403, false),
    ] {
        let response = server.request_http(
            "POST /v1/carts/me/lines",
            &[headers, &[cookie, "Idempotency-Key: k"]].concat(),
            BUN_LINE,
        );
        assert_eq!(
            (response.status, response.get_header("access-control-allow-origin").is_some()),
            (status, is_readable),
            "{headers:?}"
        );
    }
    let preflight_headers = [
        "Access-Control-Request-Method: POST",
        "Access-Control-Request-Headers: authorization,idempotency-key",
    ];
    let send_preflight = |origin| {
        server.request_http(
            "OPTIONS /v1/orders",
            &[origin, preflight_headers[0], preflight_headers[1]],
            "",
        )
    };
    assert_eq!(
        send_preflight(allowed_origin).get_header("access-control-allow-credentials"),
        Some("true")
    );
    assert_eq!(send_preflight(other_origin).get_header("access-control-allow-origin"), None);
    assert_eq!(
        server.request_http("OPTIONS /v1/orders", &[allowed_origin], "").status,
        405,
        "not a preflight"
    );
}

#[test]
fn customers_and_new_guests_are_rate_limited_and_staff_are_not() {
    for is_proxied in [false, true] {
        let flags = [
            "--limits-calls-per-minute=3",
            "--limits-new-guests-per-minute=2",
            "--trusted-proxies=",
            &format!("--behind-tls-proxy={is_proxied}"),
        ];
        let server = TestServer::start_with_store(&flags);
        let create_guest = |forwarded_for: &str| {
            server.request_http(
                "GET /v1/carts/me",
                &[&format!("X-Forwarded-For: {forwarded_for}")],
                "",
            )
        };
        let first_response = create_guest("192.0.2.1");
        assert_eq!(first_response.get_header("set-cookie").unwrap().contains("Secure"), is_proxied);
        let statuses = ["192.0.2.1", "192.0.2.9, 192.0.2.1", "192.0.2.2"]
            .map(|forwarded_for| create_guest(forwarded_for).status);
        assert_eq!(statuses, [200, 429, if is_proxied { 200 } else { 429 }]);

        let send_four_requests = |credential: &str| {
            [(); 4].map(|()| server.request_http("GET /v1/stores", &[credential], ""))
        };
        let guest_responses = send_four_requests(&first_response.format_cookie_header());
        assert_eq!(
            guest_responses.each_ref().map(|response| response.status),
            [200, 200, 429, 429]
        );
        assert!((1..=21).contains(
            &guest_responses[3].get_header("retry-after").unwrap().parse::<u32>().unwrap()
        ));
        assert_eq!(
            send_four_requests(&format_bearer_header(&server.read_admin_token()))
                .map(|response| response.status),
            [200; 4]
        );
    }
}

#[test]
fn schemathesis_finds_no_server_error_or_schema_violation() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    // Existing resources let Schemathesis exercise more than `not_found` responses.
    let call_example = |method| {
        let command = Command::find_by_name(method).unwrap();
        let mut params: Value = serde_json::from_str(command.example).unwrap();
        params["idempotency_key"] = method.into();
        client.call_ok(method, params)
    };
    let results =
        ["menu.put", "store.put", "stock.set", "cart.add", "order.place"].map(call_example);
    let order_id = &results[4]["order_id"];
    let config = format!(
        "[parameters]\n'path.order_id' = {order_id}\n'path.cart_id' = 'user:1042'\n\
         'path.store_id' = 'gangnam'\n'path.line_id' = 1\n'path.sku' = 'latte'\n"
    );
    std::fs::write(server.directory.path().join("schemathesis.toml"), config).unwrap();
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut schemathesis = create_tool_command("schemathesis", server.directory.path());
    schemathesis.args([
        "run",
        &format!("http://{}/openapi.json", server.process.http_address),
        "--header",
        &format_bearer_header(&server.read_admin_token()),
    ]);
    schemathesis.args([
        "--checks",
        checks,
        "--seed=1",
        "--max-examples=10",
        "--phases=examples,fuzzing",
        "--no-color",
        // Event streams never end.
        "--exclude-path-regex=/events$",
    ]);
    let output = schemathesis.env("NO_PROXY", "127.0.0.1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success()
            && report.contains(&format!(
                "Tested: {}",
                COMMANDS.iter().filter(|command| !command.is_streaming).count()
            )),
        "{report}"
    );
    assert_ne!(
        client.call_ok("order.get", json!({"order_id": order_id}))["version"],
        1,
        "expected Schemathesis to modify the order"
    );
}

#[test]
fn pipelined_requests_get_responses_in_order_for_any_body_content() {
    let server = TestServer::start_with_store(&[]);
    let admin = format_bearer_header(&server.read_admin_token());
    let mut requests = String::new();
    for index in 0..40 {
        let body = format!("{}{}", " \r\n\r\n".repeat(index * index), build_order(index));
        let head = format!(
            "POST /v1/orders HTTP/1.1\r\nHost: d\r\n{admin}\r\nContent-Type: application/json"
        );
        requests += &match index % 2 {
            0 => format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()),
            _ => format!(
                "{head}\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n0\r\n\r\n",
                body.len()
            ),
        };
        requests += "GET /healthz HTTP/1.1\nHost: d\n\n";
    }
    let mut stream = server.connect_http();
    stream.write_all(requests.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let responses = read_http_response(stream).text;
    let numbers = responses.split("\"pickup_number\":").skip(1);
    let numbers = numbers.map(|suffix| suffix.split([',', '}']).next().unwrap().parse().unwrap());
    assert_eq!(numbers.collect::<Vec<u32>>(), Vec::from_iter(1..=40));
    assert_eq!(responses.matches("\r\n\r\nok\n").count(), 40);
}

#[test]
fn request_head_limit_is_16_kib() {
    let server = TestServer::start_with_store(&[]);
    let get_status_for_head_size = |bytes: usize| {
        let start = "GET /healthz HTTP/1.1\r\nHost: d\r\nConnection: close\r\nCookie: a=";
        let mut stream = server.connect_http();
        let head = format!("{start}{}\r\n\r\n", "x".repeat(bytes - start.len() - 4));
        stream.write_all(head.as_bytes()).unwrap();
        read_http_response(stream).status
    };
    assert_eq!([16_384, 16_385].map(get_status_for_head_size), [200, 431]);
}

#[test]
fn head_timeout_starts_at_first_byte_and_not_while_connection_is_idle() {
    const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
    let server = TestServer::start_with_store(&[]);
    let mut stream = server.connect_http();
    stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: d\r\n\r\n").unwrap();
    sleep(HEAD_TIMEOUT + Duration::from_secs(1));
    let start_time = Instant::now();
    stream.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    let mut responses = String::new();
    stream.read_to_string(&mut responses).unwrap();
    let elapsed = start_time.elapsed();
    assert_eq!(responses.matches("HTTP/1.1 200").count(), 1, "{responses}");
    assert!((HEAD_TIMEOUT..4 * HEAD_TIMEOUT).contains(&elapsed), "closed after {elapsed:?}");
}

#[test]
fn unread_body_closes_connection_only_if_large() {
    let server = TestServer::start_with_store(&[]);
    for (body_bytes, is_reused) in [(4096, true), (4097, false)] {
        let mut stream = server.connect_http();
        let head = format!("POST /v1/orders HTTP/1.1\r\nHost: d\r\nContent-Length: {body_bytes}");
        stream.write_all(format!("{head}\r\n\r\n").as_bytes()).unwrap();
        // Authentication fails before the body arrives.
        sleep(Duration::from_millis(50));
        let next_request = "GET /healthz HTTP/1.1\r\nHost: d\r\nConnection: close\r\n\r\n";
        stream.write_all((" ".repeat(body_bytes) + next_request).as_bytes()).unwrap();
        let response = read_http_response(stream);
        assert_eq!(response.status, 401);
        assert_eq!(response.get_header("connection"), (!is_reused).then_some("close"));
        assert_eq!(response.text.contains("HTTP/1.1 200"), is_reused, "{response:?}");
    }
}
