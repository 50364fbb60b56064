//! Passing over a matrix wherever it lies.

use super::{feed::Feed, side_by_side};
use crate::{Real, Result, queue::Queue, transfer};
use ferrowarp_host::{MatrixView, Priority, copying_threads};
use ndarray::{Array2, ArrayBase, Axis, Ix2, ViewRepr, s};

/// A matrix that a pass meets as bands of rows: one if it is on the device, and else many, each of
/// which travels while the one before is worked on.
#[derive(Clone, Copy)]
pub(crate) enum Anywhere<'a, T> {
    Device(MatrixView<'a, T>),
    /// An `ArrayView2`, spelled so that its lifetime can shrink.
    Host(ArrayBase<ViewRepr<&'a T>, Ix2, T>),
}

impl<'a, T: Real> Anywhere<'a, T> {
    pub fn on_device(self) -> Option<MatrixView<'a, T>> {
        match self {
            Self::Device(matrix) => Some(matrix),
            Self::Host(_) => None,
        }
    }

    pub fn rows(self) -> usize {
        match self {
            Self::Device(matrix) => matrix.rows(),
            Self::Host(matrix) => matrix.nrows(),
        }
    }

    pub fn t(self) -> Self {
        match self {
            Self::Device(matrix) => Self::Device(matrix.t()),
            Self::Host(matrix) => Self::Host(matrix.reversed_axes()),
        }
    }

    /// The same elements with the rows, and the columns, in reverse order.
    pub fn reversed(self) -> Self {
        match self {
            Self::Device(matrix) => Self::Device(matrix.upside_down().t().upside_down().t()),
            Self::Host(matrix) => Self::Host(matrix.slice_move(s![..;-1, ..;-1])),
        }
    }

    /// A copy on the host of the first `rows` x `columns` elements.
    pub fn download_corner(self, queue: Queue, rows: usize, columns: usize) -> Result<Array2<T>> {
        let mut corner = transfer::host_zeros(Ix2(rows, columns).into())?;
        match self {
            Self::Device(matrix) => {
                let height = queue.device.band_rows::<T>(rows, columns)?;
                for (i, target) in corner.axis_chunks_iter_mut(Axis(0), height).enumerate() {
                    let band = matrix.block(i * height, 0, target.nrows(), columns);
                    let band = queue.duplicate(band)?;
                    transfer::download(queue.stream, band.buffer().as_slice(), target)?;
                }
            }
            Self::Host(matrix) => {
                let height = rows.div_ceil(copying_threads(corner.len() * size_of::<T>())).max(1);
                let source = matrix.slice(s![..rows, ..columns]);
                let targets = corner.axis_chunks_iter_mut(Axis(0), height);
                side_by_side(
                    targets.zip(source.axis_chunks_iter(Axis(0), height)),
                    |(to, from)| {
                        transfer::assign(to, from);
                        Ok(())
                    },
                )?;
            }
        }
        Ok(corner)
    }

    /// Calls `visit(first row, band)` from the top down.
    pub fn bands(
        self,
        queue: Queue,
        visit: impl FnMut(usize, MatrixView<T>) -> Result<()>,
    ) -> Result<()> {
        self.bands_to(queue, |_| usize::MAX, visit)
    }

    /// Calls `visit(left, square)` from the top down, with each band of a square matrix up to its
    /// square on the diagonal. The band's first row is the number of columns in `left`.
    pub fn lower_bands(
        self,
        queue: Queue,
        mut visit: impl FnMut(MatrixView<T>, MatrixView<T>) -> Result<()>,
    ) -> Result<()> {
        let visit = |first, band: MatrixView<T>| {
            let (left, square) = band.split_columns(first);
            visit(left, square)
        };
        self.bands_to(queue, |end| end, visit)
    }

    /// A band from the host that ends before row r has at most `columns(r)` columns.
    fn bands_to(
        self,
        queue: Queue,
        columns: fn(usize) -> usize,
        mut visit: impl FnMut(usize, MatrixView<T>) -> Result<()>,
    ) -> Result<()> {
        let matrix = match self {
            Self::Device(matrix) => return visit(0, matrix),
            Self::Host(matrix) => matrix,
        };
        let (context, (m, n)) = (queue.device.context(), matrix.dim());
        let height = queue.device.band_rows::<T>(m, n)?;
        let mut feed = Feed::new(&context.new_stream(Priority::High)?, height * n)?;
        (0..m).step_by(height).try_for_each(|first| {
            let end = m.min(first + height);
            visit(first, feed.receive(matrix.slice(s![first..end, ..columns(end).min(n)]))?)
        })
    }
}
