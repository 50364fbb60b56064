//! Choosing and launching the kernel that factors one panel.

use crate::{Error, Level, Real, Result, queue::Queue};
use cuda_std::{Global, Hopper, Matrix, Portable, Tier, warp};
use ferrowarp_host::{self as host, Buffer, Grid, Kernel, MatrixView, Slice};
use ferrowarp_kernels::lu::{self, Candidate, MAILBOX_WORDS, PANEL_THREADS, panel};
use std::cmp::Reverse;

/// The most columns that [`Panels::by_columns`] takes.
pub const NARROW: usize = 4;

type PanelKernel<T> = Kernel<(Matrix<T>, Global<u32>, u32, Global<u64>, Global<u32>)>;

/// An instance of the panel kernel.
#[derive(Clone, Copy)]
struct Variant<T> {
    kernel: PanelKernel<T>,
    /// The columns of a leaf, and the rows that each thread holds.
    width: usize,
    held: usize,
}

/// The panels of one factorisation, in order.
pub struct Panels<'a> {
    queue: Queue<'a>,
    steps: usize,
    /// The most blocks that the device may still run as one cluster, and as a cooperative grid.
    /// Each refusal lowers them.
    most_blocks: [usize; 2],
    /// A mailbox, and a counter for each panel. Made for the first cooperative grid.
    post: Option<(Buffer<u64>, Buffer<u32>)>,
}

impl<'a> Panels<'a> {
    pub fn new(queue: Queue<'a>, steps: usize) -> Self {
        let (device, tuning) = (queue.device.properties(), queue.device.tuning());
        let most_blocks = [
            device.cluster_blocks.min(tuning.panel_cluster_blocks),
            device.multiprocessors.min(tuning.panel_grid_blocks),
        ];
        Self { queue, steps, most_blocks, post: None }
    }

    /// Factors `a`, which starts at (`first`, `first`), in the registers of blocks that run at the
    /// same time. Returns false, having done nothing, where the device has too few.
    pub fn in_registers<T: Real>(
        &mut self,
        a: MatrixView<T>,
        pivots: Slice<u32>,
        first: usize,
    ) -> Result<bool> {
        for cooperative in [false, true] {
            while let Some((kernel, blocks, threads)) = self.plan(a.rows(), cooperative) {
                let (mut grid, mut post) = (Grid::blocks(blocks), (Slice::empty(), Slice::empty()));
                let queue = self.queue;
                if !cooperative {
                    grid = grid.cluster(blocks);
                } else if blocks > 1 {
                    (grid, post) = (grid.cooperative(), self.post(first)?);
                }
                let arguments = (a, pivots, first as u32, post.0, post.1);
                // SAFETY: the plan holds all rows, and the caller has cut the panel to size.
                match unsafe { queue.launch(kernel, grid.threads(threads), arguments) } {
                    Err(Error::Device(host::Error::TooManyBlocks { .. })) => {
                        self.most_blocks[usize::from(cooperative)] = blocks / 2;
                    }
                    launched => return launched.map(|()| true),
                }
            }
        }
        Ok(false)
    }

    /// The blocks that a panel of `rows` rows holds at one time.
    pub fn blocks<T: Real>(&self, rows: usize) -> usize {
        let plan =
            [false, true].into_iter().find_map(|cooperative| self.plan::<T>(rows, cooperative));
        plan.map_or(usize::MAX, |(_, blocks, _)| blocks)
    }

    /// Factors `a`, of at most [`NARROW`] columns and any height, with two launches a column.
    pub fn by_columns<T: Real>(
        &self,
        a: MatrixView<T>,
        pivots: Slice<u32>,
        first: usize,
    ) -> Result<()> {
        let (queue, most) = (self.queue, self.queue.device.properties().multiprocessors);
        let threads = a.rows().next_multiple_of(256).min(256 * most);
        let candidates = queue.stream.allocate::<Candidate>(threads / warp::SIZE)?;
        for step in 0..=pivots.len() {
            // SAFETY: each warp has a candidate, and while a step is left some row is one.
            unsafe {
                let arguments = (a, step, candidates.as_slice());
                queue.launch(lu::eliminate_and_search::<T>(), Grid::cover(threads), arguments)?;
                if step < pivots.len() {
                    let arguments = (a, step, candidates.as_slice(), pivots, first as u32);
                    queue.launch(lu::swap_pivot::<T>(), Grid::blocks(1), arguments)?;
                }
            }
        }
        Ok(())
    }

    /// The kernel, blocks and threads for `rows` rows: the widest leaves and the smallest blocks
    /// that hold them, from the size that the tuning asks for.
    fn plan<T: Real>(
        &self,
        rows: usize,
        cooperative: bool,
    ) -> Option<(PanelKernel<T>, usize, usize)> {
        let (device, most) = (self.queue.device, self.most_blocks[usize::from(cooperative)]);
        let tuning = device.tuning();
        let wanted = match cooperative {
            _ if rows <= tuning.panel_solo_rows => rows,
            true => tuning.panel_grid_block_rows,
            false => tuning.panel_cluster_block_rows,
        };
        let fits = |variant: &Variant<T>| {
            let instance = variant.kernel.instance();
            instance.is_some_and(|i| i.shared_bytes <= device.properties().shared_memory)
        };
        let variants = variants::<T>(device.tier(), cooperative).into_iter().filter(fits);
        let sizes = [PANEL_THREADS / 2, PANEL_THREADS];
        variants
            .flat_map(|variant| sizes.map(|threads| (variant, variant.held * threads, threads)))
            .filter(|&(_, height, _)| rows.div_ceil(height) <= most)
            .min_by_key(|&(variant, height, threads)| {
                let distances = [height.abs_diff(wanted), threads.abs_diff(tuning.panel_threads)];
                (height < wanted, Reverse(variant.width), distances)
            })
            .map(|(variant, height, threads)| (variant.kernel, rows.div_ceil(height), threads))
    }

    fn post(&mut self, first: usize) -> Result<(Slice<'_, u64>, Slice<'_, u32>)> {
        let stream = self.queue.stream;
        let (mailbox, counters) = match &mut self.post {
            Some(post) => post,
            empty => {
                let mailbox = stream.zeros(self.most_blocks[1] * MAILBOX_WORDS)?;
                empty.insert((mailbox, stream.zeros(self.steps)?))
            }
        };
        Ok((mailbox.as_slice(), counters.slice(first..first + 1)))
    }
}

fn variant<T: Real, H: Tier, const WIDTH: usize, const ROWS: usize, const COOPERATIVE: bool>()
-> Variant<T> {
    Variant { kernel: panel::<T, H, WIDTH, ROWS, COOPERATIVE>(), width: WIDTH, held: ROWS }
}

/// Those that are not compiled for `T` have no instance.
fn variants<T: Real>(tier: Level, cooperative: bool) -> Vec<Variant<T>> {
    match (tier, cooperative) {
        (Level::Portable, false) => vec![],
        (Level::Portable, true) => {
            vec![variant::<T, Portable, 16, 1, true>(), variant::<T, Portable, 16, 2, true>()]
        }
        (Level::Hopper, false) => vec![
            variant::<T, Hopper, 32, 1, false>(),
            variant::<T, Hopper, 32, 2, false>(),
            variant::<T, Hopper, 32, 4, false>(),
            variant::<T, Hopper, 16, 3, false>(),
            variant::<T, Hopper, 16, 4, false>(),
        ],
        (Level::Hopper, true) => {
            vec![variant::<T, Hopper, 16, 4, true>(), variant::<T, Hopper, 32, 4, true>()]
        }
    }
}
