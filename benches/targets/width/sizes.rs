//! Scaling with the number of order lines, menu items, stock counts and stores.

use serde_json::json;

use super::{
    interfaces::fetch_http_response,
    measurements::{LOAD_RUN_LENGTH, Measurements, PER_CALL, WorkSize},
    params::{build_cart_add_params, build_order_params, build_store_params, generate_id},
};
use crate::{
    docket_server::{build_menu, build_store, call_pipelined, create_stores, set_initial_stock},
    driver::{
        Load, RunLength,
        docket::{HttpProtocol, TcpProtocol},
        workload::OrderWorkload,
    },
    harness::TestServer,
};

/// Measures `server` with orders and carts of `line_count` lines.
pub fn measure_line_count(server: TestServer, line_count: u64, results: &mut Measurements) {
    let server = &server;
    let workload =
        OrderWorkload { store_count: 20, item_count: 1000, line_count, ..OrderWorkload::DEFAULT };
    let per_line = WorkSize { count: line_count, unit: "line" };
    create_stores(server, workload);
    set_initial_stock(server, workload);
    results.measure_load("Orders", per_line, server, workload);
    let report = Load::new(64, 1, LOAD_RUN_LENGTH).run(HttpProtocol::new(server, workload));
    let label = "Orders over HTTP at 64 × 1, per command";
    results.record_duration(label, per_line, 1.0 / report.commands_per_second);

    let place_params = || build_order_params(line_count);
    results.measure_all_interfaces(
        "order.place",
        "POST /v1/orders",
        per_line,
        server,
        place_params,
    );
    let order_id = server.connect().call_ok("order.place", place_params())["order_id"].take();
    let route = format!("GET /v1/orders/{}", order_id.as_str().unwrap());
    let order_params = || json!({"order_id": order_id});
    results.measure_all_interfaces("order.get", &route, per_line, server, order_params);
    server.wait_for_checkpoint();
    results.measure_tcp_call("order.list of 50 orders", per_line, server, build_store_params);

    let create_cart = |owner_kind: &str| {
        let cart_id = format!("{owner_kind}:{}", generate_id());
        let lines = (0..line_count).map(|sku| build_cart_add_params(&cart_id, sku));
        call_pipelined(server, "cart.add", lines);
        cart_id
    };
    let cart_id = create_cart("user");
    let route = format!("GET /v1/carts/{cart_id}");
    let cart_params = || json!({"cart_id": cart_id});
    results.measure_all_interfaces("cart.get", &route, per_line, server, cart_params);
    let merge_params = || json!({"cart_id": create_cart("user"), "from": create_cart("guest")});
    results.measure_tcp_call("cart.merge", per_line, server, merge_params);
    let checkout_params =
        || json!({"cart_id": create_cart("user"), "idempotency_key": generate_id()});
    results.measure_tcp_call("cart.checkout", per_line, server, checkout_params);
}

/// Measures `server` with a menu of `item_count` items.
pub fn measure_menu_size(server: TestServer, item_count: u64, results: &mut Measurements) {
    let workload = OrderWorkload { item_count, ..OrderWorkload::DEFAULT };
    let per_item = WorkSize { count: item_count, unit: "item" };
    create_stores(&server, workload);
    let menu_params = || build_menu(item_count);
    results.measure_all_interfaces("menu.put", "PUT /v1/menus/m", per_item, &server, menu_params);
    results.measure_tcp_call("menu.get", per_item, &server, || json!({"menu_id": "m"}));
    measure_menu_readers(&server, workload, results);
}

/// Measures `server` with stock counts for `item_count` items at each store.
pub fn measure_stock_size(server: TestServer, item_count: u64, results: &mut Measurements) {
    let workload = OrderWorkload { store_count: 50, item_count, ..OrderWorkload::DEFAULT };
    let per_item = WorkSize { count: item_count, unit: "item" };
    create_stores(&server, workload);
    let label = "Setting the stock at 50 stores";
    results.measure_once(label, per_item, || set_initial_stock(&server, workload));
    server.wait_for_checkpoint();
    let route = "GET /v1/stores/0/stock";
    results.measure_all_interfaces("stock.get", route, per_item, &server, build_store_params);
    measure_menu_readers(&server, workload, results);
    results.measure_restart(per_item, server);
}

/// Measures `store.menu`, and the commands whose cost must not depend on the size of the menu.
fn measure_menu_readers(server: &TestServer, workload: OrderWorkload, results: &mut Measurements) {
    let per_item = WorkSize { count: workload.item_count, unit: "item" };
    let route = "GET /v1/stores/0/menu";
    results.measure_all_interfaces("store.menu", route, per_item, server, build_store_params);
    results.measure_tcp_call("order.place", PER_CALL, server, || build_order_params(3));
    let cart_add_params = || build_cart_add_params(&format!("user:{}", generate_id()), 0);
    results.measure_tcp_call("cart.add", PER_CALL, server, cart_add_params);
    results.measure_load("Orders", PER_CALL, server, workload);
    results.measure_list_after_write(server);
}

/// Measures `server` with `store_count` stores.
pub fn measure_store_count(server: TestServer, store_count: u64, results: &mut Measurements) {
    let workload = OrderWorkload { store_count, ..OrderWorkload::DEFAULT };
    let per_store = WorkSize { count: store_count, unit: "store" };
    results.measure_once("Creating the stores", per_store, || create_stores(&server, workload));
    set_initial_stock(&server, workload);
    // The ledger has the same number of payments at both sizes.
    let load = Load::new_pipelined(RunLength::JobCount(30_000));
    load.run(TcpProtocol::with_orders(&server, workload));
    server.wait_for_checkpoint();

    let no_params = || json!({});
    let fetch_metrics = || fetch_http_response(&server, "GET /metrics", "");
    results.measure_all_interfaces("store.list", "GET /v1/stores", per_store, &server, no_params);
    results.measure_all_interfaces("stats.get", "GET /v1/stats", per_store, &server, no_params);
    results.measure_tcp_call("stats.get of one store", PER_CALL, &server, build_store_params);
    results.measure_repeatedly("`/metrics`", PER_CALL, fetch_metrics);
    results.measure_all_interfaces("ledger.list", "GET /v1/ledger", per_store, &server, no_params);
    results.measure_tcp_call("ledger.list of one store", PER_CALL, &server, build_store_params);
    results.measure_tcp_call("menu.put", PER_CALL, &server, || build_menu(workload.item_count));
    results.measure_tcp_call("store.put", PER_CALL, &server, || build_store(0, "1h"));
    results.measure_tcp_call("order.place", PER_CALL, &server, || build_order_params(3));
    results.measure_load("Orders", PER_CALL, &server, workload);
    results.measure_list_after_write(&server);
    results.measure_restart(per_store, server);
}
