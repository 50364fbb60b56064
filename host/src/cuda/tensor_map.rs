//! The driver's encoder of tensor maps. It is looked up apart, because only CUDA 12 has it.

use super::driver::{Driver, split_version};
use crate::{Error, Result, backend::Handle};
use cuda_std::hopper::LINE;

const ENCODER: &str = "cuTensorMapEncodeTiled";
const BF16: u32 = 9;
const NO_INTERLEAVE: u32 = 0;
const SWIZZLE_128: u32 = 3;
const FETCH_128: u32 = 2;
const FILL_WITH_ZEROS: u32 = 0;

#[repr(C, align(64))]
struct Encoded([u64; 16]);

/// The map, type, rank and address; sizes, strides, box and steps; and four modes.
type Encoder = unsafe extern "C" fn(
    &mut Encoded,
    u32,
    u32,
    Handle,
    &[usize; 2],
    &usize,
    &[u32; 2],
    &[u32; 2],
    u32,
    u32,
    u32,
    u32,
) -> u32;

impl Driver {
    /// The map that serves swizzled squares of a `bf16` matrix.
    pub fn tensor_map(
        &self,
        address: Handle,
        [rows, columns]: [usize; 2],
        pitch: usize,
    ) -> Result<[u64; 16]> {
        let (mut map, (major, minor)) = (Encoded([0; 16]), split_version(self.version));
        let (sizes, pitch, square) = ([columns, rows], 2 * pitch, [LINE as u32; 2]);
        // SAFETY: the signature is that of the driver's header, and the call only fills `map`.
        let code = unsafe {
            let encode = self.library.get::<Encoder>(ENCODER);
            encode.map_err(|_| Error::OldDriver(major, minor))?(
                &mut map,
                BF16,
                2,
                address,
                &sizes,
                &pitch,
                &square,
                &[1, 1],
                NO_INTERLEAVE,
                SWIZZLE_128,
                FETCH_128,
                FILL_WITH_ZEROS,
            )
        };
        self.check(ENCODER, code).map(|()| map.0)
    }
}
