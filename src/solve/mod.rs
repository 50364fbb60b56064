//! The one-call `solve`, `inv` and `determinant`, which scale their input and check their answer.

pub(crate) mod passes;
mod refine;
mod scaling;
mod verify;

use crate::{Determinant, Device, DeviceArray, Error, Lu, Operand, Real, Result, VectorOrMatrix};
use ferrowarp_host::MatrixView;
use ndarray::Ix2;
use passes::Identity;
use scaling::{Scaling, Sizes};
use verify::Answer;

/// What becomes of an answer that fails its checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Trust {
    /// The call fails.
    #[default]
    Required,
    /// The call returns it, and [`Report::doubt`] says what is wrong with it. A zero pivot and
    /// numbers that are not finite are still errors.
    Waived,
}

/// How good an answer is. Where rows or columns differ widely in size, the figures are those of
/// the scaled system.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The largest `‖b - A x‖ / (‖A‖ ‖x‖ + ‖b‖)` of any right-hand side, in the infinity norm.
    pub backward_error: f64,
    /// An estimate of the reciprocal condition number in the 1-norm. The answer's relative error
    /// is up to about `backward_error / rcond`.
    pub rcond: f64,
    /// The steps of iterative refinement that the answer took.
    pub refinements: usize,
    /// Whether an `f64` answer was refined from `f32` factors.
    pub mixed_precision: bool,
    /// The error that [`Trust::Waived`] set aside.
    pub doubt: Option<Error>,
}

impl Device {
    /// The solution of `a x = b`, for a vector or a matrix `b`, checked and refined.
    ///
    /// It fails with [`Error::NotFinite`], [`Error::Singular`], [`Error::IllConditioned`] or
    /// [`Error::Inaccurate`] rather than return an answer that cannot be trusted.
    ///
    /// ```
    /// # use ferrowarp::{Device, Error, ndarray::array};
    /// let (gpu, b) = (Device::auto()?, array![4.0, 5.0]);
    /// assert_eq!(gpu.solve(&array![[2.0, 1.0], [1.0, 2.0]], &b)?, array![1.0, 2.0]);
    /// let singular = array![[1.0, 2.0], [2.0, 4.0]];
    /// assert_eq!(gpu.solve(&singular, &b), Err(Error::Singular { pivot: 1 }));
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn solve<T: Real, D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
        &self,
        a: &(impl Operand<T, Ix2> + ?Sized),
        b: &B,
    ) -> Result<B::Owned<T, D>> {
        Ok(self.solve_with(a, b, Trust::Required)?.0)
    }

    /// As [`Device::solve`], with a report on the answer, and the choice to have a doubtful one.
    ///
    /// ```
    /// # use ferrowarp::{Device, Trust, ndarray::array};
    /// let a = array![[1.0, 1.0], [1.0, 1.0 + f64::EPSILON]];
    /// let (x, report) = Device::auto()?.solve_with(&a, &array![1.0, 1.0], Trust::Waived)?;
    /// assert_eq!(x, array![1.0, 0.0]);
    /// assert!(report.doubt.is_some() && report.rcond < 1e-16);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn solve_with<T: Real, D: VectorOrMatrix, B: Operand<T, D> + ?Sized>(
        &self,
        a: &(impl Operand<T, Ix2> + ?Sized),
        b: &B,
        trust: Trust,
    ) -> Result<(B::Owned<T, D>, Report)> {
        let shape = b.dimension();
        self.admit_system(a.dimension(), &shape)?;
        let (x, report) =
            self.verified(a.on(self)?.matrix(), b.on(self)?.matrix(), shape, trust)?;
        Ok((B::deliver(x)?, report))
    }

    /// The inverse of `a`, with the checks of [`Device::solve`].
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let inverse = Device::auto()?.inv(&array![[2.0, 1.0], [1.0, 1.0]])?;
    /// assert_eq!(inverse, array![[1.0, -1.0], [-1.0, 2.0]]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn inv<T: Real, A: Operand<T, Ix2> + ?Sized>(&self, a: &A) -> Result<A::Owned<T, Ix2>> {
        Ok(self.inv_with(a, Trust::Required)?.0)
    }

    /// As [`Device::inv`], with a report on the answer, and the choice to have a doubtful one.
    pub fn inv_with<T: Real, A: Operand<T, Ix2> + ?Sized>(
        &self,
        a: &A,
        trust: Trust,
    ) -> Result<(A::Owned<T, Ix2>, Report)> {
        let shape = a.dimension();
        let n = order("inv", shape)?;
        self.admit_system(shape, &shape)?;
        let identity = Identity::new(self.queue(), n)?;
        let (x, report) = self.verified(a.on(self)?.matrix(), identity.matrix(), shape, trust)?;
        Ok((A::deliver(x)?, report))
    }

    /// The determinant of `a`, which is zero where a pivot is. The matrix is scaled first, so
    /// elements of any size give the right result.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let determinant = Device::auto()?.determinant(&array![[0.0, 1e300], [1e300, 0.0]])?;
    /// assert_eq!(determinant.sign(), -1.0);
    /// assert_eq!(determinant.ln_abs().round(), 1382.0);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn determinant<T: Real>(&self, a: &(impl Operand<T, Ix2> + ?Sized)) -> Result<Determinant> {
        let n = order("det", a.dimension())?;
        self.admit_system(a.dimension(), &Ix2(n, 0))?;
        let (queue, a) = (self.queue(), a.on(self)?);
        let (no_sides, a) = a.matrix().split_columns(0);
        let scaling = Scaling::find(queue, a, no_sides, &Sizes::measure(queue, a, no_sides)?)?;
        let Some(scaling) = scaling else {
            return Lu::filled_by(self, (n, n), |factors| queue.copy(a, factors))?.determinant();
        };
        let lu = Lu::filled_by(self, (n, n), |factors| scaling.matrix(queue, a, factors))?;
        Ok(lu.determinant()?.shifted(-scaling.determinant_exponent()))
    }

    fn admit_system(&self, a: Ix2, b: &impl VectorOrMatrix) -> Result<()> {
        require_system("solve", a, b)?;
        let (n, sides) = (a[0] as f64, b.columns() as f64);
        self.admit(n * n * (n / 3.0 + 2.0 * sides))
    }

    fn verified<T: Real, D: VectorOrMatrix>(
        &self,
        a: MatrixView<T>,
        b: MatrixView<T>,
        shape: D,
        trust: Trust,
    ) -> Result<(DeviceArray<T, D>, Report)> {
        let queue = self.queue();
        let sizes = Sizes::measure(queue, a, b)?;
        let scaling = Scaling::find(queue, a, b, &sizes)?;
        let Answer { x, report } = match &scaling {
            None => verify::solve(queue, a, b, &sizes)?,
            Some(scaling) => {
                let scaled_a = self.allocate((a.rows(), a.columns()))?;
                let scaled_b = self.allocate((b.rows(), b.columns()))?;
                scaling.matrix(queue, a, scaled_a.matrix())?;
                scaling.sides(queue, b, scaled_b.matrix())?;
                let (a, b) = (scaled_a.matrix(), scaled_b.matrix());
                verify::solve(queue, a, b, &Sizes::measure(queue, a, b)?)?
            }
        };
        if let (Some(doubt), Trust::Required) = (&report.doubt, trust) {
            return Err(doubt.clone());
        }
        let (x, result) = (x.matrix().split_columns(b.columns()).0, self.allocate(shape)?);
        match scaling {
            Some(scaling) => scaling.restore(queue, x, result.matrix())?,
            None => queue.copy(x, result.matrix())?,
        }
        Ok((result, report))
    }
}

/// The order of a square matrix.
pub(crate) fn order(operation: &'static str, a: Ix2) -> Result<usize> {
    match a[0] == a[1] {
        true => Ok(a[0]),
        false => Err(Error::shape(operation, "a square matrix", &[&[a[0], a[1]]])),
    }
}

/// Checks that `a` is square and as tall as the right-hand sides.
pub(crate) fn require_system(
    operation: &'static str,
    a: Ix2,
    b: &impl VectorOrMatrix,
) -> Result<()> {
    if order(operation, a)? != b[0] {
        let need = "a right-hand side with as many rows as the matrix";
        return Err(Error::shape(operation, need, &[&[a[0], a[1]], b.slice()]));
    }
    Ok(())
}
