//! The fast path for the JSON-RPC envelope: finds `id`, `method` and `params` without reading the
//! parameters.
//!
//! With serde, the parameters are parsed twice: once to find their end, and once as the command's
//! type. That was measured at 10% of the engine thread's time.
//!
//! The scanner accepts only an envelope that has `params` last and no escape sequences before it.
//! It does not validate `params`, so its result is correct only if `params` then parses. Every other
//! line, and every error message, is left to [`super::rpc::parse_call`].

use super::rpc::{Call, CallId};

/// Returns the id and the call in `line`, or `None` if the line needs the full parser.
pub fn scan_envelope(line: &[u8]) -> Option<(CallId, Call<'_>)> {
    let mut input = str::from_utf8(line).ok()?.strip_prefix('{')?.strip_suffix('}')?;
    let mut version = None;
    let mut id = None;
    let mut method: Option<&str> = None;
    loop {
        let field = match take_scalar(&mut input, b':')? {
            "\"params\"" if version? == "\"2.0\"" => {
                let method = method?.strip_prefix('"')?.strip_suffix('"')?;
                let call = Call { method: method.into(), params: input };
                return Some((CallId::from_json(id?)?, call));
            }
            "\"jsonrpc\"" => &mut version,
            "\"id\"" => &mut id,
            "\"method\"" => &mut method,
            _ => return None,
        };
        let is_duplicate = field.replace(take_scalar(&mut input, b',')?).is_some();
        if is_duplicate {
            return None;
        }
    }
}

/// Consumes a string or an unsigned integer from `input`, and the `delimiter` that must follow.
/// Returns the scalar's JSON text, which for a string includes the quotes.
fn take_scalar<'a>(input: &mut &'a str, delimiter: u8) -> Option<&'a str> {
    let text = input.strip_prefix(' ').unwrap_or(input);
    let length = match text.as_bytes() {
        [b'"', contents @ ..] => {
            let end = contents.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
            (contents[end] == b'"').then_some(end + 2)?
        }
        [b'0', ..] => 1,
        digits @ [b'1'..=b'9', ..] => digits.iter().position(|byte| !byte.is_ascii_digit())?,
        _ => return None,
    };
    if *text.as_bytes().get(length)? != delimiter {
        return None;
    }
    *input = &text[length + 1..];
    Some(&text[..length])
}

#[cfg(test)]
mod tests {
    use super::{super::rpc::parse_call, *};

    const VALID_LINES: [&str; 2] = [
        r#"{"jsonrpc":"2.0","id":10,"method":"a.b","params":{"a":[1]}}"#,
        r#"{"id": "é", "jsonrpc": "2.0", "method": "a.b", "params": {}}"#,
    ];
    const MUTATIONS: [&[u8]; 14] = [
        b"",
        b" ",
        b"\t",
        b"\x0c",
        b"\"",
        b"\\",
        b",",
        b":",
        b"0",
        b".",
        b"}",
        b"\xff",
        br#""id":1,"#,
        br#","id":1"#,
    ];

    #[test]
    fn scanner_agrees_with_the_full_parser_on_mutated_lines() {
        for line in VALID_LINES.map(str::as_bytes) {
            assert!(scan_envelope(line).is_some());
            for index in 0..line.len() {
                for mutation in MUTATIONS {
                    // Inserts the mutation, and then replaces one byte with the mutation.
                    assert_parsers_agree(&[&line[..index], mutation, &line[index..]].concat());
                    assert_parsers_agree(&[&line[..index], mutation, &line[index + 1..]].concat());
                }
            }
        }
    }

    /// If the fast path would accept `line`, asserts that the full parser returns the same call.
    fn assert_parsers_agree(line: &[u8]) {
        let Some((id, call)) = scan_envelope(line) else { return };
        if serde_json::from_str::<serde_json::Map<_, _>>(call.params).is_err() {
            return;
        }
        let escaped_line = line.escape_ascii();
        let (expected_id, Ok(expected_call)) = parse_call(line) else {
            panic!("only the scanner accepts {escaped_line}")
        };
        assert!(id == expected_id, "the ids differ for {escaped_line}");
        assert_eq!(call.method, expected_call.method, "{escaped_line}");
        assert_eq!(call.params.trim(), expected_call.params, "{escaped_line}");
    }
}
