//! Scaling with the number of idle and active connections.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{
    measurements::{LOAD_RUN_LENGTH, Measurements, PER_CALL, WorkSize},
    params::build_order_params,
};
use crate::{
    docket_server::create_stores,
    driver::{
        Load,
        docket::{HttpProtocol, TcpProtocol},
        workload::OrderWorkload,
    },
    harness::TestServer,
};

/// Measures `server` with `connection_count` connections.
pub fn measure_connection_count(
    server: TestServer,
    connection_count: u64,
    results: &mut Measurements,
) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let workload = OrderWorkload::DEFAULT;
    let per_connection = WorkSize { count: connection_count, unit: "connection" };
    create_stores(&server, workload);

    let idle_clients = results.measure_once("Connecting, with `hello`", per_connection, || {
        Vec::from_iter((0..connection_count).map(|_| server.connect()))
    });
    let label = "order.place with idle connections";
    results.measure_tcp_call(label, PER_CALL, &server, || build_order_params(3));
    results.measure_load("Orders with idle connections", PER_CALL, &server, workload);
    drop(idle_clients);

    let load = Load::new(connection_count as usize, 1, LOAD_RUN_LENGTH);
    let tcp_report = load.run(TcpProtocol::with_orders(&server, workload));
    let http_report = load.run(HttpProtocol::new(&server, workload));
    for (interface, report) in [("TCP", tcp_report), ("HTTP", http_report)] {
        let label = format!("One command in flight per connection, {interface}");
        let seconds_per_command = 1.0 / report.commands_per_second;
        let p99_seconds = report.get_latency_millis(0.99) / 1e3;
        results.record_duration(format!("{label}, per command"), PER_CALL, seconds_per_command);
        results.record_duration(format!("{label}, p99"), per_connection, p99_seconds);
    }
}
