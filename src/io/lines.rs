//! The numbered lines of a text file.

use super::error::{Fault, Outcome, refuse};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::Read;

const CHUNK: usize = 128 << 10;
const LONGEST_LINE: usize = 64 << 20;

/// Calls `visit` with each line's number and text, and returns the last number. A line ends at
/// LF, CRLF or CR. A fault of `visit` is placed on its line.
pub fn for_each(
    source: impl Read,
    mut visit: impl FnMut(u64, &str) -> Outcome<()>,
) -> Outcome<u64> {
    let mut source = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build_with_buffer(source, vec![0; CHUNK])?;
    // The start of a line whose end has not been read yet.
    let mut pending = Vec::new();
    let mut number = 0;
    loop {
        let searched = pending.len().saturating_sub(1);
        let finished = source.by_ref().take(CHUNK as u64).read_to_end(&mut pending)? == 0;
        if finished && pending.is_empty() {
            return Ok(number);
        } else if finished {
            pending.push(b'\n');
        }
        // A CR at the very end may be half of a CRLF.
        let fresh = &pending[searched..];
        let fresh = fresh.strip_suffix(b"\r").unwrap_or(fresh);
        let Some(last) = memchr::memrchr2(b'\n', b'\r', fresh) else {
            if pending.len() > LONGEST_LINE {
                refuse!(at number + 1, "the line is longer than {} MiB", LONGEST_LINE >> 20);
            }
            continue;
        };
        let text = &pending[..=searched + last];
        let text = str::from_utf8(text).map_err(|error| Fault::new(error.to_string()))?;
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()) {
            if end >= start {
                number += 1;
                visit(number, &text[start..end]).map_err(|fault| fault.at(number))?;
                start = end + if text[end..].starts_with("\r\n") { 2 } else { 1 };
            }
        }
        pending.drain(..start);
    }
}
