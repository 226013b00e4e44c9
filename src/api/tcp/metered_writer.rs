//! A connection's write half. While a write is blocked, its buffer counts against the gateway's
//! limit on unread output.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use tokio::io::AsyncWrite;

use super::{connection::Connection, gateway::CloseSignal};
use crate::api::buffer_limit::BufferReservation;

pub struct MeteredWriter<'a, W> {
    writer: W,
    connection: &'a Connection,
    /// The full length of the buffer being written, which stays allocated until the last write.
    buffer_bytes: usize,
    /// Held from the first blocked write until the whole buffer is written.
    reservation: Option<BufferReservation<CloseSignal>>,
}

impl<'a, W> MeteredWriter<'a, W> {
    pub fn new(writer: W, connection: &'a Connection) -> MeteredWriter<'a, W> {
        MeteredWriter { writer, connection, buffer_bytes: 0, reservation: None }
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for MeteredWriter<'_, W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        unwritten_bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.buffer_bytes = self.buffer_bytes.max(unwritten_bytes.len());
        let result = Pin::new(&mut self.writer).poll_write(context, unwritten_bytes);
        match result {
            Poll::Ready(Ok(byte_count)) if byte_count == unwritten_bytes.len() => {
                self.buffer_bytes = 0;
                self.reservation = None;
            }
            Poll::Pending if self.reservation.is_none() => {
                let limiter = &self.connection.gateway.output_limiter;
                self.reservation = Some(self.connection.reserve_buffer(limiter, self.buffer_bytes));
            }
            _ => {}
        }
        result
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
