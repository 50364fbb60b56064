//! Solving with a factorisation.

use super::{Diagonal, Lu};
use crate::{
    DeviceArray, Operand, Real, Result, VectorOrMatrix,
    operand::by_columns,
    queue::Queue,
    solve::{order, passes::Identity, require_system},
    spread::{Anywhere, Need},
};
use ferrowarp_host::{Grid, MatrixView, Slice};
use ferrowarp_kernels::solve::{LINK_ROWS, PENDING_BYTE, substitute};
use ndarray::Ix2;

/// One factor as a lower triangle.
#[derive(Clone, Copy)]
pub(super) struct Triangle<'a, T> {
    pub lower: Anywhere<'a, T>,
    pub diagonal: Diagonal,
}

impl<T: Real> Triangle<'_, T> {
    /// Overwrites `x` with its solution.
    fn solve(self, queue: Queue, x: MatrixView<T>) -> Result<()> {
        self.lower.lower_bands(queue, |left, square| {
            let (known, rest) = x.split_rows(left.columns());
            let own = rest.split_rows(square.rows()).0;
            if !known.is_empty() {
                queue.gemm(-T::ONE, left, known, T::ONE, own)?;
            }
            queue.solve_lower(square, self.diagonal, own)
        })
    }
}

impl<T: Real> Lu<T> {
    /// The solution of `A x = b`, for a vector or a matrix `b`.
    ///
    /// A pivot that is zero or not finite is an error, and nothing else is checked:
    /// [`Device::solve`](crate::Device::solve) is the call that verifies its answer.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let lu = Device::auto()?.lu(&array![[1.0, 3.0], [2.0, 4.0]])?;
    /// assert_eq!(lu.solve(&array![7.0, 10.0])?, array![1.0, 2.0]);
    /// assert_eq!(lu.solve_t(&array![5.0, 11.0])?, array![1.0, 2.0]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn solve<D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
        &self,
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        self.solve_operand("solve", b, false)
    }

    /// The solution of `Aᵀ x = b`. Otherwise as [`Lu::solve`].
    pub fn solve_t<D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
        &self,
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        self.solve_operand("solve_t", b, true)
    }

    /// The inverse of A, checked no more than [`Lu::solve`].
    pub fn inv(&self) -> Result<DeviceArray<T, Ix2>> {
        let n = order("inv", self.raw_dim())?;
        self.admit_sides(n)?;
        self.substitute(Identity::new(self.device.queue(), n)?.matrix(), Ix2(n, n), false)
    }

    pub(super) fn raw_dim(&self) -> Ix2 {
        Ix2(self.dim().0, self.dim().1)
    }

    fn admit_sides(&self, sides: usize) -> Result<()> {
        self.device.admit((self.dim().0 as f64).powi(2) * sides as f64)?;
        self.require_regular()
    }

    fn solve_operand<D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
        &self,
        operation: &'static str,
        b: &B,
        transposed: bool,
    ) -> Result<B::Owned<T, D>> {
        let shape = b.dimension();
        require_system(operation, self.raw_dim(), &shape)?;
        self.admit_sides(shape.columns())?;
        let (device, need) =
            (&self.device, Need::of::<T>(2.0 * shape.size() as f64, 0, [false, B::ON_HOST]));
        let whole = || B::deliver(self.substitute(b.on(device)?.matrix(), shape, transposed)?);
        device.whole_or_in_parts(need, whole, || {
            by_columns(device, b, |b| {
                device.by_groups_of_sides(b, |b, shape| self.substitute(b, shape, transposed))
            })
        })
    }

    /// `A⁻¹ b` or `A⁻ᵀ b`, as an array of `shape`.
    pub(crate) fn substitute<D: VectorOrMatrix>(
        &self,
        b: MatrixView<T>,
        shape: D,
        transposed: bool,
    ) -> Result<DeviceArray<T, D>> {
        if b.columns() <= self.device.tuning().few_sides && self.factors().is_some() {
            return self.substitute_few(b, shape, transposed);
        }
        self.permuted(b, shape, transposed, |x| {
            let [first, second] = self.triangles(transposed);
            first.solve(self.device.queue(), x)?;
            second.solve(self.device.queue(), x.upside_down())
        })
    }

    /// As [`Lu::substitute`], in one launch for each triangle. `U` may have more digits than `T`.
    /// The factors are on the device.
    pub(crate) fn substitute_few<U: Real, D: VectorOrMatrix>(
        &self,
        b: MatrixView<U>,
        shape: D,
        transposed: bool,
    ) -> Result<DeviceArray<U, D>> {
        let (queue, rows, sides) = (self.device.queue(), b.rows(), b.columns());
        let (kernel, chains) = match sides {
            1 => (substitute::<T, U, 1>(), 1),
            _ => (substitute::<T, U, 2>(), sides.div_ceil(2)),
        };
        let grid = Grid::blocks(rows.div_ceil(LINK_ROWS) * chains);
        self.permuted(b, shape, transposed, |x| {
            // For each triangle: its solution and its ticket counter.
            let len = rows * sides;
            let mut work = queue.stream.allocate::<U>(2 * len + 2)?;
            queue.stream.fill_bytes(&mut work, PENDING_BYTE)?;
            let part = |i| work.slice(i * len..(i + 1) * len).matrix(rows, sides, sides);
            let mut given = x;
            for (i, Triangle { lower, diagonal }) in
                self.triangles(transposed).into_iter().enumerate()
            {
                let lower = lower.on_device().expect("the caller has made sure");
                let (unit, counter) = (u32::from(diagonal == Diagonal::Unit), 2 * len + i);
                let (found, tickets) = (part(i), work.slice(counter..counter + 1));
                let arguments = (lower, unit, given, found, tickets);
                // SAFETY: the shapes agree, the parts are pending, and the grid covers them.
                unsafe { queue.launch(kernel, grid, arguments)? };
                given = found.upside_down();
            }
            queue.copy(given, x)
        })
    }

    /// Applies P before `solve`, or Pᵀ after it. `solve` works in place.
    fn permuted<U: Real, D: VectorOrMatrix>(
        &self,
        b: MatrixView<U>,
        shape: D,
        transposed: bool,
        solve: impl FnOnce(MatrixView<U>) -> Result<()>,
    ) -> Result<DeviceArray<U, D>> {
        let (queue, x) = (self.device.queue(), self.device.allocate(shape)?);
        let first = if transposed { b.rows() } else { 0 };
        let order: Slice<u32> = self.summary()?.orders.slice(first..first + b.rows());
        // SAFETY, twice: the order is a permutation of the rows.
        if transposed {
            let unordered = queue.duplicate(b)?;
            solve(unordered.matrix())?;
            unsafe { queue.gather(unordered.matrix(), order, x.matrix())? };
        } else {
            unsafe { queue.gather(b, order, x.matrix())? };
            solve(x.matrix())?;
        }
        Ok(x)
    }

    /// The two triangles in the order of a solve. The second is an upper one, with its rows and
    /// columns reversed.
    pub(super) fn triangles(&self, transposed: bool) -> [Triangle<'_, T>; 2] {
        let (factors, diagonals) = match transposed {
            false => (self.stored(), [Diagonal::Unit, Diagonal::Stored]),
            true => (self.stored().t(), [Diagonal::Stored, Diagonal::Unit]),
        };
        let views = [factors, factors.reversed()];
        [0, 1].map(|i| Triangle { lower: views[i], diagonal: diagonals[i] })
    }
}
