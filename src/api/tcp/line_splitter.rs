//! Splits a byte stream into lines, buffering at most one incomplete line and one read.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

const MIN_READ_BYTES: usize = 1 << 10;
const MAX_READ_BYTES: usize = 64 << 10;
/// The buffer is reallocated when its capacity exceeds this multiple of the size that is needed.
const MAX_CAPACITY_FACTOR: usize = 4;

/// The input buffer of one connection.
#[derive(Default)]
pub struct LineSplitter {
    buffer: Vec<u8>,
    /// The index in `buffer` where the next line starts.
    line_start: usize,
    /// `buffer[line_start..search_start]` is known to contain no newline.
    search_start: usize,
    /// True while the remainder of a line that is too long is being skipped.
    is_discarding: bool,
    /// Adapts to the size of recent reads, so that an idle connection has a small buffer.
    next_read_bytes: usize,
}

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    /// A line without its leading and trailing whitespace.
    Complete(&'a [u8]),
    /// Returned once, as soon as a line exceeds the limit. The rest of that line is discarded.
    TooLong,
}

impl LineSplitter {
    /// Reads once from `reader`. Returns false at the end of the stream, which also terminates the
    /// last line.
    pub async fn read_from(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> io::Result<bool> {
        self.buffer.drain(..self.line_start);
        self.search_start -= self.line_start;
        self.line_start = 0;
        let spare_bytes = self.next_read_bytes.clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        if self.buffer.capacity() > MAX_CAPACITY_FACTOR * (self.buffer.len() + spare_bytes) {
            self.buffer = self.buffer.to_vec();
        }
        self.buffer.reserve(spare_bytes);
        let read_bytes = reader.read_buf(&mut self.buffer).await?;
        // Doubles after a full read, and decays by a sixteenth after a short one.
        self.next_read_bytes = (2 * read_bytes).max(spare_bytes - spare_bytes / 16);
        if read_bytes == 0 {
            self.buffer.push(b'\n');
        }
        Ok(read_bytes > 0)
    }

    /// Returns the length of the incomplete line, or `None` if that is at most `MIN_READ_BYTES`.
    pub fn get_partial_line_bytes(&self) -> Option<usize> {
        let line_bytes = self.buffer.len() - self.line_start;
        (line_bytes > MIN_READ_BYTES).then_some(line_bytes)
    }

    /// Returns the allocated size of the buffer, in bytes.
    pub fn get_buffer_capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Returns the next non-blank line, or `None` if more input is needed. `max_line_bytes` excludes
    /// the line terminator.
    pub fn next_line(&mut self, max_line_bytes: usize) -> Option<Line<'_>> {
        // Cap the read size at `max_line_bytes`, which is 8 KiB before authentication.
        self.next_read_bytes = self.next_read_bytes.min(max_line_bytes);
        loop {
            let newline_index = memchr::memchr(b'\n', &self.buffer[self.search_start..])
                .map(|offset| self.search_start + offset);
            let line_end = newline_index.unwrap_or(self.buffer.len());
            let line = &self.buffer[self.line_start..line_end];
            let is_too_long = line.strip_suffix(b"\r").unwrap_or(line).len() > max_line_bytes;
            let was_discarding = self.is_discarding;
            self.search_start = newline_index.map_or(line_end, |index| index + 1);
            self.is_discarding = newline_index.is_none() && (was_discarding || is_too_long);
            if newline_index.is_some() || self.is_discarding {
                self.line_start = self.search_start;
            }
            if is_too_long && !was_discarding {
                return Some(Line::TooLong);
            }
            newline_index?;
            let trimmed_line = line.trim_ascii();
            if !was_discarding && !trimmed_line.is_empty() {
                return Some(Line::Complete(trimmed_line));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn lines_do_not_depend_on_read_boundaries() {
        const MAX_LINE_BYTES: usize = 8;
        let input = b"one\r\n\n  \r\n12345678\r\n123456789\ntwo\nlonger than twice the limit\nlast";
        let expected_lines = ["one", "12345678", "<too long>", "two", "<too long>", "last"];
        for read_bytes in 1..=input.len() {
            let mut splitter = LineSplitter::default();
            let mut lines = Vec::new();
            let end_of_stream: &[u8] = &[];
            for mut chunk in input.chunks(read_bytes).chain([end_of_stream]) {
                splitter.read_from(&mut chunk).await.unwrap();
                while let Some(line) = splitter.next_line(MAX_LINE_BYTES) {
                    lines.push(match line {
                        Line::Complete(bytes) => String::from_utf8(bytes.into()).unwrap(),
                        Line::TooLong => "<too long>".into(),
                    });
                }
                let retained_bytes = splitter.buffer.len() - splitter.line_start;
                assert!(retained_bytes <= MAX_LINE_BYTES + 1, "{retained_bytes} bytes retained");
            }
            assert_eq!(lines, expected_lines, "with reads of {read_bytes} bytes");
        }
    }
}
