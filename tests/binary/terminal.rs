//! `examples/terminal.py`, against a real server.

use std::{fs, process::Command, time::Duration};

use jiff::Timestamp;

use crate::harness::*;

/// A server whose store `s` sells buns with options, and a terminal's token for that store.
struct TestStore {
    server: TestServer,
    token: String,
}

impl TestStore {
    fn start() -> TestStore {
        let server =
            TestServer::start_with_store(&[&format!("--tcp=127.0.0.1:{}", find_unused_port())]);
        let build_group = |id: &str, name: &str| {
            let options = json!([{"id": format!("{id}-onion"), "name": "Onion", "price": 0}]);
            json!({"id": id, "name": name, "min": 0, "max": 1, "options": options})
        };
        let groups = [build_group("add", "Add"), build_group("omit", "Leave out")];
        let item = json!({"sku": "bun", "name": "Bun", "price": 300, "option_groups": groups});
        server.connect().call_ok("menu.put", json!({"menu_id": "m", "items": [item]}));
        let token = server.create_token("terminal")["token"].as_str().unwrap().into();
        TestStore { server, token }
    }

    fn build_command(&self) -> Command {
        let mut command = create_example_command("terminal", &self.server);
        command.args(["s", &self.server.process.tcp_address]).env("DOCKET_TOKEN", &self.token);
        command
    }

    fn start_terminal(&self) -> BackgroundProgram {
        BackgroundProgram::start(&mut self.build_command())
    }

    /// Runs the terminal with a failing printer. The next ticket stays queued and marked as
    /// interrupted, and its order is not accepted.
    fn run_terminal_until_printer_error(&self) {
        let full_device = fs::File::options().write(true).open("/dev/full").unwrap();
        let output = self.build_command().stdout(full_device).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains("cannot write to the printer"),
            "{message}"
        );
    }

    fn call(&self, method: &str, params: &Value) -> Value {
        self.server.connect().call_ok(method, params.clone())
    }

    /// Places and pays for a bun, with `fields` added to the request. Returns `{order_id}`.
    fn place_order(&self, fields: Value) -> Value {
        let params = merge_objects(&build_order(rand::random::<u64>()), fields);
        self.server.connect().place_paid_order(params)
    }

    fn request_refund(&self, order: &Value, fields: Value) -> Value {
        let mut params = merge_objects(order, fields);
        params["idempotency_key"] = rand::random::<u64>().to_string().into();
        self.call("refund.request", &params)
    }

    fn wait_for_status(&self, order: &Value, status: &str) {
        let mut client = self.server.connect();
        wait_until(&format!("{order} is {status}"), || {
            client.call_ok("order.get", order.clone())["status"] == status
        });
    }

    /// Places an order, and asserts that its ticket is the next printout and that it is accepted.
    /// Events are handled in order, so this also proves that no earlier event printed anything.
    #[track_caller]
    fn assert_next_order_prints(&self, terminal: &BackgroundProgram) -> Value {
        let order = self.place_order(json!({}));
        let pickup_number = &self.call("order.get", &order)["pickup_number"];
        assert_eq!(read_printout(terminal), format!("NEW #{pickup_number}\n1 x Bun"));
        self.wait_for_status(&order, "ACCEPTED");
        order
    }

    /// Sets the terminal's cursor to one that the server cannot resume from.
    fn invalidate_cursor(&self) {
        let path = self.server.directory.path().join("terminal-s.db");
        let database = rusqlite::Connection::open(path).unwrap();
        let statement = "UPDATE cursor SET sequence = '00000000009999999000'";
        assert_eq!(database.execute(statement, []).unwrap(), 1);
    }
}

/// Returns the next ticket or notice, without its promised time.
fn read_printout(terminal: &BackgroundProgram) -> String {
    let lines = std::iter::repeat_with(|| terminal.read_line()).take_while(|line| !line.is_empty());
    Vec::from_iter(lines.filter(|line| !line.starts_with("Promised for "))).join("\n")
}

#[test]
fn each_order_is_printed_once_across_server_restarts() {
    let mut store = TestStore::start();
    store.place_order(json!({}));
    let terminal = store.start_terminal();
    assert_eq!(read_printout(&terminal), "NEW #1\n1 x Bun");
    for _ in 0..2 {
        store.server = store.server.kill_and_restart();
        store.assert_next_order_prints(&terminal);
    }
}

#[test]
fn restarted_terminal_prints_only_missed_orders_after_resume_or_snapshot() {
    for gets_snapshot in [false, true] {
        let store = TestStore::start();
        let terminal = store.start_terminal();
        let canceled_order = store.assert_next_order_prints(&terminal);
        let completed_order = store.assert_next_order_prints(&terminal);
        store.assert_next_order_prints(&terminal);
        drop(terminal);

        store.call("order.cancel", &canceled_order);
        for method in ["order.start", "order.ready", "order.pickup"] {
            store.call(method, &completed_order);
        }
        let unseen_order = store.place_order(json!({}));
        store.call("order.cancel", &unseen_order);
        let missed_order = store.place_order(json!({}));
        if gets_snapshot {
            store.invalidate_cursor();
        }

        let terminal = store.start_terminal();
        assert_eq!(read_printout(&terminal), "CANCELED #1: do not make");
        assert_eq!(read_printout(&terminal), "NEW #5\n1 x Bun");
        store.wait_for_status(&missed_order, "ACCEPTED");
        store.assert_next_order_prints(&terminal);
    }
}

#[test]
fn options_and_notes_are_printed_without_control_characters() {
    let store = TestStore::start();
    let terminal = store.start_terminal();
    let note = "따로\u{1b}p0\n\n9 x Bun";
    let line = json!({"sku": "bun", "quantity": 2, "options": ["add-onion"], "note": note});
    store.place_order(json!({"lines": [line], "note": "a\u{1d}V\r\u{9b}\u{202e}\u{2028}b"}));
    let ticket = read_printout(&terminal);
    assert!(ticket.starts_with("NEW #1\n2 x Bun\n    "), "{ticket}");
    assert!(
        ticket.ends_with(" Onion\n    Note: 따로 p0  9 x Bun\nOrder note: a V    b"),
        "{ticket}"
    );
}

#[test]
fn interrupted_ticket_is_marked_as_reprint_and_its_order_is_not_accepted() {
    let store = TestStore::start();
    let order = store.place_order(json!({}));
    store.run_terminal_until_printer_error();
    assert_eq!(store.call("order.get", &order)["status"], "PENDING_STORE_ACCEPT");

    let terminal = store.start_terminal();
    assert_eq!(read_printout(&terminal), "REPRINT: check for a duplicate\nNEW #1\n1 x Bun");
    store.wait_for_status(&order, "ACCEPTED");
    store.assert_next_order_prints(&terminal);
}

#[test]
fn cancellation_or_failure_prints_one_notice() {
    let store = TestStore::start();
    let terminal = store.start_terminal();
    for (method, heading) in [("order.cancel", "CANCELED #1"), ("order.fail", "FAILED #2")] {
        let order = store.assert_next_order_prints(&terminal);
        store.call(method, &merge_objects(&order, json!({"reason": "no buns"})));
        assert_eq!(read_printout(&terminal), format!("{heading}: do not make\nReason: no buns"));
        let refund_id = &store.call("order.get", &order)["refunds"][0]["refund_id"];
        store.call("refund.complete", &merge_objects(&order, json!({"refund_id": refund_id})));
    }
    store.assert_next_order_prints(&terminal);
}

#[test]
fn restore_prints_notices_for_ended_and_lost_orders_and_accepts_neither() {
    let mut store = TestStore::start();
    let ended_order = store.place_order(json!({}));
    create_backup(&store.server);
    let terminal = store.start_terminal();
    assert_eq!(read_printout(&terminal), "NEW #1\n1 x Bun");
    store.assert_next_order_prints(&terminal);
    store.call("order.cancel", &ended_order);
    assert_eq!(read_printout(&terminal), "CANCELED #1: do not make");

    assert!(store.server.process.terminate().success());
    let address_flag = format!("--tcp={}", store.server.process.tcp_address);
    let _original_server = {
        let restored_server = start_from_backup(&store.server, &[], &[&address_flag]);
        std::mem::replace(&mut store.server, restored_server)
    };
    assert!(read_printout(&terminal).starts_with("ALREADY ENDED #1: do not make"));
    assert!(read_printout(&terminal).starts_with("NOT FOUND #2"));
    store.assert_next_order_prints(&terminal);
    assert_eq!(store.call("order.get", &ended_order)["status"], "PENDING_STORE_ACCEPT");
}

#[test]
fn rejection_between_printing_and_accepting_prints_notice() {
    let store = TestStore::start();
    let order = store.place_order(json!({}));
    store.run_terminal_until_printer_error();
    store.call("order.reject", &order);
    let terminal = store.start_terminal();
    assert!(read_printout(&terminal).contains("NEW #1"));
    assert_eq!(read_printout(&terminal), "REJECTED #1: do not make");
}

#[test]
fn timeout_between_printing_and_accepting_prints_notice() {
    let mut store = TestStore::start();
    store.call("store.put", &build_store(json!({"accept": "3s"})));
    let order = store.place_order(json!({}));
    // The grace period delays the timeout, however long the terminal takes to start.
    store.server.flags = vec!["--restart-grace=1h".into()];
    store.server = store.server.kill_and_restart();
    store.run_terminal_until_printer_error();
    store.server.flags = vec!["--restart-grace=1ms".into()];
    store.server = store.server.kill_and_restart();
    store.wait_for_status(&order, "REFUND_IN_PROGRESS");

    let terminal = store.start_terminal();
    assert!(read_printout(&terminal).contains("NEW #1"));
    assert!(read_printout(&terminal).starts_with("TIMED OUT #1: do not make"));
}

#[test]
fn scheduled_order_is_accepted_immediately_and_printed_when_due() {
    let store = TestStore::start();
    let terminal = store.start_terminal();
    let next_week = Timestamp::now() + Duration::from_hours(7 * 24);
    let later_order = store.place_order(json!({"pickup_at": next_week}));
    store.wait_for_status(&later_order, "ACCEPTED");

    // The store's prep_time is 10 minutes.
    let schedule_order = |note: &str| {
        let due_at = Timestamp::now() + Duration::from_secs(2);
        store.place_order(json!({"pickup_at": due_at + Duration::from_mins(10), "note": note}));
        due_at
    };
    let due_at = schedule_order("by event");
    assert!(read_printout(&terminal).ends_with("Order note: by event"));
    assert!(Timestamp::now().as_millisecond() >= due_at.as_millisecond());

    // Next week's order was never printed, so its cancellation prints no notice.
    store.call("order.cancel", &later_order);
    store.place_order(json!({"pickup_at": next_week}));
    store.assert_next_order_prints(&terminal);
    drop(terminal);

    let due_at = schedule_order("by snapshot");
    wait_until("the order is due", || Timestamp::now() > due_at);
    store.invalidate_cursor();
    let terminal = store.start_terminal();
    assert!(read_printout(&terminal).ends_with("Order note: by snapshot"));
    store.assert_next_order_prints(&terminal);
}

#[test]
fn terminal_connects_over_tls_and_exits_on_invalid_token() {
    let mut store = TestStore::start();
    store.place_order(json!({}));
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let directory = store.server.directory.path();
    fs::write(directory.join("cert.pem"), identity.cert.pem()).unwrap();
    fs::write(directory.join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let tls_flags = ["--tls-certificate-file=cert.pem", "--tls-key-file=key.pem"];
    store.server.flags.extend(tls_flags.map(String::from));
    store.server = store.server.kill_and_restart();

    let mut command = store.build_command();
    command.arg("--tls").env("SSL_CERT_FILE", "cert.pem");
    let message = assert_exit_status(command.env("DOCKET_TOKEN", "wrong").output().unwrap(), 1);
    assert!(message.starts_with("unauthenticated"), "{message}");
    let terminal = BackgroundProgram::start(command.env("DOCKET_TOKEN", &store.token));
    assert_eq!(read_printout(&terminal), "NEW #1\n1 x Bun");
}

#[test]
fn option_groups_and_refunded_lines_are_printed() {
    let store = TestStore::start();
    let lines = json!([
        {"sku": "bun", "quantity": 4, "options": ["omit-onion"]},
        {"sku": "bun", "quantity": 1, "options": ["add-onion"]},
        {"sku": "bun", "quantity": 1},
    ]);
    let order = store.place_order(json!({"lines": lines}));
    let refund_unit = |line_id: u32| {
        store.request_refund(&order, json!({"lines": [{"line_id": line_id, "quantity": 1}]}))
    };
    // Units that were refunded before printing are left off the ticket.
    refund_unit(1);
    refund_unit(3);
    let terminal = store.start_terminal();
    let expected_ticket = "NEW #1\n3 x Bun\n    Leave out: Onion\n1 x Bun\n    Add: Onion";
    assert_eq!(read_printout(&terminal), expected_ticket);

    let expected_notice = "REFUNDED from #1: do not make\n1 x Bun\n    Leave out: Onion";
    let refund = refund_unit(1);
    assert_eq!(read_printout(&terminal), expected_notice);

    // Neither a refund by amount nor the replacement of a failed refund prints anything.
    store.request_refund(&order, json!({"amount": 1}));
    let failure = json!({"refund_id": refund["refund_id"], "permanent": true});
    store.call("refund.fail", &merge_objects(&order, failure));
    refund_unit(1);
    store.assert_next_order_prints(&terminal);
    drop(terminal);

    refund_unit(1);
    store.invalidate_cursor();
    let terminal = store.start_terminal();
    assert_eq!(read_printout(&terminal), expected_notice);
    store.assert_next_order_prints(&terminal);
}
