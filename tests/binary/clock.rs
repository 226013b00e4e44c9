//! Wall-clock jumps in a running server, simulated with libfaketime.

use std::fs;

use crate::harness::*;

#[test]
fn wall_clock_jumps_fire_no_early_timeout_and_lose_no_order() {
    let directory = create_temp_directory();
    let offset_file = directory.path().join("offset");
    let temporary_file = directory.path().join("offset.new");
    let set_clock = |offset| {
        fs::write(&temporary_file, offset)
            .and_then(|()| fs::rename(&temporary_file, &offset_file))
            .unwrap()
    };
    set_clock("+0");

    let flags = ["--archive-retain=1d", "--log-retain=1d"].map(String::from).to_vec();
    let mut serve = build_faketime_command(directory.path());
    serve.args(&flags).env("FAKETIME_TIMESTAMP_FILE", &offset_file).env("FAKETIME_NO_CACHE", "1");
    let server =
        TestServer { process: ServerProcess::spawn(&mut serve), directory, flags }.with_store();

    let mut client = server.connect();
    let to_order_params = |placed_order: Value| json!({"order_id": placed_order["order_id"]});
    let [open_order, closed_order] = ["open", "closed"]
        .map(|key| to_order_params(client.call_ok("order.place", build_order(key))));
    client.call_ok("order.cancel", closed_order.clone());
    client.call_ok("store.put", build_store(json!({"payment": "200ms"})));
    for (offset, expected_direction) in [("+3y", "s forward"), ("-3y", "s back")] {
        let short_timeout_order =
            to_order_params(client.call_ok("order.place", build_order(offset)));
        set_clock(offset);
        wait_until("the clock_jump alert is raised", || {
            client.call_ok("alert.list", json!({})).to_string().contains(expected_direction)
        });
        wait_until("the short timeout fires", || {
            client.call_ok("order.get", short_timeout_order.clone())["status"] == "PAYMENT_FAILED"
        });
        assert_eq!(client.call_ok("order.get", open_order.clone())["status"], "PENDING_PAYMENT");
        let alert = json!({"kind": "clock_jump", "subject": "server"});
        client.call_ok("alert.clear", alert);
    }
    client.call_ok("order.place", build_order("in the past"));

    let server = server.kill_and_restart();
    let mut client = server.connect();
    assert_eq!(client.call_ok("order.list", json!({}))["orders"].as_array().unwrap().len(), 5);
    assert_eq!(client.call_ok("order.get", closed_order)["status"], "CANCELED");
    assert_eq!(
        client.call_ok("order.place", build_order("open"))["order_id"],
        open_order["order_id"]
    );
}
