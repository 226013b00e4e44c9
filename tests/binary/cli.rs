//! `docket call` and `docket bench`.

use std::{fs, process::Output, thread, time::Duration};

use rustix::process::{Signal, kill_process};

use crate::harness::*;

/// Runs `docket` with `arguments` and the TCP address of `server`.
fn run_against_server(server: &TestServer, arguments: &[&str]) -> Output {
    run_docket(
        server.directory.path(),
        &[arguments, &["--tcp", &server.process.tcp_address]].concat(),
    )
}

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn call_prints_result_and_distinguishes_command_errors_from_usage_errors() {
    let server = TestServer::start_with_store(&[]);
    let placed_order = assert_exit_status(
        run_against_server(&server, &["call", "order.place", &build_order("k").to_string()]),
        0,
    );
    assert!(placed_order.starts_with("{\n  \"order_id\""), "{placed_order}");
    let order = json!({"order_id": parse_json(&placed_order)["order_id"]}).to_string();
    for (arguments, status, expected) in [
        (&["call", "order.ready", &order][..], 1, r#""code":"invalid_transition""#),
        (&["call", "order.redy"], 2, r#"unknown command "order.redy""#),
        (&["call", "order.get"], 1, "order_id"),
        (&["call", "store.list", "--token=wrong"], 1, "unauthenticated"),
        (&["call", "store.list", "--data-dir=elsewhere"], 2, "admin.token"),
        (&["call", "order.get", "{order_id: 1}"], 2, "line 1 column 2"),
        (&["call", "order.get", "[]"], 2, "JSON object"),
        (&["call", "order.get", "@none.json"], 2, "none.json"),
    ] {
        let message = assert_exit_status(run_against_server(&server, arguments), status);
        assert!(message.contains(expected), "{arguments:?}: {message}");
    }
}

#[test]
fn call_reads_utf8_with_bom_and_utf16_files() {
    let server = TestServer::start_with_store(&[]);
    let menu =
        json!({"menu_id": "tea", "items": [{"sku": "yuja", "name": " 유자  차 ", "price": 5300}]});
    let windows_text = format!("\u{feff}{menu:#}\n").replace('\n', "\r\n");
    let utf16 = windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let put_menu = |bytes: Vec<u8>| {
        fs::write(server.directory.path().join("menu.json"), bytes).unwrap();
        run_against_server(&server, &["call", "menu.put", "@menu.json"])
    };
    for bytes in [windows_text.into_bytes(), utf16] {
        assert_exit_status(put_menu(bytes), 0);
        assert_eq!(
            server.connect().call_ok("menu.get", json!({"menu_id": "tea"}))["items"][0]["name"],
            " 유자  차 "
        );
    }
    assert!(
        assert_exit_status(put_menu(b"{\"menu_id\": \"caf\xe9\"}".to_vec()), 2)
            .contains("not UTF-8")
    );
    assert!(
        assert_exit_status(put_menu(json!({"menu_id": "x".repeat(5 << 20)}).to_string().into()), 1)
            .contains("too_large")
    );
}

#[test]
fn bench_counts_commands_and_deletes_its_temporary_directory() {
    let directory = create_temp_directory();
    let arguments = ["bench", "--count=50", "--stores=2", "--connections=2", "--depth=4", "--json"];
    let report = parse_json(&run_docket_expecting(directory.path(), &arguments, 0));
    assert_eq!(
        (&report["commands"], &report["by_command"]["order.pickup"]["count"]),
        (&json!(300), &json!(50))
    );
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[test]
fn bench_runs_each_workload_over_each_interface() {
    let server = TestServer::start_with_store(&[]);
    let http_flag = format!("--http={}", server.process.http_address);
    for (workload, expected_count) in
        [("orders", 60), ("cart-add", 10), ("cart-merge", 10), ("cart-read", 10)]
    {
        for interface_flag in ["--depth=2", &http_flag] {
            let arguments = [
                "bench",
                workload,
                interface_flag,
                "--count=10",
                "--stores=1",
                "--lines=2",
                "--connections=2",
                "--json",
            ];
            assert_eq!(
                parse_json(&assert_exit_status(run_against_server(&server, &arguments), 0))["commands"],
                expected_count,
                "{workload} {interface_flag}"
            );
        }
    }
}

#[test]
fn fixed_rate_bench_includes_queueing_delay_in_latency() {
    let server = TestServer::start_with_store(&[]);
    let arguments = [
        "bench",
        "--rate=200",
        "--count=100",
        "--stores=1",
        "--connections=1",
        "--depth=1",
        "--json",
    ];
    let report = thread::scope(|scope| {
        let bench = scope.spawn(|| run_against_server(&server, &arguments));
        let mut client = server.connect();
        let stock_request = format_request(1, "stock.get", json!({"store_id": "docket-bench-0"}));
        wait_until("orders decrement the stock", || {
            let counts = client.send_and_receive(&stock_request)["result"]["stock"].take();
            counts.as_object().is_some_and(|counts| {
                counts.values().any(|count| count.as_u64().unwrap() % 1000 != 0)
            })
        });
        kill_process(server.process.pid(), Signal::STOP).unwrap();
        thread::sleep(Duration::from_secs(1));
        kill_process(server.process.pid(), Signal::CONT).unwrap();
        parse_json(&assert_exit_status(bench.join().unwrap(), 0))
    });
    // Only one call was in flight, but a third of the calls were scheduled during the stall.
    assert!(report["latency_ms"]["p90"].as_f64().unwrap() > 500.0, "{report}");
}
