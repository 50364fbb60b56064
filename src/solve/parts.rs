//! A verified solve whose matrix or right-hand sides stay on the host.

use super::{Factors, Report, Wanted, passes::largest};
use crate::{Device, Error, Operand, Real, Result, spread::Anywhere};
use ndarray::{Array2, ArrayView2, Ix2};

impl Report {
    /// The report on no right-hand sides at all.
    pub(super) const PERFECT: Self = Self {
        backward_error: 0.0,
        rcond: 1.0,
        refinements: 0,
        mixed_precision: false,
        doubt: None,
    };

    /// Takes in the report on more right-hand sides, and keeps the worse of each figure.
    fn include(&mut self, more: Self) {
        self.backward_error = largest([self.backward_error, more.backward_error]);
        self.rcond = self.rcond.min(more.rcond);
        self.refinements = self.refinements.max(more.refinements);
        self.mixed_precision |= more.mixed_precision;
        self.doubt = self.doubt.take().or(more.doubt);
    }
}

impl Device {
    /// Solves for the groups of `b` in turn, with one factorisation, and adds each to `report`.
    pub(super) fn verified_in_parts<T: Real, A: Operand<T, Ix2> + ?Sized>(
        &self,
        a: &A,
        b: ArrayView2<T>,
        wanted: Wanted,
        report: &mut Report,
    ) -> Result<Array2<T>> {
        let (on_host, on_device, factors);
        let a = if A::ON_HOST {
            on_host = a.on_host()?;
            Anywhere::Host(on_host.view())
        } else {
            on_device = a.on(self)?;
            Anywhere::Device(on_device.matrix())
        };
        factors = Factors::default();
        let solved = self.by_groups_of_sides(b, |b, shape| {
            let (x, own) = self.verified(a, &factors, b, shape, wanted)?;
            report.include(own);
            Ok(x)
        });
        // Bad input is named first, also where it lies in a group that was not reached.
        solved.map_err(|error| match error {
            Error::NotFinite { what: "the matrix" } => error,
            _ if error.is_numerical() && b.iter().any(|x| !x.to_f64().is_finite()) => {
                Error::NotFinite { what: "the right-hand side" }
            }
            _ => error,
        })
    }
}
