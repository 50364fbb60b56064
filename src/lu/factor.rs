//! The blocked factorisation: which kernels run, in what order and on which stream.

use super::{
    Diagonal,
    panel::{NARROW, Panels},
    parts::Summary,
    triangle::Swaps,
};
use crate::{
    Device, Error, Operand, Real, Result,
    operand::Resident,
    queue::Queue,
    spread::{self, Anywhere, Need, lu::Place},
};
use ferrowarp_host::{Buffer, MatrixView, Slice};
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
}

/// L below the diagonal and U on and above it, by rows that are padded to whole chunks.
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
        let whole = || match a.on(self)? {
            Resident::Uploaded(a) if !a.is_column_major() && n.is_multiple_of(T::CHUNK) => {
                Lu::in_place(self, a.into_buffer(), (m, n))
            }
            a => Lu::filled_by(self, (m, n), |factors| self.queue().copy(a.matrix(), factors)),
        };
        let need = Need::of::<T>(m as f64 * n as f64, n, [A::ON_HOST; 2]);
        self.whole_or_in_parts(need, whole, || {
            Lu::in_slabs(self, a.on_host()?.view(), &|queue, part, _, to| queue.copy(part, to))
        })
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
    /// Factors the matrix that `fill` writes to a view, whose extra columns it sets to zero.
    pub(crate) fn filled_by(
        device: &Device,
        (m, n): (usize, usize),
        fill: impl FnOnce(MatrixView<T>) -> Result<()>,
    ) -> Result<Self> {
        let factors = device.queue().stream.allocate(m.saturating_mul(pitch::<T>(n)))?;
        fill(padded(&factors, (m, n)))?;
        Self::in_place(device, factors, (m, n))
    }

    fn in_place(device: &Device, factors: Buffer<T>, shape: (usize, usize)) -> Result<Self> {
        let pivots = device.queue().stream.allocate(shape.0.min(shape.1))?;
        device.queue().factor(padded(&factors, shape), pivots.as_slice())?;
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
        Self { device: device.clone(), factors, shape, pivots, summary: OnceLock::new() }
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

fn pitch<T: Real>(columns: usize) -> usize {
    columns.next_multiple_of(T::CHUNK)
}

fn padded<T: Real>(factors: &Buffer<T>, (m, n): (usize, usize)) -> MatrixView<'_, T> {
    factors.as_slice().matrix(m, pitch::<T>(n), pitch::<T>(n.max(1)))
}

impl Queue<'_> {
    /// Factors `a`, which has aligned rows of whole chunks, in place by as many steps as `pivots`
    /// has room for.
    pub(crate) fn factor<T: Real>(self, a: MatrixView<T>, pivots: Slice<u32>) -> Result<()> {
        let mut schedule = Schedule { main: self, panels: Panels::new(self, pivots.len()) };
        let tuning = self.device.tuning();
        let width = |rows| {
            let doublings = tuning.wide_block_rows.iter().filter(|&&least| rows >= least).count();
            tuning.panel_width() << doublings
        };
        let background = self.device.background();
        let result = schedule.blocked(a, pivots, 0, &width, Some(background));
        if result.is_err() {
            // The matrix must outlive the updates that are still queued.
            self.stream.follow(background.stream)?;
        }
        result
    }
}

struct Schedule<'a> {
    main: Queue<'a>,
    panels: Panels<'a>,
}

impl Schedule<'_> {
    /// Right-looking LU of `a`, which starts at (`first`, `first`), by blocks of `width(rows left)`
    /// columns. With a `background`, only the next block is updated before it is factored, and the
    /// rest meanwhile.
    fn blocked<T: Real>(
        &mut self,
        a: MatrixView<T>,
        pivots: Slice<u32>,
        first: usize,
        width: &dyn Fn(usize) -> usize,
        background: Option<Queue>,
    ) -> Result<()> {
        let (main, mut done, mut pending) = (self.main, 0, None);
        while done < pivots.len() {
            let steps = width(a.rows() - done).min(pivots.len() - done);
            let (left, rest) = a.split_rows(done).1.split_columns(done);
            let (block, right) = rest.split_columns(pitch::<T>(steps));
            let own = pivots.slice(done..done + steps);
            self.block(block, own, first + done)?;
            if let Some(update) = pending.take() {
                main.stream.wait(&update)?;
            }
            let swaps = Swaps { pivots: own, first: first + done, also: left };
            main.swap_and_solve(swaps, block.block(0, 0, steps, steps), Diagonal::Unit, right)?;
            done += steps;

            let l21 = block.split_rows(steps).1.split_columns(steps).0;
            let (u12, a22) = right.split_rows(steps);
            let work = a22.rows().saturating_mul(a22.columns());
            let background =
                background.filter(|_| work >= main.device.tuning().look_ahead_elements);
            let next = background.map_or(usize::MAX, |_| width(a22.rows())).min(a22.columns());
            let ((u12, u13), (a22, a23)) = (u12.split_columns(next), a22.split_columns(next));
            main.gemm(-T::ONE, l21, u12, T::ONE, a22)?;
            if let Some(background) = background.filter(|_| !a23.is_empty()) {
                background.stream.follow(main.stream)?;
                // SAFETY: the main stream touches only the next block until it has waited for this.
                let [l21, u13, a23] = [l21, u13, a23].map(|view| unsafe { view.unordered() });
                background.gemm(-T::ONE, l21, u13, T::ONE, a23)?;
                pending = Some(background.stream.record()?);
            }
        }
        Ok(pending.map_or(Ok(()), |update| main.stream.wait(&update))?)
    }

    /// Factors a block whose columns are all steps, but for part of a chunk.
    fn block<T: Real>(&mut self, a: MatrixView<T>, pivots: Slice<u32>, first: usize) -> Result<()> {
        let widest = self.main.device.tuning().panel_width();
        let narrower = match pivots.len() {
            steps if steps > widest => widest,
            _ if self.panels.in_registers(a, pivots, first)? => return Ok(()),
            steps if steps > NARROW => (steps / 4).next_multiple_of(NARROW),
            _ => return self.panels.by_columns(a, pivots, first),
        };
        self.blocked(a, pivots, first, &|_| narrower, None)
    }
}
