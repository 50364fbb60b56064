//! The instruction sets that a kernel can be compiled for.

/// A [`Tier`] as a value. A device that runs one level runs the lower ones too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// `sm_75`: every GPU since 2018.
    Portable = 75,
    /// `sm_90a`: clusters, asynchronous copies and f64 tensor cores. Compute capability 9.0 only.
    Hopper = 90,
}

/// An instruction set, as a generic parameter of a kernel.
pub trait Tier: Copy + 'static {
    /// This tier as a value.
    const LEVEL: Level;
    /// Whether Hopper's instructions may be used.
    const HOPPER: bool = matches!(Self::LEVEL, Level::Hopper);
}

/// See [`Level::Portable`].
#[derive(Clone, Copy, Debug)]
pub struct Portable;

/// See [`Level::Hopper`].
#[derive(Clone, Copy, Debug)]
pub struct Hopper;

impl Tier for Portable {
    const LEVEL: Level = Level::Portable;
}

impl Tier for Hopper {
    const LEVEL: Level = Level::Hopper;
}
