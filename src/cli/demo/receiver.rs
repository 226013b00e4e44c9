//! The HTTP server on which the demo's payment service receives webhooks.

use std::{convert::Infallible, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use crate::{api::acceptor::Acceptor, storage::secrets::generate_secret};

const MAX_BODY_BYTES: usize = 256 << 10;

struct WebhookReceiver {
    /// A random path. No other local process can guess it, so signatures need no verification.
    secret_path: String,
    event_sender: mpsc::UnboundedSender<Value>,
}

/// Starts the receiver on a loopback port. Returns the `--sink` value that sends webhooks there, and
/// the channel of received events.
pub fn start_receiver() -> std::io::Result<(String, mpsc::UnboundedReceiver<Value>)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let secret_path = format!("/{}", generate_secret());
    let signing_secret = BASE64_STANDARD.encode(generate_secret());
    let sink_setting = format!(
        r#"[{{name = "payments", kind = "webhook", url = "http://{address}{secret_path}",
             secret = "whsec_{signing_secret}", start = "beginning",
             types = ["order.placed", "refund.requested"]}}]"#
    );
    let (event_sender, event_receiver) = mpsc::unbounded_channel();
    let receiver = Arc::new(WebhookReceiver { secret_path, event_sender });
    let mut acceptor = Acceptor::new(TcpListener::from_std(listener)?);
    actix::spawn(async move {
        loop {
            let (stream, _) = acceptor.accept_connection().await;
            actix::spawn(receiver.clone().serve_connection(stream));
        }
    });
    Ok((sink_setting, event_receiver))
}

impl WebhookReceiver {
    async fn serve_connection(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request| async {
            let mut response = Response::new(Empty::<Bytes>::new());
            *response.status_mut() = self.receive_event(request).await;
            Ok::<_, Infallible>(response)
        });
        // The sink retries after a connection error.
        let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
    }

    /// Sends the event in `request` to the channel. Returns the status of the response.
    async fn receive_event(&self, request: Request<Incoming>) -> StatusCode {
        if request.method() != Method::POST || request.uri().path() != self.secret_path {
            return StatusCode::NOT_FOUND;
        }
        let Ok(body) = Limited::new(request.into_body(), MAX_BODY_BYTES).collect().await else {
            return StatusCode::BAD_REQUEST;
        };
        if let Ok(event) = serde_json::from_slice(&body.to_bytes()) {
            let _ = self.event_sender.send(event);
        }
        StatusCode::NO_CONTENT
    }
}
