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
    pub(crate) fn shape(operation: &'static str, need: &'static str, shapes: &[&[usize]]) -> Self {
        Self::Shape { operation, need, shapes: shapes.iter().map(|shape| shape.to_vec()).collect() }
    }
}

/// `2 x 3 and 4`
fn list(shapes: &[Vec<usize>]) -> String {
    let sides = |shape: &Vec<usize>| shape.iter().map(usize::to_string).collect::<Vec<_>>();
    shapes.iter().map(|shape| sides(shape).join(" x ")).collect::<Vec<_>>().join(" and ")
}
