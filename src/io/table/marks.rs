//! Whether points and commas in numbers are decimal marks, or may separate thousands.

use crate::io::error::{Outcome, excerpt, refuse};

/// What a file has shown of one mark.
#[derive(Default)]
struct Mark {
    /// The first number that has it, and its line.
    first: Option<(u64, String)>,
    /// Whether a number has it where no thousands separator can be.
    decimal: bool,
}

#[derive(Default)]
pub struct Marks {
    point: Mark,
    comma: Mark,
}

impl Marks {
    /// Takes note of the marks in a line, once its `values` are known to be numbers.
    #[inline]
    pub fn observe<'a, Values: Iterator<Item = &'a str>>(
        &mut self,
        (number, line): (u64, &str),
        separator: u8,
        values: impl Fn() -> Values,
    ) {
        // Where commas part the cells, only a quoted cell can have one.
        let comma_sign = if separator == b',' { b'"' } else { b',' };
        for (mark, byte, sign) in
            [(&mut self.point, b'.', b'.'), (&mut self.comma, b',', comma_sign)]
        {
            if !mark.decimal && memchr::memchr(sign, line.as_bytes()).is_some() {
                for value in values() {
                    let Some((whole, fraction)) = value.split_once(char::from(byte)) else {
                        continue;
                    };
                    mark.first.get_or_insert_with(|| (number, excerpt(value)));
                    mark.decimal |= !may_be_thousands(whole, fraction);
                }
            }
        }
    }

    /// Refuses a file whose marks can be read in two ways. Returns whether it has decimal commas.
    pub fn settle(self, separator: u8) -> Outcome<bool> {
        let (Mark { first, decimal }, usual) = match (&self.point.first, &self.comma.first) {
            (Some((point_line, point)), Some((comma_line, comma))) => refuse!(
                at * point_line.max(comma_line),
                "{point} (line {point_line}) has a point and {comma} (line {comma_line}) a comma: \
                 use one decimal mark and no thousands separators"
            ),
            (_, Some(_)) => (&self.comma, separator == b';'),
            _ => (&self.point, separator != b';'),
        };
        match first {
            Some((line, value)) if !decimal && !usual => refuse!(
                at * line,
                "{value} may have a decimal mark or a thousands separator: remove thousands \
                 separators, or add a fourth decimal to one number"
            ),
            _ => Ok(self.comma.first.is_some()),
        }
    }
}

fn may_be_thousands(whole: &str, fraction: &str) -> bool {
    let whole = whole.trim_start_matches(['-', '+', '\u{2212}']);
    (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
        && fraction.len() == 3
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
}
