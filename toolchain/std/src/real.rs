//! One interface to `f32` and `f64`.

use crate::GpuFloat;
use bytemuck::{Pod, Zeroable};
use core::{
    fmt::{Debug, Display},
    ops::{Add, AddAssign, Div, Index, IndexMut, Mul, MulAssign, Neg, Sub, SubAssign},
};

/// `N` elements that fill 16 aligned bytes, the widest access that a thread can make.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(16))]
pub struct Chunk<T, const N: usize>(pub [T; N]);

impl<T, const N: usize> Index<usize> for Chunk<T, N> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.0[index]
    }
}

impl<T, const N: usize> IndexMut<usize> for Chunk<T, N> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index]
    }
}

/// `f32` or `f64`.
pub trait Real:
    Pod
    + GpuFloat
    + Debug
    + Display
    + Default
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// The [`Chunk`] of this type.
    type Chunk: Pod + IndexMut<usize, Output = Self>;
    /// The elements in a chunk.
    const CHUNK: usize = 16 / size_of::<Self>();
    /// Whether this is `f64`.
    const DOUBLE: bool = size_of::<Self>() == 8;
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// Not a number.
    const NAN: Self;
    /// The distance from one to the next number: twice the unit roundoff.
    const EPSILON: Self;
    /// The smallest normal number.
    const MIN_POSITIVE: Self;
    /// The largest finite number.
    const MAX: Self;

    /// The nearest number to `value`.
    fn from_f64(value: f64) -> Self;
    /// The same number as an `f64`.
    fn to_f64(self) -> f64;
    /// The bits of the magnitude, as a high and a low word. They order as the magnitudes do, with
    /// NaN above infinity.
    fn magnitude_bits(self) -> [u32; 2];
    /// `1 / self` to the last bit or so, without a branch, where [`Real::has_reciprocal`] holds.
    fn reciprocal(self) -> Self;

    /// Whether both `self` and `1 / self` are normal numbers.
    #[inline]
    fn has_reciprocal(self) -> bool {
        let [least, high, most] = [Self::MIN_POSITIVE, self, Self::ONE / Self::MIN_POSITIVE]
            .map(|number| number.magnitude_bits()[0]);
        (least..most).contains(&high)
    }

    /// The chunk whose element `i` is `element(i)`.
    #[inline]
    fn chunk(mut element: impl FnMut(usize) -> Self) -> Self::Chunk {
        let mut chunk = Self::Chunk::zeroed();
        for i in 0..Self::CHUNK {
            chunk[i] = element(i);
        }
        chunk
    }
}

macro_rules! real {
    ($float:ident, $chunk:literal, $register:ident, $estimate:literal, $newton_steps:literal) => {
        // SAFETY: the elements fill all 16 bytes, and any bits are a float.
        unsafe impl Zeroable for Chunk<$float, $chunk> {}
        unsafe impl Pod for Chunk<$float, $chunk> {}

        impl Real for $float {
            type Chunk = Chunk<$float, $chunk>;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const NAN: Self = $float::NAN;
            const EPSILON: Self = $float::EPSILON;
            const MIN_POSITIVE: Self = $float::MIN_POSITIVE;
            const MAX: Self = $float::MAX;

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline]
            fn magnitude_bits(self) -> [u32; 2] {
                let bits = u64::from(self.to_bits()) << (64 - 8 * size_of::<Self>());
                [(bits >> 32) as u32 & 0x7fff_ffff, bits as u32]
            }

            #[inline]
            fn reciprocal(self) -> Self {
                cfg_select! {
                    target_os = "cuda" => {
                        let mut inverse: Self;
                        // SAFETY: the instruction touches only its registers.
                        unsafe {
                            core::arch::asm!(
                                concat!($estimate, " {}, {};"),
                                out($register) inverse,
                                in($register) self,
                                options(pure, nomem),
                            );
                        }
                        for _ in 0..$newton_steps {
                            let error = GpuFloat::mul_add(-self, inverse, 1.0);
                            inverse = GpuFloat::mul_add(inverse, error, inverse);
                        }
                        inverse
                    }
                    _ => if self.has_reciprocal() { 1.0 / self } else { Self::NAN },
                }
            }
        }
    };
}

real!(f32, 4, reg32, "rcp.approx.ftz.f32", 1);
real!(f64, 2, reg64, "rcp.approx.ftz.f64", 2);
