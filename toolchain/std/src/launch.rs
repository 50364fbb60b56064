//! What `#[kernel]` tells the builder and the host about a kernel.

use crate::{Level, Tier};
use core::{any::TypeId, marker::PhantomData};

/// The record that the builder reads: compute capability and launch bounds.
#[doc(hidden)]
pub const fn record<H: Tier>(threads: usize, resident: usize) -> [u32; 3] {
    [H::LEVEL as u32, threads as u32, resident as u32]
}

/// One compiled instance of a kernel.
#[derive(Debug)]
pub struct Instance {
    /// Tells this instance's generic arguments from those of the others.
    pub key: TypeId,
    /// The name of its PTX entry point.
    pub symbol: &'static str,
    /// The lowest tier that can run it.
    pub level: Level,
    /// The most threads in a block; 0 means no limit.
    pub threads: usize,
    /// The dynamic shared memory of a launch that names none.
    pub shared_bytes: usize,
    /// Runs one simulated thread, given the address of each parameter.
    pub simulate: unsafe fn(&[*const u8]),
}

/// A kernel whose parameters are the tuple `P`.
#[derive(Debug)]
pub struct Kernel<P> {
    name: &'static str,
    instance: Option<&'static Instance>,
    parameters: PhantomData<fn(P)>,
}

impl<P> Kernel<P> {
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

impl<P> Clone for Kernel<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Kernel<P> {}
