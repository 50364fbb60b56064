//! The check for races and for reads of unwritten shared memory.
//!
//! Beside the memory that a launch touches lies a shadow, which holds the last write and two reads
//! of each element. An access races with one of those unless both are reads, both are atomic, or
//! its thread knows that one to be over.

use crate::{
    Place,
    fault::Line,
    machine::Machine,
    memory::Access,
    order::{Clock, Time, Who},
};
use rustc_hash::FxHashMap;
use std::{iter, ops::Range, slice};

/// Bytes of memory whose cells lie together. It divides the alignment of every region.
const PAGE: usize = 256;

/// The most bytes that share a cell, as a power of two.
const WIDEST: u32 = 4;

#[derive(Clone, Copy)]
struct Stamp {
    line: Line,
    who: Who,
    time: Time,
    atomic: bool,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Option<Stamp>,
    /// The latest read, and the earlier one that a later write is least likely to know of.
    reads: [Option<Stamp>; 2],
}

/// A page has one cell for each of the smallest elements accessed in it.
struct Page {
    shift: u32,
    cells: Box<[Cell]>,
}

#[derive(Default)]
pub(crate) struct Shadow {
    pages: FxHashMap<usize, Page>,
}

impl Shadow {
    /// The cells of `range`, which lies in one page, and the bytes of each.
    #[inline]
    fn cells(&mut self, range: Range<usize>) -> (&mut [Cell], usize) {
        let shift = (range.start | range.end).trailing_zeros().min(WIDEST);
        let blank = || Page { shift, cells: vec![Cell::default(); PAGE >> shift].into() };
        let page = self.pages.entry(range.start / PAGE).or_insert_with(blank);
        if shift < page.shift {
            let parts = |&cell| iter::repeat_n(cell, 1 << (page.shift - shift));
            *page = Page { shift, cells: page.cells.iter().flat_map(parts).collect() };
        }
        let first = (range.start % PAGE) >> page.shift;
        (&mut page.cells[first..][..range.len() >> page.shift], 1 << page.shift)
    }

    /// Makes an element of shared memory count as unwritten again.
    pub fn unwrite(&mut self, element: Range<usize>) {
        self.cells(element).0.iter_mut().for_each(|cell| cell.write = None);
    }

    /// Drops the shadow of a region that is freed.
    pub fn forget(&mut self, region: Range<usize>) {
        for page in region.start / PAGE..region.end.div_ceil(PAGE) {
            self.pages.remove(&page);
        }
    }
}

impl Cell {
    /// Records an access, or returns the earlier one that it races with, and whether that wrote.
    #[inline]
    fn record(&mut self, new: Stamp, writes: bool, clock: &Clock) -> Result<(), (Stamp, bool)> {
        let over = |old: &Stamp| old.who == new.who || clock.knows(old.who, old.time);
        let races = |old: &Stamp| !(old.atomic && new.atomic || over(old));
        if let Some(write) = self.write.filter(races) {
            return Err((write, true));
        } else if writes {
            if let Some(read) = self.reads.into_iter().flatten().find(races) {
                return Err((read, false));
            }
            self.write = Some(new);
            if !new.atomic {
                self.reads = [None; 2];
            }
            return Ok(());
        }
        let [latest, earlier] = &mut self.reads;
        if let Some(previous) = latest.replace(new)
            && earlier.is_none_or(|old| {
                old.time < previous.time && over(&old)
                    || old.who.distance(new.who) < previous.who.distance(new.who)
            })
        {
            *earlier = Some(previous);
        }
        Ok(())
    }
}

impl Machine {
    /// Checks and records an access of the running thread. The error leads up to its line.
    #[inline]
    pub fn check(
        &mut self,
        start: *const u8,
        bytes: usize,
        kind: Access,
        line: Line,
    ) -> Result<(), String> {
        let Some(shadow) = &mut self.shadow else { return Ok(()) };
        let thread = &self.threads[self.current];
        let new = Stamp { line, who: thread.who, time: self.order.now, atomic: kind.is_atomic() };
        let (mut address, end) = (start.addr(), start.addr() + bytes);
        while address < end {
            let (cells, width) = shadow.cells(address..end.min((address / PAGE + 1) * PAGE));
            for cell in cells {
                if cell.write.is_none()
                    && kind.reads()
                    && self.blocks[thread.block].shared.addresses().contains(&address)
                    // Raw pointers and copy engines write without a trace, but change the bytes.
                    // SAFETY: the bytes are in the block's shared memory.
                    && unsafe { slice::from_raw_parts(start.with_addr(address), width) }
                        .iter()
                        .all(|&byte| byte == 0xff)
                {
                    return Err("read of unwritten shared memory".into());
                }
                if let Err((old, wrote)) = cell.record(new, kind.writes(), &thread.knowledge.clock)
                {
                    return Err(self.race(address, old, wrote, kind));
                }
                address += width;
            }
        }
        if new.atomic {
            self.communicate(start.addr(), kind);
        }
        Ok(())
    }

    #[cold]
    fn race(&self, address: usize, old: Stamp, wrote: bool, kind: Access) -> String {
        let shared = self.blocks.iter().any(|block| block.shared.addresses().contains(&address));
        let name = |atomic, writes| match (atomic, writes) {
            (false, false) => "a read",
            (false, true) => "a write",
            (true, false) => "an atomic read",
            (true, true) => "an atomic write",
        };
        let (block, rank) = old.who.numbers();
        format!(
            "race on {} memory: nothing orders {} at {}, in {}, and {}",
            if shared { "shared" } else { "global" },
            name(old.atomic, wrote),
            old.line,
            Place::new(&self.shape, block, rank),
            name(kind.is_atomic(), kind.writes()),
        )
    }
}
