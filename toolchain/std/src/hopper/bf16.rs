//! The 16-bit float that tensor cores multiply.

use crate::{Real, Tier};
use bytemuck::{Pod, Zeroable};

/// The upper half of an `f32`: its whole range, and 8 significant bits.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Bf16(u16);

// SAFETY: any bits are a float.
unsafe impl Zeroable for Bf16 {}
unsafe impl Pod for Bf16 {}

impl Bf16 {
    /// The nearest number to `value`, with ties to even.
    #[inline]
    pub fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
        Self(if value.is_nan() { 0x7fff } else { rounded as u16 })
    }

    /// [`Bf16::from_f32`] of two values. On Hopper it is one instruction.
    #[inline]
    pub fn pair<H: Tier>(values: [f32; 2]) -> [Self; 2] {
        #[cfg(target_os = "cuda")]
        if H::HOPPER {
            let both: u32;
            // SAFETY: the instruction touches only registers.
            unsafe {
                core::arch::asm!(
                    "cvt.rn.bf16x2.f32 {}, {}, {};",
                    out(reg32) both, in(reg32) values[1], in(reg32) values[0],
                    options(pure, nomem),
                );
            }
            return bytemuck::cast(both);
        }
        values.map(Self::from_f32)
    }

    /// The same number as an `f32`.
    #[inline]
    pub fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

/// A type that a matrix can be stored in: a [`Real`] or a [`Bf16`].
pub trait Element: Pod {
    /// The type in which its products are summed.
    type Sum: Real;

    /// The same number.
    fn widen(self) -> Self::Sum;
    /// The nearest number to `sum`.
    fn narrow(sum: Self::Sum) -> Self;
}

impl<T: Real> Element for T {
    type Sum = T;

    #[inline]
    fn widen(self) -> T {
        self
    }

    #[inline]
    fn narrow(sum: T) -> T {
        sum
    }
}

impl Element for Bf16 {
    type Sum = f32;

    #[inline]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline]
    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }
}
