//! The one product that the public calls, LU and the solves all use.

use super::{
    plan::{Means, Method, Tiled, plan, plan_vector, stand_in},
    product::Product,
};
use crate::{Error, Real, Result, queue::Queue};
use cuda_std::hopper::{Bf16, Element};
use ferrowarp_host::{Grid, MatrixView, Slice};
use ferrowarp_kernels::matmul::{
    Schedule,
    hopper::{matmul_double, matmul_split, pack, packed_len, packing_blocks},
    sum_slices, summing_threads, times_vector,
};

/// Whether a call failed for want of memory. It has then changed nothing.
pub(super) fn lacks_memory(outcome: &Result<()>) -> bool {
    matches!(outcome, Err(Error::Device(error)) if error.is_lack_of_memory())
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
        let means = Means { multiprocessors: multiprocessors.max(1), workspace: true };
        self.multiply(Product::new([alpha, beta], [a, b, c]), means)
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
        let product = if product.c.rows() == 1 { product.t() } else { product };
        let (method, schedule) = match product.c.columns() {
            1 => (Method::Vector, plan_vector(product.shape(), product.a.is_row_major(), means)),
            _ => plan::<T>(self.device, product.shape(), means),
        };
        if matches!(method, Method::Split)
            && packed_elements(product.shape()) * size_of::<Bf16>()
                > self.device.tuning().product.workspace
            && let Some(halves) = product.halves(3)
        {
            return halves.into_iter().try_for_each(|half| self.multiply(half, means));
        }
        let blocks = schedule.jobs().min(means.multiprocessors);
        let outcome = self.in_slices(product, schedule, |partials| match method {
            Method::Tiled(kernel) => {
                self.tiled(kernel, schedule.jobs(), product, schedule, partials, None)
            }
            Method::Vector => {
                let Product { factors, a, b, c } = product;
                let arguments = (factors, a, b, c, schedule, partials);
                unsafe {
                    self.launch(times_vector::<T>(), Grid::blocks(schedule.jobs()), arguments)
                }
            }
            Method::Double => {
                let Product { factors, a, b, c } = product.cast();
                let arguments = (factors, a, b, c, schedule, partials.map(MatrixView::cast));
                unsafe { self.launch(matmul_double(), Grid::blocks(blocks), arguments) }
            }
            Method::Split => {
                self.split(blocks, product.cast(), schedule, partials.map(MatrixView::cast))
            }
        });
        match means.workspace && lacks_memory(&outcome) {
            true => self.multiply(product, Means { workspace: false, ..means }),
            false => outcome,
        }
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
        unsafe { self.launch(sum_slices::<T>(), grid, (factors, c, schedule, partials)) }
    }

    fn tiled<T: Real>(
        self,
        kernel: Tiled<T>,
        blocks: usize,
        Product { factors, a, b, c }: Product<T>,
        schedule: Schedule,
        partials: Option<MatrixView<T>>,
        wanted: Option<Slice<u32>>,
    ) -> Result<()> {
        let arguments = (factors, a, b, c, schedule, partials, wanted);
        unsafe { self.launch(kernel, Grid::blocks(blocks), arguments) }
    }

    /// Queues both the split kernel and its stand-in. The packing decides which of them works.
    fn split(
        self,
        blocks: usize,
        product: Product<f32>,
        schedule: Schedule,
        partials: Option<MatrixView<f32>>,
    ) -> Result<()> {
        let (Product { factors, a, b, c }, [rows, columns, depth]) = (product, product.shape());
        let refused = self.stream.zeros::<u32>(1)?;
        let packed = self.stream.allocate(packed_elements(product.shape()))?;
        let (packed, refused) = (packed.as_slice(), refused.as_slice());
        let pieces = Grid::blocks(packing_blocks(rows, depth) + packing_blocks(columns, depth));
        unsafe {
            self.launch(pack(), pieces, (a, b, packed, refused))?;
            let arguments = (factors, packed, depth, c, schedule, partials, refused);
            self.launch(matmul_split(), Grid::blocks(blocks), arguments)?;
        }
        self.tiled(stand_in(), 2 * blocks, product, schedule, partials, Some(refused))
    }
}

fn packed_elements([rows, columns, depth]: [usize; 3]) -> usize {
    packed_len(rows, depth) + packed_len(columns, depth)
}
