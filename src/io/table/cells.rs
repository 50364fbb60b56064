//! The cells of one line.

use crate::io::number;

/// The separator that stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

/// The cells of `line`, without their quotes and the spaces around them.
#[inline]
pub fn split(line: &str, separator: u8) -> impl Iterator<Item = &str> {
    let has_quotes = memchr::memchr(b'"', line.as_bytes()).is_some();
    let other = if separator == SPACES { b'\t' } else { separator };
    let mut rest = Some(line);
    std::iter::from_fn(move || {
        let mut text = rest?;
        if separator == SPACES {
            text = Some(text.trim_ascii_start()).filter(|text| !text.is_empty())?;
        }
        let end = if has_quotes {
            let mut quoted = false;
            text.bytes().position(|byte| {
                quoted ^= byte == b'"';
                !quoted && (byte == separator || byte == other)
            })
        } else {
            memchr::memchr2(separator, other, text.as_bytes())
        };
        rest = end.map(|end| &text[end + 1..]);
        let cell = text[..end.unwrap_or(text.len())].trim_ascii();
        Some(if has_quotes { unquote(cell) } else { cell })
    })
}

fn unquote(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim_ascii)
}

/// The separator that makes numbers of the most cells of `line`; `None` for a single cell.
pub fn separator(line: &str) -> Option<u8> {
    let candidates = [b';', b'\t', b',', SPACES].into_iter();
    let mut candidates = candidates.filter(|&separator| split(line, separator).nth(1).is_some());
    let first = candidates.clone().next();
    candidates
        .find(|&separator| split(line, separator).all(|cell| cell.is_empty() || is_number(cell)))
        .or(first)
}

pub fn is_number(cell: &str) -> bool {
    number::parse::<f64>(cell, true).is_ok()
}

/// Whether a cell stands where a number was meant, though it may not be one: `$5`, `(3)`, `n/a`.
pub fn is_value(cell: &str) -> bool {
    let bare = cell.trim_start_matches(|c: char| "([{<>=~+-\u{2212}.,'\" $€£¥".contains(c));
    let stand_ins = ["na", "n/a", "<na>", "null", "none", "missing", "true", "false", "?"];
    bare.starts_with(char::is_numeric)
        || is_number(cell)
        || is_spreadsheet_error(cell)
        || stand_ins.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether a cell is text that cannot be taken for a value.
pub fn is_word(cell: &str) -> bool {
    !cell.is_empty() && !is_value(cell)
}

/// `#DIV/0!`, `#N/A` and their translations.
fn is_spreadsheet_error(cell: &str) -> bool {
    let Some(name) = cell.strip_prefix('#') else { return cell.starts_with("Err:") };
    let capitals = !name.contains(|c: char| c.is_lowercase() || c == ' ');
    capitals && (name.ends_with(['!', '?', '#']) || name.starts_with("N/") || name == "NV")
}

/// Whether a line is a comment, or the fence of a block of code.
#[inline]
pub fn is_comment(line: &str) -> bool {
    let line = line.trim_ascii_start();
    match line.bytes().next() {
        // A spreadsheet shows ### for a number that is too wide.
        Some(b'#') if line.starts_with("###") => {
            !line.trim_start_matches('#').starts_with([',', ';'])
        }
        Some(b'#') => {
            let first = line.split([',', ';', '\t', ' ']).next().unwrap_or_default();
            first.ends_with('#') || !is_spreadsheet_error(first)
        }
        Some(b'%') => true,
        _ => line.starts_with("```"),
    }
}
