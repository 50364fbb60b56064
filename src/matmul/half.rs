//! Products of `bf16` matrices.

use super::{
    estimate::{Cut, Means},
    launch::{clusters, lacks_memory},
    plan::HALF,
    product::Product,
};
use crate::{Level, Result, queue::Queue};
use cuda_std::hopper::{Bf16, Element, bulk::TensorMap};
use ferrowarp_host::{Buffer, Grid, MatrixView};
use ferrowarp_kernels::matmul::{CONVERT_TILE, convert, hopper::matmul_half};

/// A copy of a matrix, with aligned rows or columns as the original lies.
struct Copied<T> {
    buffer: Buffer<T>,
    shape: [usize; 2],
    turned: bool,
}

impl<T: Element> Copied<T> {
    fn pitch(columns: usize) -> usize {
        columns.next_multiple_of(if columns < 1024 { 8 } else { 64 })
    }

    fn matrix(&self) -> MatrixView<'_, T> {
        let [rows, columns] = self.shape;
        let matrix = self.buffer.as_slice().matrix(rows, columns, Self::pitch(columns));
        if self.turned { matrix.t() } else { matrix }
    }
}

/// The matrix or its transpose, whichever has the longer runs along its rows, and whether it is
/// the transpose.
fn by_rows<T: Element>(matrix: MatrixView<T>) -> (MatrixView<T>, bool) {
    let turned = matrix.rows() > 1 && (matrix.columns() == 1 || !matrix.is_row_major());
    (if turned { matrix.t() } else { matrix }, turned)
}

impl Queue<'_> {
    /// Makes the product, in parts where the copies that it needs are too large. It is never cut
    /// along k, since each part would round the sums.
    pub(super) fn multiply_half(self, product: Product<Bf16>) -> Result<()> {
        let Product { a, b, c, .. } = product;
        if c.is_empty() {
            return Ok(());
        }
        let on_tensor_cores =
            self.device.tier() == Level::Hopper && (1..1 << 31).contains(&a.columns());
        let len = |matrix: MatrixView<Bf16>| matrix.rows() * matrix.columns();
        let unmapped = [a, b].into_iter().filter(|&matrix| !by_rows(matrix).0.can_be_mapped());
        let bytes = match on_tensor_cores {
            true => unmapped.map(len).sum::<usize>() * size_of::<Bf16>(),
            false => (len(a) + len(b) + len(c)) * size_of::<f32>(),
        };
        let halves = product.halves(2);
        let too_large =
            bytes > self.device.tuning().product.workspace || c.rows().max(c.columns()) >= 1 << 31;
        if !too_large || halves.is_none() {
            let outcome = match on_tensor_cores {
                true => self.on_tensor_cores(product),
                false => self.widened(product),
            };
            if !lacks_memory(&outcome) || halves.is_none() {
                return outcome;
            }
        }
        halves.into_iter().flatten().try_for_each(|half| self.multiply_half(half))
    }

    fn on_tensor_cores(self, product: Product<Bf16>) -> Result<()> {
        let (a, a_turned, _a_copy) = self.mapped(product.a)?;
        let (b, b_turned, _b_copy) = self.mapped(product.b)?;
        let kernel = match [a_turned, b_turned] {
            [false, false] => matmul_half::<true, false>(),
            [false, true] => matmul_half::<true, true>(),
            [true, false] => matmul_half::<false, false>(),
            [true, true] => matmul_half::<false, true>(),
        };
        let multiprocessors = self.device.properties().multiprocessors;
        let attempt = |workspace| {
            let means = Means { multiprocessors, cluster_blocks: 1, workspace };
            let tuning = &self.device.tuning().product;
            let (_, Cut { schedule, .. }) = HALF.cut(product.task(), means, tuning, f64::INFINITY);
            self.in_slices(product, schedule, |partials| {
                let arguments = (product.factors, a, b, product.c, schedule, partials);
                // SAFETY: the shapes agree, the maps lie as the kernel says, and their matrices
                // outlive the launch.
                unsafe { self.launch(kernel, clusters(schedule, means), arguments) }
            })
        };
        let outcome = attempt(true);
        if lacks_memory(&outcome) { attempt(false) } else { outcome }
    }

    /// A tensor map of `matrix`, whether it is that of the transpose, and the copy that it
    /// describes if the matrix is not aligned.
    fn mapped(self, matrix: MatrixView<Bf16>) -> Result<(TensorMap, bool, Option<Copied<Bf16>>)> {
        let (lying, turned) = by_rows(matrix);
        let copy = (!lying.can_be_mapped()).then(|| self.copied(lying)).transpose()?;
        let map = self.stream.tensor_map(copy.as_ref().map_or(lying, Copied::matrix))?;
        Ok((map, turned, copy))
    }

    /// Multiplies copies in `f32`.
    fn widened(self, Product { factors: [alpha, beta], a, b, c }: Product<Bf16>) -> Result<()> {
        let (a, b, sums) = (self.copied::<f32>(a)?, self.copied(b)?, self.copied(c)?);
        self.gemm(alpha, a.matrix(), b.matrix(), beta, sums.matrix())?;
        self.convert(sums.matrix(), c)
    }

    fn copied<T: Element<Sum = f32>>(self, source: MatrixView<Bf16>) -> Result<Copied<T>> {
        let (lying, turned) = by_rows(source);
        let buffer = self.stream.allocate(lying.rows() * Copied::<T>::pitch(lying.columns()))?;
        let copy = Copied { buffer, shape: [lying.rows(), lying.columns()], turned };
        self.convert(source, copy.matrix())?;
        Ok(copy)
    }

    /// `target = source`.
    fn convert<S: Element<Sum = f32>, T: Element<Sum = f32>>(
        self,
        source: MatrixView<S>,
        target: MatrixView<T>,
    ) -> Result<()> {
        let (target, turned) = by_rows(target);
        let source = if turned { source.t() } else { source };
        let blocks =
            target.rows().div_ceil(CONVERT_TILE[0]) * target.columns().div_ceil(CONVERT_TILE[1]);
        // SAFETY: the shapes agree, and the grid covers them.
        unsafe { self.launch(convert::<S, T>(), Grid::blocks(blocks), (source, target)) }
    }
}
