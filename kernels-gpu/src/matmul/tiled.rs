//! The tiled product: register tiles, and on Hopper the `f64` tensor cores.

use super::{
    Fragment, Schedule,
    join::Join,
    pipeline,
    schedule::Job,
    staging::{Loader, prefetch},
};
use cuda_std::{Hopper, Portable, cluster::Barriers, prelude::*};

/// Two by two warps.
pub(super) const THREADS: usize = 128;

/// The tile of the product that one block computes, and how it steps through the depth.
#[derive(Clone, Copy, Debug)]
pub struct TileShape {
    /// The rows of a tile.
    pub rows: usize,
    /// The columns of a tile.
    pub columns: usize,
    /// The blocks that share a multiprocessor of an H100.
    pub resident: usize,
    /// Whether the sums are made in `f64` on tensor cores, whatever the operands are.
    pub on_tensor_cores: bool,
    depth: usize,
    stages: usize,
}

impl TileShape {
    /// The shape of [`matmul`] with these generic arguments.
    pub const fn of<T: Real, H: Tier, const ROWS: usize, const HELD: usize>() -> Self {
        let (rows, columns) = (2 * ROWS, 2 * Fragment::<T, ROWS, HELD>::COLUMNS);
        let on_tensor_cores = H::HOPPER && (T::DOUBLE || HELD == 32);
        // On the portable tier the next tiles take registers too.
        let resident = match HELD * if on_tensor_cores { 8 } else { size_of::<T>() } {
            _ if T::DOUBLE && !H::HOPPER => 2,
            ..=64 => 4,
            _ => 3,
        };
        // A small tile is done with a step sooner, so it takes deeper ones.
        let depth =
            if HELD * size_of::<T>() <= 64 || on_tensor_cores && !T::DOUBLE { 32 } else { 16 };
        let stages = if H::HOPPER { 3 } else { 2 };
        Self { rows, columns, resident, on_tensor_cores, depth, stages }
    }

    /// The elements that A and B take in a stage.
    const fn rooms<T: Real, const TURNS: bool>(self) -> [usize; 2] {
        let Self { rows, columns, depth, .. } = self;
        [Loader::<T, TURNS>::room([depth, rows]), Loader::<T, TURNS>::room([depth, columns])]
    }

    /// The elements that all stages take.
    const fn room<T: Real>(self) -> usize {
        let [a, b] = self.rooms::<T, true>();
        self.stages * (a + b)
    }

    /// Those, and a barrier.
    pub(super) const fn shared_bytes<T: Real>(self) -> usize {
        shared::bytes::<T>(self.room::<T>()) + shared::bytes::<u64>(1)
    }
}

/// The product, for any strides.
///
/// A warp computes `ROWS` rows of its block's tile, and a lane `HELD` elements of those.
///
/// # Safety
/// The shapes agree, `c` overlaps neither operand nor itself, and `partials` suits `schedule`,
/// whose tile is that of [`TileShape`]. There is a block for every job, in a row. Or, on Hopper and
/// with no `partials`, each row of the grid is a cluster with a block for each slice of one tile.
#[kernel(
    threads = THREADS,
    resident = TileShape::of::<T, H, ROWS, HELD>().resident,
    tier = H,
    shared = TileShape::of::<T, H, ROWS, HELD>().shared_bytes::<T>(),
    instances(T = [f32], H = [Portable, Hopper], ROWS = [64], HELD = [64]),
    instances(T = [f32], H = [Hopper], ROWS = [32, 64], HELD = [32]),
    instances(T = [f32], H = [Portable, Hopper], ROWS = [32], HELD = [16]),
    instances(T = [f64], H = [Portable, Hopper], ROWS = [32], HELD = [16, 32]),
    instances(T = [f64], H = [Hopper], ROWS = [16], HELD = [8]),
)]
pub unsafe fn matmul<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    factors: [T; 2],
    a: Matrix<T>,
    b: Matrix<T>,
    c: Matrix<T>,
    schedule: Schedule,
    partials: Matrix<T>,
) {
    let job = schedule.job(thread::block_idx_x() * thread::grid_dim_y() + thread::block_idx_y());
    let joins = H::HOPPER && schedule.slices() > 1 && partials.rows() == 0;
    // SAFETY: the attribute asks for the shared memory.
    unsafe { multiply::<T, H, ROWS, HELD>(job, joins, factors, [a, b, c, partials]) }
}

/// Does one job of [`matmul`], in all of the block's shared memory. A slice that `joins` is added to
/// the others of its cluster.
///
/// # Safety
/// The block has that kernel's threads and shared memory.
#[inline]
pub(super) unsafe fn multiply<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    job: Job,
    joins: bool,
    factors: [T; 2],
    [a, b, c, partials]: [Matrix<T>; 4],
) {
    let shape @ TileShape { rows, columns, depth, .. } =
        const { TileShape::of::<T, H, ROWS, HELD>() };
    let corner = |warp: usize| [warp / 2 % 2 * ROWS, warp % 2 * (columns / 2)];
    let [top, left] = corner(warp::rank());
    // SAFETY: barriers order the accesses.
    let mut arena = unsafe { shared::Arena::new() };
    let memory = arena.take(shape.room::<T>());
    if factors[1] != T::ZERO && (job.partial.is_none() || joins && job.k == 0) {
        prefetch(c.corner(job.row, job.column), [rows, columns], thread::rank(), THREADS);
    }
    let operands = job.operands(a, b);
    let lane = warp::lane();
    let own = |a: Tile<T>, b: Tile<T>| {
        (a.block(0, top, depth, ROWS), b.block(0, left, depth, columns / 2))
    };
    let (sums, run) = if const { TileShape::of::<T, H, ROWS, HELD>().on_tensor_cores } {
        let mut sums = Fragment::<f64, ROWS, HELD>::zeros();
        // Tensor cores take single elements, so their tiles can lie either way.
        each_step::<T, H, true>(shape, operands, memory, |a, b| {
            let (a, b) = own(a, b);
            sums.add_on_tensor_cores(lane, a.t(), b);
        });
        (sums.rounded(lane), 1)
    } else {
        let mut sums = Fragment::<T, ROWS, HELD>::zeros();
        each_step::<T, H, false>(shape, operands, memory, |a, b| {
            let (a, b) = own(a, b);
            sums.add_outer_products(lane, a, b);
        });
        (sums, T::CHUNK)
    };
    // The tile's place is hidden until here, so that what follows from it holds no registers.
    let [row, column] = [job.row, job.column].map(thread::opaque);
    if joins {
        let received = Barriers::new(&mut arena, 1).at(0);
        let join = Join::<T, { THREADS / warp::SIZE }> { inbox: memory.cast(), received };
        return join.update(&sums, c.corner(row, column), factors, run, corner);
    }
    // The stages turn into scratch.
    thread::sync_threads();
    let (c, factors) = Job { row, column, ..job }.target(factors, c, partials);
    let len = Fragment::<T, ROWS, HELD>::SCRATCH;
    sums.update(c.corner(top, left), factors, run, memory.part(warp::rank() * len, len));
}

/// Calls `add` with the tiles of `aᵀ` and `b`, in `memory`, for each step through their depth.
#[inline]
fn each_step<T: Real, H: Tier, const TURNS: bool>(
    shape: TileShape,
    [a, b]: [Matrix<T>; 2],
    memory: Shared<T>,
    mut add: impl FnMut(Tile<T>, Tile<T>),
) {
    let TileShape { rows, columns, depth, stages, .. } = shape;
    let (steps, [a_len, b_len]) = (a.columns().div_ceil(depth), shape.rooms::<T, TURNS>());
    let a_room = |stage: usize| memory.part(stage * (a_len + b_len), a_len);
    let b_room = |stage: usize| memory.part(stage * (a_len + b_len) + a_len, b_len);
    let mut a = Loader::<T, TURNS>::new(a.t().clip(0, 0, usize::MAX, rows), [depth, rows], THREADS);
    let mut b =
        Loader::<T, TURNS>::new(b.clip(0, 0, usize::MAX, columns), [depth, columns], THREADS);
    let mut compute = move |_, stage| {
        a.with_layout(|left| {
            b.with_layout(|right| add(left.tile(a_room(stage)), right.tile(b_room(stage))))
        })
    };
    if H::HOPPER {
        let load = |_, stage| {
            a.load::<H>(a_room(stage));
            a.advance();
            b.load::<H>(b_room(stage));
            b.advance();
        };
        return pipeline::<H>(stages, steps, load, compute);
    }
    // Without asynchronous copies, the next tiles wait in registers.
    for step in 0..thread::opaque(steps + 1) {
        let stage = step % 2;
        let fetched = (a.fetch(a_room(stage)), b.fetch(b_room(stage)));
        if step > 0 {
            compute(step, 1 - stage);
        }
        a.store(&fetched.0, a_room(stage));
        a.advance();
        b.store(&fetched.1, b_room(stage));
        b.advance();
        thread::sync_threads();
    }
}
