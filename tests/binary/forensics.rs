//! `docket wal`, on a live data directory and on copies.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpStream,
    path::Path,
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// Runs `docket wal` with `arguments`, asserts that it succeeds, and returns its output.
fn run_wal(directory: &Path, arguments: &[&str]) -> String {
    run_docket_expecting(directory, &[&["wal"], arguments].concat(), 0)
}

fn dump_records(directory: &Path, arguments: &[&str]) -> Vec<Value> {
    let lines = run_wal(directory, &[&["dump", "--json"], arguments].concat());
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn join_command_names(records: &[Value]) -> String {
    Vec::from_iter(records.iter().map(|record| record["command"].as_str().unwrap())).join(" ")
}

#[test]
fn every_command_reads_live_crashed_and_backup_directories_without_writing() {
    let server = TestServer::start_with_store(&[]);
    server.place_orders(0..2000);
    let order = server.connect().place_paid_order(build_order("k"));
    let id = order["order_id"].as_str().unwrap();
    let live_order = server.connect().call_ok("order.get", order.clone());
    server.wait_for_checkpoint();
    let assert_commands_succeed = |directory: &Path, name: &str| {
        let run_in_directory =
            |arguments: &[&str]| run_wal(directory, &[arguments, &["--data-dir", name]].concat());
        let run_json = |arguments: &[&str]| {
            serde_json::from_str::<Value>(&run_in_directory(&[arguments, &["--json"]].concat()))
                .unwrap()
        };
        assert_eq!(run_json(&["state", id, "--at", "2999-01-01 00:00+09:00"]), live_order);
        assert!(
            run_in_directory(&["timeline", &id.to_uppercase()])
                .contains("payment p of USD 3.00 is accepted")
        );
        assert_eq!(
            json!([
                run_json(&["verify"])["archive"]["orders"],
                run_json(&["audit"])["compared"]["orders"]
            ]),
            json!([2001, 2001])
        );
        assert_eq!(run_json(&["stats"])["commands"]["order.place"]["records"], 2001);
        assert_eq!(run_in_directory(&["dump"]).lines().count(), 2004);
    };
    assert_commands_succeed(server.directory.path(), "data");
    run_docket_expecting(server.directory.path(), &["backup", "--to", "백업 ?#%20"], 0);
    let TestServer { process, directory, .. } = server;
    drop(process);
    for has_shared_memory_file in [true, false] {
        if !has_shared_memory_file {
            // A copy may omit SQLite's shared-memory file.
            let _ = fs::remove_file(directory.path().join("data/archive.db-shm"));
        }
        let original_files = read_files(directory.path());
        assert_commands_succeed(directory.path(), "data");
        assert_commands_succeed(directory.path(), "백업 ?#%20");
        assert!(read_files(directory.path()) == original_files);
    }
    for (arguments, status, expected) in [
        (&["timeline", "01945f6e-3c00-7000-8000-000000000000"][..], 1, "there is no order"),
        (&["timeline", "user:nobody"], 1, "there is no record"),
        (&["timeline", "42"], 2, "expected an order's id"),
        (&["state", id, "--at", "2027-02-06T12:00"], 2, "with a UTC offset"),
        (&["stats", "--data-dir", "data/wal"], 1, "not a data directory"),
        (&["dump", "--json", "--csv"], 2, "cannot be used with"),
    ] {
        assert!(
            run_docket_expecting(directory.path(), &[&["wal"], arguments].concat(), status)
                .contains(expected),
            "{arguments:?}"
        );
    }
}

#[test]
fn dump_filters_records_escapes_client_text_and_omits_secrets() {
    let server = TestServer::start_with_store(&[]);
    let directory = server.directory.path();
    let mut client = server.connect();
    let secret = server.create_token("terminal")["token"].as_str().unwrap().to_string();
    let mut other_store = build_store(json!({}));
    other_store["store_id"] = json!("@t");
    client.call_ok("store.put", other_store);
    for (key, store_id) in [("a", "s"), ("b", "@t")] {
        client.call_ok("cart.add", json!({"idempotency_key": key, "cart_id": "user:1", "store_id": store_id, "sku": "bun", "quantity": 1}));
    }
    client.call_ok("cart.clear", json!({"idempotency_key": "c", "cart_id": "user:12"}));
    let id = client.call_ok("cart.checkout", json!({"idempotency_key": "+d", "cart_id": "user:1"}))
        ["orders"][1]["order_id"]
        .take();
    let reason = " =HYPERLINK(\"x\"),\r\n\u{1b}[0m; -1";
    client.call("order.accept", json!({"order_id": id, "reason": reason}));

    let id = id.as_str().unwrap();
    let order_records = dump_records(directory, &["--order", id]);
    assert_eq!(join_command_names(&order_records), "cart.checkout order.accept");
    assert_eq!(
        json!([
            order_records[0]["order_id"],
            order_records[0]["events"][0]["type"],
            order_records[1]["reason"]
        ]),
        json!([id, "cart.checked_out", reason])
    );
    assert_eq!(
        join_command_names(&dump_records(directory, &["--cart", "user:1"])),
        "cart.edit cart.edit cart.checkout"
    );
    assert_eq!(
        join_command_names(&dump_records(directory, &["--store", "s"])),
        "store.put cart.checkout order.accept"
    );
    assert_eq!(
        join_command_names(&dump_records(directory, &["--since", "3", "--until", "4"])),
        "token.issue store.put"
    );
    let last_time = order_records[1]["at"].as_str().unwrap();
    assert!(
        join_command_names(&dump_records(directory, &["--since", last_time, "--until", last_time]))
            .ends_with("order.accept")
    );

    let [text, csv, json] = [&[][..], &["--csv"], &["--json"]]
        .map(|format| run_wal(directory, &[&["dump"], format].concat()));
    assert_eq!([&text, &csv, &json].map(|output| output.lines().count()), [10, 11, 9]);
    assert!([&text, &csv, &json].iter().all(|output| !output.contains('\u{1b}')
        && !output.contains(&secret)
        && !output.contains("digest")));
    let rows =
        Vec::from_iter(csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap));
    assert!(
        rows.iter()
            .flatten()
            .flat_map(|cell| cell.split(';'))
            .all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@']))
    );
    assert_eq!(
        [&rows[7][7], &rows[7][11], &rows[7][12], &rows[7][14]],
        ["'@t", "300", "USD", "'+d"]
    );
}

#[test]
fn dump_follows_log_across_segments_and_crash_and_exits_on_closed_pipe() {
    let server = TestServer::start_with_store(&[]);
    let mut dump = create_command(DOCKET_BINARY, server.directory.path());
    let mut dump =
        KillOnDrop(dump.args(["wal", "dump", "--follow"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(dump.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    server.place_orders(0..1500);
    let server = server.kill_and_restart();
    server.place_orders(1500..3000);
    assert!((1..=3002).all(|lsn| lines.next().unwrap().starts_with(&format!("{lsn} "))));
    drop(lines);
    server.place_orders(3000..3001);
    assert!(dump.0.wait().unwrap().success());
}

#[test]
fn wal_serve_is_read_only_with_clock_frozen_at_requested_record() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let revoked_token = server.create_token("terminal");
    client.call_ok("store.put", build_store(json!({"accept": "200ms"})));
    let order = client.place_paid_order(build_order("k"));
    let payment_record = dump_records(server.directory.path(), &[])
        .into_iter()
        .find(|record| record["command"] == "payment.approve")
        .unwrap();
    client.call_ok("token.revoke", json!({"token_id": revoked_token["token_id"]}));
    wait_until("the order times out", || {
        client.call_ok("order.list", json!({}))["orders"][0]["status"] == "REFUND_IN_PROGRESS"
    });

    let temp_directory = create_temp_directory();
    let mut history_server = create_command(DOCKET_BINARY, server.directory.path());
    history_server
        .args(["wal", "serve", "--at", &payment_record["lsn"].to_string()])
        .env("TMPDIR", temp_directory.path());
    let mut history_server = KillOnDrop(history_server.stdout(Stdio::piped()).spawn().unwrap());
    let output_lines = Vec::from_iter(
        BufReader::new(history_server.0.stdout.take().unwrap()).lines().take(3).map(Result::unwrap),
    );
    let (http_address, viewer_token) =
        output_lines[1].trim().trim_start_matches("http://").split_once("/console#token=").unwrap();
    let tcp_address = output_lines[2].rsplit(' ').next().unwrap();
    let http_get = |path: &str, token: &str| {
        send_http_request(
            TcpStream::connect(http_address).unwrap(),
            &format!("GET {path}"),
            &[&format_bearer_header(token)],
            "",
        )
    };
    wait_until("the server is ready", || http_get("/readyz", "").status == 200);

    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!(
        http_get("/v1/orders", viewer_token).body["orders"][0]["status"],
        "PENDING_STORE_ACCEPT"
    );
    let caller = http_get("/v1/caller", viewer_token).body;
    assert_eq!(
        json!([
            caller["now"],
            caller["read_only"],
            http_get("/v1/stats", viewer_token).body["last_hour"]["paid"]
        ]),
        json!([payment_record["at"], true, 1])
    );
    assert_eq!(http_get("/v1/orders", revoked_token["token"].as_str().unwrap()).status, 401);
    let run_call = |method, status| {
        run_docket_expecting(
            server.directory.path(),
            &["call", "--tcp", tcp_address, method, &order.to_string()],
            status,
        )
    };
    assert!(
        run_call("order.accept", 1).contains("read-only")
            && run_call("order.get", 0).contains("PENDING_STORE_ACCEPT")
    );

    kill_process(Pid::from_child(&history_server.0), Signal::HUP).unwrap();
    assert!(
        history_server.0.wait().unwrap().success() && read_files(temp_directory.path()).is_empty()
    );
}
