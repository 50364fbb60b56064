//! What the host asks of a batch, and what it hears back.

use bytemuck::{Pod, Zeroable};

/// What to find for each member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Task(u32);

impl Task {
    /// The solutions for its right-hand sides.
    pub const SOLVE: Self = Self(0);
    /// Its inverse.
    pub const INVERT: Self = Self(1);
    /// Its determinant.
    pub const DETERMINANT: Self = Self(2);
}

/// A task, its shapes, and the thresholds of its checks.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Job {
    /// What to find.
    pub task: Task,
    /// The order of the matrices.
    pub n: u32,
    /// The columns of each answer.
    pub sides: u32,
    /// The chunks of them that a team solves at a time: a power of two, at most its size and
    /// 16, whose rows take at most 128 KB.
    pub chunks: u32,
    /// Unless it is zero, the finite answer of an ill-conditioned member is kept.
    pub keeps_doubtful: u32,
    /// The binary orders by which rows, or columns, may differ without being scaled.
    pub spread: u32,
    /// The least and the most exponent at which a matrix needs no scaling.
    pub matrix_exponents: [i32; 2],
    /// Those of a right-hand side.
    pub side_exponents: [i32; 2],
    /// Up to this `‖U‖∞ / ‖A‖∞`, the backward error is known to be small.
    pub most_growth: f64,
}

// SAFETY: ten words and a double fill the 48 bytes, and any bits are valid.
unsafe impl Zeroable for Job {}
unsafe impl Pod for Job {}

/// What became of a member, as a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Verdict {
    /// The answer can be trusted.
    Solved,
    /// A pivot is zero, or the condition number is above the reciprocal of the unit roundoff.
    Singular,
    /// The input or the answer is not finite.
    NotFinite,
    /// The elements grew too much in the elimination to trust the answer without its residual.
    Undecided,
}
