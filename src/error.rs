//! What can go wrong in a call.

use ferrowarp_host as host;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call gave no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The shapes of the operands do not suit the operation.
    #[error("{operation} needs {need}, but got {}", list(.shapes))]
    Shape {
        /// The name of the call.
        operation: &'static str,
        /// What it needs of its operands.
        need: &'static str,
        /// The shape of each operand.
        shapes: Vec<Vec<usize>>,
    },
    /// An operand holds an infinity or a NaN, or the answer is too large for its type.
    #[error("{what} is not finite")]
    NotFinite {
        /// `the matrix`, `the right-hand side` or `the answer`.
        what: &'static str,
    },
    /// A pivot is exactly zero.
    #[error("the matrix is singular: pivot {pivot} is zero, counting from 0")]
    Singular {
        /// The first such pivot.
        pivot: usize,
    },
    /// Rounding alone could make the matrix singular, so no digit of an answer can be trusted.
    #[error(
        "the matrix is singular to working precision: its reciprocal condition number is \
         {rcond:.1e} after scaling"
    )]
    IllConditioned {
        /// The estimate, which is below the unit roundoff.
        rcond: f64,
    },
    /// Elimination lost too many digits, and refinement did not win them back.
    #[error("the answer is inaccurate: its backward error stays at {backward_error:.1e}")]
    Inaccurate {
        /// The least that was reached.
        backward_error: f64,
    },
    /// Some members of a batch have no trustworthy answer.
    #[error(
        "{failed} of {count} matrices failed: the first is number {first}, counting from 0, which is {status}"
    )]
    Batch {
        /// How many failed.
        failed: usize,
        /// How many there are.
        count: usize,
        /// The first that failed.
        first: usize,
        /// Why that one did.
        status: crate::Status,
    },
    /// [`Device::auto`](crate::Device::auto) chose the simulator, and the job is too large for it.
    #[error(
        "there is no GPU, and the simulator would take about {minutes} minutes: to wait for it, \
         ask for it with `--device sim` or `Device::simulator()`"
    )]
    TooSlow {
        /// A rough estimate of the time.
        minutes: u64,
    },
    /// Trouble with the device, such as a lack of memory.
    #[error(transparent)]
    Device(#[from] host::Error),
}

impl Error {
    /// Whether the numbers themselves allow no trustworthy answer, as opposed to a wrong call or
    /// trouble with the device.
    pub fn is_numerical(&self) -> bool {
        use Error::*;
        matches!(
            self,
            NotFinite { .. }
                | Singular { .. }
                | IllConditioned { .. }
                | Inaccurate { .. }
                | Batch { .. }
        )
    }

    pub(crate) fn shape(operation: &'static str, need: &'static str, shapes: &[&[usize]]) -> Self {
        Self::Shape { operation, need, shapes: shapes.iter().map(|shape| shape.to_vec()).collect() }
    }
}

/// `2 x 3 and 4`
fn list(shapes: &[Vec<usize>]) -> String {
    let sides = |shape: &Vec<usize>| shape.iter().map(usize::to_string).collect::<Vec<_>>();
    shapes.iter().map(|shape| sides(shape).join(" x ")).collect::<Vec<_>>().join(" and ")
}
