//! The audit accepts what the engine wrote, and reports each corruption that a test introduces.

use std::{collections::BTreeSet, sync::Arc};

use docket::{
    backup::create_log,
    domain::{
        Count, Money, Quantity,
        order::{OrderEvent, Status},
        store::StoreEvent,
    },
    forensics::{audit::audit_directory, verify::verify_directory},
    storage::{RecordPayload, codec, offline::DataDirectoryReader},
};
use docket_wal::Lsn;
use indicatif::ProgressBar;

use crate::harness::*;

/// Returns an engine with a completed, partly refunded order and a rejected order.
fn start_with_orders() -> TestEngine {
    let engine = TestEngine::with_store();
    engine.set_stock("coffee", 5);
    engine.add_to_cart(MEMBER_CART, "bread", 2);
    let completed_order = engine.place_coffee_order();
    let rejected_order = engine.place_coffee_order();
    engine.run_commands(&completed_order, COMMANDS_TO_PICKUP);
    engine.run_commands(&rejected_order, "payment.approve order.reject refund.complete");
    engine.call_ok("refund.request", with_fields(completed_order, json!({"amount": 500})));
    engine
}

/// Audits `reader`, and returns the sorted, space-separated names of the failed checks.
fn list_failed_checks(reader: &mut DataDirectoryReader) -> String {
    let report = json!(audit_directory(reader).unwrap());
    let check_names = BTreeSet::from_iter(
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|finding| finding["check"].as_str().unwrap()),
    );
    Vec::from_iter(check_names).join(" ")
}

/// Rewrites the log with `mutate` applied to each record, and returns the audit's failed checks.
/// The archive is unchanged.
fn audit_mutated_log(engine: &TestEngine, mutate: impl Fn(&mut RecordPayload)) -> String {
    let log_id = engine.open_offline_reader().log_id;
    std::fs::remove_dir_all(engine.data_directory.path().join("wal")).unwrap();
    let mut log = create_log(engine.data_directory.path(), log_id, Lsn(0), 4096).unwrap();
    for mut record in engine.read_log_records() {
        mutate(&mut record.payload);
        log.append(|output| codec::encode_record(&record, output)).unwrap();
    }
    log.close().unwrap();
    list_failed_checks(
        &mut DataDirectoryReader::open(engine.data_directory.path(), ProgressBar::hidden())
            .unwrap(),
    )
}

/// Returns a record mutation that applies `mutate` to each order event.
fn mutate_order_events(mutate: impl Fn(&mut OrderEvent)) -> impl Fn(&mut RecordPayload) {
    move |payload| {
        if let RecordPayload::Order { change, .. } = payload {
            change.events.iter_mut().for_each(&mutate);
        }
    }
}

#[test]
fn audit_reports_each_violated_invariant_in_log() {
    let engine = start_with_orders();
    engine.stop().unwrap();
    let list_rule_failures = |mutate: &dyn Fn(&mut RecordPayload)| {
        audit_mutated_log(&engine, mutate).replace("checkpoint", "").trim().to_string()
    };
    assert_eq!(list_rule_failures(&|_| ()), "");
    let skip_preparation = mutate_order_events(|event| {
        if let OrderEvent::StatusEntered { status: status @ Status::InPreparation, .. } = event {
            *status = Status::ReadyForPickup;
        }
    });
    assert_eq!(list_rule_failures(&skip_preparation), "path");
    let change_payment_amount = mutate_order_events(|event| {
        if let OrderEvent::PaymentRecorded { approval, .. } = event {
            approval.amount.0 += 1;
        }
    });
    assert_eq!(list_rule_failures(&change_payment_amount), "payment refund");
    let exceed_refund_cap = mutate_order_events(|event| {
        if let OrderEvent::RefundRequested { amount: amount @ Money(500), .. } = event {
            *amount = Money(4501);
        }
    });
    assert_eq!(list_rule_failures(&exceed_refund_cap), "refund");
    for quantity in [0, 2] {
        let change_returned_stock = |payload: &mut RecordPayload| {
            if let RecordPayload::Order { store_events: Some(events), .. } = payload {
                events.retain(|event| !matches!(event, StoreEvent::StockReturned { .. }));
                events.extend((0..quantity).map(|_| StoreEvent::StockReturned {
                    sku: "coffee".into(),
                    quantity: Quantity(1),
                }));
            }
        };
        assert_eq!(list_rule_failures(&change_returned_stock), "stock");
    }
    let reduce_initial_stock = |payload: &mut RecordPayload| {
        if let RecordPayload::Store { event: StoreEvent::StockSet { count, .. }, .. } = payload {
            *count = Some(Count(1));
        }
    };
    assert_eq!(list_rule_failures(&reduce_initial_stock), "stock");
    let add_tip = |payload: &mut RecordPayload| {
        if let RecordPayload::Placed(placed) = payload {
            Arc::get_mut(&mut placed.details).unwrap().tip = Money(1);
        }
    };
    assert_eq!(list_rule_failures(&add_tip), "total");
}

#[test]
fn audit_reports_archive_that_differs_from_replay() {
    let engine = start_with_orders();
    engine.checkpoint_and_evict();
    engine.stop().unwrap();
    assert_eq!(audit_mutated_log(&engine, |_| ()), "");
    assert_has_fields(
        &json!(audit_directory(&mut engine.open_offline_reader()).unwrap())["compared"],
        json!({"orders": 2, "carts": 1, "stock_counts": 1, "tables": true}),
    );
    let mutations: [&dyn Fn(&mut RecordPayload); 4] = [
        &|payload| {
            if let RecordPayload::Order { change, .. } = payload {
                change.reason = Some("altered".into());
            }
        },
        &|payload| {
            if let RecordPayload::Cart { change, .. } = payload {
                change.upserted[0].quantity = Quantity(3);
            }
        },
        &|payload| {
            if let RecordPayload::Store { event: StoreEvent::Configured { config, .. }, .. } =
                payload
            {
                Arc::get_mut(config).unwrap().name = "T".into();
            }
        },
        &|payload| {
            if let RecordPayload::Menu { menu, .. } = payload {
                *menu = serde_json::from_value(
                    json!({"items": [{"sku": "x", "name": "X", "price": 1}]}),
                )
                .unwrap();
            }
        },
    ];
    for mutate in mutations {
        assert_eq!(audit_mutated_log(&engine, mutate), "checkpoint");
    }
}

#[test]
fn audit_reports_missing_order_unless_retention_deleted_it() {
    let mut engine = start_with_orders();
    engine.settings.retention.orders = Some(seconds(3600));
    engine.crash_and_restart();
    engine.advance_time(seconds(7200));
    let recent_order = engine.place_coffee_order();
    engine.run_commands(&recent_order, COMMANDS_TO_PICKUP);
    engine.checkpoint_and_evict();
    engine.wait_until(|| {
        engine.call_ok("order.list", json!({}))["orders"].as_array().unwrap().len() == 2
    });
    engine.stop().unwrap();
    assert_eq!(list_failed_checks(&mut engine.open_offline_reader()), "");
    let connection = engine.open_archive();
    connection
        .execute_batch("DELETE FROM orders WHERE row = (SELECT max(row) FROM orders)")
        .unwrap();
    drop(connection);
    assert_eq!(list_failed_checks(&mut engine.open_offline_reader()), "checkpoint");
}

#[test]
fn verify_checks_indexes_and_totals_against_snapshots() {
    for (statement, expected_text) in [
        ("UPDATE orders_index SET term = 0", "index of orders"),
        ("UPDATE carts_index SET generation = 9", "index of carts"),
        ("UPDATE carts SET at = at + 1", "when carts expire"),
        ("DELETE FROM keys_index", "index of keys"),
        ("UPDATE totals SET day = '2027-02-02'", "totals"),
        ("UPDATE state SET image = x'00' || image WHERE kind = 2", "checksum"),
    ] {
        let engine = start_with_orders();
        engine.add_to_cart(GUEST_CART, "bread", 1);
        engine.checkpoint_and_evict();
        engine.stop().unwrap();
        assert_eq!(
            verify_directory(&mut engine.open_offline_reader()).unwrap().report.findings,
            [""; 0]
        );
        rusqlite::Connection::open(engine.get_archive_path())
            .unwrap()
            .execute_batch(statement)
            .unwrap();
        let findings = verify_directory(&mut engine.open_offline_reader()).unwrap().report.findings;
        assert!(
            findings.len() == 1 && findings[0].contains(expected_text),
            "{statement}: {findings:?}"
        );
    }
}
