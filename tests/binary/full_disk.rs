//! Disk exhaustion, on a small tmpfs in the server's own mount namespace.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use crate::harness::*;

/// Starts a server with `flags` on a 24 MiB tmpfs. Also returns a path to its data directory that
/// is valid outside the mount namespace.
fn start_on_small_disk(flags: &[&str]) -> (TestServer, PathBuf) {
    let directory = create_temp_directory();
    let script = r#"mkdir data && mount -t tmpfs -o size=24m docket data && exec "$0" "$@""#;
    let mut serve = create_command("unshare", directory.path());
    serve.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        DOCKET_BINARY,
        "serve",
        SMALL_SEGMENTS_FLAG,
    ]);
    let process =
        ServerProcess::spawn(serve.args(ANY_PORT_FLAGS).arg("--log-reserve=4MiB").args(flags));
    let data_directory = PathBuf::from(format!("/proc/{}/cwd/data", process.pid()));
    fs::copy(data_directory.join("admin.token"), directory.path().join("data/admin.token"))
        .unwrap();
    (TestServer { process, directory, flags: Vec::new() }.with_store(), data_directory)
}

/// Returns the error code of `order.place`, or null if the call succeeds.
fn try_place_order(server: &TestServer, key: &str) -> Value {
    server.connect().call("order.place", build_order(key))["error"]["data"]["code"].take()
}

/// Writes the file `ballast` in `data_directory`, so that only `free_bytes` remain.
fn fill_disk(data_directory: &Path, free_bytes: u64) {
    let mut filler_file =
        fs::File::options().create(true).append(true).open(data_directory.join("ballast")).unwrap();
    while filler_file.write_all(&[0; 1 << 16]).is_ok() {}
    filler_file.set_len(filler_file.metadata().unwrap().len() - free_bytes).unwrap();
}

#[test]
fn full_disk_rejects_new_orders_completes_open_orders_and_recovers() {
    let (server, data_directory) = start_on_small_disk(&[]);
    let mut client = server.connect();
    let open_order = client.place_paid_order(build_order("open"));
    server.place_orders(0..300);
    fill_disk(&data_directory, 0);
    wait_until("new orders fail with storage_full", || {
        try_place_order(&server, &rand::random::<u64>().to_string()) == "storage_full"
    });
    for step in ["order.accept", "order.start", "order.ready", "order.pickup"] {
        client.call_ok(step, open_order.clone());
    }
    assert_eq!(client.call_ok("order.get", open_order.clone())["status"], "COMPLETED");
    wait_until("the low_disk alert is raised", || {
        client.call_ok("alert.list", json!({}))["counts"]["low_disk"] == 1
    });

    fs::remove_file(data_directory.join("ballast")).unwrap();
    server.wait_for_alerts(&[]);
    assert!(try_place_order(&server, "new").is_null());
    assert_eq!(
        client.call_ok("order.list", json!({"status": "COMPLETED"}))["orders"][0]["order_id"],
        open_order["order_id"]
    );
}

#[test]
fn log_is_retained_for_unreachable_sink_until_disk_is_low_and_gap_is_exact() {
    let mut redis = Redis::start(&[]);
    let (server, data_directory) =
        start_on_small_disk(&[&redis.format_sink_flag(""), "--log-retain=0s"]);
    server.wait_until_delivered();
    redis.query::<()>(&["SAVE"]);
    redis.kill();
    server.place_orders(0..8000);
    server.wait_for_checkpoint();
    assert!(data_directory.join("wal/000000000001.wal").exists());

    fill_disk(&data_directory, (4 << 20) - (300 << 10));
    server.wait_for_alerts(&["sink_detached"]);
    fs::remove_file(data_directory.join("ballast")).unwrap();
    server.place_orders(8000..8001);
    redis.restart();
    server.wait_until_delivered();
    let gaps = server.get_sink()["gaps"].take();
    let delivered_sequences =
        Vec::from_iter(redis.read_events().into_iter().map(|event| event["sequence"].clone()));
    let parse_lsn = |sequence: &Value| sequence.as_str().unwrap().parse::<u64>().unwrap() / 1000;
    let after = parse_lsn(&gaps[0]["after"]);
    let through = parse_lsn(&gaps[0]["through"]);
    let expected_lsns =
        (1..=after).chain(through + 1..=parse_lsn(delivered_sequences.last().unwrap()));
    assert!(
        gaps[1].is_null()
            && after == 2
            && delivered_sequences.iter().map(parse_lsn).eq(expected_lsns),
        "{gaps}"
    );
}
