//! Reads NumPy's `.npy`.

use super::{
    error::{Fault, Outcome, excerpt, refuse},
    memory,
    number::{narrow, out_of_range},
};
use cuda_std::Real;
use half::f16;
use ndarray::{ArrayD, ShapeBuilder};
use ndarray_npy::npy::header::Header as Dictionary;
use std::io::{self, ErrorKind, Read};

/// NumPy itself reads no longer header by default.
const LONGEST_HEADER: usize = 10_000;
const CHUNK_ELEMENTS: usize = 32 << 10;

/// What a file says of its array.
#[derive(Debug)]
pub struct Header {
    pub shape: Vec<usize>,
    fortran_order: bool,
    big_endian: bool,
    /// NumPy's letter for the kind of element, and its size in bytes.
    element: (u8, usize),
}

impl Header {
    /// Reads the header of a file of `length` bytes, and checks that the array fills the rest.
    pub fn read(source: &mut impl Read, length: Option<u64>) -> Outcome<Self> {
        let bytes = header_bytes(source)?;
        let Dictionary { type_descriptor, layout, shape } =
            Dictionary::from_reader(&mut &*bytes)
                .map_err(|_| Fault::new("the .npy header is damaged"))?;
        let descriptor = type_descriptor.as_string().map_or("", String::as_str);
        let element = match descriptor.trim_start_matches(['<', '>', '|']).as_bytes() {
            &[kind @ (b'i' | b'u' | b'f'), size @ (b'2' | b'4' | b'8')]
            | &[kind @ (b'i' | b'u' | b'b'), size @ b'1'] => (kind, usize::from(size - b'0')),
            [b'c', ..] => refuse!("complex values are not supported"),
            _ => refuse!(
                "elements of type {} are not supported: save the array as float64",
                excerpt(descriptor)
            ),
        };
        if !(1..=3).contains(&shape.len()) {
            refuse!("the array has {} dimensions, and 1 to 3 are supported", shape.len());
        }
        let promised = memory::product(&shape).saturating_mul(element.1 as u128);
        let held =
            length.map_or(promised, |length| length.saturating_sub(bytes.len() as u64).into());
        if held != promised {
            let cause = if held < promised { "is cut short" } else { "goes on after its array" };
            refuse!(
                "the file {cause}: shape {shape:?} takes {promised} bytes, and {held} follow the \
                 header"
            );
        }
        let (fortran_order, big_endian) = (layout.is_fortran(), descriptor.starts_with('>'));
        Ok(Self { shape, fortran_order, big_endian, element })
    }

    /// Whether the elements are floats no wider than `f32`.
    pub fn is_f32(&self) -> bool {
        matches!(self.element, (b'f', 2 | 4))
    }

    /// Reads the elements that follow the header, and keeps their order in memory.
    pub fn read_array<T: Real>(&self, source: impl Read) -> Outcome<ArrayD<T>> {
        let mut values = memory::zeros(&self.shape)?;
        let target = &mut values[..];
        match self.element {
            (b'f', 8) => self.fill(source, target, f64::from_le_bytes),
            (b'f', 4) => self.fill(source, target, |bytes| f32::from_le_bytes(bytes).into()),
            (b'f', _) => self.fill(source, target, |bytes| f16::from_le_bytes(bytes).into()),
            (b'i', 8) => self.fill(source, target, |bytes| i64::from_le_bytes(bytes) as f64),
            (b'i', 4) => self.fill(source, target, |bytes| i32::from_le_bytes(bytes).into()),
            (b'i', 2) => self.fill(source, target, |bytes| i16::from_le_bytes(bytes).into()),
            (b'i', _) => self.fill(source, target, |bytes| i8::from_le_bytes(bytes).into()),
            (b'u', 8) => self.fill(source, target, |bytes| u64::from_le_bytes(bytes) as f64),
            (b'u', 4) => self.fill(source, target, |bytes| u32::from_le_bytes(bytes).into()),
            (b'u', 2) => self.fill(source, target, |bytes| u16::from_le_bytes(bytes).into()),
            (b'u', _) => self.fill(source, target, |[byte]| byte.into()),
            _ => self.fill(source, target, |[byte]| (byte != 0).into()),
        }?;
        let array = ArrayD::from_shape_vec(self.shape.clone().set_f(self.fortran_order), values);
        Ok(array.expect("the values were made for this shape"))
    }

    /// `decode` takes an element's bytes, the least significant first.
    fn fill<T: Real, const SIZE: usize>(
        &self,
        mut source: impl Read,
        target: &mut [T],
        decode: impl Fn([u8; SIZE]) -> f64,
    ) -> Outcome<()> {
        let mut buffer = vec![[0; SIZE]; target.len().min(CHUNK_ELEMENTS)];
        for target in target.chunks_mut(CHUNK_ELEMENTS) {
            let elements = &mut buffer[..target.len()];
            source.read_exact(elements.as_flattened_mut()).map_err(cut_short)?;
            if self.big_endian {
                elements.iter_mut().for_each(|bytes| bytes.reverse());
            }
            for (target, &bytes) in target.iter_mut().zip(&*elements) {
                let value = decode(bytes);
                *target = narrow(value).ok_or_else(|| out_of_range::<T>(&format!("{value:e}")))?;
            }
        }
        Ok(())
    }
}

/// The whole header, once it is known to be short and flat enough to parse at once.
fn header_bytes(source: &mut impl Read) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(12).read_to_end(&mut bytes)?;
    let length = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, _, _]) => 10 + usize::from(u16::from_le_bytes([a, b])),
        Some(&[2 | 3, _, a, b, c, d]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => refuse!("this is not a .npy file: write one with numpy.save"),
    };
    if !(bytes.len()..=LONGEST_HEADER).contains(&length) {
        refuse!("the .npy header is damaged: it claims a length of {length} bytes");
    }
    bytes.resize(length, 0);
    source.read_exact(&mut bytes[12..]).map_err(cut_short)?;
    if bytes[12..].iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        refuse!("records are not supported: save a plain array of numbers");
    }
    Ok(bytes)
}

fn cut_short(error: io::Error) -> Fault {
    match error.kind() {
        ErrorKind::UnexpectedEof => Fault::new("the file is cut short"),
        _ => error.into(),
    }
}
