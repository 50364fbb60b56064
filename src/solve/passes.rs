//! Launches of the kernels that pass once over a matrix.

use crate::{DeviceArray, Real, Result, queue::Queue};
use ferrowarp_host::{Buffer, Grid, MatrixView, Slice};
use ferrowarp_kernels::solve::{self as kernels, Magnitude, Term};
use ndarray::{ArrayView2, Ix2, ShapeBuilder, s};

/// The largest and the sum of the terms of one row. The largest of none is minus infinity.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Folded {
    pub largest: f64,
    pub sum: f64,
}

impl Folded {
    /// Whether a row with these magnitudes is finite. Their sum may still have overflowed.
    pub fn is_finite(&self) -> bool {
        self.largest < f64::INFINITY && !self.sum.is_nan()
    }
}

/// The largest of some numbers that are not negative; NaN if any is.
pub(crate) fn largest(numbers: impl IntoIterator<Item = f64>) -> f64 {
    numbers.into_iter().fold(0.0, |most, x| if x > most || x.is_nan() { x } else { most })
}

/// The identity matrix, in memory for two of its rows.
pub(crate) struct Identity<T>(Buffer<T>);

impl<T: Real> Identity<T> {
    pub fn new(queue: Queue, n: usize) -> Result<Self> {
        Ok(Self(queue.stream.upload(&Self::elements(n))?))
    }

    /// Lends `work` the same matrix on the host.
    pub fn on_host<R>(n: usize, work: impl FnOnce(ArrayView2<T>) -> R) -> R {
        let elements = Self::elements(n);
        let matrix = ArrayView2::from_shape((n, n).strides((1, 1)), &elements[1..]);
        work(matrix.expect("the rows are inside").slice_move(s![..;-1, ..]))
    }

    fn elements(n: usize) -> Vec<T> {
        let mut elements = vec![T::ZERO; 2 * n + 1];
        elements[n] = T::ONE;
        elements
    }

    /// Each row starts one element before the row above it.
    pub fn matrix(&self) -> MatrixView<'_, T> {
        let n = self.0.len() / 2;
        self.0.slice(1..2 * n + 1).matrix(n, n, 1).upside_down()
    }
}

impl Queue<'_> {
    /// A new row-major matrix, which `fill` writes.
    fn arranged<T: Real>(
        self,
        [rows, columns]: [usize; 2],
        fill: impl FnOnce(MatrixView<T>) -> Result<()>,
    ) -> Result<DeviceArray<T, Ix2>> {
        let target = self.device.allocate((rows, columns))?;
        fill(target.matrix())?;
        Ok(target)
    }

    /// A row-major copy.
    pub fn duplicate<T: Real>(self, source: MatrixView<T>) -> Result<DeviceArray<T, Ix2>> {
        self.arranged(shape(source), |target| self.copy(source, target))
    }

    /// Sets row `i` of `target` to row `order[i]` of `source`.
    ///
    /// # Safety
    /// `order` is a permutation of the rows.
    pub unsafe fn gather<T: Real>(
        self,
        source: MatrixView<T>,
        order: Slice<u32>,
        target: MatrixView<T>,
    ) -> Result<()> {
        assert_eq!(shape(source), shape(target));
        unsafe { self.launch(kernels::gather::<T>(), cover(target), (source, order, target)) }
    }

    /// Rounds the `f64` matrix `source` into `target`, with zeros where that is larger.
    pub fn narrow<T: Real>(self, source: MatrixView<T>, target: MatrixView<f32>) -> Result<()> {
        // SAFETY: the grid covers the target.
        unsafe { self.launch(kernels::narrow::<T>(), cover(target), (source, target)) }
    }

    /// The diagonal, as one column.
    pub fn diagonal<T: Real>(self, source: MatrixView<T>) -> Result<DeviceArray<T, Ix2>> {
        // SAFETY: the grid covers the target.
        self.arranged([source.rows().min(source.columns()), 1], |target| unsafe {
            self.launch(kernels::diagonal::<T>(), cover(target), (source, target))
        })
    }

    /// Sets element (i, j) of `target` to that of `source` times 2^(`rows[i]` + `columns[j]`), or
    /// to zero where there is none.
    pub fn rescale<T: Real>(
        self,
        source: MatrixView<T>,
        rows: &[f64],
        columns: &[f64],
        target: MatrixView<T>,
    ) -> Result<()> {
        assert_eq!([rows.len(), columns.len()], shape(source));
        let exponents = self.stream.upload(&[rows, columns].concat())?;
        let (rows, columns) =
            (exponents.slice(0..rows.len()), exponents.slice(rows.len()..exponents.len()));
        let arguments = (source, rows, columns, target);
        // SAFETY: there is an exponent for each row and column, and the grid covers the target.
        unsafe { self.launch(kernels::rescale::<T>(), cover(target), arguments) }
    }

    /// The upper triangle of `source`, or its lower one with ones on the diagonal.
    pub fn triangle<T: Real>(
        self,
        source: MatrixView<T>,
        upper: bool,
    ) -> Result<DeviceArray<T, Ix2>> {
        // SAFETY: the shapes agree.
        self.arranged(shape(source), |target| unsafe {
            self.launch(kernels::triangle::<T>(), cover(target), (source, u32::from(upper), target))
        })
    }

    /// The magnitudes in each row of up to three matrices. It waits for the device.
    pub fn magnitudes<T: Real, const N: usize>(
        self,
        matrices: [MatrixView<T>; N],
    ) -> Result<[Vec<Folded>; N]> {
        // SAFETY: this term takes no weights.
        unsafe { self.fold_all::<T, Magnitude, N>(matrices, Slice::empty()) }
    }

    /// The terms `E` in each row of `a`, whose columns have `weights`. It waits for the device.
    pub fn fold<T: Real, E: Term>(self, a: MatrixView<T>, weights: &[f64]) -> Result<Vec<Folded>> {
        assert_eq!(weights.len(), a.columns());
        let weights = self.stream.upload(weights)?;
        // SAFETY: there is a weight for each column.
        let [rows] = unsafe { self.fold_all::<T, E, 1>([a], weights.as_slice()) }?;
        Ok(rows)
    }

    /// # Safety
    /// If the term takes weights, there is one for each column.
    unsafe fn fold_all<T: Real, E: Term, const N: usize>(
        self,
        matrices: [MatrixView<T>; N],
        weights: Slice<f64>,
    ) -> Result<[Vec<Folded>; N]> {
        let results = self.stream.allocate(matrices.iter().map(|a| a.rows()).sum())?;
        const { assert!(N <= 3) };
        let blocks = matrices.iter().map(|&a| kernels::fold_blocks(shape(a), a.strides())).sum();
        let none = Slice::empty().matrix(0, 0, 1);
        let [first, second, third] = [0, 1, 2].map(|i| matrices.get(i).copied().unwrap_or(none));
        let arguments = (first, second, third, weights, results.as_slice());
        unsafe { self.launch(kernels::fold::<T, E>(), Grid::blocks(blocks), arguments)? };
        let results: Vec<[f64; 2]> = self.stream.download(&results)?;
        let mut rows = results.into_iter().map(|[largest, sum]| Folded { largest, sum });
        Ok(matrices.map(|a| rows.by_ref().take(a.rows()).collect()))
    }
}

/// The grid of a kernel that arranges `target`.
fn cover<T: Real>(target: MatrixView<T>) -> Grid {
    Grid::blocks((target.rows() * target.columns()).div_ceil(kernels::ARRANGED_BY_BLOCK))
}

fn shape<T: Real>(a: MatrixView<T>) -> [usize; 2] {
    [a.rows(), a.columns()]
}
