//! The LU factorisations of a batch.

use super::{
    Status, own,
    parts::Extent,
    plan::{self, Small},
    squares,
};
use crate::{
    Device, DeviceArray, Level, Operand, Real, Result,
    queue::{Queue, with_tier},
};
use cuda_std::{Hopper, Portable};
use ferrowarp_host::{Buffer, Grid, Priority, Slice};
use ferrowarp_kernels::batched::{
    self as kernels, Part,
    large::{self, factor_large},
    least::{self, factor_least},
    small::{NARROW_PANEL, PANEL, TINY, factor_small},
};
use ndarray::{Array2, Dimension, Ix3};

/// The most single-matrix factorisations that run side by side.
const STREAMS: usize = 8;

/// `PA = LU` for each matrix of a batch, on the device that made it.
pub struct BatchLu<T> {
    device: Device,
    count: usize,
    n: usize,
    /// Each member is a square of this side, with its packed factors at the top left.
    side: usize,
    factors: Buffer<T>,
    pivots: Pivots,
}

/// Beside a small matrix, pivots of a whole word would be a good part of the traffic.
enum Pivots {
    Bytes(Buffer<u8>),
    Words(Buffer<u32>),
}

impl Device {
    /// Factors each of the square matrices `a[k]`, singular or not, with partial pivoting. It does
    /// not wait for the device.
    ///
    /// ```
    /// # use ferrowarp::{Device, Status, ndarray::array};
    /// let a = array![[[1.0, 3.0], [2.0, 4.0]], [[1.0, 1.0], [1.0, 1.0]]];
    /// let lu = Device::auto()?.lu_batch(&a)?;
    /// assert_eq!(lu.permutations()?, array![[1, 0], [0, 1]]);
    /// assert_eq!(lu.l()?.download()?[[0, 1, 0]], 0.5);
    /// assert_eq!(lu.statuses()?, [Status::Solved, Status::Singular]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn lu_batch<T: Real, A: Operand<T, Ix3> + ?Sized>(&self, a: &A) -> Result<BatchLu<T>> {
        let (count, n) = squares("lu", a.dimension())?;
        self.admit_batch(count, n, 0)?;
        let extent = Extent { count, elements: 2 * n * n };
        let whole = || self.factor_members(&*a.on(self)?);
        self.whole_or_in_parts(extent.need::<T>([A::ON_HOST; 2]), whole, || {
            let a = a.on_host()?;
            let (factors, pivots) = self.by_runs(extent, a.raw_dim(), |run| {
                let lu = run.device.factor_members(&run.upload(&a)?)?;
                Ok((lu.packed()?, lu.download_pivots()?))
            })?;
            let factors = self.upload(&factors)?.into_buffer();
            let pivots = Pivots::Words(self.queue().stream.upload(&pivots)?);
            Ok(BatchLu { device: self.clone(), count, n, side: n, factors, pivots })
        })
    }

    fn factor_members<T: Real>(&self, a: &DeviceArray<T, Ix3>) -> Result<BatchLu<T>> {
        let (queue, count, n) = (self.queue(), a.shape()[0], a.shape()[1]);
        let small = Small::new::<T>(self, count, n, 0);
        let side = if small.is_some() { n } else { plan::large_side(n) };
        let factors = queue.stream.allocate((side * side).saturating_mul(count))?;
        let (a, packed) = (a.buffer().as_slice(), factors.as_slice());
        let pivots = match small {
            Some(small) => Pivots::Bytes(queue.factor_small(small, n, a, packed)?),
            None => {
                let pivots = queue.stream.allocate(count * n)?;
                queue.factor_large(n, Some(a), packed, pivots.as_slice())?;
                Pivots::Words(pivots)
            }
        };
        Ok(BatchLu { device: self.clone(), count, n, side, factors, pivots })
    }

    pub(super) fn admit_batch(&self, count: usize, n: usize, sides: usize) -> Result<()> {
        let (n, sides) = (n as f64, sides as f64);
        // A step costs each row as much as many products do.
        self.admit(count as f64 * n * n * (n / 3.0 + sides + 50.0))
    }
}

impl Queue<'_> {
    /// Factors the members of `a` into `factors`, and returns their pivots.
    fn factor_small<T: Real>(
        self,
        Small { width, side, lanes, grid, .. }: Small,
        n: usize,
        a: Slice<T>,
        factors: Slice<T>,
    ) -> Result<Buffer<u8>> {
        let count = a.len() / n.max(1).pow(2);
        let mut pivots = self.stream.allocate(count * n)?;
        if count == 0 {
            return Ok(pivots);
        }
        if n <= least::ORDER {
            let grid = Grid::cover(a.len().div_ceil(least::SHARE));
            // SAFETY: the grid covers `a`, and the outputs are new.
            unsafe { self.launch(factor_least::<T>(), grid, (n as u32, a, factors, &mut pivots))? };
            return Ok(pivots);
        }
        let kernel = match (self.device.tier(), side) {
            (_, TINY) => factor_small::<T, Hopper, NARROW_PANEL, TINY>(),
            (_, 12) => factor_small::<T, Hopper, NARROW_PANEL, 12>(),
            (_, 20) => factor_small::<T, Hopper, NARROW_PANEL, 20>(),
            _ if width == NARROW_PANEL => factor_small::<T, Hopper, NARROW_PANEL, 0>(),
            (Level::Hopper, 8) => factor_small::<T, Hopper, PANEL, 8>(),
            (Level::Hopper, 16) => factor_small::<T, Hopper, PANEL, 16>(),
            (Level::Hopper, 32) => factor_small::<T, Hopper, PANEL, 32>(),
            _ => with_tier!(self.device, H => factor_small::<T, H, PANEL, 0>()),
        };
        // SAFETY: the plan meets the kernel's needs, and the outputs are new.
        unsafe { self.launch(kernel, grid, (n as u32, lanes, count, a, factors, &mut pivots))? };
        Ok(pivots)
    }

    /// Factors the members of `a`, or without it those of the padded `factors`, into `factors`.
    pub(super) fn factor_large<T: Real>(
        self,
        n: usize,
        a: Option<Slice<T>>,
        factors: Slice<T>,
        pivots: Slice<u32>,
    ) -> Result<()> {
        let (count, side) = (pivots.len() / n, plan::large_side(n));
        let Some(strip) = plan::strip::<T>(self.device, count, n) else {
            return self.factor_side_by_side(n, a, factors, pivots);
        };
        let kernel = match (self.device.tier(), strip) {
            (Level::Portable, _) => factor_large::<T, Portable, 8>(),
            (Level::Hopper, 16) => factor_large::<T, Hopper, 8>(),
            (Level::Hopper, _) => factor_large::<T, Hopper, 16>(),
        };
        let grid =
            plan::block_each(count, n).shared_bytes(large::factor_bytes::<T>(n as u32, strip));
        let (given, a) = a.map_or((side, factors), |a| (n, a));
        // SAFETY: the plan meets the kernel's needs.
        unsafe { self.launch(kernel, grid, (n as u32, given as u32, a, factors, pivots)) }
    }

    /// As [`Queue::factor_large`], by the single-matrix code on several streams.
    fn factor_side_by_side<T: Real>(
        self,
        n: usize,
        a: Option<Slice<T>>,
        factors: Slice<T>,
        pivots: Slice<u32>,
    ) -> Result<()> {
        let (count, side) = (pivots.len() / n, plan::large_side(n));
        if let Some(a) = a {
            for index in 0..count {
                let padded = own(factors, side * side, index).matrix(side, side, side);
                self.copy(own(a, n * n, index).matrix(n, n, n), padded)?;
            }
        }
        let streams = (0..count.min(STREAMS)).map(|_| {
            let stream = self.device.context().new_stream(Priority::High)?;
            stream.follow(self.stream).map(|()| stream)
        });
        let streams = streams.collect::<Result<Vec<_>, _>>()?;
        let result = (0..count).zip(streams.iter().cycle()).try_for_each(|(index, stream)| {
            let factors =
                own(factors, side * side, index).matrix(n, n.next_multiple_of(T::CHUNK), side);
            // SAFETY: each stream keeps to its members, between its two meetings with the main one.
            let (factors, pivots) =
                unsafe { (factors.unordered(), own(pivots, n, index).unordered()) };
            Queue { stream, ..self }.factor(factors, pivots)
        });
        streams.iter().try_for_each(|stream| self.stream.follow(stream))?;
        result
    }
}

impl<T: Real> BatchLu<T> {
    /// The number of matrices, and the rows and columns of each.
    pub fn dim(&self) -> (usize, usize, usize) {
        (self.count, self.n, self.n)
    }

    /// Each L, with ones on its diagonal.
    pub fn l(&self) -> Result<DeviceArray<T, Ix3>> {
        self.unpack(Part::LOWER, self.n)
    }

    /// Each U.
    pub fn u(&self) -> Result<DeviceArray<T, Ix3>> {
        self.unpack(Part::UPPER, self.n)
    }

    /// Each L below the diagonal, and its U on and above it.
    pub fn packed(&self) -> Result<DeviceArray<T, Ix3>> {
        self.unpack(Part::PACKED, self.n)
    }

    /// Step `i` of member `k` swapped its row `i` with its row `pivots[[k, i]]`.
    pub fn pivots(&self) -> Result<Array2<usize>> {
        let pivots = self.download_pivots()?.into_iter().map(|row| row as usize).collect();
        Ok(Array2::from_shape_vec((self.count, self.n), pivots).expect("each step has a pivot"))
    }

    /// Row `i` of member `k`'s `LU` is its row `permutations[[k, i]]`.
    pub fn permutations(&self) -> Result<Array2<usize>> {
        let mut orders = Array2::from_shape_fn((self.count, self.n), |(_, i)| i);
        for ((k, step), &row) in self.pivots()?.indexed_iter() {
            orders.swap((k, step), (k, row));
        }
        Ok(orders)
    }

    /// For each member, whether its factors are [`Status::NotFinite`], or [`Status::Singular`] by a
    /// pivot that is exactly zero. Only a solve can tell one that is singular to working precision.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        let status = |diagonal: ndarray::ArrayView2<T>| {
            if !diagonal.iter().all(|pivot| pivot.to_f64().is_finite()) {
                Status::NotFinite
            } else if diagonal.iter().any(|&pivot| pivot == T::ZERO) {
                Status::Singular
            } else {
                Status::Solved
            }
        };
        Ok(self.unpack(Part::DIAGONAL, 1)?.download()?.outer_iter().map(status).collect())
    }

    fn download_pivots(&self) -> Result<Vec<u32>> {
        let stream = self.device.queue().stream;
        Ok(match &self.pivots {
            Pivots::Bytes(rows) => stream.download(rows)?.into_iter().map(u32::from).collect(),
            Pivots::Words(rows) => stream.download(rows)?,
        })
    }

    fn unpack(&self, part: Part, columns: usize) -> Result<DeviceArray<T, Ix3>> {
        let mut target = self.device.allocate((self.count, self.n, columns))?;
        let grid = Grid::cover(target.raw_dim().size().div_ceil(4));
        let arguments = (part, self.n, self.side, self.factors.as_slice(), target.buffer_mut());
        // SAFETY: the target is new, and has the shape of that part.
        unsafe { self.device.queue().launch(kernels::unpack::<T>(), grid, arguments)? };
        Ok(target)
    }
}

impl<T> std::fmt::Debug for BatchLu<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("BatchLu").field(&[self.count, self.n, self.n]).field(&self.device).finish()
    }
}
