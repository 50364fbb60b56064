//! The one-call `solve`, `inv` and `determinant`, which scale their input and check their answer.

mod coefficients;
mod parts;
pub(crate) mod passes;
mod refine;
pub(crate) mod scaling;
pub(crate) mod verify;

use crate::{
    Determinant, Device, DeviceArray, Error, Lu, Operand, Real, Result, VectorOrMatrix,
    operand::by_columns,
    spread::{Anywhere, Need},
};
use coefficients::Coefficients;
use ferrowarp_host::{MatrixView, Slice};
use ndarray::Ix2;
use passes::Identity;
use scaling::{Scaling, Sizes};
use std::cell::OnceCell;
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

/// What the caller takes from a solve.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    /// A trusted answer alone, so the report's rcond need only be good enough for the verdict.
    Answer,
    Report(Trust),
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

/// The factors of a matrix, kept from one group of right-hand sides to the next.
#[derive(Default)]
struct Factors<T> {
    as_given: OnceCell<Lu<T>>,
    scaled: OnceCell<Lu<T>>,
}

/// The least that a solve holds: the matrix, its factors in `f32`, a solution and its residual.
fn system_need<T>(n: usize, sides: usize, on_host: [bool; 2]) -> Need {
    Need::of::<T>(n as f64 * (1.5 * n as f64 + 2.0 * sides as f64), n, on_host)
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
        Ok(self.solve_as(a, b, Wanted::Answer)?.0)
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
        self.solve_as(a, b, Wanted::Report(trust))
    }

    fn solve_as<
        T: Real,
        D: VectorOrMatrix,
        A: Operand<T, Ix2> + ?Sized,
        B: Operand<T, D> + ?Sized,
    >(
        &self,
        a: &A,
        b: &B,
        wanted: Wanted,
    ) -> Result<(B::Owned<T, D>, Report)> {
        let shape = b.dimension();
        self.admit_system(a.dimension(), &shape)?;
        let need = system_need::<T>(shape[0], shape.columns(), [A::ON_HOST, B::ON_HOST]);
        let whole = || {
            let (a, b) = (a.on(self)?, b.on(self)?);
            let a = Anywhere::Device(a.matrix());
            let (x, report) = self.verified(a, &Factors::default(), b.matrix(), shape, wanted)?;
            Ok((B::deliver(x)?, report))
        };
        self.whole_or_in_parts(need, whole, || {
            let mut report = Report::PERFECT;
            let x = by_columns(self, b, |b| self.verified_in_parts(a, b, wanted, &mut report))?;
            Ok((x, report))
        })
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
        Ok(self.inv_as(a, Wanted::Answer)?.0)
    }

    /// As [`Device::inv`], with a report on the answer, and the choice to have a doubtful one.
    pub fn inv_with<T: Real, A: Operand<T, Ix2> + ?Sized>(
        &self,
        a: &A,
        trust: Trust,
    ) -> Result<(A::Owned<T, Ix2>, Report)> {
        self.inv_as(a, Wanted::Report(trust))
    }

    fn inv_as<T: Real, A: Operand<T, Ix2> + ?Sized>(
        &self,
        a: &A,
        wanted: Wanted,
    ) -> Result<(A::Owned<T, Ix2>, Report)> {
        let shape = a.dimension();
        let n = order("inv", shape)?;
        self.admit_system(shape, &shape)?;
        let whole = || {
            let (a, identity) = (a.on(self)?, Identity::new(self.queue(), n)?);
            let (a, b) = (Anywhere::Device(a.matrix()), identity.matrix());
            let (x, report) = self.verified(a, &Factors::default(), b, shape, wanted)?;
            Ok((A::deliver(x)?, report))
        };
        self.whole_or_in_parts(system_need::<T>(n, n, [A::ON_HOST; 2]), whole, || {
            let mut report = Report::PERFECT;
            let x = Identity::on_host(n, |b| self.verified_in_parts(a, b, wanted, &mut report))?;
            Ok((A::deliver_from_host(self, x)?, report))
        })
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
    pub fn determinant<T: Real, A: Operand<T, Ix2> + ?Sized>(&self, a: &A) -> Result<Determinant> {
        let n = order("det", a.dimension())?;
        self.admit_system(a.dimension(), &Ix2(n, 0))?;
        self.whole_or_in_parts(
            system_need::<T>(n, 0, [A::ON_HOST; 2]),
            || self.determinant_of(Anywhere::Device(a.on(self)?.matrix())),
            || self.determinant_of(Anywhere::Host(a.on_host()?.view())),
        )
    }

    fn determinant_of<T: Real>(&self, a: Anywhere<T>) -> Result<Determinant> {
        let (queue, factors) = (self.queue(), OnceCell::new());
        let (a, no_sides) = (Coefficients::new(a, &factors), Slice::empty().matrix(a.rows(), 0, 1));
        let scaling = Scaling::find(queue, a, no_sides, &Sizes::measure(queue, a, no_sides)?)?;
        let Some(scaling) = scaling else { return a.factor(queue)?.determinant() };
        Ok(scaling.matrix(a).factor(queue)?.determinant()?.shifted(-scaling.determinant_exponent()))
    }

    fn admit_system(&self, a: Ix2, b: &impl VectorOrMatrix) -> Result<()> {
        require_system("solve", a, b)?;
        let (n, sides) = (a[0] as f64, b.columns() as f64);
        self.admit(n * n * (n / 3.0 + 2.0 * sides))
    }

    fn verified<T: Real, D: VectorOrMatrix>(
        &self,
        a: Anywhere<T>,
        factors: &Factors<T>,
        b: MatrixView<T>,
        shape: D,
        wanted: Wanted,
    ) -> Result<(DeviceArray<T, D>, Report)> {
        let (queue, a) = (self.queue(), Coefficients::new(a, &factors.as_given));
        let sizes = Sizes::measure(queue, a, b)?;
        let scaling = Scaling::find(queue, a, b, &sizes)?;
        let Answer { x, report } = match &scaling {
            None => verify::solve(queue, a, b, &sizes, wanted)?,
            Some(scaling) => {
                let mut a = scaling.matrix(Coefficients { factors: &factors.scaled, ..a });
                // On the device, one scaled copy serves all passes.
                let scaled_a;
                if let Anywhere::Device(matrix) = a.stored {
                    scaled_a = self.allocate((a.order(), a.order()))?;
                    a.place(queue, matrix, [0, 0], scaled_a.matrix())?;
                    a = Coefficients::new(Anywhere::Device(scaled_a.matrix()), a.factors);
                }
                let scaled_b = self.allocate((b.rows(), b.columns()))?;
                scaling.sides(queue, b, scaled_b.matrix())?;
                let b = scaled_b.matrix();
                verify::solve(queue, a, b, &Sizes::measure(queue, a, b)?, wanted)?
            }
        };
        if let Some(doubt) = &report.doubt
            && wanted != Wanted::Report(Trust::Waived)
        {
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
