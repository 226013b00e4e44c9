//! The state that one connection's tasks share with the engine's response callbacks.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{
    gateway::{CloseSignal, Gateway},
    write_queue::WriteQueue,
};
use crate::api::buffer_limit::{BufferLimiter, BufferReservation};

pub struct Connection {
    pub gateway: Arc<Gateway>,
    pub write_queue: WriteQueue,
    pub close_signal: CloseSignal,
    /// The connection is closed at this time. Each line from an authenticated client extends it.
    idle_deadline: Mutex<Instant>,
}

impl Connection {
    /// Creates a connection that times out unless the client authenticates within `hello_timeout`.
    pub fn new(gateway: Arc<Gateway>, hello_timeout: Duration) -> Connection {
        Connection {
            gateway,
            write_queue: WriteQueue::default(),
            close_signal: CloseSignal::default(),
            idle_deadline: Mutex::new(Instant::now() + hello_timeout),
        }
    }

    /// Reserves `size_bytes` in `limiter`, and closes each connection that the reservation evicts.
    pub fn reserve_buffer(
        &self,
        limiter: &Arc<BufferLimiter<CloseSignal>>,
        size_bytes: usize,
    ) -> BufferReservation<CloseSignal> {
        let close_evicted = |close_signal: CloseSignal| close_signal.notify_one();
        limiter.reserve_bytes(size_bytes, self.close_signal.clone(), close_evicted)
    }

    /// Restarts the idle timeout.
    pub fn extend_idle_deadline(&self) {
        *self.idle_deadline.lock() = Instant::now() + self.gateway.settings.idle_timeout;
    }

    /// Resolves when the idle deadline passes without having been extended.
    pub async fn wait_for_idle_timeout(&self) {
        loop {
            let deadline = *self.idle_deadline.lock();
            if Instant::now() >= deadline {
                return;
            }
            sleep_until(deadline).await;
        }
    }
}
