//! Host batches that go in runs of members: for want of room, or to several devices.

use super::{Batch, Status};
use crate::{
    Device, DeviceArray, Real, Result,
    spread::{Need, side_by_side},
    transfer,
};
use ndarray::{Array, ArrayRef, ArrayViewMut, Axis, Dimension};
use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// How large a batch is.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub count: usize,
    /// The elements in one member's operands and answer.
    pub elements: usize,
}

impl Extent {
    pub fn need<T>(self, on_host: [bool; 2]) -> Need {
        // A few large members are worth sharing too.
        let length = if self.count > 1 { self.count.max(self.elements.isqrt()) } else { 0 };
        Need::of::<T>(self.count as f64 * self.elements as f64, length, on_host)
    }
}

/// One device, and the members that it is to work on now.
pub(super) struct Run<'a> {
    pub device: &'a Device,
    members: Range<usize>,
}

impl Run<'_> {
    /// The run's members of `array`, on its device.
    pub fn upload<T: Real, D: Dimension>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<DeviceArray<T, D>> {
        self.device.upload(&array.slice_axis(Axis(0), self.members.clone().into()))
    }
}

impl Device {
    /// Deals runs of members to the devices in turn. `work` returns a run's part of an array of
    /// `shape`, by rows, and something for each of its members.
    pub(super) fn by_runs<T: Real, D: Dimension, R: Send>(
        &self,
        Extent { count, elements }: Extent,
        shape: D,
        work: impl Fn(Run) -> Result<(DeviceArray<T, D>, Vec<R>)> + Sync,
    ) -> Result<(Array<T, D>, Vec<R>)> {
        let (devices, mut answers) = (self.members().count(), transfer::host_zeros(shape.into())?);
        // The rest of the room is for scaled copies, pivots and verdicts.
        let most = (self.room::<T>()? / 4 / elements.saturating_add(2)).max(1);
        let len = count.div_ceil(count.div_ceil(most).max(1).next_multiple_of(devices)).max(1);
        let mut hands: Vec<_> = self.members().map(|device| (device, Vec::new())).collect();
        for (i, target) in answers.axis_chunks_iter_mut(Axis(0), len).enumerate() {
            hands[i % devices].1.push((i * len, target));
        }
        let finished = AtomicUsize::new(0);
        let done = side_by_side(hands, |(device, runs)| {
            let run = |(first, target): (usize, ArrayViewMut<T, D>)| {
                let (part, each) = work(Run { device, members: first..first + target.shape()[0] })?;
                transfer::download(device.queue().stream, part.buffer().as_slice(), target)?;
                let runs = finished.fetch_add(1, Relaxed) + 1;
                self.meter().inspect(|meter| meter.reach(runs as f64 / count.div_ceil(len) as f64));
                Ok((first, each))
            };
            runs.into_iter().map(run).collect::<Result<Vec<_>>>()
        })?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_by_key(|&(first, _)| first);
        Ok((answers, done.into_iter().flat_map(|(_, each)| each).collect()))
    }

    /// As [`Device::by_runs`], for a call that judges each member.
    pub(super) fn judged_by_runs<T: Real, D: Dimension>(
        &self,
        extent: Extent,
        shape: D,
        work: impl Fn(Run) -> Result<Batch<DeviceArray<T, D>>> + Sync,
    ) -> Result<Batch<Array<T, D>>> {
        let (answers, statuses) = self.by_runs(extent, shape, |run| work(run)?.into_parts())?;
        self.judged(answers, statuses)
    }

    pub(super) fn judged<X>(&self, answers: X, statuses: Vec<Status>) -> Result<Batch<X>> {
        let statuses: Vec<_> = statuses.into_iter().map(|status| status as u8).collect();
        Ok(Batch {
            device: self.clone(),
            answers,
            statuses: self.queue().stream.upload(&statuses)?,
        })
    }
}
