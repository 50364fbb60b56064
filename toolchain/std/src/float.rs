//! The float functions that `core` lacks.
//!
//! Those that a GPU has an instruction for use it. The rest come from the `libm` crate, and are
//! good to about one unit in the last place.

macro_rules! functions {
    (
        own: [$($own:ident($($own_operand:ident),*) -> $result:ty),*],
        instructions: [$($exact:ident($($exact_operand:ident),*)),*],
        libm: [$($name:ident($($operand:ident),*) = $libm:ident),*],
    ) => {
        /// The methods that `std` gives `f32` and `f64`, under the same names.
        ///
        /// Rust never fuses `a * b + c` by itself: call [`GpuFloat::mul_add`] for that.
        pub trait GpuFloat: Copy + PartialOrd + core::ops::Div<Output = Self> + core::ops::Mul<Output = Self> {
            $(
                #[doc = concat!("As `f64::", stringify!($own), "`.")]
                fn $own(self $(, $own_operand: Self)*) -> $result;
            )*
            $(
                #[doc = concat!("As `f64::", stringify!($exact), "`.")]
                fn $exact(self $(, $exact_operand: Self)*) -> Self;
            )*
            $(
                #[doc = concat!("As `f64::", stringify!($name), "`.")]
                fn $name(self $(, $operand: Self)*) -> Self;
            )*

            /// As `f64::powi`.
            fn powi(self, exponent: i32) -> Self;

            /// As `f64::log`.
            #[inline]
            fn log(self, base: Self) -> Self {
                self.ln() / base.ln()
            }

            /// As `f64::sin_cos`.
            #[inline]
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
        }

        functions!(f32 [$($own($($own_operand),*) $result),*] [$($exact($($exact_operand),*)),*] [$($name($($operand),*) $libm),*]);
        functions!(f64 [$($own($($own_operand),*) $result),*] [$($exact($($exact_operand),*)),*] [$($name($($operand),*) $libm),*]);
    };
    (
        $float:ident
        [$($own:ident($($own_operand:ident),*) $result:ty),*]
        [$($exact:ident($($exact_operand:ident),*)),*]
        [$($name:ident($($operand:ident),*) $libm:ident),*]
    ) => {
        impl GpuFloat for $float {
            $(
                #[inline]
                fn $own(self $(, $own_operand: Self)*) -> $result {
                    $float::$own(self $(, $own_operand)*)
                }
            )*
            $(
                #[inline]
                fn $exact(self $(, $exact_operand: Self)*) -> Self {
                    cfg_select! {
                        target_os = "cuda" => core::$float::math::$exact(self $(, $exact_operand)*),
                        _ => $float::$exact(self $(, $exact_operand)*),
                    }
                }
            )*
            $(
                #[inline]
                fn $name(self $(, $operand: Self)*) -> Self {
                    libm::Libm::<$float>::$libm(self $(, $operand)*)
                }
            )*

            #[inline]
            fn powi(self, exponent: i32) -> Self {
                let (mut power, mut square, mut bits) = (1.0, self, exponent.unsigned_abs());
                while bits != 0 {
                    power *= if bits & 1 == 1 { square } else { 1.0 };
                    (square, bits) = (square * square, bits >> 1);
                }
                if exponent < 0 { 1.0 / power } else { power }
            }
        }
    };
}

functions! {
    own: [
        abs() -> Self, signum() -> Self, copysign(sign) -> Self, recip() -> Self,
        min(other) -> Self, max(other) -> Self, to_degrees() -> Self, to_radians() -> Self,
        is_nan() -> bool, is_infinite() -> bool, is_finite() -> bool
    ],
    instructions: [
        mul_add(factor, addend), sqrt(), floor(), ceil(), round(), round_ties_even(), trunc(), fract()
    ],
    libm: [
        exp() = exp, exp2() = exp2, exp_m1() = expm1, powf(exponent) = pow, cbrt() = cbrt,
        ln() = log, log2() = log2, log10() = log10, ln_1p() = log1p, hypot(other) = hypot,
        sin() = sin, cos() = cos, tan() = tan, asin() = asin, acos() = acos, atan() = atan,
        atan2(other) = atan2, sinh() = sinh, cosh() = cosh, tanh() = tanh,
        asinh() = asinh, acosh() = acosh, atanh() = atanh
    ],
}
