//! Builds and searches byte strings at a fraction of the cost of `write!` and a parser.

use memchr::memmem::Finder;

/// A value that [`append!`] can write.
pub trait WithBytes {
    /// Calls `callback` with the text of this value, without allocating.
    fn with_bytes(&self, callback: impl FnOnce(&[u8]));
}

impl WithBytes for str {
    fn with_bytes(&self, callback: impl FnOnce(&[u8])) {
        callback(self.as_bytes());
    }
}

impl WithBytes for [u8] {
    fn with_bytes(&self, callback: impl FnOnce(&[u8])) {
        callback(self);
    }
}

impl WithBytes for u64 {
    fn with_bytes(&self, callback: impl FnOnce(&[u8])) {
        callback(self.format_into(&mut core::fmt::NumBuffer::new()).as_bytes());
    }
}

/// Appends strings, byte slices and decimal numbers to the `Vec<u8>` in `$output`.
macro_rules! append {
    ($output:expr, $($value:expr),+ $(,)?) => {{
        $($value.with_bytes(|bytes| $output.extend_from_slice(bytes));)+
    }};
}
pub(super) use append;

/// Returns the part of `text` after the first match of `finder`.
pub fn find_after<'a>(finder: &Finder, text: &'a [u8]) -> Option<&'a [u8]> {
    finder.find(text).map(|offset| &text[offset + finder.needle().len()..])
}

/// Parses the decimal digits at the start of `text`.
pub fn parse_leading_number(text: &[u8]) -> usize {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0'))
}

/// The text of a hyphenated UUID.
pub type UuidText = [u8; uuid::fmt::Hyphenated::LENGTH];

/// Formats `bits` as a UUID.
pub fn format_uuid(bits: u128) -> UuidText {
    let mut text = [0; _];
    uuid::Uuid::from_u128(bits).hyphenated().encode_lower(&mut text);
    text
}

/// Returns 16 random hexadecimal digits.
pub fn generate_hex_digits() -> [u8; 16] {
    let bits: u64 = rand::random();
    std::array::from_fn(|index| b"0123456789abcdef"[(bits >> (4 * index)) as usize & 15])
}
