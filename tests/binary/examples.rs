//! `examples/redis_consumer.py`, and `docket call --follow`.

use crate::harness::*;

#[test]
fn redis_consumer_counts_each_order_once_across_stream_refills() {
    let mut redis = Redis::start(&[]);
    let server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    let consumer = BackgroundProgram::start(
        create_example_command("redis_consumer", &server).args(["takings.db", &redis.url()]),
    );
    for number in 1..=2 {
        server.connect().place_paid_order(build_order(number));
        assert_eq!(consumer.read_line(), format!("s {}", 300 * number));
        redis.kill();
        redis.restart();
    }
    server.connect().call_ok(
        "menu.put",
        json!({"menu_id": "m", "items": [{"sku": "bun", "name": "Bun", "price": 1}]}),
    );
    server.connect().place_paid_order(build_order(3));
    assert_eq!(consumer.read_line(), "s 601");
}

#[test]
fn call_with_follow_prints_feed_events() {
    let server = TestServer::start_with_store(&[]);
    let arguments = [
        "call",
        "--tcp",
        &server.process.tcp_address,
        "--follow",
        "feed.subscribe",
        r#"{"store_id": "s"}"#,
    ];
    let call = BackgroundProgram::start(
        create_command(DOCKET_BINARY, server.directory.path()).args(arguments),
    );
    assert!(call.read_line().contains(r#""orders":[]"#));
    server.connect().place_paid_order(build_order(1));
    assert!(call.read_line().contains(r#""type":"order.paid""#));
}
