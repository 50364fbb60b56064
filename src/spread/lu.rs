//! LU of a host matrix, on one device or several, that need not fit on them.
//!
//! The matrix is cut into slabs of columns. As many slabs as the devices hold together are a
//! window, and are dealt to them in turn. A window is loaded, takes the panels of all earlier
//! windows from the host, and is then factored slab by slab. The owner of a slab factors it and
//! broadcasts the panel, which is the only communication, and every device updates the slabs that
//! it has left. A slab that is done goes to the host, and one of the next window takes its place.
//!
//! A matrix that fits is one window, and a single device has nobody to broadcast to.

use super::{
    lane::{Arrival, Lane},
    side_by_side,
};
use crate::{Device, Real, Result, lu::Place, transfer};
use ferrowarp_host::copying_threads;
use ferrowarp_kernels::lu::MAILBOX_WORDS;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Ix2, s};
use std::{mem, ops::Range, sync::Mutex};

/// L and U by rows that are padded to whole chunks, and LAPACK's pivots.
pub(crate) fn factor<T: Real>(
    device: &Device,
    a: ArrayView2<T>,
    place: Place<T>,
) -> Result<(Array2<T>, Vec<u32>)> {
    let (m, n) = a.dim();
    let factors = transfer::host_zeros(Ix2(m, n.next_multiple_of(T::CHUNK)).into())?;
    if a.is_empty() {
        return Ok((factors, Vec::new()));
    }
    let (cut, held) = plan::<T>(device, m, n)?;
    let (slabs, most) = (n.div_ceil(cut.width), held * device.members().count());
    let lanes =
        device.members().map(|member| Lane::new(member, [m, cut.width], held, slabs > most));
    let (lanes, pivots) = (lanes.collect::<Result<_>>()?, vec![0; m.min(n)]);
    let mut schedule =
        Schedule { a: a.view(), place, cut, lanes, factors, pivots, loaded: 0, home: 0 };

    // Each window reads all that came before it, so the one that is not full goes first.
    for end in (1..=slabs).rev().step_by(most).collect::<Vec<_>>().into_iter().rev() {
        let window = end.saturating_sub(most)..end;
        schedule.load(&window)?;
        for k in 0..window.start.min(m.div_ceil(cut.width)) {
            schedule.broadcast(k, &window)?;
        }
        schedule.lanes[0].factor_next(cut.slab(window.start))?;
        window.clone().try_for_each(|k| schedule.broadcast(k, &window))?;
    }
    schedule.finish()
}

/// The cut, and the slabs that each device holds at a time.
fn plan<T: Real>(device: &Device, m: usize, n: usize) -> Result<(Cut, usize)> {
    // The blocks that share a tall panel post their candidates in device memory.
    let is_tall = m > device.tuning().panel_solo_rows;
    let mailbox = device.properties().multiprocessors * size_of::<[u64; MAILBOX_WORDS]>();
    let room = device.room::<T>()?.saturating_sub(usize::from(is_tall) * mailbox / size_of::<T>());
    // A little is left for pivots, exponents and partial sums.
    let columns = (room - room / 32).saturating_sub(2 * m) / m;
    let devices = device.members().count();
    // Narrow slabs leave more of the room to the window, and give each device a few.
    let widest = device.tuning().slab_columns.min(columns / 12).min(n.div_ceil(2 * devices));
    let unit = [128, 32, 4].into_iter().find(|&unit| widest >= unit).unwrap_or(4);
    let width = (widest / unit).max(1) * unit;
    // Two more slabs are in transit, and products of `f32` pack their operands.
    let others = if T::DOUBLE { 2 } else { 4 };
    let (fit, all) = ((columns / width).saturating_sub(others), n.div_ceil(width * devices));
    // With several windows, a slab of the next one is in transit too.
    let held = if fit >= all { all } else { fit.saturating_sub(1).max(1) };
    let cut = Cut { width, columns: n.next_multiple_of(T::CHUNK), steps: m.min(n), rows: m };
    Ok((cut, held))
}

/// How a matrix is cut into slabs.
#[derive(Clone, Copy)]
struct Cut {
    width: usize,
    rows: usize,
    /// With the padding.
    columns: usize,
    steps: usize,
}

/// The place of one slab. Its panel is the part from its first step down.
#[derive(Clone, Copy)]
pub(super) struct Slab {
    pub column: usize,
    pub width: usize,
    /// The row of its first step.
    pub top: usize,
    /// The rows of its panel.
    pub height: usize,
    /// None for a slab to the right of the diagonal's end.
    pub steps: usize,
}

impl Cut {
    fn slab(self, k: usize) -> Slab {
        let column = k * self.width;
        let (top, width) = (column.min(self.steps), self.width.min(self.columns - column));
        Slab { column, width, top, height: self.rows - top, steps: width.min(self.steps - top) }
    }
}

impl Slab {
    pub fn columns(self) -> Range<usize> {
        self.column..self.column + self.width
    }

    pub fn pivots(self) -> Range<usize> {
        self.top..self.top + self.steps
    }
}

struct Schedule<'a, T> {
    a: ArrayView2<'a, T>,
    place: Place<'a, T>,
    cut: Cut,
    lanes: Vec<Lane<'a, T>>,
    /// Until the end, a panel here has none of the later panels' swaps.
    factors: Array2<T>,
    /// Until the end, counted from the top of their panel.
    pivots: Vec<u32>,
    /// The slabs that have gone to a device, and those that have come back.
    loaded: usize,
    home: usize,
}

impl<'a, T: Real> Schedule<'a, T> {
    /// The lane that holds slab `k`, if it is in the window.
    fn owner(&self, k: usize, window: &Range<usize>) -> Option<usize> {
        window.contains(&k).then(|| (k - window.start) % self.lanes.len())
    }

    /// The first slab that has not gone to a device, if any.
    fn next_arrival(&mut self) -> Option<Arrival<'a, T>> {
        let (first, n) = (self.loaded * self.cut.width, self.a.ncols());
        let slab = (first < n).then(|| self.cut.slab(self.loaded))?;
        self.loaded += 1;
        let source = self.a.slice_move(s![.., first..slab.columns().end.min(n)]);
        Some(Arrival { slab, source, place: self.place })
    }

    /// Loads what the window before has left of this one.
    fn load(&mut self, window: &Range<usize>) -> Result<()> {
        while let Some(lane) = self.owner(self.loaded, window)
            && let Some(arrival) = self.next_arrival()
        {
            self.lanes[lane].load(arrival)?;
        }
        self.lanes.iter_mut().for_each(Lane::open_window);
        Ok(())
    }

    /// Takes panel `k` to every lane, which updates its slabs. The lane that holds the next slab
    /// updates that one first, and factors it meanwhile.
    fn broadcast(&mut self, k: usize, window: &Range<usize>) -> Result<()> {
        let (slab, owner, count) = (self.cut.slab(k), self.owner(k, window), self.lanes.len());
        let next_owner = owner.and(self.owner(k + 1, window));
        for lane in (0..count).map(|i| (owner.unwrap_or(0) + i) % count) {
            match owner {
                Some(owner) if owner == lane => self.lanes[lane].publish(slab)?,
                _ if self.lanes[lane].is_done() => continue,
                Some(owner) if self.lanes[lane].reaches(&self.lanes[owner])? => {
                    let [lane, owner] = self.lanes.get_disjoint_mut([lane, owner]).expect("two");
                    lane.receive_from_peer(slab, owner)?;
                }
                _ => {
                    self.bring_home(k, owner)?;
                    let panel = self.factors.slice(s![slab.top.., slab.columns()]);
                    self.lanes[lane].receive(panel, &self.pivots[slab.pivots()])?;
                }
            }
            let next = (next_owner == Some(lane)).then(|| self.cut.slab(k + 1));
            self.lanes[lane].update(slab, next)?;
        }
        // The devices have their work by now, so this copy hides behind it.
        self.bring_home(k, owner)
    }

    /// Copies slab `k` from its owner to the host, unless it is there.
    fn bring_home(&mut self, k: usize, owner: Option<usize>) -> Result<()> {
        let Some(owner) = owner.filter(|_| k == self.home) else { return Ok(()) };
        let (slab, successor) = (self.cut.slab(k), self.next_arrival());
        self.home += 1;
        let target = self.factors.slice_mut(s![.., slab.columns()]);
        self.lanes[owner].download(target, &mut self.pivots[slab.pivots()], successor)
    }

    /// Makes in each panel the swaps of the later ones.
    fn finish(self) -> Result<(Array2<T>, Vec<u32>)> {
        let Self { cut, mut factors, mut pivots, .. } = self;
        for (step, pivot) in pivots.iter_mut().enumerate() {
            *pivot += (step - step % cut.width) as u32;
        }
        let threads = copying_threads(factors.len() * size_of::<T>());
        let slabs = Mutex::new(factors.axis_chunks_iter_mut(Axis(1), cut.width).enumerate());
        let next = || slabs.lock().ok()?.next();
        side_by_side(0..threads, |_| {
            while let Some((k, slab)) = next() {
                swap_rows(slab, &pivots, (k + 1) * cut.width);
            }
            Ok(())
        })?;
        Ok((factors, pivots))
    }
}

/// Makes the swaps of `pivots` from step `first` on. Each row moves once, straight to its place.
fn swap_rows<T: Real>(mut slab: ArrayViewMut2<T>, pivots: &[u32], first: usize) {
    if first >= pivots.len() {
        return;
    }
    let mut places: Vec<_> = (0..slab.nrows() as u32).collect();
    (first..pivots.len()).rev().for_each(|step| places.swap(step, pivots[step] as usize));
    let mut carried = vec![T::ZERO; slab.ncols()];
    let mut trade = |row| {
        slab.row_mut(row).into_slice().expect("rows have no gaps").swap_with_slice(&mut carried);
    };
    // Every cycle of the permutation passes through the row of a step.
    for start in first..pivots.len() {
        let mut row = start;
        if places[row] as usize != row {
            trade(row);
        }
        while places[row] as usize != row {
            row = mem::replace(&mut places[row], row as u32) as usize;
            trade(row);
        }
    }
}
