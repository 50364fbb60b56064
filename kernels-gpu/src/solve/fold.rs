//! The largest and the sum of some term along each row of a matrix.

use cuda_std::prelude::*;

const THREADS: usize = 256;
const WARPS: usize = THREADS / warp::SIZE;
/// The loads that a thread has under way.
const BATCH: usize = 8;

/// What an element adds to its row. `weight()` is the weight of its column.
pub trait Term: 'static {
    /// The term of `element`, which stands at (`row`, `column`).
    fn of(element: f64, weight: impl Fn() -> f64, row: usize, column: usize) -> f64;
}

/// The element's magnitude. It takes no weights.
pub struct Magnitude;

impl Term for Magnitude {
    #[inline]
    fn of(element: f64, _: impl Fn() -> f64, _: usize, _: usize) -> f64 {
        element.abs()
    }
}

/// The element's binary exponent plus the weight; minus infinity for zero.
pub struct Exponent;

impl Exponent {
    /// The logarithm of the magnitude, rounded down.
    #[inline]
    pub fn floor(value: f64) -> f64 {
        let bits = value.abs().to_bits();
        match (bits >> 52) as i32 {
            _ if bits == 0 => f64::NEG_INFINITY,
            0 => f64::from(bits.ilog2() as i32 - 1074),
            biased => f64::from(biased - 1023),
        }
    }
}

impl Term for Exponent {
    #[inline]
    fn of(element: f64, weight: impl Fn() -> f64, _: usize, _: usize) -> f64 {
        Self::floor(element) + weight()
    }
}

/// The element times the weight. The sums are a matrix times a vector.
pub struct Product;

impl Term for Product {
    #[inline]
    fn of(element: f64, weight: impl Fn() -> f64, _: usize, _: usize) -> f64 {
        element * weight()
    }
}

/// The element times the weight below the diagonal, and, if `UNIT`, the weight alone on it, else
/// the product there too. The sums are a lower triangle times a vector.
pub struct LowerProduct<const UNIT: bool>;

impl<const UNIT: bool> Term for LowerProduct<UNIT> {
    #[inline]
    fn of(element: f64, weight: impl Fn() -> f64, row: usize, column: usize) -> f64 {
        match column.cmp(&row) {
            core::cmp::Ordering::Greater => 0.0,
            core::cmp::Ordering::Equal if UNIT => weight(),
            _ => element * weight(),
        }
    }
}

/// How the threads of [`fold`] share a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Folding {
    /// A block takes one row.
    Along,
    /// A block takes a row for each lane, where the rows are many, and short or side by side in memory.
    Across,
}

impl Folding {
    #[inline]
    fn of([rows, columns]: [usize; 2], [down, across]: [isize; 2]) -> Self {
        let suits_lanes = down.abs() < across.abs() || columns < THREADS / 2;
        if rows >= warp::SIZE && suits_lanes { Self::Across } else { Self::Along }
    }

    #[inline]
    fn block_rows(self) -> usize {
        if self == Self::Across { warp::SIZE } else { 1 }
    }
}

/// The blocks that [`fold`] needs for a matrix of this shape and these strides.
#[inline]
pub fn fold_blocks(shape: [usize; 2], strides: [isize; 2]) -> usize {
    match Folding::of(shape, strides) {
        Folding::Along => shape[0],
        Folding::Across => shape[0].div_ceil(warp::SIZE),
    }
}

/// Sets each of `results` to the largest and the sum of the terms in one row, in a fixed order. The
/// rows are those of three matrices in turn. The largest skips NaN, and the sum keeps it.
///
/// # Safety
/// There is a result for each row and, if the term takes them, a weight for each column. The grid
/// has the [`fold_blocks`] of each matrix.
#[kernel(
    threads = THREADS,
    shared = shared::bytes::<[f64; 2]>(THREADS),
    instances(T = [f32, f64], E = [Magnitude, Exponent, Product, LowerProduct<true>, LowerProduct<false>])
)]
pub unsafe fn fold<T: Real, E: Term>(
    first: Matrix<T>,
    second: Matrix<T>,
    third: Matrix<T>,
    weights: Global<f64>,
    results: Global<[f64; 2]>,
) {
    let (mut a, mut block, mut rows_before) = (first, thread::block_rank(), 0);
    for next in [second, third] {
        let blocks = fold_blocks([a.rows(), a.columns()], a.strides());
        if block >= blocks {
            (block, rows_before, a) = (block - blocks, rows_before + a.rows(), next);
        }
    }
    let folding = Folding::of([a.rows(), a.columns()], a.strides());
    let (slot, first, step) = match folding {
        Folding::Along => (0, thread::rank(), THREADS),
        Folding::Across => (warp::lane(), warp::rank(), WARPS),
    };
    let row = block * folding.block_rows() + slot;
    let larger = |a: f64, b: f64| if b > a { b } else { a };

    let [mut largest, mut sum] = [f64::NEG_INFINITY, 0.0];
    for start in thread::stride(first, a.columns(), BATCH * step) {
        let batch: [T; BATCH] = core::array::from_fn(|i| a.read_or_zero(row, start + i * step));
        for i in 0..BATCH {
            let column = start + i * step;
            if column < a.columns() {
                let term = E::of(batch[i].to_f64(), || weights.read(column), row, column);
                (largest, sum) = (larger(largest, term), sum + term);
            }
        }
    }
    if folding == Folding::Along {
        (largest, sum) = (warp::reduce(largest, larger), warp::sum(sum));
    }

    // SAFETY: the attribute asks for this tile, and the barrier parts its writes and reads.
    let parts = unsafe { shared::Arena::new() }.tile(WARPS, warp::SIZE, warp::SIZE);
    parts.write(warp::rank(), warp::lane(), [largest, sum]);
    thread::sync_threads();
    if first == 0 && row < a.rows() {
        for other in 1..WARPS {
            let part = parts.read(other, slot);
            (largest, sum) = (larger(largest, part[0]), sum + part[1]);
        }
        results.write(rows_before + row, [largest, sum]);
    }
}
