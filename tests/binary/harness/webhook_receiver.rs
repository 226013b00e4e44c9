//! An HTTP server that records webhook requests, and responds with a configurable status.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    ops::Range,
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{TestServer, build_order, wait_until};

pub const WEBHOOK_SECRET: &str = "whsec_dGhlIHNlY3JldCBvZiBhIHRlc3Qgc2luaw==";
/// The status for which the receiver sends no response, so that the request times out.
pub const NO_RESPONSE: u16 = 0;
pub const SUCCESS_STATUSES: Range<u64> = 200..300;
/// Includes `NO_RESPONSE`.
pub const ALL_STATUSES: Range<u64> = 0..999;

/// Returns the response status for an event.
type StatusRule = Box<dyn Fn(&Value) -> u16 + Send>;

/// A webhook endpoint on a loopback port. It responds with 204 until `set_status_rule` is called.
pub struct WebhookReceiver {
    address: String,
    rule: Mutex<StatusRule>,
    /// Header lines that are added to each response.
    pub response_headers: Mutex<String>,
    /// Each request's headers, body and event, and the status of its response.
    pub requests: Mutex<Vec<Value>>,
}

impl WebhookReceiver {
    pub fn start() -> Arc<WebhookReceiver> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let rule: StatusRule = Box::new(|_| 204);
        let receiver = Arc::new(WebhookReceiver {
            address,
            rule: rule.into(),
            response_headers: Mutex::default(),
            requests: Mutex::default(),
        });
        let shared_receiver = receiver.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let receiver = shared_receiver.clone();
                std::thread::spawn(move || receiver.serve_connection(BufReader::new(stream)));
            }
        });
        receiver
    }

    /// Handles requests until `stream` closes or fails.
    fn serve_connection(&self, mut stream: BufReader<TcpStream>) -> Option<()> {
        loop {
            let head =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let headers: BTreeMap<_, _> = head
                .filter_map(|line| {
                    line.split_once(": ").map(|(name, value)| (name.to_string(), value.to_string()))
                })
                .collect();
            let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
            stream.read_exact(&mut body).ok()?;
            let event: Value = serde_json::from_slice(&body).unwrap();
            let body = String::from_utf8(body).unwrap();
            let status = self.rule.lock()(&event);
            self.requests
                .lock()
                .push(json!({"headers": headers, "body": body, "event": event, "status": status}));
            if status != NO_RESPONSE {
                let headers = self.response_headers.lock().clone();
                let response = format!(
                    "HTTP/1.1 {status} Test\r\nContent-Length: 0\r\nLocation: /\r\n{headers}\r\n"
                );
                stream.get_ref().write_all(response.as_bytes()).ok()?;
            }
        }
    }

    /// Responds to each later event with the status that `rule` returns for it.
    pub fn set_status_rule(&self, rule: impl Fn(&Value) -> u16 + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    /// Returns the server's flag for a sink to this receiver, with additional `settings`.
    pub fn format_flag(&self, settings: &str) -> String {
        format!(
            r#"--sink=[{{name = "hook", kind = "webhook", url = "http://{}/in", secret = "{WEBHOOK_SECRET}",
                types = ["order.*"], timeout = "1s", retries = ["10ms", "200ms"], {settings}}}]"#,
            self.address
        )
    }

    /// Starts a server that has a store and a sink to this receiver.
    pub fn start_server(&self) -> TestServer {
        TestServer::start_with_store(&[&self.format_flag("")])
    }

    pub fn count_requests(&self) -> usize {
        self.requests.lock().len()
    }

    /// Waits until `additional_count` more requests have arrived.
    pub fn wait_for_requests(&self, additional_count: usize) {
        let expected_count = self.count_requests() + additional_count;
        wait_until("the requests arrive", || self.count_requests() >= expected_count);
    }

    /// Returns the body of each request about `order`.
    pub fn list_bodies(&self, order: &Value) -> Vec<Value> {
        let requests = self.requests.lock();
        let is_about_order = |request: &&Value| request["event"]["subject"] == order["order_id"];
        requests.iter().filter(is_about_order).map(|request| request["body"].clone()).collect()
    }

    /// Returns the space-separated types of the events about `order` whose response status was in
    /// `statuses`. Consecutive duplicates are removed.
    pub fn list_event_types(&self, order: &Value, statuses: Range<u64>) -> String {
        let requests = self.requests.lock();
        let matching_requests =
            requests.iter().filter(|request| request["event"]["subject"] == order["order_id"]);
        let matching_requests = matching_requests
            .filter(|request| statuses.contains(&request["status"].as_u64().unwrap()));
        let mut types = Vec::from_iter(
            matching_requests.map(|request| request["event"]["type"].as_str().unwrap()),
        );
        types.dedup();
        types.join(" ")
    }
}

/// Places an order, and waits until its events are parked because `receiver` responds to them
/// with `status`. Returns `{order_id}`.
pub fn park_first_order(server: &TestServer, receiver: &WebhookReceiver, status: u16) -> Value {
    receiver.set_status_rule(
        move |event| if event["data"]["pickup_number"] == 1 { status } else { 200 },
    );
    let mut client = server.connect();
    let parked_order = client.place_paid_order(build_order("parked"));
    wait_until("the event is parked", || {
        client.place_paid_order(build_order(rand::random::<u64>()));
        client.call_ok("sink.list", json!({}))["sinks"][0]["parked_events"] == 2
    });
    server.wait_until_delivered();
    parked_order
}
