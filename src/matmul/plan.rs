//! Choosing a kernel and a schedule, by an estimate of their time.

use crate::{Device, Real, queue::with_tier};
use cuda_std::{Global, Hopper, Matrix, Tier};
use ferrowarp_host::Kernel;
use ferrowarp_kernels::matmul::{
    Schedule, TileShape, VECTOR_REACH, VECTOR_THREADS,
    hopper::{HALF_CLUSTER, HALF_TILE, TILE},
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
}

impl Default for ProductTuning {
    fn default() -> Self {
        Self { workspace: 1 << 30, kernel: None, slices: None }
    }
}

/// The microseconds that one more launch adds.
const LAUNCH: f64 = 3.0;
/// The bytes that device memory moves in a microsecond, for each multiprocessor.
const BANDWIDTH: f64 = 20e3;

/// The tiled kernel, in any of its sizes.
pub(super) type Tiled<T> =
    Kernel<([T; 2], Matrix<T>, Matrix<T>, Matrix<T>, Schedule, Matrix<T>, Global<u32>)>;

/// A kernel for `f32` or `f64`.
#[derive(Clone, Copy)]
pub(super) enum Method<T> {
    Tiled(Tiled<T>),
    Double,
    Split,
    Vector,
}

/// How fast a kernel is on one multiprocessor of an H100. On other cards only the ratios matter.
#[derive(Clone, Copy)]
pub(super) struct Speed {
    tile: [usize; 2],
    /// The blocks that run side by side.
    resident: usize,
    /// Multiply-adds in a nanosecond: of one block alone, and of all together.
    rates: [f64; 2],
    /// The microseconds that a job takes to start and to end.
    overhead: f64,
}

const DOUBLE: Speed = Speed { tile: [TILE; 2], resident: 1, rates: [240.0; 2], overhead: 3.0 };
const SPLIT: Speed = Speed { tile: [TILE; 2], resident: 1, rates: [480.0; 2], overhead: 2.0 };
pub(super) const HALF: Speed = Speed {
    tile: [HALF_TILE; 2],
    resident: 1,
    rates: [3000.0 * HALF_CLUSTER as f64; 2],
    overhead: 2.0,
};

fn tiled<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    rates: [f64; 2],
    overhead: f64,
) -> (Method<T>, Speed) {
    let TileShape { rows, columns, resident, .. } = TileShape::of::<T, H, ROWS, HELD>();
    let speed = Speed { tile: [rows, columns], resident, rates, overhead };
    (Method::Tiled(matmul::<T, H, ROWS, HELD>()), speed)
}

/// The tiled kernel that stands in for the split one. It has the same tile.
pub(super) fn stand_in() -> Tiled<f32> {
    matmul::<f32, Hopper, 64, 128>()
}

fn methods<T: Real, H: Tier>() -> Vec<(Method<T>, Speed)> {
    match (H::HOPPER, T::DOUBLE) {
        (true, true) => vec![
            (Method::Double, DOUBLE),
            tiled::<T, H, 64, 64>([160.0, 200.0], 3.0),
            tiled::<T, H, 64, 32>([130.0, 180.0], 2.0),
            tiled::<T, H, 32, 32>([130.0, 190.0], 2.0),
            tiled::<T, H, 16, 32>([130.0, 180.0], 2.0),
            tiled::<T, H, 32, 16>([80.0, 118.0], 1.5),
            tiled::<T, H, 16, 8>([80.0, 120.0], 1.5),
        ],
        (true, false) => vec![
            (Method::Split, SPLIT),
            tiled::<T, H, 64, 128>([100.0, 138.0], 4.0),
            tiled::<T, H, 64, 64>([100.0, 148.0], 3.0),
            tiled::<T, H, 64, 32>([85.0, 148.0], 2.0),
            tiled::<T, H, 32, 32>([85.0, 150.0], 2.0),
            tiled::<T, H, 16, 32>([70.0, 106.0], 2.0),
            tiled::<T, H, 32, 16>([75.0, 139.0], 1.5),
            tiled::<T, H, 16, 8>([50.0, 90.0], 1.5),
        ],
        (false, true) => vec![
            tiled::<T, H, 64, 64>([60.0, 100.0], 3.0),
            tiled::<T, H, 32, 16>([40.0, 70.0], 1.5),
        ],
        (false, false) => vec![
            tiled::<T, H, 64, 128>([110.0, 150.0], 4.0),
            tiled::<T, H, 64, 64>([70.0, 141.0], 3.0),
            tiled::<T, H, 32, 16>([40.0, 114.0], 1.5),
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

/// The fastest way to make a product of this shape.
pub(super) fn plan<T: Real>(
    device: &Device,
    shape: [usize; 3],
    means: Means,
) -> (Method<T>, Schedule) {
    let tuning = &device.tuning().product;
    let mut methods = with_tier!(device, H => methods::<T, H>());
    methods.retain(|(method, _)| means.workspace || !matches!(method, Method::Split));
    if let Some(index) = tuning.kernel {
        methods = vec![methods[index % methods.len()]];
    }
    let plans = methods.into_iter().map(|(method, speed)| {
        let (time, schedule) = speed.schedule::<T>(tuning, shape, means);
        let before = if matches!(method, Method::Split) { packing_time(shape, means) } else { 0.0 };
        (before + time, (method, schedule))
    });
    fastest(plans).1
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

/// What the split costs besides its product: each element is read once and written as three halves.
fn packing_time([rows, columns, depth]: [usize; 3], means: Means) -> f64 {
    let width = rows.next_multiple_of(TILE) + columns.next_multiple_of(TILE);
    4.0 * LAUNCH + 10.0 * (width * depth) as f64 / means.bandwidth()
}

fn fastest<P>(plans: impl Iterator<Item = (f64, P)>) -> (f64, P) {
    plans.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is always a plan")
}

impl Means {
    fn bandwidth(self) -> f64 {
        BANDWIDTH * self.multiprocessors as f64
    }
}

impl Speed {
    /// The fastest schedule, for sums of type `T`, with its microseconds.
    pub fn schedule<T>(
        self,
        tuning: &ProductTuning,
        shape: [usize; 3],
        means: Means,
    ) -> (f64, Schedule) {
        let whole = Schedule::new(shape, self.tile);
        let rest = whole.jobs() % means.multiprocessors;
        // The slices of the last tiles fill the multiprocessors some number of times.
        let fills = 0..=if means.workspace && rest > 0 { 4 } else { 0 };
        let slices = |fills: usize| match tuning.slices {
            Some(slices) if means.workspace => slices,
            _ => fills * means.multiprocessors / rest.max(1),
        };
        let schedules = fills.map(|fills| whole.sliced(rest, slices(fills).max(1)));
        fastest(schedules.map(|schedule| (self.time::<T>(schedule, shape[2], means), schedule)))
    }

    fn time<T>(self, schedule: Schedule, depth: usize, means: Means) -> f64 {
        let slices = schedule.sliced_tiles() * schedule.slices();
        let whole = self.busiest(schedule.jobs() - slices, depth, means);
        if slices == 0 {
            return whole;
        }
        let [rows, columns] = schedule.partials();
        let summing = LAUNCH + (rows * columns * size_of::<T>()) as f64 / means.bandwidth();
        whole + self.busiest(slices, schedule.slice_depth(), means) + summing
    }

    /// The microseconds of the multiprocessor with the most of these jobs.
    fn busiest(self, jobs: usize, depth: usize, means: Means) -> f64 {
        let own = jobs.div_ceil(means.multiprocessors);
        let work = (self.tile[0] * self.tile[1]) as f64 * depth as f64 / 1e3;
        let [alone, together] = self.rates.map(|rate| work / rate);
        let round = |blocks: usize| match blocks {
            0 => 0.0,
            _ => self.overhead + alone.max(blocks as f64 * together),
        };
        (own / self.resident) as f64 * round(self.resident) + round(own % self.resident)
    }
}
