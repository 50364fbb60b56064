//! Work on host arrays that goes in parts: because one device has no room for the whole, or because
//! several devices share it.
//!
//! Only the order of the work is here. The kernels, and the checks on an answer, are those of a
//! matrix that fits.

mod anywhere;
mod feed;
mod lane;
pub(crate) mod lu;
pub(crate) mod product;

pub(crate) use anywhere::Anywhere;

use crate::{Device, DeviceArray, Error, Real, Result, transfer};
use ferrowarp_host::MatrixView;
use ndarray::{Array2, ArrayView2, Axis, Ix2};
use std::{panic, thread};

/// Below this many bytes, trying a call costs less than asking the driver for its free memory.
const WORTH_ASKING: f64 = 256e6;

/// What decides whether a call goes in parts.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    /// The device memory that the whole call takes at the least.
    bytes: f64,
    /// The rows, columns or matrices that several devices would share.
    length: usize,
    /// Whether each operand is on the host. The first is the one that is shared out.
    on_host: [bool; 2],
}

impl Need {
    /// The need of a call that holds this many `elements` of type `T`.
    pub fn of<T>(elements: f64, length: usize, on_host: [bool; 2]) -> Self {
        Self { bytes: elements * size_of::<T>() as f64, length, on_host }
    }
}

impl Device {
    /// `whole()` on this device, or `in_parts()` where that finds no room or there are peers.
    pub(crate) fn whole_or_in_parts<R>(
        &self,
        need: Need,
        whole: impl FnOnce() -> Result<R>,
        in_parts: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        if need.on_host == [false; 2] {
            return whole();
        }
        let shared =
            self.has_peers() && need.on_host[0] && need.length >= self.tuning().least_spread;
        let doubtful = need.bytes > WORTH_ASKING || self.context().memory_limit().is_some();
        // The margin is for workspace, and for the calls that use the result.
        if shared || doubtful && 1.0625 * need.bytes > self.context().free_memory()? as f64 {
            return in_parts();
        }
        match whole() {
            Err(Error::Device(error)) if error.is_lack_of_memory() => in_parts(),
            outcome => outcome,
        }
    }

    /// The elements of type `T` that each member has room for. Those on one card share it.
    pub(crate) fn room<T>(&self) -> Result<usize> {
        let mut least = usize::MAX;
        for member in self.members() {
            let unlimited_card = |device: &Device| {
                device.properties().ordinal.filter(|_| device.context().memory_limit().is_none())
            };
            let card = unlimited_card(member);
            let twins = self.members().filter(|m| card.is_some() && unlimited_card(m) == card);
            least = least.min(member.context().free_memory()? / twins.count().max(1));
        }
        Ok(least / size_of::<T>())
    }

    /// The rows in a band of a `rows` x `columns` matrix, of which three fit with room to spare.
    fn band_rows<T>(&self, rows: usize, columns: usize) -> Result<usize> {
        let bytes = self.tuning().band_bytes.min(self.context().free_memory()? / 6);
        Ok((bytes / size_of::<T>() / columns.max(1)).min(rows).max(1))
    }

    /// The solutions for the right-hand sides `b`, which `solve` gets in groups that leave room for
    /// the copies that it makes and for the matrix's bands.
    pub(crate) fn by_groups_of_sides<T: Real>(
        &self,
        b: ArrayView2<T>,
        mut solve: impl FnMut(MatrixView<T>, Ix2) -> Result<DeviceArray<T, Ix2>>,
    ) -> Result<Array2<T>> {
        let mut x = transfer::host_zeros(b.raw_dim().into())?;
        let width = (self.room::<T>()? / 16 / b.nrows().max(1)).max(1);
        // Even no right-hand sides are one group, so that the matrix is judged.
        for first in (0..b.ncols().max(1)).step_by(width) {
            let group = (first..b.ncols().min(first.saturating_add(width))).into();
            let b = self.upload(&b.slice_axis(Axis(1), group))?;
            let solved = solve(b.matrix(), b.raw_dim())?;
            let target = x.slice_axis_mut(Axis(1), group);
            transfer::download(self.queue().stream, solved.buffer().as_slice(), target)?;
        }
        Ok(x)
    }
}

/// Runs `work` on each of `jobs`, with a thread for each.
pub(crate) fn side_by_side<J: Send, R: Send>(
    jobs: impl IntoIterator<Item = J>,
    work: impl Fn(J) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (mut jobs, work) = (jobs.into_iter(), &work);
    thread::scope(|scope| {
        let own = jobs.next();
        let helpers: Vec<_> = jobs.map(|job| scope.spawn(move || work(job))).collect();
        own.map(work).into_iter().chain(helpers.into_iter().map(joined)).collect()
    })
}

/// The result of `helper`, whose panic goes on in this thread.
fn joined<R>(helper: thread::ScopedJoinHandle<R>) -> R {
    helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
}
