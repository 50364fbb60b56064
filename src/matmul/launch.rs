//! The one product that the public calls, LU and the solves all use.

use super::{
    estimate::{Cut, Means},
    plan::{Direct, Method, Plan, plan},
    product::Product,
};
use crate::{
    Error, Level, Real, Result,
    queue::{Queue, with_tier},
};
use cuda_std::hopper::{Bf16, Element, F16, Half};
use ferrowarp_host::{self as host, Grid, MatrixView};
use ferrowarp_kernels::matmul::{
    Schedule,
    hopper::{CLUSTER, matmul_mapped, matmul_refused, matmul_split, pack, packed_len, pieces},
    sum_slices, summing_threads,
};

/// Whether a call failed for want of memory. It has then changed nothing.
pub(super) fn lacks_memory(outcome: &Result<()>) -> bool {
    matches!(outcome, Err(Error::Device(error)) if error.is_lack_of_memory())
}

/// The grid of a persistent kernel whose tiles take a [`CLUSTER`] each.
pub(super) fn clusters(schedule: Schedule, means: Means) -> Grid {
    Grid::blocks(schedule.jobs().min(means.multiprocessors / CLUSTER) * CLUSTER).cluster(CLUSTER)
}

// SAFETY, for this impl: a product's shapes agree, and each schedule is for its kernel's tile.
impl Queue<'_> {
    /// `c = alpha * a * b + beta * c`.
    pub fn gemm<T: Real>(
        self,
        alpha: T,
        a: MatrixView<T>,
        b: MatrixView<T>,
        beta: T,
        c: MatrixView<T>,
    ) -> Result<()> {
        self.gemm_within(self.device.properties().multiprocessors, alpha, a, b, beta, c)
    }

    /// [`Queue::gemm`], holding at most this many multiprocessors for longer than one tile takes.
    pub fn gemm_within<T: Real>(
        self,
        multiprocessors: usize,
        alpha: T,
        a: MatrixView<T>,
        b: MatrixView<T>,
        beta: T,
        c: MatrixView<T>,
    ) -> Result<()> {
        let (device, tuning) = (self.device.properties(), &self.device.tuning().product);
        // Beside other work, a cluster might wait long for multiprocessors that lie together.
        let alone = multiprocessors == device.multiprocessors;
        let joins = alone && self.device.tier() == Level::Hopper;
        let cluster_blocks =
            if joins { device.cluster_blocks.min(tuning.cluster_blocks) } else { 1 };
        let means =
            Means { multiprocessors: multiprocessors.max(1), cluster_blocks, workspace: true };
        self.multiply(Product::new([alpha, beta], [a, b, c]), means)?;
        self.advance(a.rows(), a.columns(), b.columns())
    }

    fn multiply<T: Real>(self, product: Product<T>, means: Means) -> Result<()> {
        if product.c.is_empty() {
            return Ok(());
        }
        if product.shape()[2] >= 1 << 31 {
            return product
                .halves(3)
                .into_iter()
                .flatten()
                .try_for_each(|half| self.multiply(half, means));
        }
        let plan = plan(self.device, product, means);
        let tuning = &self.device.tuning().product;
        let packed_len = if tuning.rough { packed_len::<F16> } else { packed_len::<Bf16> };
        if matches!(plan.method, Method::Split)
            && packed_len(all_pieces(product.shape())) * size_of::<Bf16>() > tuning.workspace
            && let Some(halves) = product.halves(3)
        {
            return halves.into_iter().try_for_each(|half| self.multiply(half, means));
        }
        let outcome = self.carry_out(plan, means);
        match outcome {
            Err(Error::Device(host::Error::TooManyBlocks { .. })) if means.cluster_blocks > 1 => {
                self.multiply(product, Means { cluster_blocks: 1, ..means })
            }
            _ if means.workspace && lacks_memory(&outcome) => {
                self.multiply(product, Means { workspace: false, ..means })
            }
            _ => outcome,
        }
    }

    fn carry_out<T: Real>(self, plan: Plan<T>, means: Means) -> Result<()> {
        let Plan { product, method, cut: Cut { schedule, joined } } = plan;
        if let (true, Method::Tiled(kernel) | Method::Widened(kernel)) = (joined, method) {
            let grid = Grid::blocks_3d([schedule.slices(), schedule.sliced_tiles(), 1]);
            return self.direct(kernel, grid.cluster(schedule.slices()), product, schedule, None);
        }
        let blocks = schedule.jobs().min(means.multiprocessors);
        self.in_slices(product, schedule, |partials| match method {
            Method::Tiled(kernel) | Method::Widened(kernel) => {
                self.direct(kernel, Grid::blocks(schedule.jobs()), product, schedule, partials)
            }
            Method::Double(kernel) => self.direct(
                kernel,
                Grid::blocks(blocks),
                product.cast(),
                schedule,
                partials.map(MatrixView::cast),
            ),
            Method::Mapped => self.by_maps(
                clusters(schedule, means),
                product.cast(),
                schedule,
                partials.map(MatrixView::cast),
            ),
            Method::Split => {
                let rough = self.device.tuning().product.rough;
                let split = if rough { Self::split::<F16, 6> } else { Self::split::<Bf16, 4> };
                split(self, blocks, product.cast(), schedule, partials.map(MatrixView::cast))
            }
        })
    }

    /// Runs `multiply` with room for the schedule's partial sums, if it has any, and adds them up.
    pub(super) fn in_slices<T: Element>(
        self,
        Product { factors, c, .. }: Product<T>,
        schedule: Schedule,
        multiply: impl FnOnce(Option<MatrixView<T::Sum>>) -> Result<()>,
    ) -> Result<()> {
        let [rows, columns] = schedule.partials();
        if rows == 0 {
            return multiply(None);
        }
        let buffer = self.stream.allocate(rows * columns)?;
        let partials = buffer.as_slice().matrix(rows, columns, columns);
        multiply(Some(partials))?;
        let grid = Grid::cover(summing_threads::<T::Sum>(schedule));
        let kernel = with_tier!(self.device, H => sum_slices::<T, H>());
        unsafe { self.launch(kernel, grid, (factors, c, schedule, partials)) }
    }

    fn direct<T: Real>(
        self,
        kernel: Direct<T>,
        grid: Grid,
        Product { factors, a, b, c }: Product<T>,
        schedule: Schedule,
        partials: Option<MatrixView<T>>,
    ) -> Result<()> {
        unsafe { self.launch(kernel, grid, (factors, a, b, c, schedule, partials)) }
    }

    fn by_maps(
        self,
        grid: Grid,
        Product { factors, a, b, c }: Product<f64>,
        schedule: Schedule,
        partials: Option<MatrixView<f64>>,
    ) -> Result<()> {
        let (a, b) = (self.stream.tensor_map(a)?, self.stream.tensor_map(b)?);
        unsafe { self.launch(matmul_mapped(), grid, (factors, a, b, c, schedule, partials)) }
    }

    /// Queues the split kernel, and for exact parts its stand-in. The packing decides which works.
    fn split<T: Half, const STAGES: usize>(
        self,
        blocks: usize,
        product: Product<f32>,
        schedule: Schedule,
        partials: Option<MatrixView<f32>>,
    ) -> Result<()> {
        let (Product { factors, a, b, c }, pieces) = (product, all_pieces(product.shape()));
        let packed = self.stream.allocate(packed_len::<T>(pieces))?;
        let packed = packed.as_slice();
        unsafe {
            self.launch(pack::<T>(), Grid::blocks(pieces), (a, b, packed))?;
            let arguments = (factors, packed, a.columns(), c, schedule, partials);
            self.launch(matmul_split::<T, STAGES>(), Grid::blocks(blocks), arguments)?;
            if T::BRAIN {
                let arguments = (factors, a, b, c, schedule, partials, packed.cast());
                self.launch(matmul_refused(), Grid::blocks(2 * blocks), arguments)?;
            }
        }
        Ok(())
    }
}

fn all_pieces([rows, columns, depth]: [usize; 3]) -> usize {
    pieces(rows, depth) + pieces(columns, depth)
}
