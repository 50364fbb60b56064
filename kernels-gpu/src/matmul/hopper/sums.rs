//! The inner loop of the `f64` products.

use core::array::from_fn;
use cuda_std::{Shared, hopper::Pipeline, mma};

/// The values of k in a stage.
pub const DEPTH: usize = 16;

/// A warp's sums: up to four bands of 16 rows by four strips of 8 columns, each piece as
/// [`mma::f64_16x8x16`] holds it.
pub struct Sums(pub [[[f64; 4]; 4]; 4]);

impl Sums {
    pub const ZEROS: Self = Self([[[0.0; 4]; 4]; 4]);

    /// Takes the stages of a job of this `depth` from `ring`, and sums their products in a constant
    /// number of `bands`. `left(stage, band)` and `right(stage, strip)` read the lane's operands.
    ///
    /// The last band of each stage is multiplied after the next stage has been taken. So the
    /// tensor cores have work while the first operands of that one load.
    #[inline]
    pub fn of_job<const STAGES: usize, const BLOCKS: usize>(
        ring: &mut Pipeline<f64, STAGES, BLOCKS>,
        lane: usize,
        depth: usize,
        bands: usize,
        left: impl Fn(Shared<f64>, usize) -> [f64; 8],
        right: impl Fn(Shared<f64>, usize) -> [f64; 4],
    ) -> Self {
        let (mut sums, steps) = (Self::ZEROS, depth.div_ceil(DEPTH) as u32);
        let (mut a, mut b) = ([0.0; 8], [[0.0; 4]; 4]);
        for _ in (0..steps).rev() {
            let stage = ring.take();
            let top = left(stage, 0);
            sums.add(bands - 1, a, b);
            (a, b) = (top, from_fn(|strip| right(stage, strip)));
            for band in 0..bands - 1 {
                let next = left(stage, band + 1);
                sums.add(band, a, b);
                a = next;
            }
            // Only bulk copies fill a ring that blocks share.
            if BLOCKS > 1 { ring.release_used(lane) } else { ring.release::<0>(lane) }
        }
        sums.add(bands - 1, a, b);
        sums
    }

    #[inline]
    fn add(&mut self, band: usize, a: [f64; 8], b: [[f64; 4]; 4]) {
        for strip in 0..4 {
            mma::f64_16x8x16(&mut self.0[band][strip], a, b[strip]);
        }
    }
}
