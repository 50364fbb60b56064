//! Where the library's kernels are launched.

use crate::{Device, Real, Result};
use ferrowarp_host::{Arguments, Grid, Kernel, MatrixView, Program, Stream};
use ferrowarp_kernels::vector;

/// The PTX of [`kernels`](crate::kernels).
pub static PROGRAM: Program = cfg_select! {
    feature = "cuda" => ferrowarp_host::include_program!(),
    _ => Program::new(&[]),
};

/// Evaluates `$body` with the type `$tier` standing for the tier of `$device`.
macro_rules! with_tier {
    ($device:expr, $tier:ident => $body:expr) => {
        match $device.tier() {
            $crate::Level::Portable => {
                type $tier = cuda_std::Portable;
                $body
            }
            $crate::Level::Hopper => {
                type $tier = cuda_std::Hopper;
                $body
            }
        }
    };
}
pub(crate) use with_tier;

/// A stream of a device. Its methods queue operations on views, and never wait.
///
/// Views carry no borrow of their elements, so each method states which ones it writes. Those
/// overlap no other view of the call.
#[derive(Clone, Copy)]
pub(crate) struct Queue<'a> {
    pub device: &'a Device,
    pub stream: &'a Stream,
}

impl Queue<'_> {
    /// # Safety
    /// The grid and the arguments meet the kernel's `# Safety` section.
    pub unsafe fn launch<P>(
        self,
        kernel: Kernel<P>,
        grid: Grid,
        arguments: impl Arguments<P>,
    ) -> Result<()> {
        Ok(unsafe { self.stream.launch_unchecked(&PROGRAM, kernel, grid, arguments) }?)
    }

    /// `target = source`, with zeros where `target` is larger.
    pub fn copy<T: Real>(self, source: MatrixView<T>, target: MatrixView<T>) -> Result<()> {
        if !target.is_row_major() {
            return self.copy(source.t(), target.t());
        }
        let [down, across] =
            [target.rows(), target.columns()].map(|n| n.div_ceil(vector::COPY_TILE));
        // SAFETY: the grid covers the target.
        unsafe { self.launch(vector::copy::<T>(), Grid::blocks(down * across), (source, target)) }
    }
}
