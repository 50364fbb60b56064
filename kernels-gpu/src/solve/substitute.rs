//! Forward and back substitution for a few right-hand sides, in one launch.
//!
//! The blocks form a chain. Link `i` owns 64 rows: it subtracts the products of its tiles with the
//! unknowns of links `0..i` as those appear, solves its diagonal tile, and publishes its own. The
//! chain runs down the lower triangle, and on through the upper one, which reversed is a lower one.
//!
//! A block learns its link from a ticket, so it waits only for blocks that already run, however
//! few the device admits at a time. An unknown is its own flag: it holds a NaN that no result has
//! until it is known, so passing it on costs one store and one load, and no fence.

use crate::lu::pivot::Divisor;
use core::array::from_fn;
use cuda_std::prelude::*;

/// The rows of one link.
pub const LINK_ROWS: usize = 64;

/// Every byte of an unknown that is not yet known, and of the ticket counter at the start.
pub const PENDING_BYTE: u8 = 0xff;

/// The threads form a square, and each holds `SHARE` x `SHARE` elements of a tile, `SIDE` apart.
const SIDE: usize = 16;
const SHARE: usize = LINK_ROWS / SIDE;
/// The unknowns that a solving warp finds for one round of shuffles.
const GROUP: usize = 4;
/// The rows that one lane of a solving warp owns, a warp apart.
const OWNED: usize = LINK_ROWS / warp::SIZE;

/// A block's shared memory, for `WIDTH` right-hand sides.
#[derive(Clone, Copy)]
struct Workspace<T, const WIDTH: usize> {
    ticket: Shared<u32>,
    /// The row of `x` that each unknown of the upper triangle goes to.
    targets: Shared<u32>,
    /// The diagonal tile, with zeros on and above its diagonal.
    tile: Tile<T>,
    /// For each row: its pivot, the reciprocal of that, and the scale of both. See [`scale_of`].
    pivots: Shared<T>,
    reciprocals: Shared<T>,
    scales: Shared<T>,
    /// The unknowns of two earlier links in turn, so that one barrier a link is enough.
    known: Tile<T>,
    /// For each right-hand side and row, the `SIDE` partial sums of its products, and then `b`.
    sums: Tile<T>,
}

impl<T: Real, const WIDTH: usize> Workspace<T, WIDTH> {
    const BYTES: usize = shared::bytes::<u32>(1)
        + shared::bytes::<u32>(LINK_ROWS)
        + shared::bytes::<T>(LINK_ROWS * (LINK_ROWS + 4 + WIDTH * (2 + SIDE + 1)));

    #[inline]
    fn new(mut arena: shared::Arena) -> Self {
        Self {
            ticket: arena.take(1),
            targets: arena.take(LINK_ROWS),
            tile: arena.tile(LINK_ROWS, LINK_ROWS, LINK_ROWS + 1),
            pivots: arena.take(LINK_ROWS),
            reciprocals: arena.take(LINK_ROWS),
            scales: arena.take(LINK_ROWS),
            known: arena.tile(2 * LINK_ROWS, WIDTH, WIDTH),
            sums: arena.tile(WIDTH * LINK_ROWS, SIDE + 1, SIDE + 1),
        }
    }
}

/// Solves `A x = b`, given `PA = LU`, or `Aᵀ x = b` if `transposed` is not 0. Row `i` of `PA` is
/// row `order[i]` of `A`. The arithmetic is in `T`.
///
/// # Safety
/// `factors` is n x n, `order` is a permutation of its rows, and `b` and `x` are n x k and apart.
/// `work` has 2nk + 1 elements, and is full of [`PENDING_BYTE`]. There are two blocks for every
/// [`LINK_ROWS`] x `WIDTH` piece of `x` begun.
#[kernel(
    threads = SIDE * SIDE,
    resident = 3,
    shared = Workspace::<T, WIDTH>::BYTES,
    instances(F = [f32], T = [f32, f64], WIDTH = [1, 2]),
    instances(F = [f64], T = [f64], WIDTH = [1, 2])
)]
pub unsafe fn substitute<F: Real, T: Real, const WIDTH: usize>(
    factors: Matrix<F>,
    transposed: u32,
    order: Global<u32>,
    b: Matrix<T>,
    x: Matrix<T>,
    work: Global<T>,
) {
    // SAFETY: the attribute asks for the workspace, and barriers part its writes and reads.
    let space = Workspace::<T, WIDTH>::new(unsafe { shared::Arena::new() });
    let (rank, n, sides, transposed) = (thread::rank(), x.rows(), x.columns(), transposed != 0);
    if rank == 0 {
        let tickets = work.part(2 * n * sides, 1).cast::<u32>();
        space.ticket.write(0, tickets.fetch_add(0, 1).wrapping_add(1));
    }
    thread::sync_threads();
    let (ticket, chains) = (space.ticket.read(0), sides.div_ceil(WIDTH) as u32);
    let (link, chain) = ((ticket / chains) as usize, (ticket % chains) as usize);
    let backward = link >= n.div_ceil(LINK_ROWS);
    let link = if backward { link - n.div_ceil(LINK_ROWS) } else { link };

    // The unknowns of each triangle, in the order in which they are found.
    let unknowns =
        |backward| work.part(usize::from(backward) * n * sides, n * sides).matrix(n, sides, sides);
    let [b, forward, found] =
        [b, unknowns(false), unknowns(backward)].map(|m| m.clip(0, chain * WIDTH, n, WIDTH));
    let lower = if transposed { factors.t() } else { factors };
    let lower = if backward { lower.upside_down().t().upside_down().t() } else { lower };
    let first = link * LINK_ROWS;
    let rows = lower.clip(first, 0, LINK_ROWS, usize::MAX);
    let corner = rows.clip(0, first, LINK_ROWS, LINK_ROWS);

    // Neighbouring threads take neighbouring addresses.
    let by_rows = lower.strides()[1].abs() <= lower.strides()[0].abs();
    let [down, across] =
        if by_rows { [rank / SIDE, rank % SIDE] } else { [rank % SIDE, rank / SIDE] };
    let [my_rows, my_columns] = [down, across].map(|at| from_fn::<_, SHARE, _>(|i| at + i * SIDE));

    let pivot = |i| {
        if backward != transposed && i < corner.rows() {
            convert(corner.read(i, i))
        } else {
            T::ONE
        }
    };
    for i in my_rows {
        let scale = scale_of(pivot(i));
        for j in my_columns {
            let element = if j < i { convert(corner.read_or_zero(i, j)) } else { T::ZERO };
            space.tile.write(i, j, element * scale);
        }
    }
    if rank < LINK_ROWS {
        let scale = scale_of(pivot(rank));
        let Divisor { value, reciprocal } = Divisor::new(pivot(rank) * scale);
        space.pivots.write(rank, value);
        space.reciprocals.write(rank, reciprocal);
        space.scales.write(rank, scale);
        let row = n.saturating_sub(first + rank + 1);
        space.targets.write(rank, if transposed { order.read(row) } else { row as u32 });
    }
    if rank < WIDTH * LINK_ROWS {
        let (i, side) = (first + rank % LINK_ROWS, rank / LINK_ROWS);
        let given = match i < n {
            true if backward => await_unknown(forward, n - 1 - i, side),
            true => b.read_or_zero(if transposed { i } else { order.read(i) as usize }, side),
            false => T::ZERO,
        };
        space.sums.write(rank, SIDE, given);
    }

    let mut sums = [[T::ZERO; WIDTH]; SHARE];
    for earlier in 0..link {
        // The loads are under way while the block waits. Rows past the end repeat the last.
        let (start, last) = (earlier * LINK_ROWS, rows.rows() - 1);
        // Hiding the column keeps the compiler from holding an address for each element.
        let column = thread::opaque(start + across);
        let tile =
            my_rows.map(|i| from_fn::<_, SHARE, _>(|j| rows.read(i.min(last), column + j * SIDE)));
        let known = space.known.block(earlier % 2 * LINK_ROWS, 0, LINK_ROWS, WIDTH);
        if rank < LINK_ROWS * WIDTH {
            let (i, side) = (rank / WIDTH, rank % WIDTH);
            known.write(i, side, await_unknown(found, start + i, side));
        }
        thread::sync_threads();
        for (column, j) in my_columns.into_iter().enumerate() {
            for side in 0..WIDTH {
                let unknown = known.read(j, side);
                for row in 0..SHARE {
                    sums[row][side] = unknown.mul_add(convert(tile[row][column]), sums[row][side]);
                }
            }
        }
    }
    for row in 0..SHARE {
        for side in 0..WIDTH {
            space.sums.write(side * LINK_ROWS + my_rows[row], across, sums[row][side]);
        }
    }
    thread::sync_threads();

    // Warp `w` solves for right-hand side `w`.
    let side = warp::rank();
    if side < found.columns() {
        let owned: [usize; OWNED] = from_fn(|half| half * warp::SIZE + warp::lane());
        let remainders = from_fn(|half| {
            let part = |j| space.sums.read(side * LINK_ROWS + owned[half], j);
            let quarter = |j| (part(j) + part(j + 1)) + (part(j + 2) + part(j + 3));
            let sum = (quarter(0) + quarter(4)) + (quarter(8) + quarter(12));
            (part(SIDE) - sum) * space.scales.read(owned[half])
        });
        let remainders = eliminate(space.tile, space.reciprocals, remainders);
        for half in 0..OWNED {
            let [value, reciprocal] =
                [space.pivots, space.reciprocals].map(|v| v.read(owned[half]));
            let unknown = Divisor { value, reciprocal }.divide(remainders[half]);
            let i = first + owned[half];
            if i < n {
                let unknown = if is_pending(unknown) { T::NAN } else { unknown };
                found.run(i, side, 1).store_relaxed(0, unknown);
                if backward {
                    x.write(
                        space.targets.read(owned[half]) as usize,
                        chain * WIDTH + side,
                        unknown,
                    );
                }
            }
        }
    }
}

/// The power of two that gives `pivot` a normal reciprocal. Its whole equation is scaled by it.
#[inline]
fn scale_of<T: Real>(pivot: T) -> T {
    match pivot.has_reciprocal() {
        true => T::ONE,
        false if pivot.abs() < T::ONE => T::ONE / T::EPSILON,
        false => T::from_f64(0.25),
    }
}

/// One warp's forward substitution. It returns what is left of each right-hand side when only the
/// division by its pivot remains.
///
/// A shuffle takes as long as several multiplications. So every lane fetches a group of remainders
/// at once, and finds the group's unknowns for itself.
#[inline]
fn eliminate<T: Real>(
    tile: Tile<T>,
    reciprocals: Shared<T>,
    mut remainders: [T; OWNED],
) -> [T; OWNED] {
    for half in 0..OWNED {
        for group in 0..thread::opaque(warp::SIZE / GROUP) {
            let start = half * warp::SIZE + group * GROUP;
            let mut fetched: [T; GROUP] = from_fn(|j| warp::shuffle(remainders[half], start + j));
            for j in 0..GROUP {
                let minus_unknown = -fetched[j] * reciprocals.read(start + j);
                for i in j + 1..GROUP {
                    fetched[i] = minus_unknown.mul_add(tile.read(start + i, start + j), fetched[i]);
                }
                for below in half..OWNED {
                    let element = tile.read(below * warp::SIZE + warp::lane(), start + j);
                    remainders[below] = minus_unknown.mul_add(element, remainders[below]);
                }
            }
        }
    }
    remainders
}

/// Element (`row`, `side`) once it is known, or zero past the last right-hand side.
#[inline]
fn await_unknown<T: Real>(x: Matrix<T>, row: usize, side: usize) -> T {
    if side >= x.columns() {
        return T::ZERO;
    }
    loop {
        let unknown = x.run(row, side, 1).load_relaxed(0);
        if !is_pending(unknown) {
            return unknown;
        }
    }
}

#[inline]
fn is_pending<T: Real>(value: T) -> bool {
    value.magnitude_bits()[0] == u32::MAX >> 1
}

#[inline]
fn convert<F: Real, T: Real>(value: F) -> T {
    T::from_f64(value.to_f64())
}
