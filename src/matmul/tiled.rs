//! The one product that the public calls, LU and the solves all use.

use crate::{
    Real, Result,
    queue::{Queue, with_tier},
};
use cuda_std::Tier;
use ferrowarp_host::{Grid, MatrixView};
use ferrowarp_kernels::matmul::{TileShape, matmul};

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
        assert_eq!([a.rows(), a.columns(), b.columns()], [c.rows(), b.rows(), c.columns()]);
        if !c.is_row_major() {
            return self.gemm(alpha, b.t(), a.t(), beta, c.t());
        }
        let depth = if alpha == T::ZERO { 0 } else { a.columns() };
        let (a, b) = (a.split_columns(depth).0, b.split_rows(depth).0);
        let wanted =
            self.device.properties().multiprocessors * self.device.tuning().large_tile_fill;
        let (kernel, tiles) = with_tier!(self.device, H => {
            let large = match T::DOUBLE {
                true => (matmul::<T, H, 64, 64>(), tiles::<T, H, 64, 64>(c)),
                false => (matmul::<T, H, 64, 128>(), tiles::<T, H, 64, 128>(c)),
            };
            let small = (matmul::<T, H, 32, 16>(), tiles::<T, H, 32, 16>(c));
            if 100 * large.1 >= wanted { large } else { small }
        });
        // SAFETY: the shapes agree, and the grid covers the tiles.
        unsafe { self.launch(kernel, Grid::blocks(tiles), (alpha, a, b, beta, c)) }
    }
}

fn tiles<T: Real, H: Tier, const ROWS: usize, const HELD: usize>(c: MatrixView<T>) -> usize {
    let shape = TileShape::of::<T, H, ROWS, HELD>();
    c.rows().div_ceil(shape.rows) * c.columns().div_ceil(shape.columns)
}
