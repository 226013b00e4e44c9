//! `/metrics`, scraped by a real Prometheus, and the alert rules.

use std::{collections::BTreeSet, fs, net::TcpListener, path::Path, process::Stdio};

use crate::harness::*;

const RULES: &str = include_str!("../../config/alerts.yml");
const MANUAL: &str = include_str!("../../docs/operations/monitoring.md");

fn extract_metric_names(text: &str) -> BTreeSet<&str> {
    let words =
        text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    words.filter(|word| word.starts_with("docket_") && *word != "docket_").collect()
}

#[test]
fn alert_rules_pass_promtool_check_and_unit_tests() {
    for arguments in
        [["check", "rules", "config/alerts.yml"], ["test", "rules", "tests/binary/alerts.test.yml"]]
    {
        assert_exit_status(
            create_tool_command("promtool", Path::new(env!("CARGO_MANIFEST_DIR")))
                .args(arguments)
                .output()
                .unwrap(),
            0,
        );
    }
}

#[test]
fn last_hour_stats_survive_crash_and_counters_reset() {
    let server = TestServer::start_with_store(&[]);
    server.place_orders(0..3);
    let server = server.kill_and_restart();
    server.place_orders(3..4);
    let mut client = server.connect();
    let mut stats = Value::Null;
    wait_until("the last hour is reloaded from the log", || {
        stats = client.call_ok("stats.get", json!({}));
        stats["last_hour"]["placed"] != 1
    });
    assert_eq!(
        json!([
            stats["last_hour"]["placed"],
            stats["stores"][0]["last_hour"]["placed"],
            stats["totals"]["placed"]
        ]),
        json!([4, 4, 1])
    );
}

#[test]
fn prometheus_scrapes_every_documented_metric_with_viewer_token() {
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", unresponsive_listener.local_addr().unwrap());
    let server = TestServer::start_with_store(&[&format!(
        r#"--sink=[{{name = "down", kind = "redis", url = "{url}"}}]"#
    )]);
    let mut client = server.connect();
    let order = client.place_paid_order(build_order(1));
    client.call("order.ready", order);
    assert_eq!(server.request_http("GET /metrics", &[], "").status, 401);
    assert_eq!(
        server
            .request_http(
                "GET /metrics",
                &[&format_bearer_header(
                    server.create_token("terminal")["token"].as_str().unwrap()
                )],
                ""
            )
            .status,
        403
    );

    let directory = server.directory.path();
    let viewer = client.call_ok("token.create", json!({"name": "prometheus", "role": "viewer"}));
    fs::write(directory.join("docket.token"), viewer["token"].as_str().unwrap()).unwrap();
    fs::write(directory.join("alerts.yml"), RULES).unwrap();
    let config = MANUAL.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    fs::write(
        directory.join("prometheus.yml"),
        config.replace("127.0.0.1:7421", &server.process.http_address).replace("15s", "200ms"),
    )
    .unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut prometheus = create_tool_command("prometheus", directory);
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        &format!("--web.listen-address={address}"),
    ]);
    let _prometheus_process = KillOnDrop(prometheus.stderr(Stdio::null()).spawn().unwrap());
    let run_query = |expression: &str| {
        let output = create_tool_command("promtool", directory)
            .args(["query", "instant", &format!("http://{address}"), expression])
            .output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    wait_until("Prometheus has scraped the server", || run_query("up").contains("=> 1 @"));

    let series = run_query(r#"{__name__=~"docket_.*"}"#);
    let scraped_names = extract_metric_names(&series);
    let documented_names = extract_metric_names(MANUAL);
    let to_family_name = |name: &&str| {
        ["_bucket", "_sum", "_count"]
            .iter()
            .fold(name.to_string(), |name, suffix| name.trim_end_matches(suffix).into())
    };
    assert_eq!(
        BTreeSet::from_iter(scraped_names.iter().map(to_family_name)),
        documented_names.iter().map(to_family_name).collect()
    );
    assert!(extract_metric_names(RULES).is_subset(&scraped_names));
    for (expression, value) in [
        (r#"docket_orders{status="PENDING_STORE_ACCEPT"}"#, 1),
        (r#"docket_order_dwell_seconds_bucket{status="PENDING_PAYMENT",le="+Inf"}"#, 1),
        (r#"docket_refusals_total{code="invalid_transition"}"#, 1),
        (r#"docket_command_seconds_count{kind="order"}"#, 2),
        (r#"docket_sink_lag_records{sink="down"} > bool 0"#, 1),
    ] {
        assert!(
            run_query(expression).contains(&format!("=> {value} @")),
            "{expression}: {}",
            run_query(expression)
        );
    }
}
