//! The timeouts of a connection that is waiting for a request head.
//!
//! hyper's `header_read_timeout` starts as soon as a connection is idle, so it cannot give a long
//! keep-alive timeout and a short head timeout. This stream starts the short one at the first byte
//! that it reads after a response. It does not inspect the bytes.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep_until},
};

/// The time limit for a request head. For the first request, it starts when the connection opens.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the 60 seconds after which most proxies close an idle connection.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(75);

/// A stream whose reads fail with `TimedOut` if a request head does not arrive in time.
pub struct HeadTimeoutStream<S> {
    stream: S,
    timer: HeadTimer,
    sleep: Pin<Box<Sleep>>,
}

/// The state that a stream shares with its request handler.
#[derive(Clone)]
pub struct HeadTimer(Arc<Mutex<Phase>>);

/// Suspends the timeouts until it is dropped.
pub struct TimerPause(HeadTimer);

enum Phase {
    ReadingHead {
        deadline: Instant,
    },
    /// A handler is running. Any read is for the request body, which has its own timeout.
    Handling,
    /// The handler has returned. hyper does not read again until the response is written.
    Responding,
    /// Nothing has been read since the last response.
    Idle {
        deadline: Instant,
    },
}

impl HeadTimer {
    /// Call this when a request head has been parsed, and drop the result when its handler returns.
    pub fn pause_timeouts(&self) -> TimerPause {
        *self.0.lock() = Phase::Handling;
        TimerPause(self.clone())
    }

    /// Records that a read has completed.
    fn record_read(&self) {
        let mut phase = self.0.lock();
        if let Phase::Responding | Phase::Idle { .. } = *phase {
            *phase = Phase::ReadingHead { deadline: Instant::now() + HEAD_TIMEOUT };
        }
    }

    /// Records that a read is blocked. Returns the read's deadline, or `None` while paused.
    fn record_blocked_read(&self) -> Option<Instant> {
        let mut phase = self.0.lock();
        match *phase {
            Phase::ReadingHead { deadline } | Phase::Idle { deadline } => Some(deadline),
            Phase::Handling => None,
            Phase::Responding => {
                let deadline = Instant::now() + KEEP_ALIVE_TIMEOUT;
                *phase = Phase::Idle { deadline };
                Some(deadline)
            }
        }
    }
}

impl Drop for TimerPause {
    fn drop(&mut self) {
        let TimerPause(HeadTimer(phase)) = self;
        *phase.lock() = Phase::Responding;
    }
}

impl<S> HeadTimeoutStream<S> {
    /// Wraps `stream`, and starts the timeout of the first request head.
    pub fn new(stream: S) -> HeadTimeoutStream<S> {
        let deadline = Instant::now() + HEAD_TIMEOUT;
        let timer = HeadTimer(Arc::new(Mutex::new(Phase::ReadingHead { deadline })));
        HeadTimeoutStream { stream, timer, sleep: Box::pin(sleep_until(deadline)) }
    }

    pub fn get_timer(&self) -> HeadTimer {
        self.timer.clone()
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for HeadTimeoutStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Poll::Ready(result) = Pin::new(&mut self.stream).poll_read(context, buffer) {
            self.timer.record_read();
            return Poll::Ready(result);
        }
        let Some(deadline) = self.timer.record_blocked_read() else { return Poll::Pending };
        if self.sleep.deadline() != deadline {
            self.sleep.as_mut().reset(deadline);
        }
        ready!(self.sleep.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for HeadTimeoutStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
