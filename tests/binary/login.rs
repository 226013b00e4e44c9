//! A guest's login on a shared browser.

use crate::harness::*;

#[test]
fn login_claims_guest_order_replays_its_key_and_clears_cookie() {
    let server = TestServer::start_with_store(&[JWT_SECRET_FLAG]);
    let cookie = &server.request_http("GET /v1/carts/me", &[], "").format_cookie_header();
    let member_header = &format_bearer_header(&sign_hs256_jwt(JWT_SECRET.as_bytes(), json!({})));
    let body = build_order("first").to_string();
    let order_id = server.request_http("POST /v1/orders", &[cookie], &body).body["order_id"].take();
    let route = format!("GET /v1/orders/{}", order_id.as_str().unwrap());
    assert_eq!(server.request_http(&route, &[cookie], "").status, 200);

    for headers in [&[&member_header[..], cookie][..], &[member_header]] {
        let retry = server.request_http("POST /v1/orders", headers, &body);
        assert_eq!((&retry.body["order_id"], &retry.body["replayed"]), (&order_id, &json!(true)));
    }
    // An error response also clears the cookie, because the merge runs before the command.
    for (route, status) in [("GET /v1/carts/me", 200), ("GET /v1/stores/unknown", 404)] {
        let response = server.request_http(route, &[member_header, cookie], "");
        let set_cookie = response.get_header("set-cookie").unwrap();
        assert_eq!(response.status, status);
        assert!(set_cookie.starts_with("docket_guest=;") && set_cookie.contains("Max-Age=0"));
    }

    let server = server.kill_and_restart();
    assert_eq!(server.request_http(&route, &[cookie], "").status, 404);
    assert_eq!(server.request_http("GET /v1/orders", &[cookie], "").body["orders"], json!([]));
    let history = server.request_http("GET /v1/orders", &[member_header], "").body["orders"].take();
    assert_eq!((&history[0]["order_id"], &history[1]), (&order_id, &Value::Null));
}
