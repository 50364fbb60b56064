//! Launching a kernel.

use crate::{
    Arguments, Error, Kernel, Properties, Result, Stream,
    arguments::{Binder, Owners, Parameters},
    backend::Launch,
    stream::Traced,
};
use cuda_std::launch::{Instance, Safe};
use ferrowarp_simulator::Shape;

const DEFAULT_THREADS: usize = 256;
const MOST_THREADS: [usize; 3] = [1024, 1024, 64];
const MOST_BLOCKS: [usize; 3] = [i32::MAX as usize, 65535, 65535];

/// The PTX of a kernel crate. A device loads each kernel's module at its first launch.
#[derive(Debug)]
pub struct Program {
    modules: &'static [(&'static str, &'static str)],
}

/// The [`Program`] that this crate's build script compiled with `cuda_builder::embed`.
#[macro_export]
macro_rules! include_program {
    () => {
        $crate::Program::new(include!(concat!(env!("OUT_DIR"), "/kernels.rs")))
    };
}

impl Program {
    /// A program of entry points, each with the PTX module that holds it. The simulator needs none.
    pub const fn new(modules: &'static [(&'static str, &'static str)]) -> Self {
        Self { modules }
    }

    /// Each entry point with its PTX module.
    pub fn modules(&self) -> &'static [(&'static str, &'static str)] {
        self.modules
    }

    /// The PTX of a kernel, if it is one of this program's crate.
    pub fn module(&self, kernel: &Instance) -> Option<&'static str> {
        let &(_, ptx) = self.modules.iter().find(|(symbol, _)| *symbol == kernel.symbol)?;
        let origin = format!("// origin {}", kernel.origin);
        ptx.lines().rev().any(|line| line == origin).then_some(ptx)
    }
}

#[derive(Clone, Copy, Debug)]
enum Extent {
    Blocks([usize; 3]),
    Threads(usize),
    Outputs,
}

/// The blocks and threads of a launch. What it leaves open comes from the kernel's attribute.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    extent: Extent,
    threads: Option<[usize; 3]>,
    shared_bytes: Option<usize>,
    cluster: usize,
    cooperative: bool,
}

impl Grid {
    /// Enough blocks for the kernel's largest `Output` or `OutputMatrix`.
    pub fn auto() -> Self {
        Self { extent: Extent::Outputs, ..Self::blocks(0) }
    }

    /// `count` blocks in a row. A launch of none does nothing.
    pub fn blocks(count: usize) -> Self {
        Self::blocks_3d([count, 1, 1])
    }

    /// Blocks along x, y and z.
    pub fn blocks_3d(counts: [usize; 3]) -> Self {
        let extent = Extent::Blocks(counts);
        Self { extent, threads: None, shared_bytes: None, cluster: 1, cooperative: false }
    }

    /// Enough blocks in a row for `count` threads.
    pub fn cover(count: usize) -> Self {
        Self { extent: Extent::Threads(count), ..Self::blocks(0) }
    }

    /// Gives each block `count` threads in a row.
    pub fn threads(self, count: usize) -> Self {
        self.threads_3d([count, 1, 1])
    }

    /// Gives each block threads along x, y and z.
    pub fn threads_3d(self, counts: [usize; 3]) -> Self {
        Self { threads: Some(counts), ..self }
    }

    /// Gives each block `bytes` of dynamic shared memory.
    pub fn shared_bytes(self, bytes: usize) -> Self {
        Self { shared_bytes: Some(bytes), ..self }
    }

    /// Makes every `blocks` consecutive blocks a cluster.
    pub fn cluster(self, blocks: usize) -> Self {
        Self { cluster: blocks, ..self }
    }

    /// Makes all blocks run at the same time, so that they may wait for each other. Where they
    /// cannot, the launch fails with [`Error::TooManyBlocks`].
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    /// The threads of a block of `kernel`, or the limit that they pass.
    fn block(self, kernel: &Instance) -> Result<[usize; 3], String> {
        let bound = (kernel.threads > 0).then_some(kernel.threads);
        let fixed = (kernel.block[0] > 0).then_some(kernel.block);
        let block = self.threads.or(fixed).unwrap_or([bound.unwrap_or(DEFAULT_THREADS), 1, 1]);
        let most = bound.unwrap_or(usize::MAX).min(MOST_THREADS[0]);
        if fixed.is_some_and(|fixed| fixed != block) {
            Err(format!("a block of {block:?} threads; it takes {:?}", kernel.block))
        } else if !within(block, MOST_THREADS) || !(1..=most).contains(&block.iter().product()) {
            Err(format!("a block of {block:?} threads; it takes 1 to {most} in all"))
        } else {
            Ok(block)
        }
    }

    /// The shape of this grid for `kernel` on `device`, or the limit that it passes.
    fn shape(
        self,
        kernel: &Instance,
        outputs: &[Owners],
        device: &Properties,
    ) -> Result<Shape, String> {
        let block = self.block(kernel)?;
        let grid = match self.extent {
            Extent::Blocks(counts) => counts,
            Extent::Threads(count) => [count.div_ceil(block[0]), 1, 1],
            Extent::Outputs if outputs.is_empty() => {
                return Err("it has no output for `Grid::auto` to cover: use `Grid::cover`".into());
            }
            Extent::Outputs => {
                let [across, down] = [0, 1].map(|axis| {
                    let threads = outputs.iter().map(|output| output.threads[axis]);
                    threads.fold(0, usize::max).div_ceil(block[axis])
                });
                let layers = down.div_ceil(MOST_BLOCKS[1]).max(1);
                [across, down.div_ceil(layers), layers]
            }
        };
        if !within(grid, MOST_BLOCKS) {
            return Err(format!("a grid of {grid:?} blocks; the most is {MOST_BLOCKS:?}"));
        }
        outputs.iter().try_for_each(|output| output.check(grid, block))?;
        let shared_bytes = self.shared_bytes.unwrap_or(kernel.shared_bytes);
        if self.cluster == 0 || grid[0] % self.cluster != 0 {
            Err(format!("{} blocks do not form clusters of {}", grid[0], self.cluster))
        } else if shared_bytes > device.shared_memory {
            Err(format!(
                "{shared_bytes} bytes of shared memory; the most is {}",
                device.shared_memory
            ))
        } else if kernel.level > device.level {
            Err(format!("it needs the {:?} tier, which {} lacks", kernel.level, device.name))
        } else {
            Ok(Shape {
                grid: grid.map(|n| n as u32),
                block: block.map(|n| n as u32),
                cluster: self.cluster as u32,
                shared_bytes,
                cooperative: self.cooperative,
            })
        }
    }
}

impl Owners {
    /// Whether each element has exactly one owner in a launch of this shape.
    fn check(self, grid: [usize; 3], block: [usize; 3]) -> Result<(), String> {
        let launched = [grid[0] * block[0], grid[1] * grid[2] * block[1]];
        let short = (0..2).any(|axis| launched[axis] < self.threads[axis]);
        let too_wide = |share: [usize; 2]| {
            (0..2).any(|axis| launched[axis].saturating_mul(share[axis]) > u32::MAX as usize)
        };
        if block[2] > 1 || launched[1] > 1 && self.share.is_none() {
            let axis = if block[2] > 1 { "z" } else { "y or z" };
            Err(format!("threads along {axis} would write the same elements"))
        } else if self.share.is_some_and(too_wide) {
            Err("the grid spans 2^32 or more rows or columns of an `OutputMatrix`".into())
        } else if short && !self.threads.contains(&0) {
            Err(format!(
                "an output needs {:?} threads along x and y, and the grid has {launched:?}: use \
                 `Grid::auto()`",
                self.threads
            ))
        } else {
            Ok(())
        }
    }
}

fn within(counts: [usize; 3], most: [usize; 3]) -> bool {
    (0..3).all(|axis| counts[axis] <= most[axis])
}

/// A kernel that needs no `unsafe` to launch.
#[diagnostic::on_unimplemented(
    message = "this kernel is an `unsafe fn`",
    note = "meet its `# Safety` section, and call `launch_unchecked` in an `unsafe` block"
)]
pub trait SafeKernel: sealed::Sealed {}

impl SafeKernel for Safe {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Safe {}
    impl Sealed for cuda_std::launch::Unsafe {}
}

impl Stream {
    /// Queues `kernel`, of the crate that `program` was compiled from.
    ///
    /// The compiler checks `arguments` against the kernel's parameters: see
    /// [`Argument`](crate::Argument). A failure inside the kernel shows at the next call that waits.
    pub fn launch<P, S: SafeKernel>(
        &self,
        program: &'static Program,
        kernel: Kernel<P, S>,
        grid: Grid,
        arguments: impl Arguments<P>,
    ) -> Result<()> {
        let needed = kernel.instance().map_or(0, |instance| instance.shared_bytes);
        if let Some(bytes) = grid.shared_bytes.filter(|&bytes| bytes < needed) {
            let cause = format!("{bytes} bytes of shared memory; it needs {needed}");
            return Err(Error::Launch { kernel: kernel.name(), cause });
        }
        // SAFETY: a safe kernel asks only for its shared memory and for what `Grid::shape` checks.
        unsafe { self.launch_unchecked(program, kernel, grid, arguments) }
    }

    /// As [`Stream::launch`], for a kernel that is an `unsafe fn`.
    ///
    /// # Safety
    /// The grid and the arguments meet the kernel's `# Safety` section.
    pub unsafe fn launch_unchecked<P, S>(
        &self,
        program: &'static Program,
        kernel: Kernel<P, S>,
        grid: Grid,
        arguments: impl Arguments<P>,
    ) -> Result<()> {
        let refuse = |cause| Error::Launch { kernel: kernel.name(), cause };
        let unlisted = || refuse("its `instances(..)` lacks these generic arguments".into());
        let instance = kernel.instance().ok_or_else(unlisted)?;
        let mut trace = self.core().submit();
        let mut binder =
            Binder { stream: self, parameters: Parameters::default(), outputs: Vec::new() };
        arguments.bind(&mut binder)?;

        let device = self.backend().properties();
        let shape = grid.shape(instance, &binder.outputs, device).map_err(refuse)?;
        if shape.blocks() == 0 {
            return Ok(());
        } else if grid.cluster > device.cluster_blocks {
            return Err(Error::TooManyBlocks { kernel: instance.symbol });
        }

        let launch = Launch { program, instance, shape, parameters: binder.parameters };
        let start = trace.is_some().then(|| self.record_time()).transpose()?;
        unsafe { self.backend().launch(self.handle(), launch)? };
        if let (Some(trace), Some(start)) = (&mut *trace, start) {
            let events = [start, self.record_time()?];
            trace.push(Traced { kernel: instance.symbol, priority: self.priority(), events });
        }
        Ok(())
    }
}
