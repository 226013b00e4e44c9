//! No output contains a secret, wherever the secret was configured.

use std::fs;

use crate::harness::*;

/// A substring of every secret that these tests configure.
const SECRET_MARKER: &str = "hunter2";

#[test]
fn help_omits_secrets_from_environment() {
    let directory = create_temp_directory();
    let names = ["TOKEN", "AUTH_JWT_HS256_SECRET", "AUTH_JWT_JWKS_URL", "SINK"];
    for name in ["serve", "call", "bench", "demo", "wal serve"] {
        let mut help = create_command(DOCKET_BINARY, directory.path());
        help.args(name.split(' ')).arg("--help");
        help.envs(names.map(|name| (format!("DOCKET_{name}"), SECRET_MARKER)));
        let text = assert_exit_status(help.output().unwrap(), 0);
        assert!(!text.contains(SECRET_MARKER), "{text}");
    }
}

#[test]
fn misplaced_secret_is_not_quoted_in_error() {
    let directory = create_temp_directory();
    let sink = "[[sink]]\nname = 'a'\nkind = 'webhook'\nurl = 'https://example.com/?hunter2'\n";
    fs::write(directory.path().join("key.pem"), "-----BEGIN PRIVATE KEY-----\nhunter2\n").unwrap();
    for config in [
        "[auth.jwt]\nhs256_secret = hunter2".into(),
        "[auth]\njwt = 'hunter2'".into(),
        "[auth.jwt]\njwks_url = 'http://u:hunter2@example.com'".into(),
        "[auth.jwt]\npublic_key_file = 'key.pem'".into(),
        "[tls]\ncertificate_file = 'key.pem'\nkey_file = 'key.pem'".into(),
        format!("{sink}secret = ['hunter2']"),
        format!("{sink}secret = ''\ntimeout = 'hunter2'"),
        format!("{sink}secret = ''\nstart = 'hunter2'"),
    ] {
        fs::write(directory.path().join("docket.toml"), &config).unwrap();
        let message = run_docket_expecting(directory.path(), &["serve", "--config=docket.toml"], 2);
        assert!(!message.contains(SECRET_MARKER), "{config}: {message}");
    }
}

#[test]
fn trace_log_metrics_and_responses_contain_no_secret() {
    // This server requires a different password and does not speak HTTP, so every connection fails.
    let redis = Redis::start(&["--requirepass", "another"]);
    let authority = format!("user:hunter2@127.0.0.1:{}", redis.port);
    let mut server = TestServer::start_with_store(&[
        "--trace=trace",
        "--auth-jwt-hs256-secret=hunter2hunter2hunter2",
        &format!("--auth-jwt-jwks-url=http://{authority}/hunter2?hunter2"),
        &format!(
            "--sink=[{{name = 'r', kind = 'redis', url = 'redis://{authority}'}}, \
             {{name = 'w', kind = 'webhook', url = 'http://{authority}/hunter2?hunter2', \
             secret = 'whsec_hunter2hunter2hunter2hunter2'}}]"
        ),
    ]);
    let mut client = server.connect();
    let admin = format_bearer_header(&server.read_admin_token());
    let terminal_token = server.create_token("terminal")["token"].as_str().unwrap().to_string();
    let cookie = server.request_http("GET /v1/carts/me", &[], "").format_cookie_header();
    let customer_token = sign_hs256_jwt(b"hunter2hunter2hunter2", json!({}));
    let unknown_key_token = "eyJhbGciOiJSUzI1NiJ9.e30.hunter2";
    let mut responses = Vec::new();
    for token in [&terminal_token, &customer_token, unknown_key_token] {
        responses.push(server.connect_unauthenticated().call("hello", json!({"token": token})));
        responses.push(
            server
                .request_http("GET /v1/carts/me", &[&format_bearer_header(token), &cookie], "")
                .body,
        );
        for path in ["/v1/stores/none/events", "/v1/stores", "/nowhere"] {
            responses.push(
                server.request_http(&format!("GET {path}?access_token={token}"), &[], "").body,
            );
        }
    }
    wait_until("both sinks have failed", || {
        let sinks = client.call_ok("sink.list", json!({}))["sinks"].take();
        sinks.as_array().unwrap().iter().all(|sink| sink["error"].is_string())
    });
    let list_methods = ["sink.list", "alert.list", "stats.get", "token.list"];
    responses.extend(list_methods.map(|method| client.call_ok(method, json!({}))));
    let metrics = server.request_http("GET /metrics", &[&admin], "").text;
    let log = server.process.stop_and_read_log();
    assert!(metrics.contains("docket_") && log.contains("TRACE") && log.contains("jwks_url"));
    let dump = run_docket_expecting(server.directory.path(), &["wal", "dump", "--json"], 0);

    let all_output = [json!(responses).to_string(), metrics, log, dump].join("\n");
    let guest_key = fs::read_to_string(server.directory.path().join("data/guest.key")).unwrap();
    let signature = cookie.rsplit('.').next().unwrap();
    for secret in [
        SECRET_MARKER,
        &server.read_admin_token(),
        &terminal_token,
        &customer_token,
        guest_key.trim(),
        signature,
    ] {
        assert_eq!(all_output.lines().find(|line| line.contains(secret)), None);
    }
}
