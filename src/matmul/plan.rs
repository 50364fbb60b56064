//! Choosing a kernel and a schedule, by an estimate of their time.

use super::{
    estimate::{Cut, GROUP, Means, Speed, Task},
    product::Product,
};
use crate::{Device, Level, Real, queue::with_tier};
use cuda_std::{Matrix, Tier};
use ferrowarp_host::Kernel;
use ferrowarp_kernels::matmul::{
    Schedule, TileShape, VECTOR_REACH, VECTOR_THREADS,
    hopper::{CLUSTER, HALF_TILE, TILE, matmul_double},
    matmul, times_vector,
};
use std::{cell::RefCell, collections::HashMap};

/// The settings of matrix products.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProductTuning {
    /// The most bytes that a product spends on copies of its operands. A larger one goes in parts.
    pub workspace: usize,
    /// Takes this one of the kernels for the type and tier, whatever the shape. They count from 0,
    /// from the largest tile to the smallest, and round again.
    pub kernel: Option<usize>,
    /// Cuts tiles into this many slices along k, as far as the depth allows: all tiles where
    /// clusters can add up their slices, and else the last ones.
    pub slices: Option<usize>,
    /// The most slices that add up in a cluster. More take workspace and a second kernel.
    pub cluster_blocks: usize,
    /// Lets `f32` products on Hopper take two `f16` parts of each number in place of three `bf16`
    /// ones. They are faster but no longer exact anywhere, and an element's error is relative to
    /// the largest near it, so this is for work that refinement follows.
    pub rough: bool,
}

impl Default for ProductTuning {
    fn default() -> Self {
        Self { workspace: 1 << 30, kernel: None, slices: None, cluster_blocks: GROUP, rough: false }
    }
}

/// From this depth on, a product may be made as its transpose, so that it suits a kernel's tile.
const TURNING_DEPTH: usize = 128;

/// The most choices that a thread remembers.
const REMEMBERED: usize = 1024;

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

const SPLIT: Speed = Speed {
    tile: [TILE; 2],
    step: 32,
    resident: 1,
    cluster: 1,
    rates: [556.0; 2],
    overhead: 2.75,
    ragged: 1.18,
};
const ROUGH_SPLIT: Speed = Speed { rates: [1000.0; 2], ..SPLIT };
const MAPPED: Speed = Speed {
    tile: [CLUSTER * TILE, TILE],
    cluster: CLUSTER,
    rates: [245.0 * CLUSTER as f64; 2],
    overhead: 3.45,
    ..SPLIT
};
pub(super) const HALF: Speed = Speed {
    tile: [HALF_TILE; 2],
    step: 64,
    cluster: CLUSTER,
    rates: [3000.0 * CLUSTER as f64; 2],
    overhead: 2.0,
    ..SPLIT
};

fn tiled<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(
    rates: [f64; 2],
    overhead: f64,
    ragged: f64,
) -> (Method<T>, Speed) {
    let TileShape { rows, columns, resident, on_tensor_cores, .. } =
        TileShape::of::<T, H, ROWS, HELD>();
    let speed = Speed { tile: [rows, columns], resident, rates, overhead, ragged, ..SPLIT };
    let method = if on_tensor_cores && !T::DOUBLE { Method::Widened } else { Method::Tiled };
    (method(matmul::<T, H, ROWS, HELD>()), speed)
}

fn double<T, const ROWS: usize>(rate: f64, overhead: f64, ragged: f64) -> (Method<T>, Speed) {
    let speed = Speed { tile: [2 * ROWS, TILE], rates: [rate; 2], overhead, ragged, ..SPLIT };
    (Method::Double(matmul_double::<ROWS>()), speed)
}

/// The numbers are the last three fields of a [`Speed`].
fn methods<T: Real, H: Tier>(rough: bool) -> Vec<(Method<T>, Speed)> {
    match (H::HOPPER, T::DOUBLE) {
        (true, true) => vec![
            (Method::Mapped, MAPPED),
            double::<T, 64>(235.0, 3.6, 1.3),
            double::<T, 32>(244.0, 1.8, 1.18),
            tiled::<T, H, 32, 32>([138.0, 266.0], 2.4, 1.12),
            tiled::<T, H, 32, 16>([113.0, 243.0], 1.7, 1.44),
            tiled::<T, H, 16, 8>([99.0, 173.0], 1.3, 1.45),
        ],
        (true, false) => vec![
            (Method::Split, if rough { ROUGH_SPLIT } else { SPLIT }),
            tiled::<T, H, 64, 64>([128.0, 191.0], 2.6, 1.63),
            tiled::<T, H, 32, 32>([140.0, 276.0], 1.9, 1.66),
            tiled::<T, H, 64, 32>([130.0, 237.0], 2.05, 1.9),
            tiled::<T, H, 32, 16>([98.0, 137.0], 1.2, 2.24),
        ],
        (false, true) => vec![
            tiled::<T, H, 32, 32>([60.0, 100.0], 2.8, 1.12),
            tiled::<T, H, 32, 16>([45.0, 70.0], 2.1, 1.44),
        ],
        (false, false) => vec![
            tiled::<T, H, 64, 64>([125.0, 190.0], 3.9, 1.63),
            tiled::<T, H, 32, 16>([65.0, 128.0], 2.1, 2.24),
        ],
    }
}

/// A way to make a product.
pub(super) struct Plan<'a, T: Real> {
    /// The product, or its transpose.
    pub product: Product<'a, T>,
    pub method: Method<T>,
    pub cut: Cut,
}

/// All that a choice depends on.
#[derive(PartialEq, Eq, Hash)]
struct Question {
    task: Task,
    means: Means,
    tuning: ProductTuning,
    level: Level,
    /// Whether [`Method::Widened`] pays on this card, and whether the product suits tensor maps.
    widens: bool,
    maps: bool,
}

#[derive(Clone, Copy)]
struct Choice {
    /// The index of a method.
    method: usize,
    turned: bool,
    cut: Cut,
}

thread_local! {
    /// Choosing takes a good part of the time of a small product, and shapes tend to recur.
    static CHOSEN: RefCell<HashMap<Question, Choice>> = RefCell::default();
}

/// The fastest way to make `product`.
pub(super) fn plan<'a, T: Real>(
    device: &Device,
    product: Product<'a, T>,
    means: Means,
) -> Plan<'a, T> {
    match product.shape() {
        [_, 1, _] => return plan_vector(product, means),
        [1, ..] => return plan_vector(product.t(), means),
        _ => {}
    }
    let tuning = device.tuning().product.clone();
    let methods = with_tier!(device, H => methods::<T, H>(tuning.rough));
    let (widens, maps) = (device.properties().double_slowdown <= 2, product.can_be_mapped());
    let question =
        Question { task: product.task(), means, tuning, level: device.tier(), widens, maps };
    let Choice { method, turned, cut } = CHOSEN.with_borrow_mut(|chosen| {
        if chosen.len() >= REMEMBERED {
            chosen.clear();
        }
        *chosen.entry(question).or_insert_with_key(|question| question.choose(&methods))
    });
    Plan { product: if turned { product.t() } else { product }, method: methods[method].0, cut }
}

impl Question {
    fn choose<T: Real>(&self, methods: &[(Method<T>, Speed)]) -> Choice {
        let &Self { task, means, ref tuning, .. } = self;
        let mut allowed: Vec<_> = (0..methods.len())
            .filter(|&index| match methods[index].0 {
                Method::Split => means.workspace,
                Method::Widened(_) => self.widens,
                Method::Mapped => self.maps && means.multiprocessors >= CLUSTER,
                _ => true,
            })
            .collect();
        if let Some(index) = tuning.kernel {
            allowed = vec![allowed[index % allowed.len()]];
        }
        let mut best: Option<(f64, Choice)> = None;
        // The smallest tiles come first. For a small product they end the search for slices at once.
        for index in allowed.into_iter().rev() {
            let (method, speed) = methods[index];
            let before = if matches!(method, Method::Split) { task.packing(means) } else { 0.0 };
            let turns = speed.tile[0] != speed.tile[1]
                && !matches!(method, Method::Mapped)
                && task.shape[2] >= TURNING_DEPTH;
            for task in [task].into_iter().chain(turns.then(|| task.t())) {
                let limit = best.map_or(f64::INFINITY, |(time, _)| time) - before;
                let (time, cut) = speed.cut(task, means, tuning, limit);
                if time < limit {
                    best =
                        Some((before + time, Choice { method: index, turned: task.turned, cut }));
                }
            }
        }
        best.expect("there is always a plan").1
    }
}

/// The plan of a matrix times a single column.
fn plan_vector<T: Real>(product: Product<T>, means: Means) -> Plan<T> {
    let [rows, _, depth] = product.shape();
    let reaches = |len: usize| len.div_ceil(VECTOR_REACH).next_power_of_two().min(VECTOR_THREADS);
    // Along k go enough threads for whole sectors, and for all that the rows leave over.
    let wanted = if product.a.is_row_major() { reaches(depth / 8) } else { 0 };
    let along = wanted.max(reaches(depth).min(8)).max(VECTOR_THREADS / reaches(rows));
    let whole = Schedule::new([rows, 1, depth], [VECTOR_REACH * VECTOR_THREADS / along, 4]);
    let rounds = depth / (VECTOR_REACH * along);
    let slices = match means.workspace && rounds > 8 {
        true => (8 * means.multiprocessors / whole.jobs()).clamp(1, rounds / 2),
        false => 1,
    };
    let cut = Cut { schedule: whole.sliced(whole.jobs(), slices, 64), joined: false };
    Plan { product, method: Method::Tiled(times_vector::<T>()), cut }
}
