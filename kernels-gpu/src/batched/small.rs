//! Members that fit in shared memory, where each is read once and written once.
//!
//! A warp takes a member for each of its teams, and never waits for another warp.

use super::{
    Job, Task,
    answer::{Factored, Ledger, stack},
    eliminate::eliminate,
    least,
    panel::{MOST_ROWS, Tags},
    scaling::{Shifts, prepare},
    shelf::{Quotient, Shelf, Spacing},
    team::{Lanes, Team, every, log2},
};
use cuda_std::{Hopper, InShared, Portable, copy, prelude::*};

/// The most threads in a block.
pub const THREADS: usize = 128;

/// The order up to which a thread is a team, in the instances that have it as their `SIDE`.
pub const TINY: u32 = MOST_ROWS as u32;

/// The columns of a panel, to a multiple of which a member is padded.
pub const PANEL: usize = 8;

/// Those for a member that this pads less.
pub const NARROW_PANEL: usize = 4;

/// A warp asks the L2 cache for the members that lie so far beyond its own. Shared memory limits the
/// warps, and those that wait for a load do no work.
pub(super) const LEAD_BYTES: usize = 4 << 20;

/// The lanes for a member whose padded order is `side`, with so many right-hand `sides`.
pub const fn team_size<T: Real>(side: u32, sides: usize) -> u32 {
    // A lane has a chunk of each row, unless that leaves a quarter of a small team idle or spreads
    // a solve thinly. The team is then the smallest that holds the rows.
    let chunks = side / T::CHUNK as u32;
    let wide = chunks.next_power_of_two();
    let idle = wide < warp::SIZE as u32 && 4 * chunks <= 3 * wide && sides <= T::CHUNK;
    let thin = side == PANEL as u32 && sides > 0;
    match side == TINY || idle || thin || wide > warp::SIZE as u32 {
        true => side.div_ceil(MOST_ROWS as u32).next_power_of_two(),
        false => wide,
    }
}

/// How a warp holds its members.
#[derive(Clone, Copy)]
pub struct Layout {
    lanes: u32,
    /// The order with its padding.
    side: u32,
    matrices: Spacing,
    sides: Spacing,
    /// From the tags of one member to those of the next.
    tags: u32,
    shifts: u32,
}

impl Layout {
    /// For matrices of order `n` in panels of `width`, teams of `lanes`, and so many `chunks` of
    /// right-hand sides; none for a factorisation alone.
    #[inline]
    pub fn new<T: Real>(n: u32, width: usize, lanes: u32, chunks: u32) -> Self {
        let side = n.next_multiple_of(width as u32);
        let rows = if chunks == 0 { 0 } else { side };
        Self {
            lanes,
            side,
            matrices: Spacing::new::<T>(side, side, lanes),
            sides: Spacing::new::<T>(rows, chunks * T::CHUNK as u32, lanes),
            tags: side | 1,
            shifts: 2 * rows,
        }
    }

    /// [`Layout::new`], in constants unless `SIDE` is zero.
    #[inline]
    fn of_instance<T: Real, const WIDTH: usize, const SIDE: u32>(
        n: u32,
        lanes: u32,
        chunks: u32,
    ) -> Self {
        match SIDE {
            0 => Self::new::<T>(n, WIDTH, lanes, chunks),
            _ => Self::new::<T>(SIDE, WIDTH, const { team_size::<T>(SIDE, 0) }, chunks),
        }
    }

    /// The members that a warp takes.
    #[inline]
    pub fn members(self) -> usize {
        warp::SIZE >> log2(self.lanes)
    }

    /// The shared memory of a block of `warps`.
    pub fn shared_bytes<T>(self, warps: usize) -> usize {
        let members = warps * self.members();
        shared::bytes::<T>(warps * (self.matrices.len() + self.sides.len()))
            + shared::bytes::<u32>(members * self.tags as usize)
            + shared::bytes::<i16>(members * self.shifts as usize)
    }
}

/// A warp's members in shared memory.
struct Bench<T, H> {
    team: Lanes<H>,
    layout: Layout,
    /// The number of the first member, and how many there are.
    first: usize,
    members: usize,
    matrices: Shelf<T>,
    sides: Shelf<T>,
    tags: Shared<u32>,
    shifts: Shifts<InShared>,
}

impl<T: Real, H: Tier> Bench<T, H> {
    /// Loads the warp's share of the `count` matrices in `a`, if it has one.
    #[inline]
    fn load(layout: Layout, a: Global<T>, n: u32, count: usize) -> Option<Self> {
        let (team, room) = (Lanes::new(layout.lanes), layout.members());
        let first = (thread::block_rank() * warp::count() + warp::rank()) * room;
        let members = count.saturating_sub(first).min(room);
        // A vote tells the compiler that the warp stays together.
        if team.any(members == 0) {
            return None;
        }
        // SAFETY: the launch has room for the layout, and each warp keeps to its own part.
        let mut arena = unsafe { shared::Arena::new() };
        let mut shelf = |spacing: Spacing| {
            Shelf::new(own_part(&mut arena, spacing.len()), spacing, warp::lane(), warp::SIZE)
        };
        let (matrices, sides) = (shelf(layout.matrices), shelf(layout.sides));
        let tags = own_part(&mut arena, room * layout.tags as usize);
        let shifts = own_part(&mut arena, room * layout.shifts as usize);
        let shifts = shifts.part(team.index() * layout.shifts as usize, layout.shifts as usize);
        let bench =
            Self { team, layout, first, members, matrices, sides, tags, shifts: Shifts(shifts) };

        if team.any(n < layout.side || members < room) {
            matrices.clear();
            team.sync();
        }
        matrices.load::<H>(stack(a, [n, n], first, members), n);
        let (len, line) = (n * n * room as u32, (copy::LINE_BYTES / size_of::<T>()) as u32);
        let later = (first * (n * n) as usize) + LEAD_BYTES / size_of::<T>();
        if later + len as usize <= a.len() {
            for index in every(warp::lane() as u32 * line, len, warp::SIZE as u32 * line) {
                copy::prefetch(a.part(later + index, 1));
            }
        }
        bench.tags(team.index()).reset(team);
        copy::wait::<H>(0);
        team.sync();
        Some(bench)
    }

    #[inline]
    fn tags(&self, member: usize) -> Tags {
        let Layout { tags, side, .. } = self.layout;
        Tags(self.tags.part((member as u32 * tags) as usize, side as usize))
    }

    #[inline]
    fn factor<const WIDTH: usize, const SIDE: u32>(&self, n: u32) {
        let (team, own, n) = (self.team, self.team.index(), n.min(self.layout.side));
        let (a, tags) = (self.matrices.member(own), self.tags(own));
        if const { SIDE == TINY } {
            eliminate::<T, WIDTH, MOST_ROWS, MOST_ROWS>(team, a, tags, 0..n, n, |_| {});
        } else if const { !SIDE.is_multiple_of(PANEL as u32) } {
            eliminate::<T, WIDTH, 3, 1>(team, a, tags, 0..n, n, |_| {});
        } else if const { SIDE > 0 && T::DOUBLE } {
            eliminate::<T, WIDTH, 2, 1>(team, a, tags, 0..n, n, |_| {});
        } else {
            eliminate::<T, WIDTH, MOST_ROWS, 2>(team, a, tags, 0..n, n, |_| {});
        }
    }
}

/// The warp's `len` elements of the next piece of `arena`.
#[inline]
fn own_part<U: bytemuck::Pod>(arena: &mut shared::Arena, len: usize) -> Shared<U> {
    arena.take(warp::count() * len).part(warp::rank() * len, len)
}

/// Factors each of the `count` matrices of order `n` in `a` into `factors`, with LAPACK's `pivots`.
///
/// Unless `SIDE` is zero it is the padded order. Addresses and shuffles are then constants, which
/// lets the most common orders keep up with the memory.
///
/// # Safety
/// The arrays hold as many members, without gaps, and are apart. A team of `lanes`, a power of
/// two, holds all rows at [`MOST_ROWS`] to a thread. The grid has a warp for every
/// [`Layout::members`] begun, and the blocks have [`Layout::shared_bytes`].
#[kernel(
    threads = THREADS,
    resident = match (SIDE, WIDTH, T::DOUBLE) {
        (TINY, ..) => 8,
        (_, NARROW_PANEL, false) => 6,
        (0, PANEL, true) => 3,
        _ => 4,
    },
    tier = H,
    instances(T = [f32, f64], H = [Hopper], WIDTH = [4], SIDE = [0, 4, 12, 20]),
    instances(T = [f32, f64], H = [Hopper], WIDTH = [8], SIDE = [0, 8, 16, 32]),
    instances(T = [f32, f64], H = [Portable], WIDTH = [8], SIDE = [0]),
)]
pub unsafe fn factor_small<T: Real, H: Tier, const WIDTH: usize, const SIDE: u32>(
    n: u32,
    lanes: u32,
    count: usize,
    a: Global<T>,
    factors: Global<T>,
    pivots: Global<u8>,
) {
    let layout = Layout::of_instance::<T, WIDTH, SIDE>(n, lanes, 0);
    let Some(bench) = Bench::<T, H>::load(layout, a, n, count) else { return };
    bench.factor::<WIDTH, SIDE>(n);
    bench.matrices.store(stack(factors, [n, n], bench.first, bench.members), n);
    let (steps, of_member) = (bench.members as u32 * n, Quotient::by(n));
    let pivots = pivots.part(bench.first * n as usize, steps as usize);
    for index in every(warp::lane() as u32, steps, warp::SIZE as u32) {
        let (member, step) = of_member.of(index as u32);
        pivots.write(index, bench.tags(member as usize).get(step as usize).position() as u8);
    }
}

/// Does `job` for each matrix in `a`: scales it, factors it, and writes its answer and its verdict.
///
/// A solve reads `b`. The answers go to `x`, but determinants to `determinants` unless that is
/// empty. `undecided` becomes one if a member is [`Verdict::Undecided`](super::Verdict).
///
/// # Safety
/// As for [`factor_small`], with a member for each verdict. `undecided` is empty only if the job
/// allows any growth. `a` and `x` are aligned to 16 bytes.
#[kernel(
    threads = THREADS,
    resident = if SIDE == TINY { 5 } else if WIDTH == NARROW_PANEL { 4 } else { 3 },
    tier = H,
    instances(T = [f32, f64], H = [Hopper], WIDTH = [4], SIDE = [0, 4]),
    instances(T = [f32, f64], H = [Portable, Hopper], WIDTH = [8], SIDE = [0]),
)]
pub unsafe fn solve_small<T: Real, H: Tier, const WIDTH: usize, const SIDE: u32>(
    job: Job,
    lanes: u32,
    a: Global<T>,
    b: Global<T>,
    x: Global<T>,
    determinants: Global<[f64; 2]>,
    verdicts: Global<u8>,
    undecided: Global<u32>,
) {
    if SIDE == TINY
        && job.task == Task::INVERT
        && job.n as usize <= least::ORDER
        && least::invert(job, a, x, verdicts)
    {
        return;
    }
    let job = if SIDE == TINY { Job { chunks: 1, most_growth: f64::INFINITY, ..job } } else { job };
    let layout = Layout::of_instance::<T, WIDTH, SIDE>(job.n, lanes, job.chunks);
    let Some(bench) = Bench::<T, H>::load(layout, a, job.n, verdicts.len()) else { return };
    let (team, slot, shifts) = (bench.team, bench.team.index(), bench.shifts);
    let (member, lu, tags) = (bench.first + slot, bench.matrices.member(slot), bench.tags(slot));
    // The right-hand sides are read once the order of the rows is known.
    let first_side = member * (job.n as usize * job.sides as usize);
    if first_side < b.len() {
        copy::prefetch(b.part(first_side, 1));
    }
    let survey = prepare(team, job, lu, shifts);
    team.sync();
    bench.factor::<WIDTH, SIDE>(job.n);
    let ledger = Ledger { b, x, determinants, verdicts, undecided };
    Factored::<T, _, _, WIDTH> { team, job, member, lu, tags, shifts, survey }.finish(
        ledger,
        bench.sides,
        slot,
    );
}
