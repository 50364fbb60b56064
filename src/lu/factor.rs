//! A factorisation, and the call that makes it.

use super::{Place, parts::Summary};
use crate::{
    Device, Error, Operand, Real, Result,
    operand::Resident,
    spread::{self, Anywhere, Need},
};
use cuda_std::copy::LINE_BYTES;
use ferrowarp_host::{Buffer, MatrixView};
use ndarray::{Array2, ArrayView2, Ix2, s};
use std::sync::OnceLock;

/// The kernels count rows and columns in 32 bits.
const MOST_ROWS: usize = 4_000_000_000;

/// `PA = LU`, on the device that made it, or on the host where that has no room for it.
///
/// For an m x n matrix and k = min(m, n), L is m x k with ones on its diagonal, and U is k x n.
pub struct Lu<T> {
    pub(crate) device: Device,
    factors: Factors<T>,
    shape: (usize, usize),
    /// Step k swapped row k with row `pivots[k]`.
    pub(crate) pivots: Buffer<u32>,
    pub(super) summary: OnceLock<Summary>,
    /// The permutation, and then its inverse. The first solve makes them.
    pub(super) orders: OnceLock<Buffer<u32>>,
}

/// L below the diagonal and U on and above it, by rows that are padded to whole chunks or more.
enum Factors<T> {
    Device(Buffer<T>),
    Host(Array2<T>),
}

impl Device {
    /// Factors any m x n matrix, singular or not, with partial pivoting. It does not wait for the
    /// device, unless a host matrix must be streamed or is shared among peers.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let lu = Device::auto()?.lu(&array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    /// assert_eq!(lu.dim(), (2, 3));
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn lu<T: Real, A: Operand<T, Ix2> + ?Sized>(&self, a: &A) -> Result<Lu<T>> {
        let (m, n) = (a.dimension()[0], a.dimension()[1]);
        self.admit_lu(m, n)?;
        let copy: Place<T> = &|queue, part, _, to| queue.copy(part, to);
        let whole = || match a.on(self)? {
            Resident::Uploaded(a) if !a.is_column_major() && n.is_multiple_of(T::CHUNK) => {
                Lu::in_buffer::<T>(self, None, a.into_buffer(), (m, n))
            }
            a => Lu::of_copy(self, a.matrix(), copy),
        };
        let need = Need::of::<T>(m as f64 * n as f64, n, [A::ON_HOST; 2]);
        self.whole_or_in_parts(need, whole, || Lu::in_slabs(self, a.on_host()?.view(), copy))
    }

    pub(crate) fn admit_lu(&self, m: usize, n: usize) -> Result<()> {
        if m.max(n) > MOST_ROWS {
            return Err(Error::shape("lu", "at most 4000000000 rows and columns", &[&[m, n]]));
        }
        let (long, short) = (m.max(n) as f64, m.min(n) as f64);
        // A step costs each row as much as many products do.
        self.admit(short * short * (long - short / 3.0) / 2.0 + 200.0 * long * short)
    }
}

impl<T: Real> Lu<T> {
    /// Factors what `place` makes of `source`.
    pub(crate) fn of_copy<S: Real>(
        device: &Device,
        source: MatrixView<S>,
        place: Place<T, S>,
    ) -> Result<Self> {
        let shape = (source.rows(), source.columns());
        Self::in_buffer(device, Some((source, place)), room(device, shape)?, shape)
    }

    /// Factors `source` in the room `factors`, or without one what lies there.
    fn in_buffer<S: Real>(
        device: &Device,
        source: Option<(MatrixView<S>, Place<T, S>)>,
        factors: Buffer<T>,
        shape: (usize, usize),
    ) -> Result<Self> {
        let pivots = device.queue().stream.allocate(shape.0.min(shape.1))?;
        device.queue().place_and_factor(source, padded(&factors, shape), pivots.as_slice())?;
        Ok(Self::new(device, Factors::Device(factors), shape, pivots))
    }

    /// Factors a host matrix in slabs. The factors go to the device if they leave most of it free.
    pub(crate) fn in_slabs(device: &Device, a: ArrayView2<T>, place: Place<T>) -> Result<Self> {
        let (factors, pivots) = spread::lu::factor(device, a, place)?;
        let factors = match factors.len() * size_of::<T>() <= device.context().free_memory()? / 4 {
            true => Factors::Device(device.upload(&factors)?.into_buffer()),
            false => Factors::Host(factors),
        };
        Ok(Self::new(device, factors, a.dim(), device.queue().stream.upload(&pivots)?))
    }

    fn new(
        device: &Device,
        factors: Factors<T>,
        shape: (usize, usize),
        pivots: Buffer<u32>,
    ) -> Self {
        let (summary, orders) = (OnceLock::new(), OnceLock::new());
        Self { device: device.clone(), factors, shape, pivots, summary, orders }
    }

    /// The rows and columns of the matrix.
    pub fn dim(&self) -> (usize, usize) {
        self.shape
    }

    /// L below the diagonal and U on and above it, as a kernel's `Matrix` with aligned rows;
    /// `None` where they are on the host.
    pub fn factors(&self) -> Option<MatrixView<'_, T>> {
        self.stored().on_device()
    }

    pub(super) fn stored(&self) -> Anywhere<'_, T> {
        let n = self.shape.1;
        match &self.factors {
            Factors::Device(all) => Anywhere::Device(padded(all, self.shape).split_columns(n).0),
            Factors::Host(all) => Anywhere::Host(all.slice(s![.., ..n])),
        }
    }

    /// For each step k, the row that it swapped with row k.
    pub fn pivot_buffer(&self) -> &Buffer<u32> {
        &self.pivots
    }
}

/// `columns`, padded to whole chunks.
pub(super) fn in_chunks<T: Real>(columns: usize) -> usize {
    columns.next_multiple_of(T::CHUNK)
}

/// Rows start on lines of the cache, or on as large a part of one as wastes a sixteenth at most.
fn room<T: Real>(device: &Device, (m, n): (usize, usize)) -> Result<Buffer<T>> {
    let alignment = 1 << (n / 16).clamp(T::CHUNK, LINE_BYTES / size_of::<T>()).ilog2();
    Ok(device.queue().stream.allocate(m.saturating_mul(n.next_multiple_of(alignment)))?)
}

fn padded<T: Real>(factors: &Buffer<T>, (m, n): (usize, usize)) -> MatrixView<'_, T> {
    let pitch = (factors.len() / m.max(1)).max(in_chunks::<T>(n.max(1)));
    factors.as_slice().matrix(m, in_chunks::<T>(n), pitch)
}
