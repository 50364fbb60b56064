//! One device's share of an LU in slabs.
//!
//! Five streams work side by side. The main one factors, a second makes the bulk of the updates,
//! one in each direction moves panels, and one brings the next window. The buffers order their own
//! uses among these, but for the outgoing copies, which read a panel while the updates do.

use super::{feed::Feed, joined, lu::Slab};
use crate::{
    Device, Real, Result,
    lu::{Diagonal, Place, Swaps},
    queue::Queue,
    transfer,
};
use ferrowarp_host::{Buffer, MatrixView, Priority, Slice, Stream};
use ndarray::{ArrayView2, ArrayViewMut2};
use std::{mem, ops::Range, thread};

/// A slab of the matrix, on its way into a window.
pub(super) struct Arrival<'a, T> {
    pub slab: Slab,
    pub source: ArrayView2<'a, T>,
    pub place: Place<'a, T>,
}

impl<T: Real> Arrival<'_, T> {
    fn land(self, through: &mut Feed<T>, queue: Queue, target: MatrixView<T>) -> Result<()> {
        (self.place)(queue, through.receive(self.source)?, self.slab.column, target)
    }
}

pub(super) struct Lane<'a, T> {
    main: Queue<'a>,
    bulk: Stream,
    outgoing: Stream,
    /// The device's slabs, side by side.
    window: Buffer<T>,
    rows: usize,
    /// The columns of the window that are still to be factored.
    left: Range<usize>,
    /// Those that the next window has taken, and the slab on its way there.
    loaded: usize,
    landing: Feed<T>,
    /// A panel that arrives, or a whole slab that is factored here.
    panels: Feed<T>,
    pivots: Feed<u32>,
    /// The elements before the panel in the current buffer.
    offset: usize,
}

impl<'a, T: Real> Lane<'a, T> {
    /// Room for `held` slabs of `rows` x `width`, and one more if there are `later_windows`.
    pub fn new(
        device: &'a Device,
        [rows, width]: [usize; 2],
        held: usize,
        later_windows: bool,
    ) -> Result<Self> {
        let (main, context) = (device.queue(), device.context());
        let incoming = context.new_stream(Priority::High)?;
        Ok(Self {
            bulk: context.new_stream(Priority::Low)?,
            outgoing: context.new_stream(Priority::High)?,
            window: main.stream.allocate(rows * width * held)?,
            left: 0..0,
            loaded: 0,
            landing: Feed::single(
                &context.new_stream(Priority::High)?,
                usize::from(later_windows) * rows * width,
            )?,
            panels: Feed::new(&incoming, rows * width)?,
            pivots: Feed::new(&incoming, width)?,
            offset: 0,
            main,
            rows,
        })
    }

    /// Whether no slab is left to update.
    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// Whether panels can come from `owner` without the host.
    pub fn reaches(&self, owner: &Self) -> Result<bool> {
        let device = self.main.device;
        Ok(device.tuning().peer_copies && device.context().reaches(owner.main.device.context())?)
    }

    /// Adds a slab to the next window, once this one is done.
    pub fn load(&mut self, arrival: Arrival<T>) -> Result<()> {
        let slot = self.next_slot(arrival.slab);
        arrival.land(&mut self.panels, self.main, columns(&self.window, self.rows, slot))
    }

    /// Starts on the window that has been loaded.
    pub fn open_window(&mut self) {
        self.left = 0..mem::take(&mut self.loaded);
    }

    fn next_slot(&mut self, slab: Slab) -> Range<usize> {
        self.loaded += slab.width;
        self.loaded - slab.width..self.loaded
    }

    /// Takes a panel from the host.
    pub fn receive(&mut self, panel: ArrayView2<T>, pivots: &[u32]) -> Result<()> {
        self.offset = 0;
        self.panels.receive(panel)?;
        self.pivots.advance(|stream, buffer| Ok(stream.upload_into(pivots, buffer, 0)?))
    }

    /// Takes the panel that `owner` has published.
    pub fn receive_from_peer(&mut self, slab: Slab, owner: &Self) -> Result<()> {
        let (from, (whole, pivots)) = (&owner.outgoing, published(&owner.panels, &owner.pivots));
        let panel = whole.slice(owner.offset..owner.offset + slab.height * slab.width);
        self.offset = 0;
        self.panels.advance(|stream, buffer| Ok(stream.copy_from_peer(from, panel, buffer)?))?;
        self.pivots.advance(|stream, buffer| Ok(stream.copy_from_peer(from, pivots, buffer)?))
    }

    /// Takes the panel that was factored here last, and lets it go out.
    pub fn publish(&mut self, slab: Slab) -> Result<()> {
        self.offset = slab.top * slab.width;
        self.outgoing.follow(self.main.stream)?;
        self.panels.advance(|_, _| Ok(()))?;
        self.pivots.advance(|_, _| Ok(()))
    }

    /// Copies the published slab to the host, which ends all outgoing copies. Meanwhile its
    /// `successor` in the next window crosses the bus the other way, and takes its place.
    pub fn download(
        &mut self,
        slab: ArrayViewMut2<T>,
        pivots: &mut [u32],
        successor: Option<Arrival<T>>,
    ) -> Result<()> {
        let successor = successor.map(|arrival| (self.next_slot(arrival.slab), arrival));
        let (outgoing, published) = (&self.outgoing, published(&self.panels, &self.pivots));
        let leave = move || {
            transfer::download(outgoing, published.0, slab)?;
            Ok(outgoing.download_into(published.1.slice(0..pivots.len()), pivots)?)
        };
        let Some((slot, arrival)) = successor else { return leave() };
        let stream = self.landing.stream.clone();
        let (queue, target) =
            (Queue { stream: &stream, ..self.main }, columns(&self.window, self.rows, slot));
        thread::scope(|scope| {
            let leaving = scope.spawn(leave);
            arrival.land(&mut self.landing, queue, target).and(joined(leaving))
        })
    }

    /// Applies the current panel, which is that of `slab`, to the window. If the window's first
    /// slab is the `next` one, it is updated first, and factored beside the rest of the update.
    pub fn update(&mut self, slab: Slab, next: Option<Slab>) -> Result<()> {
        let ahead = self.left.start + next.map_or(0, |next| next.width);
        if let Some(next) = next {
            self.eliminate(self.main, slab, self.left.start..ahead)?;
            self.take_out(next)?;
        }
        self.eliminate(Queue { stream: &self.bulk, ..self.main }, slab, self.left.clone())?;
        next.map_or(Ok(()), |next| self.factor_spare(next))
    }

    /// Factors the window's first slab, which is up to date.
    pub fn factor_next(&mut self, next: Slab) -> Result<()> {
        self.take_out(next)?;
        self.factor_spare(next)
    }

    /// Swaps, solves and updates some columns of the window by the current panel.
    fn eliminate(&self, queue: Queue, slab: Slab, which: Range<usize>) -> Result<()> {
        if which.is_empty() || slab.steps == 0 {
            return Ok(());
        }
        let panel = self.panels.current().slice(self.offset..self.panels.current().len());
        let (l11, l21) = panel.matrix(slab.height, slab.steps, slab.width).split_rows(slab.steps);
        let right = columns(&self.window, self.rows, which).split_rows(slab.top).1;
        let pivots = self.pivots.current().slice(0..slab.steps);
        let swaps = Swaps { pivots, first: 0, also: right.split_columns(0).0 };
        queue.swap_and_solve(swaps, l11, Diagonal::Unit, right)?;
        let (u12, a22) = right.split_rows(slab.steps);
        queue.gemm(-T::ONE, l21, u12, T::ONE, a22)
    }

    /// Moves the window's first slab to the spare buffer.
    fn take_out(&mut self, slab: Slab) -> Result<()> {
        let first = self.left.start;
        self.left.start += slab.width;
        self.main.copy(columns(&self.window, self.rows, first..self.left.start), self.spare(slab))
    }

    fn factor_spare(&self, slab: Slab) -> Result<()> {
        let panel = self.spare(slab).split_rows(slab.top).1;
        self.main.factor(panel, self.pivots.spare().slice(0..slab.steps))
    }

    fn spare(&self, slab: Slab) -> MatrixView<'_, T> {
        self.panels.spare().matrix(self.rows, slab.width, slab.width)
    }
}

impl<T> Drop for Lane<'_, T> {
    fn drop(&mut self) {
        // A device that is lost copies nothing.
        let _ = self.outgoing.synchronize();
    }
}

/// The current slab and its pivots, for the outgoing stream.
fn published<'a, T: Real>(
    panels: &'a Feed<T>,
    pivots: &'a Feed<u32>,
) -> (Slice<'a, T>, Slice<'a, u32>) {
    // SAFETY: that stream has waited for the slab, and `download` or the drop waits for the stream
    // before these buffers are written again or freed.
    unsafe { (panels.current().unordered(), pivots.current().unordered()) }
}

fn columns<T: Real>(window: &Buffer<T>, rows: usize, which: Range<usize>) -> MatrixView<'_, T> {
    let pitch = window.len() / rows;
    window.as_slice().matrix(rows, pitch, pitch).block(0, which.start, rows, which.len())
}
