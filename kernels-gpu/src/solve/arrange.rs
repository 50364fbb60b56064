//! Copies that reorder, convert, scale or mask a matrix on the way.

use cuda_std::prelude::*;

const THREADS: usize = 256;
const PASSES: usize = 8;

/// The elements of the target that one block writes.
pub const ARRANGED_BY_BLOCK: usize = THREADS * PASSES;

/// Sets this thread's share of `target`, by rows, to `element(row, column)`.
#[inline]
fn fill<T: Real>(target: Matrix<T>, element: impl Fn(usize, usize) -> T) {
    let (index, columns) =
        (thread::block_rank() * ARRANGED_BY_BLOCK + thread::rank(), target.columns());
    let (mut row, mut column) = (index / columns, index % columns);
    let (down, across) = (THREADS / columns, THREADS % columns);
    let places: [_; PASSES] = core::array::from_fn(|_| {
        let place = (row, column);
        (row, column) = (row + down, column + across);
        if column >= columns {
            (row, column) = (row + 1, column - columns);
        }
        place
    });
    let values = places.map(|(i, j)| if i < target.rows() { element(i, j) } else { T::ZERO });
    for ((i, j), value) in places.into_iter().zip(values) {
        if i < target.rows() {
            target.write(i, j, value);
        }
    }
}

/// Sets row `i` of `target` to row `order[i]` of `source`.
///
/// # Safety
/// Those rows exist, and are as long as the target's and apart from it. There is a block for every
/// [`ARRANGED_BY_BLOCK`] elements of `target` begun.
#[kernel(threads = THREADS, instances(T = [f32, f64]))]
pub unsafe fn gather<T: Real>(source: Matrix<T>, order: Global<u32>, target: Matrix<T>) {
    fill(target, |i, j| source.read(order.read(i) as usize, j));
}

/// Sets the one column of `target` to the diagonal of `source`.
///
/// # Safety
/// The two are apart, and there is a block for every [`ARRANGED_BY_BLOCK`] elements of `target`
/// begun.
#[kernel(threads = THREADS, instances(T = [f32, f64]))]
pub unsafe fn diagonal<T: Real>(source: Matrix<T>, target: Matrix<T>) {
    fill(target, |i, _| source.read_or_zero(i, i));
}

/// Rounds `source` to `f32`, with zeros where `target` is larger.
///
/// # Safety
/// There is a block for every [`ARRANGED_BY_BLOCK`] elements of `target` begun.
#[kernel(threads = THREADS, instances(T = [f64]))]
pub unsafe fn narrow<T: Real>(source: Matrix<T>, target: Matrix<f32>) {
    fill(target, |i, j| source.read_or_zero(i, j).to_f64() as f32);
}

/// `value` times 2^`exponent`, for a whole exponent of any size.
#[inline]
pub fn shifted(value: f64, exponent: f64) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent + 1023) as u64) << 52);
    // Three factors reach from the smallest number to the largest.
    let exponent = (exponent as i32).clamp(-3000, 3000);
    let third = exponent / 3;
    value * power(third) * power(third) * power(exponent - 2 * third)
}

/// Sets element (i, j) of `target` to that of `source` times 2^(`rows[i]` + `columns[j]`), or to
/// zero where there is none.
///
/// # Safety
/// The two are apart, with a whole exponent for each row and column of `source`. There is a block
/// for every [`ARRANGED_BY_BLOCK`] elements of `target` begun.
#[kernel(threads = THREADS, instances(T = [f32, f64]))]
pub unsafe fn rescale<T: Real>(
    source: Matrix<T>,
    rows: Global<f64>,
    columns: Global<f64>,
    target: Matrix<T>,
) {
    fill(target, |i, j| match source.contains(i, j) {
        true => T::from_f64(shifted(source.read(i, j).to_f64(), rows.read(i) + columns.read(j))),
        false => T::ZERO,
    });
}

/// Sets `target` to the part of `source` above the diagonal and on it if `upper` is not 0, else to
/// the part below it with ones on it. The rest is zero, as is whatever lies outside `source`.
///
/// # Safety
/// The two are apart, and there is a block for every [`ARRANGED_BY_BLOCK`] elements of `target`
/// begun.
#[kernel(threads = THREADS, instances(T = [f32, f64]))]
pub unsafe fn triangle<T: Real>(source: Matrix<T>, upper: u32, target: Matrix<T>) {
    fill(target, |i, j| match (upper != 0, j < i) {
        (true, false) | (false, true) => source.read_or_zero(i, j),
        (false, false) if i == j => T::ONE,
        _ => T::ZERO,
    });
}
