//! Measures one command over TCP, HTTP and the command line. Responses are checked but not parsed.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
};

use serde_json::Value;

use super::measurements::{Measurements, WorkSize, sample_median};
use crate::{
    docket_server::{assert_success, run_cli},
    harness::{TEST_TIMEOUT, TestServer, format_request},
    statistics::{measure_seconds, time_operation},
};

/// Sends `body` to `route`, such as `GET /v1/stats`, on a new connection. Asserts a successful
/// status, and returns a reader that is positioned after the status line.
pub fn send_http_request(server: &TestServer, route: &str, body: &str) -> BufReader<TcpStream> {
    let address = &server.process.http_address;
    let token = server.read_admin_token();
    let content_length = body.len();
    let request = format!(
        "{route} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
         connection: close\r\ncontent-length: {content_length}\r\n\r\n{body}"
    );
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = BufReader::new(stream);
    let mut status_line = String::new();
    response.read_line(&mut status_line).unwrap();
    assert!(
        status_line.starts_with("HTTP/1.1 20"),
        "{route} failed: {status_line}{}",
        io::read_to_string(response).unwrap()
    );
    response
}

/// Like [`send_http_request`], but reads the response to its end.
pub fn fetch_http_response(server: &TestServer, route: &str, body: &str) -> String {
    io::read_to_string(send_http_request(server, route, body)).unwrap()
}

impl Measurements {
    /// Records the median latency of a call over TCP. `label` is the method name, optionally
    /// followed by a space and a description. The time of `build_params` is not included.
    pub fn measure_tcp_call(
        &mut self,
        label: &str,
        work: WorkSize,
        server: &TestServer,
        build_params: impl Fn() -> Value,
    ) {
        let (method, description) = label.split_at(label.find(' ').unwrap_or(label.len()));
        let mut client = server.connect();
        let seconds = sample_median(|| {
            let request = format_request(1, method, build_params());
            let (seconds, response) = time_operation(|| {
                client.send(&request);
                client.read_response_line()
            });
            assert_success(method, &response);
            seconds
        });
        self.record_duration(format!("`{method}`{description}, TCP"), work, seconds);
    }

    /// Records the median latency of `method` over TCP, over HTTP at `route`, and through
    /// `docket call`. A `GET` route must include the parameters.
    pub fn measure_all_interfaces(
        &mut self,
        method: &str,
        route: &str,
        work: WorkSize,
        server: &TestServer,
        build_params: impl Fn() -> Value,
    ) {
        self.measure_tcp_call(method, work, server, &build_params);
        let http_seconds = sample_median(|| {
            let is_get = route.starts_with("GET");
            let body = if is_get { String::new() } else { build_params().to_string() };
            measure_seconds(|| fetch_http_response(server, route, &body))
        });
        self.record_duration(format!("`{method}`, HTTP"), work, http_seconds);
        let arguments = ["call", "--tcp", &server.process.tcp_address, method, "@params.json"];
        let cli_seconds = sample_median(|| {
            fs::write(server.directory.path().join("params.json"), build_params().to_string())
                .unwrap();
            measure_seconds(|| run_cli(server, &arguments))
        });
        self.record_duration(format!("`{method}`, `docket call`"), work, cli_seconds);
    }
}
