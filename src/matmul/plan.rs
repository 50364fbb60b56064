//! Choosing a kernel and a schedule, by an estimate of their time.

use super::product::Product;
use crate::{Device, Real, queue::with_tier};
use cuda_std::{Matrix, Tier};
use ferrowarp_host::{Grid, Kernel};
use ferrowarp_kernels::matmul::{
    Schedule, TileShape, VECTOR_REACH, VECTOR_THREADS,
    hopper::{CLUSTER, HALF_TILE, TILE, matmul_double},
    matmul,
};

/// The settings of matrix products.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProductTuning {
    /// The most bytes that a product spends on copies of its operands. A larger one goes in parts.
    pub workspace: usize,
    /// Takes this one of the kernels for the type and tier, whatever the shape. They count from 0,
    /// from the largest tile to the smallest, and round again.
    pub kernel: Option<usize>,
    /// Cuts the last tiles into this many slices along k, as far as the depth allows.
    pub slices: Option<usize>,
    /// Lets `f32` products on Hopper take two `f16` parts of each number in place of three `bf16`
    /// ones. They are faster but no longer exact anywhere, and an element's error is relative to
    /// the largest near it, so this is for work that refinement follows.
    pub rough: bool,
}

impl Default for ProductTuning {
    fn default() -> Self {
        Self { workspace: 1 << 30, kernel: None, slices: None, rough: false }
    }
}

/// The microseconds that the sum of slices adds at the least, and those that the split does.
const SUMMING: f64 = 5.0;
const PACKING: f64 = 8.0;
/// The bytes that a product moves in a microsecond, for each multiprocessor.
const BANDWIDTH: f64 = 16e3;
/// Of the times to compute and to move the data, the longer hides all but this share of the other.
const EXPOSED: f64 = 0.1;

/// How many times the slices of a product may fill the multiprocessors.
const FILLS: [usize; 7] = [1, 2, 3, 4, 6, 9, 12];

/// A kernel that reads its operands where they lie.
pub(super) type Direct<T> = Kernel<([T; 2], Matrix<T>, Matrix<T>, Matrix<T>, Schedule, Matrix<T>)>;

/// A kernel for `f32` or `f64`.
#[derive(Clone, Copy)]
pub(super) enum Method<T> {
    /// It takes a block for every job.
    Tiled(Direct<T>),
    /// The same, for `f32` on the `f64` tensor cores.
    Widened(Direct<T>),
    Double(Direct<f64>),
    Mapped,
    Split,
}

/// How fast a kernel is on one multiprocessor of an H100, fitted to timings of random shapes. On
/// other cards only the ratios matter.
#[derive(Clone, Copy)]
pub(super) struct Speed {
    tile: [usize; 2],
    /// The blocks that run side by side on a multiprocessor, and those that share a tile.
    resident: usize,
    cluster: usize,
    /// Multiply-adds in a nanosecond: of one block or cluster alone, and of each that joins it.
    rates: [f64; 2],
    /// The microseconds that a job takes to start and to end.
    overhead: f64,
}

const SPLIT: Speed =
    Speed { tile: [TILE; 2], resident: 1, cluster: 1, rates: [585.0; 2], overhead: 2.5 };
const ROUGH_SPLIT: Speed = Speed { rates: [1000.0; 2], ..SPLIT };
const MAPPED: Speed = Speed {
    tile: [CLUSTER * TILE, TILE],
    resident: 1,
    cluster: CLUSTER,
    rates: [244.0 * CLUSTER as f64; 2],
    overhead: 6.5,
};
pub(super) const HALF: Speed = Speed {
    tile: [HALF_TILE; 2],
    resident: 1,
    cluster: CLUSTER,
    rates: [3000.0 * CLUSTER as f64; 2],
    overhead: 2.0,
};

fn tiled<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    rates: [f64; 2],
    overhead: f64,
) -> (Method<T>, Speed) {
    let TileShape { rows, columns, resident, on_tensor_cores, .. } =
        TileShape::of::<T, H, ROWS, HELD>();
    let speed = Speed { tile: [rows, columns], resident, cluster: 1, rates, overhead };
    let method = if on_tensor_cores && !T::DOUBLE { Method::Widened } else { Method::Tiled };
    (method(matmul::<T, H, ROWS, HELD>()), speed)
}

fn double<T, const ROWS: usize>(rate: f64, overhead: f64) -> (Method<T>, Speed) {
    let speed =
        Speed { tile: [2 * ROWS, TILE], resident: 1, cluster: 1, rates: [rate; 2], overhead };
    (Method::Double(matmul_double::<ROWS>()), speed)
}

fn methods<T: Real, H: Tier>(rough: bool) -> Vec<(Method<T>, Speed)> {
    match (H::HOPPER, T::DOUBLE) {
        (true, true) => vec![
            (Method::Mapped, MAPPED),
            double::<T, 64>(236.0, 6.0),
            double::<T, 32>(215.0, 3.4),
            tiled::<T, H, 32, 32>([114.0, 210.0], 2.8),
            tiled::<T, H, 16, 8>([81.0, 106.0], 1.7),
        ],
        (true, false) => vec![
            (Method::Split, if rough { ROUGH_SPLIT } else { SPLIT }),
            tiled::<T, H, 64, 64>([118.0, 185.0], 4.0),
            tiled::<T, H, 32, 32>([103.0, 290.0], 3.4),
            tiled::<T, H, 64, 32>([109.0, 230.0], 3.0),
            tiled::<T, H, 32, 16>([77.0, 123.0], 2.6),
        ],
        (false, true) => vec![
            tiled::<T, H, 32, 32>([60.0, 100.0], 2.8),
            tiled::<T, H, 32, 16>([45.0, 70.0], 2.1),
        ],
        (false, false) => vec![
            tiled::<T, H, 64, 64>([125.0, 190.0], 3.9),
            tiled::<T, H, 32, 16>([65.0, 128.0], 2.1),
        ],
    }
}

/// What a product may use.
#[derive(Clone, Copy)]
pub(super) struct Means {
    pub multiprocessors: usize,
    /// Whether it may allocate memory.
    pub workspace: bool,
}

/// The fastest way to make `product`.
pub(super) fn plan<T: Real>(
    device: &Device,
    product: Product<T>,
    means: Means,
) -> (Method<T>, Schedule) {
    let (tuning, shape) = (&device.tuning().product, product.shape());
    let mut methods = with_tier!(device, H => methods::<T, H>(tuning.rough));
    methods.retain(|(method, _)| match method {
        Method::Split => means.workspace,
        Method::Widened(_) => device.properties().double_slowdown <= 2,
        Method::Mapped => product.can_be_mapped() && means.multiprocessors >= CLUSTER,
        _ => true,
    });
    if let Some(index) = tuning.kernel {
        methods = vec![methods[index % methods.len()]];
    }
    let mut best: Option<(f64, Method<T>, Schedule)> = None;
    // The smallest tiles come first. For a small product they end the search for slices at once.
    for (method, speed) in methods.into_iter().rev() {
        let before = if matches!(method, Method::Split) { packing_time(shape, means) } else { 0.0 };
        let limit = best.map_or(f64::INFINITY, |(time, ..)| time) - before;
        let (time, schedule) = speed.schedule::<T>(tuning, shape, means, limit);
        if time < limit {
            best = Some((before + time, method, schedule));
        }
    }
    best.map(|(_, method, schedule)| (method, schedule)).expect("there is always a plan")
}

/// The schedule of a matrix times a vector, where the matrix lies `by_rows` or by columns.
pub(super) fn plan_vector([rows, _, depth]: [usize; 3], by_rows: bool, means: Means) -> Schedule {
    let reaches = |len: usize| len.div_ceil(VECTOR_REACH).next_power_of_two().min(VECTOR_THREADS);
    // Along k go enough threads for whole sectors, and for all that the rows leave over.
    let wanted = if by_rows { reaches(depth / 8) } else { 0 };
    let along = wanted.max(reaches(depth).min(8)).max(VECTOR_THREADS / reaches(rows));
    let whole = Schedule::new([rows, 1, depth], [VECTOR_REACH * VECTOR_THREADS / along, 4]);
    let rounds = depth / (VECTOR_REACH * along);
    match means.workspace && rounds > 8 {
        true => whole
            .sliced(whole.jobs(), (8 * means.multiprocessors / whole.jobs()).clamp(1, rounds / 2)),
        false => whole,
    }
}

/// What the split costs besides its product. Some of what the packing writes stays in the cache.
fn packing_time([rows, columns, depth]: [usize; 3], means: Means) -> f64 {
    let width = rows.next_multiple_of(TILE) + columns.next_multiple_of(TILE);
    PACKING + 8.0 * width as f64 * depth as f64 / means.bandwidth()
}

impl Means {
    /// The grid of a persistent kernel whose tiles take a [`CLUSTER`] each.
    pub fn clusters(self, schedule: Schedule) -> Grid {
        Grid::blocks(schedule.jobs().min(self.multiprocessors / CLUSTER) * CLUSTER).cluster(CLUSTER)
    }

    fn bandwidth(self) -> f64 {
        BANDWIDTH * self.multiprocessors as f64
    }
}

impl Speed {
    /// The fastest schedule, for elements of type `T`, with its microseconds. Slices are tried only
    /// where they might take less than `limit`.
    pub fn schedule<T>(
        self,
        tuning: &ProductTuning,
        shape: [usize; 3],
        means: Means,
        limit: f64,
    ) -> (f64, Schedule) {
        let timed = |schedule| (self.time::<T>(schedule, shape, means), schedule);
        let whole = Schedule::new(shape, self.tile);
        let (mut best, rest) = (timed(whole), whole.jobs() % self.teams(means));
        if !means.workspace {
            return best;
        } else if let Some(slices) = tuning.slices {
            return timed(whole.sliced(rest, if rest == 0 { 1 } else { slices.max(1) }));
        }
        let work = self.work(shape[2]) * whole.jobs() as f64 / self.teams(means) as f64;
        if SUMMING + self.overhead + work / self.rates[1] < limit.min(best.0) {
            for sliced in self.slicings::<T>(whole, tuning, means).map(timed) {
                best = if sliced.0 < best.0 { sliced } else { best };
            }
        }
        best
    }

    /// The schedules whose slices fill the multiprocessors some number of times. Those are slices of
    /// the last tiles, or, where blocks hide each other's waits, of all.
    fn slicings<T>(
        self,
        whole: Schedule,
        tuning: &ProductTuning,
        means: Means,
    ) -> impl Iterator<Item = Schedule> {
        let (teams, shared) = (self.teams(means), self.resident > 1);
        let all = (shared && whole.jobs() >= teams).then_some(whole.jobs());
        let one_fill = teams * self.tile[0] * self.tile[1] * size_of::<T>();
        let most_fills = if shared { (tuning.workspace / one_fill).max(4) } else { 4 };
        let counts = all.into_iter().chain([whole.jobs() % teams]).filter(|&tiles| tiles > 0);
        counts.flat_map(move |tiles| {
            let fills = FILLS.into_iter().take_while(move |&fills| fills <= most_fills);
            fills.map(move |fills| whole.sliced(tiles, (fills * teams / tiles).max(1)))
        })
    }

    fn time<T>(self, schedule: Schedule, shape: [usize; 3], means: Means) -> f64 {
        let [m, n, k] = shape.map(|len| len as f64);
        let moving = |elements: f64| elements * size_of::<T>() as f64 / means.bandwidth();
        let slices = schedule.sliced_tiles() * schedule.slices();
        let whole = schedule.jobs() - slices;
        let (mut computing, mut summing) = (self.busiest(whole, shape[2], means), 0.0);
        if slices > 0 {
            computing += self.busiest(slices, schedule.slice_depth(), means);
            let tiles = whole + schedule.sliced_tiles();
            summing = SUMMING + moving(m * n * slices as f64 / tiles as f64);
        }
        // Small tiles make poorer use of the memory, and so does a small block with no neighbour.
        let lonely = self.resident > 1 && (1..=self.teams(means)).contains(&whole);
        let waste = 8.0 / (self.tile[0] + self.tile[1]) as f64 + if lonely { 0.4 } else { 0.0 };
        let loading = (1.0 + waste) * moving(m * k + k * n + m * n);
        computing.max(loading) + EXPOSED * computing.min(loading) + summing
    }

    /// The microseconds of the multiprocessor with the most of these jobs.
    fn busiest(self, jobs: usize, depth: usize, means: Means) -> f64 {
        let own = jobs.div_ceil(self.teams(means));
        let [first, further] = self.rates.map(|rate| self.work(depth) / rate);
        let rounds = own.div_ceil(self.resident);
        rounds as f64 * (self.overhead + first) + (own - rounds) as f64 * further
    }

    /// The blocks or clusters that the device holds, with one block on each multiprocessor.
    fn teams(self, means: Means) -> usize {
        means.multiprocessors / self.cluster
    }

    /// The thousands of multiply-adds in a job.
    fn work(self, depth: usize) -> f64 {
        (self.tile[0] * self.tile[1]) as f64 * depth as f64 / 1e3
    }
}
