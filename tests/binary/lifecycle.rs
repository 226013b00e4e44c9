//! Startup, shutdown, crashes and startup errors.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use rustix::process::{Signal, kill_process};

use crate::harness::*;

/// Pipelines orders on four connections, and calls `stop_server` after 1,000 responses. Returns
/// every response that was received. `round` makes the idempotency keys unique.
fn run_load_until_stopped(
    server: &TestServer,
    round: usize,
    stop_server: impl FnOnce(),
) -> Vec<Value> {
    let response_count = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let readers = [0, 1, 2, 3].map(|connection| {
            let mut client = server.connect();
            let mut stream = client.stream().try_clone().unwrap();
            let mut keys = (0..).map(move |index| format!("{round}-{connection}-{index}"));
            scope.spawn(move || {
                keys.try_for_each(|key| {
                    stream.write_all(
                        format_request(&*key, "order.place", build_order(&key)).as_bytes(),
                    )
                })
            });
            scope.spawn(move || {
                let mut responses = Vec::new();
                while let Some(response) = client.read_response() {
                    responses.push(response);
                    response_count.fetch_add(1, Relaxed);
                }
                let _ = client.stream().shutdown(std::net::Shutdown::Both);
                responses
            })
        });
        wait_until("1,000 responses have arrived", || response_count.load(Relaxed) > 1000);
        stop_server();
        readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect()
    })
}

fn send_signal(server: &TestServer, signal: Signal) {
    kill_process(server.process.pid(), signal).unwrap();
}

#[test]
fn sigkill_under_load_loses_and_duplicates_no_order() {
    const STOCK: u64 = 1_000_000_000;
    let mut server = TestServer::start_with_store(&[]);
    server.connect().call_ok("stock.set", json!({"store_id": "s", "sku": "bun", "count": STOCK}));
    let mut acknowledged_responses = Vec::new();
    for round in 0..3 {
        acknowledged_responses
            .extend(run_load_until_stopped(&server, round, || send_signal(&server, Signal::KILL)));
        server = server.kill_and_restart();
    }
    let mut client = server.connect();
    for mut response in acknowledged_responses {
        response["result"]["replayed"] = json!(true);
        assert_eq!(
            client.call_ok("order.place", build_order(response["id"].as_str().unwrap())),
            response["result"]
        );
    }
    let order_count =
        client.call_ok("order.place", build_order("last"))["pickup_number"].as_u64().unwrap();
    assert_eq!(
        client.call_ok("stock.get", json!({"store_id": "s"}))["stock"]["bun"],
        STOCK - order_count
    );
}

#[test]
fn sigterm_responds_to_every_admitted_call_and_exits_successfully() {
    let mut server = TestServer::start_with_store(&[]);
    let response_count =
        run_load_until_stopped(&server, 0, || send_signal(&server, Signal::TERM)).len();
    assert!(server.process.terminate().success());
    let next_order =
        server.kill_and_restart().connect().call_ok("order.place", build_order("next"));
    assert_eq!(next_order["pickup_number"], response_count + 1);
}

#[test]
fn timeout_fires_on_real_clock() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    // The timer first sleeps until this order's later deadline, and must wake for the next order's.
    client.call_ok("order.place", build_order("later deadline"));
    client.call_ok("store.put", build_store(json!({"payment": "100ms"})));
    let order = json!({"order_id": client.call_ok("order.place", build_order("k"))["order_id"]});
    wait_until("the order times out", || {
        client.call_ok("order.get", order.clone())["status"] == "PAYMENT_FAILED"
    });
}

#[test]
fn probes_respond_and_admin_token_is_private_and_persistent() {
    let server = TestServer::start_with_store(&[]);
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/other", 404)] {
        assert_eq!(server.request_http(&format!("GET {path}"), &[], "").status, status);
    }
    let mode = fs::metadata(server.directory.path().join("data/admin.token"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(server.read_admin_token(), server.kill_and_restart().read_admin_token());
}

/// Runs `docket serve` with `flags`, asserts `expected_status`, and returns stderr.
fn run_failing_serve(directory: &Path, flags: &[&str], expected_status: i32) -> String {
    run_docket_expecting(directory, &[&["serve"], flags].concat(), expected_status)
}

#[test]
fn second_server_cannot_lock_data_directory() {
    let server = TestServer::start_with_store(&[]);
    assert!(
        run_failing_serve(server.directory.path(), &ANY_PORT_FLAGS, 1)
            .contains("in use by another process")
    );
    server.connect().call_ok("order.place", build_order("k"));
}

#[test]
fn corrupt_or_missing_segment_is_named_and_log_is_not_truncated() {
    let mut server = TestServer::start_with_store(&[]);
    let items: Value = (0..800)
        .map(|index| json!({"sku": index.to_string(), "name": "x".repeat(200), "price": 1}))
        .collect();
    for _ in 0..3 {
        server.connect().call_ok("menu.put", json!({"menu_id": "big", "items": items}));
    }
    server.process.terminate();
    let directory = server.directory.path();
    let name = "000000000002.wal";
    let path = directory.join("data/wal").join(name);
    let original_bytes = fs::read(&path).unwrap();
    let mut corrupt_bytes = original_bytes.clone();
    corrupt_bytes[5000] ^= 4;
    fs::write(&path, &corrupt_bytes).unwrap();
    assert!(
        run_failing_serve(directory, &ANY_PORT_FLAGS, 1)
            .contains(&format!("{name} is corrupt at offset"))
    );
    assert!(fs::read(&path).unwrap() == corrupt_bytes);
    fs::remove_file(&path).unwrap();
    assert!(
        run_failing_serve(directory, &ANY_PORT_FLAGS, 1).contains(&format!("{name} is missing"))
    );
    fs::write(&path, original_bytes).unwrap();
    server.kill_and_restart().connect().call_ok("menu.get", json!({"menu_id": "big"}));
}

#[test]
fn flags_override_variables_and_variables_override_file() {
    let directory = create_temp_directory();
    let config = "\u{feff}data_dir = 'file'\r\n[log]\r\nsegment_size = '4KiB'\r\n";
    fs::write(directory.path().join("docket.toml"), config).unwrap();
    let variable = [("DOCKET_DATA_DIR", "variable")];
    for (variables, flags, expected_directory) in [
        (&variable[..], &["--data-dir=flag"][..], "flag"),
        (&variable, &[], "variable"),
        (&[], &[], "file"),
    ] {
        let segment = directory.path().join(expected_directory).join("wal/000000000001.wal");
        assert!(!segment.exists());
        let mut serve = create_command(DOCKET_BINARY, directory.path());
        serve.args(["serve", "--config=docket.toml"]).args(ANY_PORT_FLAGS).args(flags);
        ServerProcess::spawn(serve.envs(variables.iter().copied()));
        assert_eq!(fs::metadata(segment).unwrap().len(), 4096);
    }
}

#[test]
fn error_in_sink_table_reports_its_line_number() {
    let directory = create_temp_directory();
    let valid_sink =
        "[[sink]]\nname = 'a'\nkind = 'redis'\nurl = 'redis://127.0.0.1'\ntimeout = '1s'\n";
    for (valid_text, invalid_text, expected) in [
        ("name =", "nmae =", "line 7: unknown field `nmae`"),
        ("'redis'", "'Redis'", "line 8: expected `redis` or `webhook`"),
        ("url =", "uri =", "line 9: unknown field `uri`"),
        ("'1s'", "1", "line 10: expected a duration"),
    ] {
        let config = format!("{valid_sink}{}", valid_sink.replace(valid_text, invalid_text))
            .replace('\n', "\r\n");
        fs::write(directory.path().join("docket.toml"), config).unwrap();
        let message = run_failing_serve(directory.path(), &["--config=docket.toml"], 2);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn invalid_setting_is_usage_error_that_names_setting() {
    let directory = create_temp_directory();
    fs::write(directory.path().join("typo.toml"), "# Settings\nrestart_grase = '1s'\n").unwrap();
    fs::write(directory.path().join("secret.toml"), "[auth.jwt]\nhs256_secret = 'hunter2\n")
        .unwrap();
    for (flag, expected_fragments) in [
        ("--config=typo.toml", ["restart_grase", "line 2"]),
        ("--config=none.toml", ["none.toml", "cannot read"]),
        ("--restart-grace=15", ["--restart-grace", "\"60s\""]),
        ("--log-segment-size=1KiB", ["log.segment_size", "4KiB"]),
        ("--config=secret.toml", ["secret.toml", "line 2"]),
        ("--auth-jwt-hs256-secret=hunter2", ["auth.jwt", "16 bytes"]),
        ("--auth-jwt-jwks-url=http://login.example.com/keys", ["jwks_url", "https"]),
        ("--tls-key-file=key.pem", ["tls", "certificate_file"]),
        ("--cors-origins=https://order.example.com/", ["cors.origins", "as browsers send it"]),
        ("--trusted-proxies=10.0.0.0/8,proxy", ["trusted_proxies", "\"proxy\""]),
        ("--auth-jwt-audience=[]", ["audience", "empty list"]),
        ("--auth-jwt-audience=['web', app]", ["--auth-jwt-audience", "list of strings"]),
        ("--tcp=7420", ["tcp", "host and port"]),
        ("--tcp=0.0.0.0:0", ["plain text", "behind_tls_proxy"]),
    ] {
        let message = run_failing_serve(directory.path(), &[flag], 2);
        assert!(
            expected_fragments.iter().all(|fragment| message.contains(fragment)),
            "{flag}: {message}"
        );
        assert!(!message.contains("hunter2"), "{message}");
    }
    assert!(!directory.path().join("data").exists());
}
