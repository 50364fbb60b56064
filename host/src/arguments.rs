//! Which host values a kernel's parameters accept.

use crate::{Buffer, Error, MatrixView, MatrixViewMut, Result, Slice, Stream, buffer::Allocation};
use bytemuck::Pod;
use cuda_std::{Atomic, Global, InputMatrix, Matrix, Output, OutputMatrix};
use std::{mem::MaybeUninit, ptr};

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
    pub(crate) outputs: Vec<Owners>,
}

/// The threads among which an output is shared out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owners {
    /// In a matrix, the elements of each along x and y.
    pub share: Option<[usize; 2]>,
    /// How many along x and y have something to write.
    pub threads: [usize; 2],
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
/// | a number or other `Pod`, `#[grid_constant] &T` | a value of that type |
/// | `&[T]`, `&T`, `*const T` | `&Buffer<T>` or `Slice<T>` |
/// | `Output<T>`, `&[Atomic<T>]` | `&mut Buffer<T>` |
/// | `InputMatrix<T>`, `Matrix<T>` | `MatrixView<T>` |
/// | `OutputMatrix<T>` | `MatrixViewMut<T>` |
/// | `Global<T>`, `*mut T` | `&mut Buffer<T>` or `Slice<T>` |
#[diagnostic::on_unimplemented(
    message = "a kernel parameter of type `{P}` does not accept the host's `{Self}`",
    note = "numbers must have the parameter's exact type, and arrays must be on the device: \
            `&buffer` for an input, `&mut buffer` for an output"
)]
pub trait Argument<P> {
    #[doc(hidden)]
    fn bind(self, binder: &mut Binder) -> Result<()>;
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<T> for T {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push(self)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<&'static [T]> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.as_ptr())?;
        binder.push(self.len())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<*const T> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.as_ptr())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<*mut T> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.as_ptr())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<Global<T>> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        // SAFETY: only an unsafe kernel takes a raw view, and its launch answers for the accesses.
        binder.push_view(self.allocation, unsafe { Global::new(self.as_ptr(), self.len()) })
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<Matrix<T>> for MatrixView<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.push_view(self.allocation, self.raw)
    }
}

/// `None` is a matrix without elements.
#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<Matrix<T>> for Option<MatrixView<'_, T>> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        // SAFETY: there is nothing to access.
        let raw = unsafe { Matrix::new(ptr::null_mut(), [0, 0], [0, 1]) };
        Argument::<Matrix<T>>::bind(self.unwrap_or(MatrixView { allocation: None, raw }), binder)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<&'static T> for Slice<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        match self.is_empty() {
            true => Err(Error::Length { host: 1, device: 0 }),
            false => binder.push_view(self.allocation, self.as_ptr()),
        }
    }
}

// Each safe view has the layout of the raw one that is pushed for it.

#[diagnostic::do_not_recommend]
impl<T: Pod, M> Argument<&'static [Atomic<T>]> for &mut Buffer<T, M> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        Argument::<&[T]>::bind(self.as_slice(), binder)
    }
}

// With no impl to recommend, the compiler would list the tuples instead.
impl<T: Pod, M> Argument<Output<T>> for &mut Buffer<T, M> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        binder.outputs.push(Owners { share: None, threads: [self.len(), 1] });
        Argument::<Global<T>>::bind(self, binder)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod> Argument<InputMatrix<T>> for MatrixView<'_, T> {
    fn bind(self, binder: &mut Binder) -> Result<()> {
        Argument::<Matrix<T>>::bind(self, binder)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod, const DOWN: usize, const ACROSS: usize> Argument<OutputMatrix<T, DOWN, ACROSS>>
    for MatrixViewMut<'_, T>
{
    fn bind(self, binder: &mut Binder) -> Result<()> {
        const { assert!(DOWN > 0 && ACROSS > 0, "a thread owns at least one element") };
        let view = self.as_view();
        let threads = [view.columns().div_ceil(ACROSS), view.rows().div_ceil(DOWN)];
        binder.outputs.push(Owners { share: Some([ACROSS, DOWN]), threads });
        Argument::<Matrix<T>>::bind(view, binder)
    }
}

macro_rules! as_slice {
    ($($buffer:ty => $parameter:ty,)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Pod, M> Argument<$parameter> for $buffer {
            fn bind(self, binder: &mut Binder) -> Result<()> {
                Argument::<$parameter>::bind(self.as_slice(), binder)
            }
        }
    )*};
}

as_slice! {
    &Buffer<T, M> => &'static [T],
    &Buffer<T, M> => &'static T,
    &Buffer<T, M> => *const T,
    &mut Buffer<T, M> => *mut T,
    &mut Buffer<T, M> => Global<T>,
}

/// A tuple with an [`Argument`] for each of a kernel's parameters `P`, of which there are up to 16.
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

tuples!(A0 P0 A1 P1 A2 P2 A3 P3 A4 P4 A5 P5 A6 P6 A7 P7 A8 P8 A9 P9 A10 P10 A11 P11 A12 P12 A13 P13 A14 P14 A15 P15);
