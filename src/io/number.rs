//! One number, from text or from a wider type.

use super::error::{Fault, Outcome, excerpt};
use cuda_std::Real;
use fast_float2::parse_partial;

/// The name of `T` in messages.
pub fn type_name<T: Real>() -> &'static str {
    if T::DOUBLE { "f64" } else { "f32" }
}

/// The nearest `T`, unless that turns a finite number infinite or one that is not zero to zero.
#[inline]
pub fn narrow<T: Real>(value: f64) -> Option<T> {
    let near = T::from_f64(value);
    let class = |value: f64| (value == 0.0, value.is_infinite());
    (class(near.to_f64()) == class(value)).then_some(near)
}

/// The nearest `T` to `text`. It may have a decimal comma where `comma` says so.
#[inline]
pub fn parse<T: Real>(text: &str, comma: bool) -> Outcome<T> {
    match prefix(text.as_bytes()) {
        Some((value, [])) => Ok(value),
        _ => parse_unusual(text, comma),
    }
}

/// The plainly written number that `text` starts with, if `T` can hold it, and the rest.
#[inline]
pub fn prefix<T: Real>(text: &[u8]) -> Option<(T, &[u8])> {
    // Rounded once, straight from the digits.
    let (value, length) = match T::DOUBLE {
        true => parse_partial::<f64, _>(text).ok()?,
        false => {
            parse_partial::<f32, _>(text).map(|(value, length)| (value.into(), length)).ok()?
        }
    };
    let mut digits = text[..length].iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let lost = (value == 0.0 || value.is_infinite()) && digits.any(|d| matches!(d, b'1'..=b'9'));
    (!lost).then(|| (T::from_f64(value), &text[length..]))
}

/// The integer of a few digits that `text` starts with, and the rest. Its length varies from cell
/// to cell, so it is found without a branch.
#[inline]
pub fn short_integer<T: Real>(text: &[u8]) -> Option<(T, &[u8])> {
    const BYTES: u64 = u64::MAX / 0xff;
    let word = first_word(text);
    let negative = usize::from(word as u8 == b'-');
    // One digit a byte, the first lowest. A byte that was no digit is now above 9.
    let digits = (word >> (8 * negative)) ^ (BYTES * 0x30);
    let above_nine = (digits.wrapping_add(BYTES * 0x76) | digits) & (BYTES * 0x80);
    let count = above_nine.trailing_zeros() as usize / 8;
    if !(1..7).contains(&count) {
        return None;
    }
    // Neighbours merge into pairs, fours and the whole.
    let mut value = digits << (64 - 8 * count);
    value = (value * 10 + (value >> 8)) & 0x00ff_00ff_00ff_00ff;
    value = (value * 100 + (value >> 16)) & 0x0000_ffff_0000_ffff;
    value = (value * 10_000 + (value >> 32)) & 0xffff_ffff;
    let signed = f64::from(value as u32).to_bits() | (negative as u64) << 63;
    Some((T::from_f64(f64::from_bits(signed)), &text[negative + count..]))
}

/// The first eight bytes of `text`, the first lowest, with zeros past its end.
#[inline]
fn first_word(text: &[u8]) -> u64 {
    let at = |index: usize| u64::from(text[index]) << (8 * index);
    let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
    // The pieces overlap, so that few lengths need a branch of their own.
    match (text.first_chunk(), text.first_chunk().zip(text.last_chunk()), text.len()) {
        (Some(word), ..) => u64::from_le_bytes(*word),
        (_, Some((low, high)), len) => half(low) | half(high) << (8 * (len - 4)),
        (.., 0) => 0,
        (.., len) => at(0) | at(len / 2) | at(len - 1),
    }
}

/// Decimal commas, Fortran's exponents and the typographic minus sign.
fn parse_unusual<T: Real>(text: &str, comma: bool) -> Outcome<T> {
    let respell = |byte| match byte {
        b',' if comma => b'.',
        b'D' | b'd' => b'e',
        _ => byte,
    };
    let plain = String::from_utf8(text.bytes().map(respell).collect());
    let mut plain = plain.expect("only ASCII was replaced");
    if !plain.is_ascii() {
        plain = plain.trim().replace('\u{2212}', "-");
    }
    // Fortran drops the letter before an exponent of three digits: 0.15-100.
    if let [.., b'0'..=b'9', b'+' | b'-', b'1'..=b'3', _, _] = plain.as_bytes()
        && plain.contains('.')
    {
        plain.insert(plain.len() - 4, 'e');
    }
    match prefix(plain.as_bytes()) {
        _ if text.ends_with(',') => Err(not_a_number(text)),
        Some((value, [])) => Ok(value),
        _ if plain.parse::<f64>().is_ok() => Err(out_of_range::<T>(&excerpt(text))),
        _ => Err(not_a_number(text)),
    }
}

#[cold]
pub fn out_of_range<T: Real>(value: &str) -> Fault {
    let advice = if T::DOUBLE { "scale the values" } else { "use f64, or scale the values" };
    Fault::new(format!("{value} is outside the range of {}: {advice}", type_name::<T>()))
}

#[cold]
pub fn not_a_number(text: &str) -> Fault {
    let is_mark = |c: char| matches!(c, ',' | '.' | '\'' | '\u{a0}' | '\u{202f}');
    let figures = text.trim_start_matches(['-', '+']);
    let has_digit = text.contains(|c: char| c.is_ascii_digit());
    let advice = if text.is_empty() {
        return Fault::new("the cell is empty: write 0 for a zero");
    } else if text.contains('\0') {
        return Fault::new("this is not text in UTF-8, or in UTF-16 with a byte-order mark");
    } else if has_digit && text.trim_end_matches(')').ends_with(['i', 'j']) {
        ": complex values are not supported"
    } else if has_digit && figures.chars().all(|c| c.is_ascii_digit() || is_mark(c)) {
        ": write it with a decimal point and no thousands separators"
    } else {
        ""
    };
    Fault::new(format!("{} is not a number{advice}", excerpt(text)))
}
