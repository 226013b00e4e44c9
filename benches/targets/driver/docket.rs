//! Docket's protocols: order commands over TCP and HTTP, and cart commands over TCP.

use std::net::TcpStream;

use memchr::{memchr, memmem::Finder};

use super::{
    bytes::{
        UuidText, WithBytes, append, find_after, format_uuid, generate_hex_digits,
        parse_leading_number,
    },
    protocol::Protocol,
    workload::{
        Job, OrderWorkload, PAYMENT_STEP, PLACE_STEP, STEPS, generate_idempotency_key,
        pick_customer,
    },
};
use crate::harness::TestServer;

/// A workload of JSON-RPC calls.
pub trait RpcCalls {
    /// Returns the number of calls in one job.
    fn step_count(&self) -> usize;

    /// Appends the method name and parameters of the current step of `job` to `output`. The caller
    /// writes the opening quote of the name and the closing brace of the parameters.
    fn write_call(&self, job: &Job, output: &mut Vec<u8>);

    /// Has the contract of [`Protocol::handle_response`].
    fn handle_response(&self, response: &[u8], job: &mut Job) -> bool;
}

/// Appends `method` and the start of a parameter object with a new idempotency key.
fn write_call_prefix(method: &str, output: &mut Vec<u8>) {
    append!(output, method, r#"","params":{"idempotency_key":""#, generate_idempotency_key(), "\"");
}

/// The calls that take each order through its lifecycle.
pub struct OrderCalls {
    workload: OrderWorkload,
    order_id_finder: Finder<'static>,
    status_finder: Finder<'static>,
}

impl OrderCalls {
    pub fn new(workload: OrderWorkload) -> OrderCalls {
        OrderCalls {
            workload,
            order_id_finder: Finder::new(r#""order_id":""#),
            status_finder: Finder::new(r#""status":""#),
        }
    }

    /// If the current step of `job` has fields other than the idempotency key and the order id,
    /// appends `separator` and those fields to `output`.
    fn write_step_fields(&self, job: &Job, separator: &str, output: &mut Vec<u8>) {
        let workload = &self.workload;
        match job.step_index {
            PLACE_STEP => {
                append!(output, separator, r#""store_id":""#, workload.pick_store());
                append!(output, r#"","customer_id":""#, pick_customer(), r#"","lines":["#);
                for line_index in 0..workload.line_count {
                    let sku = workload.pick_item(line_index);
                    append!(output, r#"{"sku":""#, sku, r#"","quantity":1},"#);
                }
                // Replace the trailing comma.
                output.pop();
                output.push(b']');
            }
            PAYMENT_STEP => {
                append!(output, separator, r#""payment_id":"pay_"#, generate_hex_digits());
                append!(output, r#"","amount":"#, workload.get_order_total());
            }
            _ => {}
        }
    }
}

impl RpcCalls for OrderCalls {
    fn step_count(&self) -> usize {
        self.workload.step_count
    }

    fn write_call(&self, job: &Job, output: &mut Vec<u8>) {
        write_call_prefix(STEPS[job.step_index].method, output);
        if job.step_index != PLACE_STEP {
            append!(output, r#","order_id":""#, job.order_id, "\"");
        }
        self.write_step_fields(job, ",", output);
    }

    fn handle_response(&self, response: &[u8], job: &mut Job) -> bool {
        let Some(order_id) = find_after(&self.order_id_finder, response) else { return false };
        job.order_id.copy_from_slice(&order_id[..size_of::<UuidText>()]);
        let expected_status = STEPS[job.step_index].status.as_bytes();
        find_after(&self.status_finder, response)
            .is_some_and(|status| status.starts_with(expected_status))
    }
}

/// Multiplying by this constant distributes job numbers like random guest ids. It is odd, so the
/// products are distinct.
const GUEST_ID_MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

/// One cart call per job. Each job number has a member cart and a guest cart with the same line.
#[derive(Clone, Copy)]
pub enum CartCalls {
    AddToMemberCart,
    AddToGuestCart,
    Merge,
    ReadMergedCart,
}

/// Appends the end of the `cart_id` string, and the line that both carts of `job` receive.
fn write_cart_line(job: &Job, output: &mut Vec<u8>) {
    let OrderWorkload { store_count, item_count, .. } = OrderWorkload::DEFAULT;
    let store_id = job.number % store_count;
    let sku = job.number / store_count % item_count;
    append!(output, r#"","store_id":""#, store_id, r#"","sku":""#, sku, r#"","quantity":1"#);
}

impl RpcCalls for CartCalls {
    fn step_count(&self) -> usize {
        1
    }

    fn write_call(&self, job: &Job, output: &mut Vec<u8>) {
        let guest_id = format_uuid(u128::from(job.number).wrapping_mul(GUEST_ID_MULTIPLIER));
        match self {
            CartCalls::AddToMemberCart => {
                write_call_prefix("cart.add", output);
                append!(output, r#","cart_id":"user:"#, job.number);
                write_cart_line(job, output);
            }
            CartCalls::AddToGuestCart => {
                write_call_prefix("cart.add", output);
                append!(output, r#","cart_id":"guest:"#, guest_id);
                write_cart_line(job, output);
            }
            CartCalls::Merge => {
                write_call_prefix("cart.merge", output);
                append!(output, r#","cart_id":"user:"#, job.number);
                append!(output, r#"","from":"guest:"#, guest_id, "\"");
            }
            CartCalls::ReadMergedCart => {
                append!(output, r#"cart.get","params":{"cart_id":"user:"#, job.number, "\"");
            }
        }
    }

    fn handle_response(&self, response: &[u8], _: &mut Job) -> bool {
        let expected_quantity = match self {
            CartCalls::AddToMemberCart | CartCalls::AddToGuestCart => br#""quantity":1,"#,
            CartCalls::Merge | CartCalls::ReadMergedCart => br#""quantity":2,"#,
        };
        memchr::memmem::find(response, expected_quantity).is_some()
    }
}

/// JSON-RPC over TCP. The request id is the slot index.
pub struct TcpProtocol<'a, C> {
    server: &'a TestServer,
    calls: C,
    id_finder: Finder<'static>,
}

impl<C> TcpProtocol<'_, C> {
    /// Returns the protocol that sends `calls` to `server`.
    pub fn new(server: &TestServer, calls: C) -> TcpProtocol<'_, C> {
        TcpProtocol { server, calls, id_finder: Finder::new(r#""id":"#) }
    }
}

impl TcpProtocol<'_, OrderCalls> {
    /// Returns the protocol that sends the orders of `workload` to `server`.
    pub fn with_orders(
        server: &TestServer,
        workload: OrderWorkload,
    ) -> TcpProtocol<'_, OrderCalls> {
        TcpProtocol::new(server, OrderCalls::new(workload))
    }
}

impl<C: RpcCalls> Protocol for TcpProtocol<'_, C> {
    fn connect(&self) -> TcpStream {
        self.server.connect().stream().try_clone().unwrap()
    }

    fn step_count(&self) -> usize {
        self.calls.step_count()
    }

    fn write_request(&mut self, job: &Job, slot_index: usize, output: &mut Vec<u8>) {
        append!(output, r#"{"jsonrpc":"2.0","id":"#, slot_index as u64, r#","method":""#);
        self.calls.write_call(job, output);
        append!(output, "}}\n");
    }

    fn find_response_length(&self, input: &[u8]) -> Option<usize> {
        memchr(b'\n', input).map(|newline_offset| newline_offset + 1)
    }

    fn parse_slot_index(&self, response: &[u8]) -> Option<usize> {
        find_after(&self.id_finder, response).map(parse_leading_number)
    }

    fn handle_response(&self, response: &[u8], job: &mut Job) -> bool {
        self.calls.handle_response(response, job)
    }
}

const HEADER_TERMINATOR: &str = "\r\n\r\n";

/// Order commands over HTTP/1.1.
pub struct HttpProtocol<'a> {
    address: &'a str,
    /// The text between the request path and the value of `Idempotency-Key`.
    constant_headers: String,
    calls: OrderCalls,
    /// A reused buffer for the fields of the request body.
    body_fields: Vec<u8>,
    header_end_finder: Finder<'static>,
    content_length_finder: Finder<'static>,
}

impl HttpProtocol<'_> {
    /// Returns the protocol that sends the orders of `workload` to `server`.
    pub fn new(server: &TestServer, workload: OrderWorkload) -> HttpProtocol<'_> {
        let address = &server.process.http_address;
        let token = server.read_admin_token();
        HttpProtocol {
            address,
            constant_headers: format!(
                " HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
                 content-type: application/json\r\nidempotency-key: "
            ),
            calls: OrderCalls::new(workload),
            body_fields: Vec::new(),
            header_end_finder: Finder::new(HEADER_TERMINATOR),
            content_length_finder: Finder::new("content-length: "),
        }
    }
}

impl Protocol for HttpProtocol<'_> {
    fn connect(&self) -> TcpStream {
        TcpStream::connect(self.address).unwrap()
    }

    fn step_count(&self) -> usize {
        self.calls.step_count()
    }

    fn write_request(&mut self, job: &Job, _: usize, output: &mut Vec<u8>) {
        self.body_fields.clear();
        self.calls.write_step_fields(job, "", &mut self.body_fields);
        let content_length = (self.body_fields.len() + "{}".len()) as u64;
        append!(output, "POST /v1/orders");
        if job.step_index != PLACE_STEP {
            append!(output, "/", job.order_id, STEPS[job.step_index].route);
        }
        append!(output, self.constant_headers, generate_idempotency_key());
        append!(output, "\r\ncontent-length: ", content_length, HEADER_TERMINATOR);
        append!(output, "{", self.body_fields, "}");
    }

    fn find_response_length(&self, input: &[u8]) -> Option<usize> {
        let header_length = self.header_end_finder.find(input)? + HEADER_TERMINATOR.len();
        let body_length = find_after(&self.content_length_finder, &input[..header_length])
            .map_or(0, parse_leading_number);
        let length = header_length + body_length;
        (length <= input.len()).then_some(length)
    }

    fn handle_response(&self, response: &[u8], job: &mut Job) -> bool {
        response.starts_with(b"HTTP/1.1 20") && self.calls.handle_response(response, job)
    }
}
