//! Which host values a kernel's parameters accept.

use crate::{Buffer, MatrixView, Result, Slice, Stream, buffer::Allocation};
use bytemuck::Pod;
use cuda_std::{Global, Matrix};
use std::mem::MaybeUninit;

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Slot(#[allow(dead_code)] MaybeUninit<[u8; 16]>);

/// The values of an entry point's parameters, each aligned to 16 bytes.
#[derive(Default)]
pub(crate) struct Parameters {
    slots: Vec<Slot>,
    starts: Vec<usize>,
}

impl Parameters {
    pub fn addresses(&self) -> Vec<*const u8> {
        self.starts.iter().map(|&start| self.slots[start..].as_ptr().cast()).collect()
    }
}

/// Collects the arguments of one launch.
pub struct Binder<'a> {
    pub(crate) stream: &'a Stream,
    pub(crate) parameters: Parameters,
}

impl Binder<'_> {
    fn push<T: Copy>(&mut self, value: T) -> Result<()> {
        const { assert!(align_of::<T>() <= 16, "a kernel parameter is aligned to at most 16 bytes") };
        let Parameters { slots, starts } = &mut self.parameters;
        let start = slots.len();
        starts.push(start);
        slots.resize(start + size_of::<T>().div_ceil(16), Slot(MaybeUninit::uninit()));
        // SAFETY: the new slots have the size and alignment of a `T`.
        unsafe { slots[start..].as_mut_ptr().cast::<T>().write(value) };
        Ok(())
    }

    fn push_view<T: Copy>(&mut self, allocation: Option<&Allocation>, view: T) -> Result<()> {
        allocation.map_or(Ok(()), |allocation| allocation.use_on(self.stream))?;
        self.push(view)
    }
}

/// A host value that a kernel parameter of type `P` accepts.
///
/// | parameter | argument |
/// |---|---|
/// | a number or other `Pod` | the same type |
/// | `&[T]`, `*const T` | `&Buffer<T>` or `Slice<T>` |
/// | `Global<T>`, `*mut T` | `&mut Buffer<T>` or `Slice<T>` |
/// | `Matrix<T>` | `MatrixView<T>` |
#[diagnostic::on_unimplemented(
    message = "a kernel parameter of type `{P}` does not accept `{Self}`",
    note = "numbers must have the parameter's exact type, and arrays must be on the device: \
            `&buffer` for an input, `&mut buffer` for an output"
)]
pub trait Argument<P> {
    #[doc(hidden)]
    fn bind(self, binder: &mut Binder) -> Result<()>;
}

impl<T: Pod> Argument<T> for T {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push(self)
    }
}

impl<T: Pod> Argument<&'static [T]> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.as_ptr())?;
        binder.push(self.len())
    }
}

impl<T: Pod> Argument<*const T> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.as_ptr())
    }
}

impl<T: Pod> Argument<*mut T> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.as_ptr())
    }
}

impl<T: Pod> Argument<Global<T>> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        // SAFETY: only an unsafe kernel takes a raw view, and its launch answers for the accesses.
        binder.push_view(self.allocation, unsafe { Global::new(self.as_ptr(), self.len()) })
    }
}

impl<T: Pod> Argument<Matrix<T>> for MatrixView<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.raw)
    }
}

macro_rules! as_slice {
    ($($buffer:ty => $parameter:ty,)*) => {$(
        impl<T: Pod> Argument<$parameter> for $buffer {
            fn bind(self, binder: &mut Binder) -> Result<()> {
                Argument::<$parameter>::bind(self.as_slice(), binder)
            }
        }
    )*};
}

as_slice! {
    &Buffer<T> => &'static [T],
    &Buffer<T> => *const T,
    &mut Buffer<T> => *mut T,
    &mut Buffer<T> => Global<T>,
}

/// A tuple with an [`Argument`] for each of a kernel's parameters `P`, of which there are up to 12.
#[diagnostic::on_unimplemented(message = "a kernel with parameters `{P}` does not accept `{Self}`")]
pub trait Arguments<P> {
    #[doc(hidden)]
    fn bind(self, binder: &mut Binder) -> Result<()>;
}

impl Arguments<()> for () {
    fn bind(self, _: &mut Binder) -> Result<()> {
        Ok(())
    }
}

macro_rules! tuples {
    () => {};
    ($a:ident $p:ident $($argument:ident $parameter:ident)*) => {
        impl<$a: Argument<$p>, $p, $($argument: Argument<$parameter>, $parameter),*>
            Arguments<($p, $($parameter,)*)> for ($a, $($argument,)*)
        {
            #[allow(non_snake_case)]
            fn bind(self, binder: &mut Binder) -> Result<()> {
                let ($a, $($argument,)*) = self;
                $a.bind(binder)?;
                $($argument.bind(binder)?;)*
                Ok(())
            }
        }
        tuples!($($argument $parameter)*);
    };
}

tuples!(A0 P0 A1 P1 A2 P2 A3 P3 A4 P4 A5 P5 A6 P6 A7 P7 A8 P8 A9 P9 A10 P10 A11 P11);
