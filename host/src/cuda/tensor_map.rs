//! The driver's encoder of tensor maps. It is looked up apart, because only CUDA 12 has it.

use super::driver::{Driver, split_version};
use crate::{
    Error, Result,
    backend::{Handle, Mapped},
};
use cuda_std::hopper::bulk::square_side;

const ENCODER: &str = "cuTensorMapEncodeTiled";
/// The codes of the unsigned types of 1, 2, 4 and 8 bytes.
const UNSIGNED: [u32; 4] = [0, 1, 2, 4];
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
    /// The map that serves swizzled squares of a matrix.
    pub fn tensor_map(&self, Mapped { address, shape, pitch, size }: Mapped) -> Result<[u64; 16]> {
        let (mut map, (major, minor)) = (Encoded([0; 16]), split_version(self.version));
        let (sizes, square) = ([shape[1], shape[0]], [(square_side::<u8>() / size) as u32; 2]);
        // SAFETY: the signature is that of the driver's header, and the call only fills `map`.
        let code = unsafe {
            let encode = self.library.get::<Encoder>(ENCODER);
            encode.map_err(|_| Error::OldDriver(major, minor))?(
                &mut map,
                UNSIGNED[size.ilog2() as usize],
                2,
                address,
                &sizes,
                &(pitch * size),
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
