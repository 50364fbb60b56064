//! Warpgroup products. They read shared memory as late as they may, at their wait, and round as
//! the H100 does.

use super::swizzle;
use crate::{fault, machine, memory, sync};
use half::{bf16, f16};
use std::{array, collections::VecDeque, mem};

/// The values of k in one product.
const DEPTH: usize = 16;
/// The bits that each term of a sum keeps below the leading one of the largest.
const KEPT_BITS: i32 = 25;
/// An exponent for zero, so low that no sum is aligned to it.
const NO_EXPONENT: i16 = -400;

/// A matrix descriptor, and whether its lines run along k.
type Operand = (u64, bool);

/// A and B, whether they are `bf16` and not `f16`, and whether their product is added to the old
/// value.
type Product = ([Operand; 2], bool, bool);

/// The products that one thread has under way.
#[derive(Default)]
pub struct Queue {
    open: Option<Vec<Product>>,
    groups: VecDeque<Vec<Product>>,
}

impl Queue {
    /// Opens a group.
    pub fn begin(&mut self) {
        self.open.get_or_insert_default();
    }

    /// Adds the product of A and B to the open group.
    #[track_caller]
    pub fn start(&mut self, operands: [Operand; 2], brain: bool, add: bool) {
        match &mut self.open {
            Some(group) => group.push((operands, brain, add)),
            None => fault(format_args!("a product before the beginning of its group")),
        }
    }

    /// Closes the open group.
    pub fn commit(&mut self) {
        self.groups.push_back(self.open.take().unwrap_or_default());
    }

    /// Whether no product is under way.
    pub fn is_empty(&self) -> bool {
        self.open.iter().chain(&self.groups).all(Vec::is_empty)
    }

    /// Makes the products of all groups but the newest `pending`, together with the warp's other
    /// lanes.
    #[track_caller]
    pub fn wait<const N: usize>(&mut self, pending: usize, values: &mut [f32; N]) {
        let due = self.groups.len().saturating_sub(pending);
        let products: Vec<_> = self.groups.drain(..due).flatten().collect();
        let first_row = machine::place().thread[0] as usize / 32 % 4 * 16;
        sync::warp(u32::MAX, values, |lanes| {
            for ([a, b], brain, add) in products {
                let rows: [_; 16] = array::from_fn(|row| Vector::read(a, brain, first_row + row));
                let columns: Vec<_> =
                    (0..2 * N).map(|column| Vector::read(b, brain, column)).collect();
                lanes.for_each(|lane, values| {
                    for (i, value) in values.iter_mut().enumerate() {
                        let row = &rows[lane / 4 + i / 2 % 2 * 8];
                        let column = &columns[i / 4 * 8 + lane % 4 * 2 + i % 2];
                        let old = mem::take(value);
                        *value = row.dot(column, if add { old } else { 0.0 });
                    }
                });
            }
        });
    }
}

/// A row of A or a column of B.
struct Vector {
    values: [f64; DEPTH],
    exponents: [i16; DEPTH],
    finite: bool,
}

impl Vector {
    fn read((descriptor, k_major): Operand, brain: bool, index: usize) -> Self {
        let [start, slab, eight_lines] =
            [0, 16, 32].map(|bit| (descriptor >> bit & 0x3fff) as usize * 16);
        let shared = memory::dynamic_shared();
        let values: [f32; DEPTH] = array::from_fn(|k| {
            let (slabs, line, place) =
                if k_major { (0, index, k) } else { (index / 64, k, index % 64) };
            let offset = slabs * slab + line / 8 * eight_lines + line % 8 * 128 + place * 2;
            // SAFETY: the descriptor is that of a tile in shared memory, whose size was checked.
            let bits = unsafe { shared.add(swizzle(start + offset)).cast::<u16>().read() };
            if brain { bf16::from_bits(bits).to_f32() } else { f16::from_bits(bits).to_f32() }
        });
        let finite = values.iter().all(|value| value.is_finite());
        let least = if brain { f32::MIN_EXP } else { f16::MIN_EXP };
        let exponents = values.map(|value| exponent(value, least));
        Self { values: values.map(f64::from), exponents, finite }
    }

    #[inline]
    fn dot(&self, other: &Self, old: f32) -> f32 {
        let product = |k: usize| self.values[k] * other.values[k];
        if !(self.finite && other.finite && old.is_finite()) {
            return ((0..DEPTH).map(product).sum::<f64>() + f64::from(old)) as f32;
        }
        // A product is not normalised: its exponent is the sum of its factors'.
        let exponents = (0..DEPTH).map(|k| self.exponents[k] + other.exponents[k]);
        let last_bit = i32::from(exponents.fold(exponent(old, f32::MIN_EXP), i16::max)) - KEPT_BITS;
        let scale = power_of_two(-last_bit);
        // SAFETY: no term is above 2^27.
        let cut = |term: f64| unsafe { (term * scale).to_int_unchecked::<i32>() };
        let half = |first: usize| i64::from((first..first + 8).map(product).map(cut).sum::<i32>());
        let sum = (half(0) + half(8) + i64::from(cut(old.into()))) as f64 * power_of_two(last_bit);
        let nearest = sum as f32;
        let too_far = f64::from(nearest).abs() > sum.abs() && nearest.is_finite();
        f32::from_bits(nearest.to_bits() - u32::from(too_far))
    }
}

/// The exponent of `value` in a type whose `MIN_EXP` is `least`.
#[inline]
fn exponent(value: f32, least: i32) -> i16 {
    let own = (value.to_bits() >> 23 & 0xff) as i16 - 127;
    if value == 0.0 { NO_EXPONENT } else { own.max(least as i16 - 1) }
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}
