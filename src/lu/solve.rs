//! Solving with a factorisation.

use super::{Diagonal, Lu};
use crate::{
    Device, DeviceArray, Operand, Real, Result, VectorOrMatrix,
    operand::by_columns,
    queue::Queue,
    solve::{order, passes::Identity, require_system},
    spread::{Anywhere, Need},
};
use ferrowarp_host::{Buffer, Grid, MatrixView, Slice};
use ferrowarp_kernels::solve::{LINK_ROWS, PENDING_BYTE, permutation, substitute};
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

/// The blocks that one triangle of a chain needs. Each takes two right-hand sides.
fn links(rows: usize, sides: usize) -> usize {
    rows.div_ceil(LINK_ROWS) * sides.div_ceil(2)
}

impl Device {
    /// Whether the right-hand sides are so few that a chain of blocks is faster than products.
    pub(crate) fn suits_chain(&self, rows: usize, sides: usize) -> bool {
        let most = self.tuning().chain_blocks.saturating_mul(self.properties().multiprocessors);
        sides <= 2 || links(rows, sides) <= most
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
        if self.device.suits_chain(b.rows(), b.columns()) && self.factors().is_some() {
            return self.substitute_few(b, shape, transposed);
        }
        let (queue, x) = (self.device.queue(), self.device.allocate(shape)?);
        let ([first, second], [order, positions]) = (self.triangles(transposed), self.orders()?);
        let solve = |x: MatrixView<T>| {
            first.solve(queue, x)?;
            second.solve(queue, x.upside_down())
        };
        // SAFETY, twice: the two are permutations of the rows.
        if transposed {
            let unordered = queue.duplicate(b)?;
            solve(unordered.matrix())?;
            unsafe { queue.gather(unordered.matrix(), positions, x.matrix())? };
        } else {
            unsafe { queue.gather(b, order, x.matrix())? };
            solve(x.matrix())?;
        }
        Ok(x)
    }

    /// As [`Lu::substitute`], in one launch, for factors that are on the device. `U` may have more
    /// digits than `T`.
    pub(crate) fn substitute_few<U: Real, D: VectorOrMatrix>(
        &self,
        b: MatrixView<U>,
        shape: D,
        transposed: bool,
    ) -> Result<DeviceArray<U, D>> {
        let (queue, [order, _]) = (self.device.queue(), self.orders()?);
        let factors = self.factors().expect("the caller has made sure");
        let (x, rows, sides) = (self.device.allocate(shape)?, b.rows(), b.columns());
        let mut work = queue.stream.allocate::<U>(2 * rows * sides + 1)?;
        queue.stream.fill_bytes(&mut work, PENDING_BYTE)?;
        let kernel = if sides == 1 { substitute::<T, U, 1>() } else { substitute::<T, U, 2>() };
        let arguments = (factors, u32::from(transposed), order, b, x.matrix(), &mut work);
        // SAFETY: the shapes agree, the work is pending, and the grid covers both triangles.
        unsafe { queue.launch(kernel, Grid::blocks(2 * links(rows, sides)), arguments)? };
        Ok(x)
    }

    /// The permutation of a square matrix's rows, and its inverse. It does not wait for the device.
    fn orders(&self) -> Result<[Slice<'_, u32>; 2]> {
        fn halves(both: &Buffer<u32>) -> [Slice<'_, u32>; 2] {
            [both.slice(0..both.len() / 2), both.slice(both.len() / 2..both.len())]
        }
        if let Some(both) = self.orders.get() {
            return Ok(halves(both));
        }
        let (queue, n) = (self.device.queue(), self.pivots.len());
        let both = queue.stream.allocate(2 * n)?;
        let [order, positions] = halves(&both);
        // SAFETY: the three have one length, and the pivots of a square matrix lie within it.
        unsafe {
            queue.launch(
                permutation(),
                Grid::cover(n),
                (self.pivots.as_slice(), order, positions),
            )?
        };
        Ok(halves(self.orders.get_or_init(|| both)))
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
