//! How long a kernel takes over a product, and how best to cut the product for it.
//!
//! The constants are fitted to timings of random shapes on an H100. On other cards only their ratios
//! matter. Times are in microseconds.

use super::ProductTuning;
use ferrowarp_kernels::matmul::{Schedule, hopper::TILE};

/// What adding up slices takes at the least, in a second kernel and in a cluster.
const SUMMING: f64 = 2.5;
const JOINING: f64 = 0.75;
/// What the split takes at the least besides its product.
const PACKING: f64 = 2.75;
/// The bytes that move in a microsecond for each multiprocessor, from memory and from the L2 cache.
const MEMORY_BANDWIDTH: f64 = 19.2e3;
const CACHE_BANDWIDTH: f64 = 62e3;
/// The elements that a multiprocessor writes in a microsecond if they lie by columns: from one block,
/// and from several.
const SCATTERING: [f64; 2] = [670.0, 2800.0];

/// How many times the slices of a product may fill the multiprocessors.
const FILLS: [usize; 7] = [1, 2, 3, 4, 6, 9, 12];
/// The sizes of clusters to try. Those between 8 and 16 leave too many multiprocessors idle.
const JOINS: [usize; 8] = [2, 3, 4, 5, 6, 7, 8, GROUP];
/// A cluster lies within a group of about this many multiprocessors.
pub(super) const GROUP: usize = 16;

/// All that matters about a product.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Task {
    /// The rows, the columns and the depth.
    pub shape: [usize; 3],
    /// The bytes of an element.
    pub size: usize,
    /// Whether the rows of the result are not aligned to chunks.
    pub ragged: bool,
    /// Whether it is made as its transpose, so that the result lies by columns.
    pub turned: bool,
}

impl Task {
    pub fn t(self) -> Self {
        let [rows, columns, depth] = self.shape;
        Self { shape: [columns, rows, depth], turned: !self.turned, ..self }
    }

    /// What the split costs besides its product. Some of what the packing writes stays in the cache.
    pub fn packing(self, means: Means) -> f64 {
        let [rows, columns, depth] = self.shape;
        let width = rows.next_multiple_of(TILE) + columns.next_multiple_of(TILE);
        PACKING + 8.0 * width as f64 * depth as f64 / means.all(MEMORY_BANDWIDTH)
    }
}

/// What a product may use.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Means {
    pub multiprocessors: usize,
    /// The most slices that may add up in a cluster.
    pub cluster_blocks: usize,
    /// Whether it may allocate memory.
    pub workspace: bool,
}

impl Means {
    fn all(self, rate: f64) -> f64 {
        rate * self.multiprocessors as f64
    }

    /// The multiprocessors that clusters of so many `blocks` can fill. Pairs fill all, but a tenth
    /// are left over from the groups.
    fn in_clusters(self, blocks: usize) -> usize {
        let grouped = self.multiprocessors * 10 / 11;
        let clusters = grouped / GROUP * (GROUP / blocks) + grouped % GROUP / blocks;
        if blocks <= 2 { self.multiprocessors } else { (clusters * blocks).max(1) }
    }
}

/// A schedule, and where its slices add up.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub schedule: Schedule,
    /// Whether each tile's slices form a cluster, and need no second kernel.
    pub joined: bool,
}

/// How fast a kernel is on one multiprocessor.
#[derive(Clone, Copy)]
pub(super) struct Speed {
    pub tile: [usize; 2],
    /// The depth of a slice is a multiple of this.
    pub step: usize,
    /// The blocks that run side by side on a multiprocessor, and those that share a tile. Only
    /// kernels with several of the first kind can join their slices.
    pub resident: usize,
    pub cluster: usize,
    /// Multiply-adds in a nanosecond: of one block or cluster alone, and of each that joins it.
    pub rates: [f64; 2],
    /// What a job takes to start and to end.
    pub overhead: f64,
    /// How many times as long it takes to write a [`Task::ragged`] result.
    pub ragged: f64,
}

impl Speed {
    /// The fastest cut, with its time. Slices are tried only where they might take less than `limit`.
    pub fn cut(self, task: Task, means: Means, tuning: &ProductTuning, limit: f64) -> (f64, Cut) {
        let timed = |cut| (self.time(task, means, cut), cut);
        let whole = Schedule::new(task.shape, self.tile);
        if let Some(slices) = tuning.slices {
            return timed(self.forced(whole, means, slices.max(1)));
        }
        let mut best = timed(Cut { schedule: whole, joined: false });
        let work = self.work(task.shape[2]) * whole.jobs() as f64 / self.teams(means) as f64;
        if JOINING + self.overhead + work / self.rates[1] < limit.min(best.0) {
            let joins = JOINS.into_iter().map_while(|slices| self.joined(whole, means, slices));
            let sums = self.summed(whole, means, tuning.workspace / task.size);
            for cut in joins.chain(sums).map(timed) {
                best = if cut.0 < best.0 { cut } else { best };
            }
        }
        best
    }

    fn forced(self, whole: Schedule, means: Means, slices: usize) -> Cut {
        self.joined(whole, means, slices).unwrap_or_else(|| {
            let rest = if means.workspace { whole.jobs() % self.teams(means) } else { 0 };
            self.sliced(whole, rest, if rest == 0 { 1 } else { slices })
        })
    }

    fn sliced(self, whole: Schedule, tiles: usize, slices: usize) -> Cut {
        Cut { schedule: whole.sliced(tiles, slices, self.step), joined: false }
    }

    /// All tiles in clusters of at most so many `slices`, unless the device is full without them.
    fn joined(self, whole: Schedule, means: Means, slices: usize) -> Option<Cut> {
        let fits = slices <= means.cluster_blocks.min(GROUP)
            && whole.jobs() * slices <= GROUP * means.multiprocessors;
        (fits && self.resident > 1).then(|| {
            let Cut { schedule, .. } = self.sliced(whole, whole.jobs(), slices);
            Cut { schedule, joined: schedule.slices() > 1 }
        })
    }

    /// The cuts whose slices fill the multiprocessors some number of times, and whose sums have
    /// `room`. They slice the last tiles, or, where blocks hide each other's waits, all.
    fn summed(self, whole: Schedule, means: Means, room: usize) -> impl Iterator<Item = Cut> {
        let (teams, shared) = (self.teams(means), self.resident > 1);
        let all = (shared && whole.jobs() >= teams).then_some(whole.jobs());
        let most_fills = if shared { (room / (teams * self.area())).max(4) } else { 4 };
        let counts = all.into_iter().chain([whole.jobs() % teams]);
        counts.filter(move |&tiles| tiles > 0 && means.workspace).flat_map(move |tiles| {
            let fills = FILLS.into_iter().take_while(move |&fills| fills <= most_fills);
            fills.map(move |fills| self.sliced(whole, tiles, (fills * teams / tiles).max(1)))
        })
    }

    fn time(self, task: Task, means: Means, Cut { schedule, joined }: Cut) -> f64 {
        let ([m, n, k], size) = (task.shape.map(|len| len as f64), task.size as f64);
        let slices = schedule.sliced_tiles() * schedule.slices();
        let whole = schedule.jobs() - slices;
        let teams = if joined { means.in_clusters(schedule.slices()) } else { self.teams(means) };
        let computing = self.busiest(whole, task.shape[2], teams)
            + self.busiest(slices, schedule.slice_depth(), teams);

        let from_memory = |elements: f64| elements * size / means.all(MEMORY_BANDWIDTH);
        let moving = from_memory((m + n) * k + m * n * if task.ragged { self.ragged } else { 1.0 });
        // Each column of tiles reads all of A, and each row all of B.
        let [down, across] = [0, 1].map(|i| task.shape[i].div_ceil(self.tile[i]) as f64);
        let loading = (across * m + down * n) * k * size / means.all(CACHE_BANDWIDTH);

        let summing = match slices {
            0 => 0.0,
            _ if joined => JOINING,
            _ => SUMMING + from_memory(m * n * slices as f64 / (down * across)),
        };
        let scattered = if task.turned { m * n } else { 0.0 };
        let scattering = scattered / means.all(SCATTERING[usize::from(self.resident > 1)]);
        // The longest of the three hides most of the others.
        let powers = [computing, moving, loading].map(|time| (time * time) * (time * time));
        powers.iter().sum::<f64>().sqrt().sqrt() + summing + scattering
    }

    /// The time of the one among `teams` with the most of these jobs.
    fn busiest(self, jobs: usize, depth: usize, teams: usize) -> f64 {
        let own = jobs.div_ceil(teams);
        let [first, further] = self.rates.map(|rate| self.work(depth) / rate);
        let rounds = own.div_ceil(self.resident);
        rounds as f64 * (self.overhead + first) + (own - rounds) as f64 * further
    }

    /// The blocks or clusters that the device holds, with one block on each multiprocessor.
    fn teams(self, means: Means) -> usize {
        means.multiprocessors / self.cluster
    }

    fn area(self) -> usize {
        self.tile[0] * self.tile[1]
    }

    /// The thousands of multiply-adds in a job.
    fn work(self, depth: usize) -> f64 {
        self.area() as f64 * depth as f64 / 1e3
    }
}
