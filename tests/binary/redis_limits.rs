//! The Redis sink under limits: entry age, memory, ACLs and rejected writes.

use std::{
    collections::HashMap,
    fs, thread,
    time::{Duration, Instant},
};

use redis::InfoDict;

use crate::harness::*;

const GROUP: &str = "consumers";
const MAX_AGE: Duration = Duration::from_millis(500);
const MAX_AGE_SETTING: &str = "max_age = '500ms'";
const FAILURE_LOG: &str = "a sink is failing";
const RECOVERY_LOG: &str = "a sink is working again";

fn get_entry_ids(redis: &Redis) -> Vec<String> {
    let entries: Vec<(String, redis::Value)> = redis.query(&["XRANGE", STREAM, "-", "+"]);
    entries.into_iter().map(|(id, _)| id).collect()
}

/// Includes the entries that were trimmed.
fn count_added_entries(redis: &Redis) -> u64 {
    let mut info: HashMap<String, redis::Value> = redis.query(&["XINFO", "STREAM", STREAM]);
    redis::from_redis_value(info.remove("entries-added").unwrap()).unwrap()
}

fn get_statistic(redis: &Redis, name: &str) -> u64 {
    redis.query::<InfoDict>(&["INFO"]).get(name).unwrap()
}

fn create_group(redis: &Redis, group: &str) {
    redis.query::<()>(&["XGROUP", "CREATE", STREAM, group, "0", "MKSTREAM"]);
}

fn read_as_group(redis: &Redis, entry_count: usize) {
    let count = entry_count.to_string();
    redis.query::<()>(&[
        "XREADGROUP",
        "GROUP",
        GROUP,
        "c",
        "COUNT",
        &count,
        "STREAMS",
        STREAM,
        ">",
    ]);
}

fn acknowledge_entries(redis: &Redis, ids: &[String]) {
    for id in ids {
        redis.query::<()>(&["XACK", STREAM, GROUP, id]);
    }
}

fn wait_for_entry_ids(redis: &Redis, expected: &[String]) {
    wait_until(&format!("the stream holds {expected:?}"), || get_entry_ids(redis) == expected);
}

/// Leaves `free_bytes` between the memory in use and `maxmemory`.
fn limit_memory(redis: &Redis, free_bytes: u64, policy: &str) {
    let max_bytes = (get_statistic(redis, "used_memory") + free_bytes).to_string();
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", &max_bytes, "maxmemory-policy", policy]);
}

/// Creates the ACL user from the manual. Returns the flag for a sink that authenticates as that
/// user, with additional `settings`.
fn create_documented_user(redis: &Redis, settings: &str) -> String {
    let mut manual_lines = include_str!("../../docs/reference/sinks.md").lines();
    let acl_command = manual_lines.find(|line| line.starts_with("ACL SETUSER")).unwrap();
    redis.query::<()>(&Vec::from_iter(acl_command.split(' ')));
    redis.format_sink_flag(settings).replace("redis://", "redis://docket:PASSWORD@")
}

#[test]
fn max_age_trims_only_what_every_consumer_group_has_acknowledged() {
    let redis = Redis::start(&[]);
    create_group(&redis, GROUP);
    create_group(&redis, "idle");
    let mut server =
        TestServer::start_with_store(&[&create_documented_user(&redis, MAX_AGE_SETTING)]);
    server.place_orders(0..8);
    server.wait_until_delivered();
    let ids = get_entry_ids(&redis);
    assert_eq!(ids.len(), 10);

    read_as_group(&redis, 6);
    acknowledge_entries(&redis, &ids[..3]);
    acknowledge_entries(&redis, &ids[4..6]);
    thread::sleep(MAX_AGE * 2);
    assert_eq!(
        get_entry_ids(&redis),
        ids,
        "the idle group has read no entry, so none may be trimmed"
    );
    redis.query::<()>(&["XGROUP", "DESTROY", STREAM, "idle"]);
    wait_for_entry_ids(&redis, &ids[3..]);
    acknowledge_entries(&redis, &ids[3..4]);
    wait_for_entry_ids(&redis, &ids[6..]);
    read_as_group(&redis, 4);
    acknowledge_entries(&redis, &ids[6..]);
    wait_for_entry_ids(&redis, &[]);

    // The sink must not treat a fully trimmed stream as lost.
    server.place_orders(8..9);
    server.wait_until_delivered();
    assert_eq!(count_added_entries(&redis), 11);
    let log = server.process.stop_and_read_log();
    assert!(!log.contains("WARN"), "{log}");
}

#[test]
fn max_age_defaults_to_seven_days_and_forever_disables_it() {
    let mut directory = create_temp_directory();

    for offset in ["-169h", "-167h"] {
        let mut serve = build_faketime_command(directory.path());
        serve.env("FAKETIME", offset);
        let server =
            TestServer { process: ServerProcess::spawn(&mut serve), directory, flags: Vec::new() };
        let menu = json!({"menu_id": format!("m{offset}"), "items": []});
        server.connect().call_ok("menu.put", menu);
        directory = server.directory;
    }

    let unlimited_redis = Redis::start(&[]);
    let server =
        TestServer::start(directory, vec![unlimited_redis.format_sink_flag("max_age = 'forever'")]);
    server.wait_until_delivered();
    // A sink trims when it connects, before it appends.
    let mut server = server.kill_and_restart().with_store();
    server.wait_until_delivered();
    let events = unlimited_redis.read_events();
    assert_eq!(events[0]["subject"], "m-169h");

    let redis = Redis::start(&[]);
    server.flags = vec![redis.format_sink_flag("")];
    let server = server.kill_and_restart();
    server.wait_until_delivered();
    wait_until("the expired event is trimmed", || redis.read_events().first() == events.get(1));
}

#[test]
fn refill_skips_trimmed_events_and_retains_unacknowledged_events_of_lost_group() {
    let mut redis = Redis::start(&[]);
    create_group(&redis, GROUP);
    let server = TestServer::start_with_store(&[&redis.format_sink_flag("max_age = '3s'")]);
    server.place_orders(0..8);
    server.wait_until_delivered();
    let ids = get_entry_ids(&redis);
    thread::sleep(Duration::from_secs(3));
    read_as_group(&redis, 4);
    acknowledge_entries(&redis, &ids[..4]);
    wait_for_entry_ids(&redis, &ids[4..]);

    let lost_at = Instant::now();
    redis.kill();
    redis.restart();
    wait_for_entry_ids(&redis, &ids[4..]);
    assert_eq!(count_added_entries(&redis), 6);
    // The group is never recreated, so its entries are retained for only one more `max_age`.
    wait_for_entry_ids(&redis, &[]);
    assert!(lost_at.elapsed() >= Duration::from_secs(3));
}

#[test]
fn sink_pauses_with_alert_instead_of_causing_eviction_and_resumes_automatically() {
    for policy in ["allkeys-lru", "volatile-lru"] {
        let redis = Redis::start(&[]);
        redis.query::<()>(&["SET", "session", "value", "EX", "3600"]);
        limit_memory(&redis, 1 << 20, policy);
        let mut server = TestServer::start_with_store(&[&create_documented_user(&redis, "")]);
        server.place_orders(0..4000);
        server.wait_for_alerts(&["sink_stopped"]);
        let sink = server.wait_for_sink("the sink is stopped", |sink| sink["state"] == "stopped");
        assert!(sink["error"].as_str().unwrap().contains(policy), "{sink}");
        assert_eq!(get_statistic(&redis, "evicted_keys"), 0);

        limit_memory(&redis, 64 << 20, policy);
        server.wait_for_alerts(&[]);
        server.wait_until_delivered();
        let events = redis.read_events();
        let placed_events = events.iter().filter(|event| event["type"] == "order.placed");
        assert_eq!(placed_events.count(), 4000);
        assert_eq!(server.process.stop_and_read_log().matches(FAILURE_LOG).count(), 1);
    }
}

#[test]
fn trimming_frees_memory_for_paused_or_out_of_memory_sink() {
    for policy in ["allkeys-lru", "noeviction"] {
        let redis = Redis::start(&[]);
        create_group(&redis, GROUP);
        limit_memory(&redis, 2 << 20, policy);
        let server = TestServer::start_with_store(&[&redis.format_sink_flag(MAX_AGE_SETTING)]);
        server.place_orders(0..6000);
        server.wait_for_sink("Redis is full", |sink| sink["error"].is_string());
        redis.query::<()>(&["XGROUP", "DESTROY", STREAM, GROUP]);
        server.wait_until_delivered();
        assert!(count_added_entries(&redis) >= 6002);
        assert_eq!(get_statistic(&redis, "evicted_keys"), 0);
    }
}

#[test]
fn sink_without_info_permission_delivers_but_stops_refilling_evicted_stream() {
    let redis = Redis::start(&[]);
    let sink_flag = create_documented_user(&redis, "");
    redis.query::<()>(&["ACL", "SETUSER", "docket", "-info", "-xrange"]);
    let mut server = TestServer::start_with_store(&[&sink_flag]);
    server.place_orders(0..10_000);
    server.wait_until_delivered();

    let max_bytes = (get_statistic(&redis, "used_memory") * 2 / 3).to_string();
    redis.query::<()>(&[
        "CONFIG",
        "SET",
        "maxmemory",
        &max_bytes,
        "maxmemory-policy",
        "allkeys-lru",
    ]);
    server.wait_for_alerts(&["sink_stopped"]);
    let sink = server.wait_for_sink("the sink is stopped", |sink| sink["state"] == "stopped");
    assert!(sink["error"].as_str().unwrap().contains("Allow INFO"), "{sink}");

    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    redis.query::<()>(&["ACL", "SETUSER", "docket", "+info"]);
    server.wait_for_alerts(&[]);
    server.wait_until_delivered();
    let log = server.process.stop_and_read_log();
    assert_eq!(log.matches("cannot run INFO").count(), 1, "{log}");
    assert!(get_entry_ids(&redis).len() >= 10_002);
}

#[test]
fn evicted_owner_key_is_restored() {
    let redis = Redis::start(&[]);
    let server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    server.wait_until_delivered();
    redis.query::<()>(&["DEL", "docket:events:log"]);
    server.place_orders(0..1);
    server.wait_until_delivered();
    assert!(redis.query::<bool>(&["EXISTS", "docket:events:log"]));
}

#[test]
fn rejected_writes_log_one_warning_and_back_off() {
    let primary = Redis::start(&["--repl-diskless-sync-delay", "3600"]);
    let replica_command = format!("REPLICAOF 127.0.0.1 {}", primary.port);
    let cases = [
        ["ACL SETUSER default -xadd", "ACL SETUSER default +xadd"],
        [&replica_command, "REPLICAOF NO ONE"],
        ["CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"],
        ["CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0"],
        ["BGSAVE", "CONFIG SET stop-writes-on-bgsave-error no"],
    ];
    for [fault, repair] in cases {
        let redis = Redis::start(&["--save", "3600 1"]);
        // A snapshot cannot replace a directory, so BGSAVE fails and writes get MISCONF.
        fs::create_dir(redis.directory.path().join("dump.rdb")).unwrap();
        let mut server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
        server.wait_until_delivered();
        redis.query::<()>(&Vec::from_iter(fault.split(' ')));
        let mut order_count = 0;
        wait_until(fault, || {
            server.place_orders(order_count..order_count + 1);
            order_count += 1;
            server.get_sink()["state"] == "retrying"
        });

        let initial_count = get_statistic(&redis, "total_connections_received");
        let started_at = Instant::now();
        thread::sleep(Duration::from_millis(1500));
        let connection_count = get_statistic(&redis, "total_connections_received") - initial_count;
        let max_count = 5 + started_at.elapsed().as_secs();
        assert!(connection_count <= max_count, "{fault}: {connection_count} connections");

        redis.query::<()>(&Vec::from_iter(repair.split(' ')));
        server.wait_until_delivered();
        assert_eq!(get_entry_ids(&redis).len(), order_count + 2, "{fault}");
        let log = server.process.stop_and_read_log();
        assert_eq!(log.matches(FAILURE_LOG).count(), 1, "{fault}: {log}");
        assert_eq!(log.matches(RECOVERY_LOG).count(), 1, "{fault}: {log}");
    }
}

#[test]
fn stream_with_hash_tag_works_on_cluster_node() {
    let bus_port = find_unused_port().to_string();
    let redis = Redis::start(&["--cluster-enabled", "yes", "--cluster-port", &bus_port]);
    redis.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    let server =
        TestServer::start_with_store(&[&redis.format_sink_flag("stream = '{docket}:events'")]);
    server.wait_until_delivered();
    assert_eq!(redis.query::<u64>(&["XLEN", "{docket}:events"]), 2);
}
