//! Runs an iterator on a background thread, so that reading and decoding overlap with processing.

use std::{mem, sync::mpsc, thread};

/// Items are sent in chunks of about this size, to amortize the cost of the channel.
const CHUNK_BYTES: usize = 64 << 10;
/// Consuming this many chunks takes longer than a scheduler time slice, so the consumer does not
/// starve when there are more threads than cores.
const MAX_QUEUED_CHUNKS: usize = 32;

/// Iterates over `items` on a new thread, a bounded distance ahead of the returned iterator.
/// `estimate_bytes` returns the approximate size of an item.
pub fn prefetch_items<T: Send + 'static>(
    items: impl Iterator<Item = T> + Send + 'static,
    estimate_bytes: fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let (sender, receiver) = mpsc::sync_channel(MAX_QUEUED_CHUNKS);
    // A send fails only if the consumer was dropped, which ends the thread.
    thread::spawn(move || {
        let mut chunk = Vec::new();
        let mut chunk_bytes = 0;
        for item in items {
            chunk_bytes += estimate_bytes(&item);
            chunk.push(item);
            if chunk_bytes >= CHUNK_BYTES {
                let next_chunk = Vec::with_capacity(chunk.len());
                sender.send(mem::replace(&mut chunk, next_chunk))?;
                chunk_bytes = 0;
            }
        }
        sender.send(chunk)
    });
    receiver.into_iter().flatten()
}
