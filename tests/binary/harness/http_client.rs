//! A minimal blocking HTTP/1.1 client.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

use super::{TEST_TIMEOUT, TestServer};

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    head: String,
    /// The body, unparsed.
    pub text: String,
    /// The body as JSON, or null if it is not JSON.
    pub body: Value,
}

impl HttpResponse {
    /// Returns the value of the header `name`, which must be in lowercase.
    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Returns a `Cookie` header with the cookie that this response set, after a non-ASCII one.
    pub fn format_cookie_header(&self) -> String {
        format!(
            "Cookie: theme=어둡게; {}",
            self.get_header("set-cookie").unwrap().split(';').next().unwrap()
        )
    }
}

/// Sends one request on `stream`, and reads the response. `route` is a method and a path.
pub fn send_http_request(
    mut stream: impl Read + Write,
    route: &str,
    headers: &[&str],
    body: &str,
) -> HttpResponse {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.len();
    let request = format!(
        "{route} HTTP/1.1\r\nHost: docket\r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    );
    // The server may respond and close the connection before it has read an oversized body.
    let _ = stream.write_all(request.as_bytes());
    read_http_response(stream)
}

/// Reads a response from `stream`, until the server closes the connection.
pub fn read_http_response(mut stream: impl Read) -> HttpResponse {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes);
    let text = String::from_utf8(bytes).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    HttpResponse {
        status: head[9..12].parse().unwrap(),
        head: head.into(),
        text: body.into(),
        body: serde_json::from_str(body).unwrap_or_default(),
    }
}

impl TestServer {
    pub fn connect_http(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.process.http_address).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
        stream
    }

    /// Calls `send_http_request` on a new connection.
    pub fn request_http(&self, route: &str, headers: &[&str], body: &str) -> HttpResponse {
        send_http_request(self.connect_http(), route, headers, body)
    }
}

/// Returns the `Authorization` header line for `token`.
pub fn format_bearer_header(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

/// Returns true if `server` accepts `token`. Asserts that HTTP and TCP give the same result.
#[track_caller]
pub fn is_token_accepted(server: &TestServer, token: &str) -> bool {
    let status =
        server.request_http("GET /v1/stores/s", &[&format_bearer_header(token)], "").status;
    let hello = server.connect_unauthenticated().call("hello", json!({"token": token}));
    assert_eq!(status, if hello["result"].is_object() { 200 } else { 401 }, "{hello}");
    status == 200
}
