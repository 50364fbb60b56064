//! What `#[kernel]` tells the builder and the host about a kernel.

use crate::{InputMatrix, Level, Output, OutputMatrix, Pod, Tier};
use core::{any::TypeId, marker::PhantomData};

/// The record that the builder reads.
#[doc(hidden)]
pub const fn record<H: Tier>(
    threads: usize,
    resident: usize,
    grid_constants: u32,
    origin: u32,
    [x, y, z]: [usize; 3],
) -> [u32; 8] {
    let [x, y, z] = [x as u32, y as u32, z as u32];
    [H::LEVEL as u32, threads as u32, resident as u32, grid_constants, origin, x, y, z]
}

/// The first step of every kernel. On Hopper a kernel may be launched while the one before it in its
/// stream is ending, and it waits here until that one's writes can be read.
#[cfg(target_os = "cuda")]
#[doc(hidden)]
#[inline]
pub fn begin<H: Tier>() {
    if H::HOPPER {
        // SAFETY: it only waits.
        unsafe { core::arch::asm!("griddepcontrol.wait;") }
    }
}

/// The FNV-1a hash of a kernel's module path.
#[doc(hidden)]
pub const fn origin(path: &str) -> u32 {
    let (mut hash, mut rest) = (0x811c_9dc5u32, path.as_bytes());
    while let [byte, tail @ ..] = rest {
        (hash, rest) = ((hash ^ *byte as u32).wrapping_mul(0x0100_0193), tail);
    }
    hash
}

#[doc(hidden)]
pub const fn threads([x, y, z]: [usize; 3]) -> usize {
    x * y * z
}

/// Marks a kernel that is a plain `fn`.
#[derive(Debug)]
pub struct Safe;

/// Marks a kernel that is an `unsafe fn`.
#[derive(Debug)]
pub struct Unsafe;

/// A type that a safe kernel may take by value.
///
/// # Safety
/// Whatever the threads of a launch do with their copies, they neither race nor leave their bounds.
#[diagnostic::on_unimplemented(
    message = "a safe kernel cannot take `{Self}`",
    note = "read from `&[T]` or `InputMatrix<T>`, and write to `Output<T>`, `OutputMatrix<T>` or \
            `&[Atomic<T>]`; raw views and pointers need an `unsafe fn`"
)]
pub unsafe trait SafeParameter {}

// SAFETY: plain data holds no pointer, and each view states why it is safe.
#[diagnostic::do_not_recommend]
unsafe impl<T: Pod> SafeParameter for T {}
unsafe impl<T> SafeParameter for InputMatrix<T> {}
unsafe impl<T> SafeParameter for Output<T> {}
unsafe impl<T, const D: usize, const A: usize> SafeParameter for OutputMatrix<T, D, A> {}

#[doc(hidden)]
pub fn safe_parameter<T: SafeParameter>() {}

/// One compiled instance of a kernel.
#[derive(Debug)]
pub struct Instance {
    /// Tells this instance's generic arguments from those of the others.
    pub key: TypeId,
    /// The name of its PTX entry point.
    pub symbol: &'static str,
    /// Tells it from another crate's entry point of that name. Its PTX states the same number.
    pub origin: u32,
    /// The lowest tier that can run it.
    pub level: Level,
    /// The most threads in a block; 0 means no limit.
    pub threads: usize,
    /// The threads of a block along x, y and z; zeros where the launch chooses.
    pub block: [usize; 3],
    /// The dynamic shared memory of a launch that names none.
    pub shared_bytes: usize,
    /// Runs one simulated thread, given the address of each parameter.
    pub simulate: unsafe fn(&[*const u8]),
}

/// A kernel whose parameters are the tuple `P`, and that is [`Safe`] or [`Unsafe`] to launch.
#[derive(Debug)]
pub struct Kernel<P, S = Unsafe> {
    name: &'static str,
    instance: Option<&'static Instance>,
    parameters: PhantomData<fn(P, S)>,
}

impl<P, S> Kernel<P, S> {
    /// # Safety
    /// The instance with this key takes the parameters `P`.
    #[doc(hidden)]
    pub unsafe fn find(name: &'static str, instances: &'static [Instance], key: TypeId) -> Self {
        let instance = instances.iter().find(|instance| instance.key == key);
        Self { name, instance, parameters: PhantomData }
    }

    /// The name of the kernel's function.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The compiled instance, unless `instances(..)` does not list these generic arguments.
    pub fn instance(&self) -> Option<&'static Instance> {
        self.instance
    }
}

impl<P, S> Clone for Kernel<P, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, S> Copy for Kernel<P, S> {}
