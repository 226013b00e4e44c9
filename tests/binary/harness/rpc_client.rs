//! A blocking JSON-RPC client.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use super::TEST_TIMEOUT;

/// Returns a JSON-RPC request, with its trailing newline.
pub fn format_request(id: impl Into<Value>, method: &str, params: Value) -> String {
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}))
}

/// One TCP connection. Reads time out after `TEST_TIMEOUT`.
pub struct RpcClient(BufReader<TcpStream>);

impl RpcClient {
    pub fn connect(address: &str) -> RpcClient {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream.set_nodelay(true).unwrap();
        RpcClient(BufReader::new(stream))
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }

    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        self.stream().write_all(bytes.as_ref()).unwrap();
    }

    /// Returns the next line unparsed. It has no trailing newline if the connection ended.
    pub fn read_response_line(&mut self) -> String {
        let mut line = String::new();
        if let Err(error) = self.0.read_line(&mut line) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        line
    }

    /// Returns the next message, or `None` if the connection was closed or reset.
    pub fn read_response(&mut self) -> Option<Value> {
        let line = self.read_response_line();
        line.ends_with('\n').then(|| serde_json::from_str(&line).unwrap())
    }

    /// Sends `bytes`, and returns the next message.
    pub fn send_and_receive(&mut self, bytes: impl AsRef<[u8]>) -> Value {
        self.send(bytes);
        self.read_response().expect("the connection ended before the response")
    }

    /// Calls `method` with `params`, and returns the response, which may be an error.
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send_and_receive(format_request(1, method, params))
    }

    /// Calls `method` with `params`, asserts that the call succeeds, and returns its result.
    #[track_caller]
    pub fn call_ok(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.call(method, params);
        assert!(response["result"].is_object(), "{method} failed: {response}");
        response["result"].take()
    }

    /// Places an order with `params`, and approves its payment. Returns `{order_id}`.
    pub fn place_paid_order(&mut self, params: Value) -> Value {
        let placed_order = self.call_ok("order.place", params);
        let order_id = &placed_order["order_id"];
        self.call_ok(
            "payment.approve",
            json!({"order_id": order_id, "payment_id": "p", "amount": placed_order["total"]}),
        );
        json!({"order_id": order_id})
    }
}
