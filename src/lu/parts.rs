//! The parts of a factorisation: L, U and the pivots.

use super::Lu;
use crate::{Device, DeviceArray, Error, Real, Result, spread::Anywhere};
use ndarray::{Array2, Ix2, s};

/// What the host knows of a factorisation. The first call that needs it waits for the device.
pub(super) struct Summary {
    pub pivots: Vec<usize>,
    pub diagonal: Vec<f64>,
    first_zero: Option<usize>,
    finite: bool,
}

impl Summary {
    /// In a square matrix, any element that is not finite reaches the diagonal of U.
    pub fn require_finite(&self) -> Result<()> {
        self.finite.then_some(()).ok_or(Error::NotFinite { what: "the factor" })
    }
}

impl<T: Real> Lu<T> {
    /// The device that holds the factors.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// L: lower triangular or trapezoidal, with ones on its diagonal.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let lu = Device::auto()?.lu(&array![[1.0, 3.0], [2.0, 4.0]])?;
    /// assert_eq!(lu.l()?.download()?, array![[1.0, 0.0], [0.5, 1.0]]);
    /// assert_eq!(lu.u()?.download()?, array![[2.0, 4.0], [0.0, 1.0]]);
    /// assert_eq!((lu.pivots()?, lu.permutation()?), (vec![1, 1], vec![1, 0]));
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn l(&self) -> Result<DeviceArray<T, Ix2>> {
        let Some(factors) = self.factors() else { return self.device.upload(&self.download_l()?) };
        self.device.queue().triangle(factors.split_columns(self.pivots.len()).0, false)
    }

    /// U: upper triangular or trapezoidal.
    pub fn u(&self) -> Result<DeviceArray<T, Ix2>> {
        let Some(factors) = self.factors() else { return self.device.upload(&self.download_u()?) };
        self.device.queue().triangle(factors.split_rows(self.pivots.len()).0, true)
    }

    /// Both in one matrix, as LAPACK leaves them: L below the diagonal, and U on and above it.
    pub fn packed(&self) -> Result<DeviceArray<T, Ix2>> {
        match self.stored() {
            Anywhere::Device(factors) => self.device.queue().duplicate(factors),
            Anywhere::Host(factors) => self.device.upload(&factors),
        }
    }

    /// [`Lu::l`] on the host. It needs no room for L on the device.
    pub fn download_l(&self) -> Result<Array2<T>> {
        let (queue, steps) = (self.device.queue(), self.pivots.len());
        let mut l = self.stored().download_corner(queue, self.dim().0, steps)?;
        for step in 0..steps {
            l.slice_mut(s![step, step..]).fill(T::ZERO);
            l[[step, step]] = T::ONE;
        }
        Ok(l)
    }

    /// [`Lu::u`] on the host. It needs no room for U on the device.
    pub fn download_u(&self) -> Result<Array2<T>> {
        let (queue, steps) = (self.device.queue(), self.pivots.len());
        let mut u = self.stored().download_corner(queue, steps, self.dim().1)?;
        (0..steps).for_each(|step| u.slice_mut(s![step, ..step]).fill(T::ZERO));
        Ok(u)
    }

    /// [`Lu::packed`] on the host. It needs no room for a copy on the device.
    pub fn download_packed(&self) -> Result<Array2<T>> {
        self.stored().download_corner(self.device.queue(), self.dim().0, self.dim().1)
    }

    /// LAPACK's pivots, counting from 0: step k swapped row k with row `pivots[k]`.
    pub fn pivots(&self) -> Result<Vec<usize>> {
        Ok(self.summary()?.pivots.clone())
    }

    /// The rows of A in the order of `PA`: row i of `LU` is row `permutation[i]` of A.
    pub fn permutation(&self) -> Result<Vec<usize>> {
        let mut order: Vec<_> = (0..self.dim().0).collect();
        self.summary()?.pivots.iter().enumerate().for_each(|(step, &row)| order.swap(step, row));
        Ok(order)
    }

    /// The first step whose pivot is exactly zero. A matrix may be singular without having one,
    /// because of rounding: see [`Lu::rcond`].
    pub fn first_zero_pivot(&self) -> Result<Option<usize>> {
        Ok(self.summary()?.first_zero)
    }

    /// Checks that every pivot can be divided by.
    pub(crate) fn require_regular(&self) -> Result<()> {
        let summary = self.summary()?;
        summary.require_finite()?;
        summary.first_zero.map_or(Ok(()), |pivot| Err(Error::Singular { pivot }))
    }

    pub(super) fn summary(&self) -> Result<&Summary> {
        if let Some(summary) = self.summary.get() {
            return Ok(summary);
        }
        let queue = self.device.queue();
        let diagonal = match self.stored() {
            Anywhere::Device(factors) => queue.diagonal(factors)?.download()?.into_flat(),
            Anywhere::Host(factors) => factors.diag().to_owned(),
        };
        let diagonal: Vec<_> = diagonal.into_iter().map(T::to_f64).collect();
        let pivots = queue.stream.download(&self.pivots)?;
        let pivots: Vec<_> = pivots.into_iter().map(|row| row as usize).collect();
        let summary = Summary {
            first_zero: diagonal.iter().position(|&pivot| pivot == 0.0),
            finite: diagonal.iter().all(|pivot| pivot.is_finite()),
            pivots,
            diagonal,
        };
        Ok(self.summary.get_or_init(|| summary))
    }
}

impl<T: Real> std::fmt::Debug for Lu<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Lu").field(&self.dim()).field(&self.device).finish()
    }
}
