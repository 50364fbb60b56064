//! The float functions under the names that C gives them, such as `erf` and `powf`.

use crate::GpuFloat;
pub use libm::*;

macro_rules! instructions {
    ($($float:ty: $sqrt:ident, $rsqrt:ident, $fma:ident;)*) => {$(
        /// The square root.
        #[inline]
        pub fn $sqrt(x: $float) -> $float {
            GpuFloat::sqrt(x)
        }

        /// One over the square root.
        #[inline]
        pub fn $rsqrt(x: $float) -> $float {
            1.0 / $sqrt(x)
        }

        /// `x * y + z`, rounded once.
        #[inline]
        pub fn $fma(x: $float, y: $float, z: $float) -> $float {
            GpuFloat::mul_add(x, y, z)
        }
    )*};
}

instructions! {
    f32: sqrtf, rsqrtf, fmaf;
    f64: sqrt, rsqrt, fma;
}
