//! Limits the total size of buffers that wait on clients: unread responses or incomplete lines.
//!
//! When the limit is exceeded, the oldest reservations are evicted. A semaphore would block or fail
//! the newest instead, so a few stalled clients could deny large messages to all other clients.

use std::sync::Arc;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

const MAX_TOTAL_BYTES: usize = 64 << 20;

/// A set of reservations. Each owns a `T`: the buffer itself, or a signal that closes its connection.
pub struct BufferLimiter<T>(Mutex<Reservations<T>>);

struct Reservations<T> {
    /// Keyed by reservation id, oldest first.
    entries: LinkedHashMap<u64, Entry<T>>,
    next_id: u64,
    total_bytes: usize,
}

struct Entry<T> {
    size_bytes: usize,
    value: T,
}

/// Dropping a reservation releases its bytes and drops its value.
pub struct BufferReservation<T> {
    limiter: Arc<BufferLimiter<T>>,
    id: u64,
}

impl<T> Default for BufferLimiter<T> {
    fn default() -> BufferLimiter<T> {
        let reservations =
            Reservations { entries: LinkedHashMap::new(), next_id: 0, total_bytes: 0 };
        BufferLimiter(Mutex::new(reservations))
    }
}

impl<T> BufferLimiter<T> {
    /// Reserves `size_bytes` for `value`, and passes the value of each evicted reservation to
    /// `on_evict`. Always succeeds, even if `size_bytes` alone exceeds the limit.
    pub fn reserve_bytes(
        self: &Arc<Self>,
        size_bytes: usize,
        value: T,
        mut on_evict: impl FnMut(T),
    ) -> BufferReservation<T> {
        let mut reservations = self.0.lock();
        reservations.total_bytes += size_bytes;
        while reservations.total_bytes > MAX_TOTAL_BYTES
            && let Some((_, oldest_entry)) = reservations.entries.pop_front()
        {
            reservations.total_bytes -= oldest_entry.size_bytes;
            on_evict(oldest_entry.value);
        }
        let id = reservations.next_id;
        reservations.next_id += 1;
        reservations.entries.insert(id, Entry { size_bytes, value });
        BufferReservation { limiter: self.clone(), id }
    }
}

impl<T> BufferReservation<T> {
    /// Calls `read` with the reservation's value. Returns `None` if the reservation was evicted.
    pub fn with_value<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.limiter.0.lock().entries.get(&self.id).map(|entry| read(&entry.value))
    }
}

impl<T> Drop for BufferReservation<T> {
    fn drop(&mut self) {
        let mut reservations = self.limiter.0.lock();
        if let Some(entry) = reservations.entries.remove(&self.id) {
            reservations.total_bytes -= entry.size_bytes;
        }
    }
}
