//! Bringing tiles from global to shared memory ahead of their use.

use cuda_std::{copy, prelude::*};

/// Extra elements in each row of a tile. They spread a fragment's rows over the banks.
pub const PADDING: usize = 4;

/// Starts copying the start of `source`, which has any strides, to `target`, with zeros beyond its
/// edges. The block's `threads` threads call this together; they are a multiple of both of
/// `target`'s constant sides.
#[inline]
pub fn load_tile<H: Tier, T: Real>(target: Tile<T>, source: Matrix<T>, threads: usize) {
    let source = source.clip(0, 0, target.rows(), target.columns());
    let across = target.columns() / T::CHUNK;
    let (first, column) = (thread::rank() / across, thread::rank() % across * T::CHUNK);
    let copy_chunk = |row, len| {
        let source = source.row_major().run(row, column, len);
        copy::start::<H, T, T::Chunk>(target.run(row, column, T::CHUNK).cast(), source);
    };
    if !source.has_aligned_rows() {
        match source.strides().map(isize::unsigned_abs) {
            [down, across] if down < across => {
                load_elements::<H, T>(target.t(), source.t(), threads)
            }
            _ => load_elements::<H, T>(target, source, threads),
        }
    } else if source.contains(target.rows() - 1, target.columns() - 1) {
        for pass in 0..target.rows() * across / threads {
            copy_chunk(first + pass * (threads / across), T::CHUNK);
        }
    } else {
        let len = source.columns().saturating_sub(column).min(T::CHUNK);
        for row in thread::stride(first, thread::opaque(target.rows()), threads / across) {
            copy_chunk(row, if row < source.rows() { len } else { 0 });
        }
    }
}

/// Neighbouring threads take neighbouring elements of a row.
#[inline]
fn load_elements<H: Tier, T: Real>(target: Tile<T>, source: Matrix<T>, threads: usize) {
    let (first, column) = (thread::rank() / target.columns(), thread::rank() % target.columns());
    for row in thread::stride(first, thread::opaque(target.rows()), threads / target.columns()) {
        let source = source.run(row, column, source.contains(row, column).into());
        copy::start::<H, T, T>(target.run(row, column, 1), source);
    }
}

/// Runs `compute(step, stage)` for every step, each once the copies that `load(step, stage)`
/// started have landed. Loads run `stages - 1` steps ahead, into the stage just computed.
#[inline]
pub fn pipeline<H: Tier>(
    stages: usize,
    steps: usize,
    mut load: impl FnMut(usize, usize),
    mut compute: impl FnMut(usize, usize),
) {
    let (ahead, mut stage) = (stages - 1, 0);
    let mut fill = |step| {
        if step < steps {
            load(step, stage);
        }
        copy::commit::<H>();
        stage = if stage == ahead { 0 } else { stage + 1 };
        stage
    };
    for step in 0..thread::opaque(ahead) {
        fill(step);
    }
    for step in 0..steps {
        copy::wait::<H>(ahead - 1);
        // All copies of this step have landed, and all threads are done with the step before.
        thread::sync_threads();
        compute(step, fill(step + ahead));
    }
}
