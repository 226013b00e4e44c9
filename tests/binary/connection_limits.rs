//! Limits on connections and buffers, with many clients that stop reading or send partial requests.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
};

use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with, sockopt};

use crate::harness::*;

/// Sends `request` to `address`, and reads only the start of the response. The receive buffer is
/// small, as on a real network, so most of the response stays in the server.
fn send_and_stop_reading(address: &str, request: &str) -> TcpStream {
    let socket =
        socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap();
    sockopt::set_socket_recv_buffer_size(&socket, 64 << 10).unwrap();
    connect(&socket, &address.parse::<SocketAddr>().unwrap()).unwrap();
    let mut stream = TcpStream::from(socket);
    stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_exact(&mut [0; 200]).unwrap();
    stream
}

#[test]
fn http_over_connection_limit_returns_503_serves_probes_and_reserves_tcp_connections() {
    let server = TestServer::start_with_descriptor_limit(200).with_store();
    let admin = format_bearer_header(&server.read_admin_token());
    let send_request = || {
        let mut stream = server.connect_http();
        write!(stream, "GET /v1/stores HTTP/1.1\r\nHost: docket\r\n{admin}\r\n\r\n").unwrap();
        let mut status_line = [0; 12];
        stream.read_exact(&mut status_line).unwrap();
        (stream, status_line)
    };
    let (mut admitted_streams, statuses): (Vec<_>, Vec<_>) =
        (0..78).map(|_| send_request()).unzip();
    assert_eq!(statuses, [*b"HTTP/1.1 200"; 78]);
    for _ in 0..200 {
        let (mut stream, status) = send_request();
        let mut remainder = String::new();
        stream.read_to_string(&mut remainder).unwrap();
        assert!(&status == b"HTTP/1.1 503" && remainder.contains("overloaded"), "{remainder}");
    }
    assert_eq!(server.request_http("GET /healthz", &[], "").status, 200);
    let _terminals: Vec<_> = (0..26).map(|_| server.connect()).collect();
    admitted_streams.pop();
    wait_until("a connection is accepted", || {
        server.request_http("GET /v1/stores", &[&admin], "").status == 200
    });
}

#[test]
fn connections_with_unread_large_responses_are_closed_oldest_first() {
    // Larger than the socket buffers.
    const RESPONSE_BYTES: usize = 5_700_000;
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let token = server.read_admin_token();
    let option = json!({"id": "o", "name": "x".repeat(256), "price": 0});
    let group = json!({"id": "g", "name": "G", "min": 0, "max": 100, "options": [option]});
    let item = json!({"sku": "bun", "name": "Bun", "price": 1, "option_groups": [group]});
    client.call_ok("menu.put", json!({"menu_id": "m", "items": [item]}));
    let mut large_order = build_order("k");
    large_order["lines"] =
        json!(vec![json!({"sku": "bun", "quantity": 1, "options": vec!["o"; 100]}); 200]);
    let order_id = client.call_ok("order.place", large_order)["order_id"].take();

    let hello = format_request(1, "hello", json!({"token": token}));
    let tcp_request = hello + &format_request(2, "order.get", json!({"order_id": order_id}));
    let http_request = format!(
        "GET /v1/orders/{} HTTP/1.1\r\nHost: docket\r\n{}\r\n\r\n",
        order_id.as_str().unwrap(),
        format_bearer_header(&token)
    );
    let receives_full_response = |stream: &TcpStream| {
        let result = stream.take(RESPONSE_BYTES as u64).read_to_end(&mut Vec::new());
        result.is_ok_and(|bytes| bytes == RESPONSE_BYTES)
    };
    for (address, request) in
        [(&server.process.tcp_address, tcp_request), (&server.process.http_address, http_request)]
    {
        let stalled_streams: Vec<_> =
            (0..13).map(|_| send_and_stop_reading(address, &request)).collect();
        assert_eq!(
            [0, 5, 12].map(|index| receives_full_response(&stalled_streams[index])),
            [false, true, true],
            "{address}"
        );
    }
}

#[test]
fn connections_with_partial_lines_are_closed_oldest_first_without_blocking_others() {
    let server = TestServer::start_with_store(&[]);
    let padding = " ".repeat(4_000_000);
    let send_partial_line = |_| {
        let client = server.connect();
        client.stream().set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
        client.send(&padding);
        client
    };
    let mut stalled_clients: Vec<_> = (0..24).map(send_partial_line).collect();
    assert_eq!(stalled_clients[0].read_response(), None);
    assert!(stalled_clients[23].call("ping", json!({}))["result"].is_object());
}

#[test]
fn pipelined_requests_use_no_memory_until_they_are_handled() {
    let server = TestServer::start_with_store(&[]);
    let pipelined_requests = "GET /openapi.json HTTP/1.1\r\nHost: d\r\n\r\n".repeat(2000);
    let first_stream = send_and_stop_reading(&server.process.http_address, &pipelined_requests);
    let initial_bytes = server.process.get_resident_bytes();
    let stalled_streams: Vec<_> = (0..50)
        .map(|_| send_and_stop_reading(&server.process.http_address, &pipelined_requests))
        .collect();
    assert_eq!(server.request_http("GET /healthz", &[], "").status, 200);
    let growth_bytes = server.process.get_resident_bytes().saturating_sub(initial_bytes);
    assert!(growth_bytes < 30 << 20, "{growth_bytes}");
    drop((first_stream, stalled_streams));
}

#[test]
fn incomplete_requests_time_out_but_request_queued_behind_event_stream_does_not() {
    let server = TestServer::start_with_store(&[]);
    let send = |request: &str| {
        let mut stream = server.connect_http();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    };
    let probe = "GET /healthz HTTP/1.1\r\nHost: d\r\n";
    let feed = format!(
        "/v1/stores/s/events HTTP/1.1\r\nHost: d\r\n{}\r\n",
        format_bearer_header(&server.read_admin_token())
    );
    let subscriber = send(&format!("GET {feed}\r\n{probe}\r\n"));
    let requests = [
        String::new(),
        probe.into(),
        format!("{probe}Transfer-Encoding: chunked\r\n\r\n"),
        format!("HEAD {feed}\r\n{probe}Connection: close\r\n\r\n"),
    ];
    let responses =
        requests.map(|request| send(&request)).map(|stream| io::read_to_string(stream).unwrap());
    assert_eq!(responses.map(|response| response.matches("HTTP/1.1 200").count()), [0, 0, 1, 2]);

    server.connect().place_paid_order(build_order(1));
    let mut lines = BufReader::new(subscriber).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("pickup_number")));
}

#[test]
fn connections_with_long_lines_queued_behind_unread_responses_are_closed() {
    let server = TestServer::start_with_store(&[]);
    let build_item =
        |index| json!({"sku": format!("s{index}"), "name": "n".repeat(200), "price": 1});
    let items = Vec::from_iter((0..200).map(build_item));
    server.connect().call_ok("menu.put", json!({"menu_id": "m", "items": items}));
    let menu_requests = format_request(1, "store.menu", json!({"store_id": "s"})).repeat(600);
    let request = format_request(1, "hello", json!({"token": server.read_admin_token()}))
        + &" ".repeat(4_000_000)
        + &menu_requests;
    let stalled_streams = Vec::from_iter(
        (0..30).map(|_| send_and_stop_reading(&server.process.tcp_address, &request)),
    );
    // A write fails shortly after the server closes the connection.
    wait_until("the oldest connection is closed", || {
        (&stalled_streams[0]).write_all(b"\n").is_err()
    });
    assert!(stalled_streams[29].take_error().unwrap().is_none());
}
