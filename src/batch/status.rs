//! What became of each member of a batch.

use crate::{Device, Error, Result};
use ferrowarp_host::Buffer;
use std::fmt;

/// What became of one matrix of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// Its answer can be trusted.
    Solved,
    /// It is singular, or singular to working precision.
    Singular,
    /// It, its right-hand side or its answer holds an infinity or a NaN.
    NotFinite,
    /// Elimination lost too many digits, and refinement did not win them back.
    Inaccurate,
}

impl Status {
    /// In the order of the kernels' `Verdict`. An undecided member is settled before anyone looks.
    const ALL: [Self; 4] = [Self::Solved, Self::Singular, Self::NotFinite, Self::Inaccurate];

    /// The status of a matrix on which a single call fails with `error`, if that is numerical.
    pub fn of(error: &Error) -> Option<Self> {
        match error {
            Error::Singular { .. } | Error::IllConditioned { .. } => Some(Self::Singular),
            Error::NotFinite { .. } => Some(Self::NotFinite),
            Error::Inaccurate { .. } => Some(Self::Inaccurate),
            _ => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Solved => "solved",
            Self::Singular => "singular",
            Self::NotFinite => "not finite",
            Self::Inaccurate => "inaccurate",
        })
    }
}

/// The answers `X` of a batch. They come out only once all have been found good, or together with
/// the status of each.
///
/// ```
/// use ferrowarp::{Device, Status, ndarray::array};
///
/// let a = array![[[2.0, 0.0], [0.0, 4.0]], [[1.0, 2.0], [2.0, 4.0]]];
/// let (inverses, statuses) = Device::auto()?.inv_batch(&a)?.into_parts()?;
/// assert_eq!(statuses, [Status::Solved, Status::Singular]);
/// assert_eq!(inverses[[0, 1, 1]], 0.25);
/// assert!(f64::is_nan(inverses[[1, 0, 0]]));
/// # Ok::<(), ferrowarp::Error>(())
/// ```
#[must_use = "some members may have failed: call `all` or `into_parts`"]
pub struct Batch<X> {
    pub(super) device: Device,
    pub(super) answers: X,
    pub(super) statuses: Buffer<u8>,
}

impl<X> Batch<X> {
    /// The answers, or [`Error::Batch`] if any member failed.
    pub fn all(self) -> Result<X> {
        let (answers, statuses) = self.into_parts()?;
        Error::of_batch(&statuses).map_or(Ok(answers), Err)
    }

    /// The answers, in which a member that failed is all NaN, and the status of each.
    pub fn into_parts(self) -> Result<(X, Vec<Status>)> {
        let statuses = self.statuses()?;
        Ok((self.answers, statuses))
    }

    /// The status of each member. It waits for the device.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        let bytes = self.device.queue().stream.download(&self.statuses)?;
        Ok(bytes.into_iter().map(|byte| Status::ALL[usize::from(byte)]).collect())
    }

    pub(super) fn try_map<Y>(self, map: impl FnOnce(X) -> Result<Y>) -> Result<Batch<Y>> {
        Ok(Batch { device: self.device, answers: map(self.answers)?, statuses: self.statuses })
    }
}

impl<X> fmt::Debug for Batch<X> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Batch").field(&self.statuses.len()).field(&self.device).finish()
    }
}

impl Error {
    /// The error of a batch with these statuses, if any member failed.
    pub fn of_batch(statuses: &[Status]) -> Option<Self> {
        let first = statuses.iter().position(|&status| status != Status::Solved)?;
        let failed = statuses.iter().filter(|&&status| status != Status::Solved).count();
        Some(Self::Batch { failed, count: statuses.len(), first, status: statuses[first] })
    }
}
