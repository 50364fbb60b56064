//! The blocked factorisation: which kernels run, in what order and on which stream.

use super::{
    Diagonal,
    factor::in_chunks,
    panel::{NARROW, Panels},
    triangle::Swaps,
};
use crate::{Real, Result, queue::Queue};
use ferrowarp_host::{Event, MatrixView, Slice};

/// Each of the two streams' products may spend this, and a twentieth of the matrix's size.
const LEAST_WORKSPACE: usize = 28 << 20;

/// The blocks of the largest cluster.
const CLUSTER_BLOCKS: f64 = 16.0;

/// Writes columns of a matrix, from the given one on, to a target that may be wider.
pub(crate) type Place<'a, T, S = T> =
    &'a dyn Fn(Queue, MatrixView<S>, usize, MatrixView<T>) -> Result<()>;

impl Queue<'_> {
    /// Factors `a`, which has aligned rows of whole chunks, in place by as many steps as `pivots`
    /// has room for.
    pub(crate) fn factor<T: Real>(self, a: MatrixView<T>, pivots: Slice<u32>) -> Result<()> {
        self.place_and_factor::<T, T>(None, a, pivots)
    }

    /// [`Queue::factor`], once a `source`, if there is one, is placed in `a`. That of a large
    /// matrix goes on while its first block is factored.
    pub(super) fn place_and_factor<T: Real, S: Real>(
        self,
        source: Option<(MatrixView<S>, Place<T, S>)>,
        a: MatrixView<T>,
        pivots: Slice<u32>,
    ) -> Result<()> {
        let mut tuning = self.device.tuning().clone();
        let workspace = LEAST_WORKSPACE + a.rows() * a.columns() * size_of::<T>() / 20;
        tuning.product.workspace = tuning.product.workspace.min(workspace);
        let device = &self.device.clone().with_tuning(tuning);
        let (main, background) = (Queue { device, ..self }, device.background());

        let width = |rest: MatrixView<T>| {
            // A tall matrix has as much to update as a square of its area.
            let side = rest.rows().saturating_mul(rest.columns().min(rest.rows())).isqrt();
            let sides = device.tuning().wide_block_rows;
            device.tuning().panel_width() << sides.iter().filter(|&&least| side >= least).count()
        };
        let free = device.properties().multiprocessors;
        let mut schedule = Schedule { main, panels: Panels::new(main, pivots.len()), free };
        let result = source
            .map_or(Ok(None), |source| schedule.place(source, a, width(a), background))
            .and_then(|pending| schedule.blocked(a, pivots, 0, &width, Some(background), pending));
        if result.is_err() {
            // The matrix must outlive the work that is still queued.
            self.stream.follow(background.stream)?;
        }
        result
    }
}

struct Schedule<'a> {
    main: Queue<'a>,
    panels: Panels<'a>,
    /// The multiprocessors that the background leaves to the main stream at this point.
    free: usize,
}

impl Schedule<'_> {
    /// Places the first `columns` on the main stream. The event, if any, says when the rest is there.
    fn place<T: Real, S: Real>(
        &self,
        (source, place): (MatrixView<S>, Place<T, S>),
        a: MatrixView<T>,
        columns: usize,
        background: Queue,
    ) -> Result<Option<Event>> {
        if !self.looks_ahead(source) || source.columns() <= columns {
            return place(self.main, source, 0, a).map(|()| None);
        }
        let ((source, source_rest), (a, rest)) =
            (source.split_columns(columns), a.split_columns(columns));
        place(self.main, source, 0, a)?;
        background.stream.follow(self.main.stream)?;
        // SAFETY: the main stream touches only the first columns until it has waited for this.
        unsafe { place(background, source_rest.unordered(), columns, rest.unordered())? };
        Ok(Some(background.stream.record()?))
    }

    /// Right-looking LU of `a`, which starts at (`first`, `first`), by blocks of `width(what is left)`
    /// columns. With a `background`, the last columns are updated while the next block is factored.
    /// All but the first block wait for `pending`.
    fn blocked<T: Real>(
        &mut self,
        a: MatrixView<T>,
        pivots: Slice<u32>,
        first: usize,
        width: &dyn Fn(MatrixView<T>) -> usize,
        background: Option<Queue>,
        mut pending: Option<Event>,
    ) -> Result<()> {
        let (main, all, mut done, mut swapping) = (self.main, self.free, 0, None);
        while done < pivots.len() {
            let (left, rest) = a.split_rows(done).1.split_columns(done);
            let steps = width(rest).min(pivots.len() - done);
            let (block, right) = rest.split_columns(in_chunks::<T>(steps));
            let own = pivots.slice(done..done + steps);
            self.block(block, own, first + done)?;
            if let Some(update) = pending.take() {
                main.stream.wait(&update)?;
                self.free = all;
            }
            // So many columns of L would hold up the next panel, and nothing waits for them.
            let is_long = done * size_of::<T>() >= main.device.tuning().background_swap_bytes;
            let later = background.filter(|_| is_long);
            let (left, far_left) = left.split_columns(if later.is_some() { 0 } else { done });
            let swaps = Swaps { pivots: own, first: first + done, also: left };
            main.swap_and_solve(swaps, block.block(0, 0, steps, steps), Diagonal::Unit, right)?;
            done += steps;

            let l21 = block.split_rows(steps).1.split_columns(steps).0;
            let (u12, a22) = right.split_rows(steps);
            let now = background.map_or(a22.columns(), |_| self.urgent(a22, width(a22)));
            let ((u12, u13), (a22, a23)) = (u12.split_columns(now), a22.split_columns(now));
            main.gemm_within(all, -T::ONE, l21, u12, T::ONE, a22)?;
            if let Some(background) = background.filter(|_| !a23.is_empty()) {
                // The next panel starts first, so the update takes the multiprocessors it leaves.
                self.free = self.panels.blocks::<T>(a23.rows()).min(all / 2).max(1);
                background.stream.follow(main.stream)?;
                // SAFETY: the main stream touches only the next block until it has waited for this.
                let [l21, u13, a23] = [l21, u13, a23].map(|view| unsafe { view.unordered() });
                background.gemm_within(all - self.free, -T::ONE, l21, u13, T::ONE, a23)?;
                pending = Some(background.stream.record()?);
            }
            if let Some(background) = later {
                if pending.is_none() {
                    background.stream.follow(main.stream)?;
                }
                // SAFETY: the main stream is done with these columns and pivots until the end.
                let (pivots, also) = unsafe { (own.unordered(), far_left.unordered()) };
                background.swap(Swaps { pivots, also, ..swaps })?;
                swapping = Some(background);
            }
        }
        swapping.map_or(Ok(()), |background| main.stream.follow(background.stream))?;
        Ok(pending.map_or(Ok(()), |update| main.stream.wait(&update))?)
    }

    fn looks_ahead<T: Real>(&self, a: MatrixView<T>) -> bool {
        a.rows().saturating_mul(a.columns()) >= self.main.device.tuning().look_ahead_elements
    }

    /// How many columns of `rest` to update on the whole device before its first `next` are
    /// factored. The others take about as long as those will.
    fn urgent<T: Real>(&self, rest: MatrixView<T>, next: usize) -> usize {
        if !self.looks_ahead(rest) {
            return rest.columns();
        }
        // More blocks than a cluster has make a panel little slower, and leave the update less.
        let device = self.main.device;
        let crowding =
            (self.panels.blocks::<T>(rest.rows()) as f64 / CLUSTER_BLOCKS).clamp(1.0, 2.0);
        let hidden = (device.tuning().look_ahead_row_bytes / size_of::<T>()) as f64 / crowding;
        let excess = rest.columns().saturating_sub(hidden as usize);
        excess.max(1).next_multiple_of(next).min(rest.columns())
    }

    /// Factors a block whose columns are all steps, but for part of a chunk.
    fn block<T: Real>(&mut self, a: MatrixView<T>, pivots: Slice<u32>, first: usize) -> Result<()> {
        let tuning = self.main.device.tuning();
        let is_tall = a.rows() * size_of::<T>() > tuning.tall_panel_bytes;
        let widest = (tuning.panel_width() >> usize::from(is_tall)).next_multiple_of(NARROW);
        let narrower = match pivots.len() {
            steps if steps > widest => (steps / 4).next_multiple_of(widest),
            _ if self.panels.in_registers(a, pivots, first)? => return Ok(()),
            steps if steps > NARROW => (steps / 4).next_multiple_of(NARROW),
            _ => return self.panels.by_columns(a, pivots, first),
        };
        self.blocked(a, pivots, first, &|_| narrower, None, None)
    }
}
