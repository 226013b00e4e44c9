//! A JSON-RPC client that pipelines any number of calls on one TCP connection.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::FutureExt;
use rustls::{ClientConfig, pki_types::ServerName};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::{Notify, mpsc, oneshot},
    task::JoinSet,
};
use tokio_rustls::TlsConnector;

use super::error::CallError;

const PING_INTERVAL: Duration = Duration::from_secs(20);
const READ_BUFFER_BYTES: usize = 16 << 10;
const EVENT_QUEUE_CAPACITY: usize = 256;
/// Defined by the JSON-RPC 2.0 specification.
const METHOD_NOT_FOUND: i32 = -32601;

/// An authenticated connection, which is closed when this value is dropped.
pub struct TcpClient {
    connection: Rc<Connection>,
    /// A `JoinSet` aborts its task when dropped.
    _io_task: JoinSet<()>,
}

/// The part of a client that is shared with its I/O task.
#[derive(Default)]
struct Connection {
    state: RefCell<ConnectionState>,
    /// Notified when a request is added to `write_buffer`.
    write_signal: Notify,
}

#[derive(Default)]
struct ConnectionState {
    last_request_id: u64,
    write_buffer: Vec<u8>,
    /// Keyed by request id.
    pending_requests: HashMap<u64, oneshot::Sender<Result<Box<RawValue>, CallError>>>,
    /// `None` while the connection is open.
    close_error: Option<CallError>,
    event_sender: Option<mpsc::Sender<Box<RawValue>>>,
}

#[derive(Serialize)]
struct RpcRequest<'a, P> {
    jsonrpc: &'static str,
    id: u64,
    method: &'a str,
    params: P,
}

/// A response or an event notification.
#[derive(Deserialize)]
struct RpcMessage {
    id: Option<u64>,
    result: Option<Box<RawValue>>,
    error: Option<RpcError>,
    /// The event. A notification has only this field.
    params: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct RpcError {
    code: i32,
    message: String,
    data: Value,
}

impl TcpClient {
    /// Connects to `address` in plain text, and authenticates with `token`.
    pub async fn connect(address: &str, token: &str) -> Result<TcpClient, CallError> {
        TcpClient::connect_with_tls(address, None, token).await
    }

    /// Like [`TcpClient::connect`], but uses TLS if `tls_config` is set.
    pub async fn connect_with_tls(
        address: &str,
        tls_config: Option<ClientConfig>,
        token: &str,
    ) -> Result<TcpClient, CallError> {
        let build_error = |cause: &dyn ToString| CallError::Unreachable {
            address: address.into(),
            cause: cause.to_string(),
        };
        let stream = TcpStream::connect(address).await.map_err(|cause| build_error(&cause))?;
        let _ = stream.set_nodelay(true);
        let connection = Rc::new(Connection::default());
        let mut io_task = JoinSet::new();
        if let Some(tls_config) = tls_config {
            let host =
                address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
            let server_name =
                ServerName::try_from(host.to_string()).map_err(|cause| build_error(&cause))?;
            let handshake = TlsConnector::from(Arc::new(tls_config)).connect(server_name, stream);
            let tls_stream = handshake.await.map_err(|cause| build_error(&cause))?;
            let (reader, writer) = tokio::io::split(tls_stream);
            io_task.spawn_local(connection.clone().run_io(reader, writer));
        } else {
            let (reader, writer) = stream.into_split();
            io_task.spawn_local(connection.clone().run_io(reader, writer));
        }
        let client = TcpClient { connection, _io_task: io_task };
        client.call::<Value>("hello", json!({"token": token})).await?;
        Ok(client)
    }

    /// Sends the command `method` with `params`, and deserializes the result.
    ///
    /// The request is queued before the future is polled, so requests are sent in call order.
    pub fn call<R: DeserializeOwned + 'static>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> impl Future<Output = Result<R, CallError>> + 'static {
        let (response_sender, response_receiver) = oneshot::channel();
        let state = &mut *self.connection.state.borrow_mut();
        if let Some(error) = &state.close_error {
            let _ = response_sender.send(Err(error.clone()));
        } else {
            state.last_request_id += 1;
            let request = RpcRequest { jsonrpc: "2.0", id: state.last_request_id, method, params };
            serde_json::to_writer(&mut state.write_buffer, &request)
                .expect("the request serializes to JSON");
            state.write_buffer.push(b'\n');
            state.pending_requests.insert(request.id, response_sender);
            self.connection.write_signal.notify_one();
        }
        response_receiver.map(|response| {
            let result = response
                .map_err(|_| CallError::ConnectionLost("closed by the client".into()))??;
            serde_json::from_str(result.get()).map_err(CallError::from_parse_error)
        })
    }

    /// Returns a channel of the events that arrive from now until the connection closes.
    ///
    /// While the channel is full, the connection is not read, so responses are delayed too.
    pub fn open_event_stream(&self) -> mpsc::Receiver<Box<RawValue>> {
        let (event_sender, event_receiver) = mpsc::channel(EVENT_QUEUE_CAPACITY);
        let state = &mut *self.connection.state.borrow_mut();
        state.event_sender = state.close_error.is_none().then_some(event_sender);
        event_receiver
    }

    /// Sends `ping` periodically, to prevent the server's idle timeout. Returns the first error.
    pub async fn run_keepalive_loop(&self) -> CallError {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            if let Err(error) = self.call::<Value>("ping", json!({})).await {
                return error;
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.connection.state.borrow().close_error.is_some()
    }
}

impl Connection {
    /// Reads and writes until either fails, then fails every pending request with that error.
    async fn run_io(
        self: Rc<Self>,
        reader: impl AsyncRead + Unpin,
        writer: impl AsyncWrite + Unpin,
    ) {
        let Err(error) =
            tokio::try_join!(biased; self.run_read_loop(reader), self.run_write_loop(writer));
        let state = &mut *self.state.borrow_mut();
        for (_, response_sender) in state.pending_requests.drain() {
            let _ = response_sender.send(Err(error.clone()));
        }
        state.close_error = Some(error);
        state.event_sender = None;
    }

    async fn run_write_loop(&self, mut writer: impl AsyncWrite + Unpin) -> Result<!, CallError> {
        let mut buffer = Vec::new();
        loop {
            self.write_signal.notified().await;
            std::mem::swap(&mut buffer, &mut self.state.borrow_mut().write_buffer);
            writer.write_all(&buffer).await.map_err(CallError::from_transport_error)?;
            writer.flush().await.map_err(CallError::from_transport_error)?;
            buffer.clear();
        }
    }

    async fn run_read_loop(&self, reader: impl AsyncRead + Unpin) -> Result<!, CallError> {
        let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, reader);
        let mut line = Vec::new();
        loop {
            line.clear();
            reader.read_until(b'\n', &mut line).await.map_err(CallError::from_transport_error)?;
            if !line.ends_with(b"\n") {
                return Err(CallError::ConnectionLost("closed by the server".into()));
            }
            let message: RpcMessage =
                serde_json::from_slice(&line).map_err(CallError::from_parse_error)?;
            match message.params {
                Some(event) => self.forward_event(event).await,
                None => self.complete_request(message)?,
            }
        }
    }

    async fn forward_event(&self, event: Box<RawValue>) {
        let event_sender = self.state.borrow().event_sender.clone();
        if let Some(event_sender) = event_sender {
            let _ = event_sender.send(event).await;
        }
    }

    /// Passes `response` to the request that has its id. Fails if there is no such request.
    fn complete_request(&self, response: RpcMessage) -> Result<(), CallError> {
        let result = match response.error {
            Some(RpcError { code: METHOD_NOT_FOUND, message, .. }) => {
                Err(CallError::UnknownCommand(message))
            }
            Some(RpcError { message, data, .. }) => Err(CallError::Server { message, data }),
            None => response
                .result
                .ok_or_else(|| CallError::InvalidResponse("missing field `result`".into())),
        };
        let response_sender =
            response.id.and_then(|id| self.state.borrow_mut().pending_requests.remove(&id));
        let Some(response_sender) = response_sender else {
            // An error without an id may belong to any pending request, so all of them must fail.
            result?;
            return Err(CallError::InvalidResponse("the id matches no pending request".into()));
        };
        let _ = response_sender.send(result);
        Ok(())
    }
}
