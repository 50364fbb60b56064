//! The 16-bit floats that tensor cores multiply.

use crate::{Real, Tier};
use bytemuck::{Pod, Zeroable};
#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(not(target_os = "cuda"))]
use ferrowarp_simulator::hopper::f16;

/// [`Bf16`] or [`F16`].
pub trait Half: Pod {
    /// Whether it is [`Bf16`].
    const BRAIN: bool;

    /// The nearest numbers to `values`, with ties to even.
    fn pair<H: Tier>(values: [f32; 2]) -> [Self; 2];

    /// The same number as an `f32`.
    fn to_f32(self) -> f32;
}

/// The upper half of an `f32`: its whole range, and 8 significant bits.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Bf16(u16);

/// IEEE's half precision: 11 significant bits from 2^-14 up to 65504.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct F16(u16);

// SAFETY, for this file: any bits are a float, and the instructions touch only registers.
unsafe impl Zeroable for Bf16 {}
unsafe impl Pod for Bf16 {}
unsafe impl Zeroable for F16 {}
unsafe impl Pod for F16 {}

impl Bf16 {
    /// The nearest number to `value`, with ties to even.
    #[inline]
    pub fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16;
        Self(if value.is_nan() { 0x7fff } else { rounded as u16 })
    }
}

impl Half for Bf16 {
    const BRAIN: bool = true;

    #[inline]
    fn pair<H: Tier>(values: [f32; 2]) -> [Self; 2] {
        #[cfg(target_os = "cuda")]
        if H::HOPPER {
            let both: u32;
            unsafe {
                asm!(
                    "cvt.rn.bf16x2.f32 {}, {}, {};",
                    out(reg32) both, in(reg32) values[1], in(reg32) values[0],
                    options(pure, nomem),
                );
            }
            return bytemuck::cast(both);
        }
        values.map(Self::from_f32)
    }

    #[inline]
    fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }
}

impl Half for F16 {
    const BRAIN: bool = false;

    #[inline]
    fn pair<H: Tier>(values: [f32; 2]) -> [Self; 2] {
        values.map(|value| cfg_select! {
            target_os = "cuda" => unsafe {
                let bits;
                asm!("cvt.rn.f16.f32 {}, {};", out(reg16) bits, in(reg32) value, options(pure, nomem));
                Self(bits)
            },
            _ => Self(f16::from_f32(value).to_bits()),
        })
    }

    #[inline]
    fn to_f32(self) -> f32 {
        cfg_select! {
            target_os = "cuda" => unsafe {
                let value;
                asm!("cvt.f32.f16 {}, {};", out(reg32) value, in(reg16) self.0, options(pure, nomem));
                value
            },
            _ => f16::from_bits(self.0).to_f32(),
        }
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
