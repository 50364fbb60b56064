//! The checked solves, inverses and determinants of a batch.
//!
//! The kernels settle every member but one whose elements grew much in the elimination. That one
//! goes to the single solve, which measures its residual and refines it, and so do all members
//! where the single-matrix code is the faster.

use super::{
    Batch, Status, VectorsOrMatrices, by_members, member,
    parts::Extent,
    plan::{self, Small},
    squares,
};
use crate::{
    Determinant, Device, DeviceArray, Error, Operand, Real, Result, Trust,
    operand::Resident,
    queue::{Queue, with_tier},
    solve::{scaling, verify},
};
use cuda_std::Hopper;
use ferrowarp_host::{Buffer, Slice};
use ferrowarp_kernels::batched::{
    Job, LARGEST_ORDER, Task, Verdict, large,
    small::{NARROW_PANEL, PANEL, TINY, solve_small},
};
use ndarray::{Array1, Dimension, Ix1, Ix2, Ix3};
use std::ops::{Range, RangeInclusive};

/// The most elements of scaled copies that large members have at a time.
const WORKSPACE: usize = 1 << 28;

impl Device {
    /// The solution of `a[k] x[k] = b[k]` for each `k`, where `b[k]` is a vector or a matrix.
    ///
    /// Each member is scaled and judged as by [`Device::solve`], and gets a [`Status`] of its own.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let a = array![[[2.0, 1.0], [1.0, 2.0]], [[0.0, 1.0], [4.0, 0.0]]];
    /// let x = Device::auto()?.solve_batch(&a, &array![[4.0, 5.0], [3.0, 8.0]])?.all()?;
    /// assert_eq!(x, array![[1.0, 2.0], [2.0, 3.0]]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn solve_batch<T: Real, D: VectorsOrMatrices, B: Operand<T, D> + ?Sized>(
        &self,
        a: &(impl Operand<T, Ix3> + ?Sized),
        b: &B,
    ) -> Result<Batch<B::Owned<T, D>>> {
        self.solve_batch_with(a, b, Trust::Required)
    }

    /// As [`Device::solve_batch`]. With [`Trust::Waived`], a member that is inaccurate or singular
    /// to working precision keeps its status, but has its doubtful answer in place of NaN.
    pub fn solve_batch_with<
        T: Real,
        D: VectorsOrMatrices,
        A: Operand<T, Ix3> + ?Sized,
        B: Operand<T, D> + ?Sized,
    >(
        &self,
        a: &A,
        b: &B,
        trust: Trust,
    ) -> Result<Batch<B::Owned<T, D>>> {
        let ((count, n), shape) = (squares("solve", a.dimension())?, b.dimension());
        if shape.slice()[..2] != [count, n] {
            let need = "for each matrix a right-hand side with as many rows";
            return Err(Error::shape("solve", need, &[a.dimension().slice(), shape.slice()]));
        }
        self.admit_batch(count, n, shape.extents()[2])?;
        let solve = |on: &Device, a: &DeviceArray<T, Ix3>, b| {
            let b = by_members::<T, D>(b)?;
            on.solve_members(a, Some(&b), b.raw_dim(), trust)
        };
        let extent = Extent { count, elements: n * (n + 2 * shape.extents()[2]) };
        let whole = || solve(self, &*a.on(self)?, b.on(self)?)?.try_map(B::deliver);
        self.whole_or_in_parts(extent.need::<T>([A::ON_HOST, B::ON_HOST]), whole, || {
            let (a, b) = (a.on_host()?, b.on_host()?);
            let batch = self.judged_by_runs(extent, shape, |run| {
                solve(run.device, &run.upload(&a)?, Resident::Uploaded(run.upload(&b)?))
            });
            batch?.try_map(|x| B::deliver_from_host(self, x))
        })
    }

    /// The inverse of each `a[k]`, with the checks of [`Device::solve_batch`].
    pub fn inv_batch<T: Real, A: Operand<T, Ix3> + ?Sized>(
        &self,
        a: &A,
    ) -> Result<Batch<A::Owned<T, Ix3>>> {
        self.inv_batch_with(a, Trust::Required)
    }

    /// As [`Device::inv_batch`], with the choice that [`Device::solve_batch_with`] gives.
    pub fn inv_batch_with<T: Real, A: Operand<T, Ix3> + ?Sized>(
        &self,
        a: &A,
        trust: Trust,
    ) -> Result<Batch<A::Owned<T, Ix3>>> {
        let (count, n) = squares("inv", a.dimension())?;
        self.admit_batch(count, n, n)?;
        let invert =
            |on: &Device, a: &DeviceArray<T, Ix3>| on.solve_members(a, None, a.raw_dim(), trust);
        let extent = Extent { count, elements: 2 * n * n };
        let whole = || invert(self, &*a.on(self)?)?.try_map(A::deliver);
        self.whole_or_in_parts(extent.need::<T>([A::ON_HOST; 2]), whole, || {
            let a = a.on_host()?;
            let batch = self
                .judged_by_runs(extent, a.raw_dim(), |run| invert(run.device, &run.upload(&a)?));
            batch?.try_map(|x| A::deliver_from_host(self, x))
        })
    }

    /// The determinant of each `a[k]`. That of a singular matrix is zero, which is no failure. No
    /// partial product overflows, but a result may: see [`Device::determinant_batch`].
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let a = array![[[1.0, 3.0], [2.0, 4.0]], [[1.0, 2.0], [2.0, 4.0]]];
    /// assert_eq!(Device::auto()?.det_batch(&a)?.all()?, array![-2.0, 0.0]);
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn det_batch<T: Real, A: Operand<T, Ix3> + ?Sized>(
        &self,
        a: &A,
    ) -> Result<Batch<A::Owned<T, Ix1>>> {
        let (count, n) = squares("det", a.dimension())?;
        let with_exponents = || {
            self.determinant_batch(a)?.try_map(|all| {
                let values: Array1<_> = all.iter().map(|one| T::from_f64(one.value())).collect();
                A::deliver_from_host(self, values)
            })
        };
        if !self.takes_members(count, n, 0) {
            return with_exponents();
        }
        self.admit_batch(count, n, 0)?;
        let whole = || {
            let (a, x) = (a.on(self)?, self.allocate(count)?);
            let arrays = Arrays { x: x.buffer().as_slice(), ..Arrays::of(&a) };
            let (statuses, _) =
                self.queue().run(job::<T>(Task::DETERMINANT, n, 0), count, arrays)?;
            Ok(Batch { device: self.clone(), answers: A::deliver(x)?, statuses })
        };
        let need = Extent { count, elements: n * n }.need::<T>([A::ON_HOST; 2]);
        self.whole_or_in_parts(need, whole, with_exponents)
    }

    /// As [`Device::det_batch`], on the host and with exponents that cannot overflow.
    ///
    /// ```
    /// # use ferrowarp::{Device, ndarray::array};
    /// let all = Device::auto()?.determinant_batch(&array![[[0.0, 1e300], [1e300, 0.0]]])?.all()?;
    /// assert_eq!((all[0].sign(), all[0].ln_abs().round()), (-1.0, 1382.0));
    /// # Ok::<(), ferrowarp::Error>(())
    /// ```
    pub fn determinant_batch<T: Real, A: Operand<T, Ix3> + ?Sized>(
        &self,
        a: &A,
    ) -> Result<Batch<Vec<Determinant>>> {
        let (count, n) = squares("det", a.dimension())?;
        self.admit_batch(count, n, 0)?;
        let extent = Extent { count, elements: n * n };
        let whole = || self.determinants(&*a.on(self)?);
        self.whole_or_in_parts(extent.need::<T>([A::ON_HOST; 2]), whole, || {
            let a = a.on_host()?;
            let (_, each) = self.by_runs::<T, _, _>(extent, Ix2(count, 0), |run| {
                let (answers, statuses) =
                    run.device.determinants(&run.upload(&a)?)?.into_parts()?;
                Ok((run.device.allocate((0, 0))?, answers.into_iter().zip(statuses).collect()))
            })?;
            let (answers, statuses) = each.into_iter().unzip();
            self.judged(answers, statuses)
        })
    }

    fn determinants<T: Real>(&self, a: &DeviceArray<T, Ix3>) -> Result<Batch<Vec<Determinant>>> {
        let (queue, count, n) = (self.queue(), a.shape()[0], a.shape()[1]);
        if n == 0 {
            return self.judged(vec![Determinant::new(1.0); count], vec![Status::Solved; count]);
        }
        let (answers, statuses) = if self.takes_members(count, n, 0) {
            let pairs = queue.stream.allocate(count)?;
            let arrays = Arrays { determinants: pairs.as_slice(), ..Arrays::of(a) };
            let (statuses, _) = queue.run(job::<T>(Task::DETERMINANT, n, 0), count, arrays)?;
            let join =
                |[mantissa, exponent]: [f64; 2]| Determinant::new(mantissa).shifted(exponent);
            (queue.stream.download(&pairs)?.into_iter().map(join).collect(), statuses)
        } else {
            let alone = |index| match self.determinant(&queue.duplicate(member(a, index))?) {
                Ok(determinant) => Ok((determinant, Status::Solved as u8)),
                Err(error) => Ok((Determinant::new(f64::NAN), status(error)? as u8)),
            };
            let (answers, statuses): (_, Vec<_>) = (0..count).map(alone).collect::<Result<_>>()?;
            (answers, queue.stream.upload(&statuses)?)
        };
        Ok(Batch { device: self.clone(), answers, statuses })
    }

    /// Whether the batched kernels take members of order `n` with so many right-hand `sides`.
    fn takes_members(&self, count: usize, n: usize, sides: usize) -> bool {
        let tuning = &self.tuning().batch;
        (1..=tuning.large_order.min(LARGEST_ORDER)).contains(&n)
            && sides < i32::MAX as usize
            && n * sides / tuning.few_answer_elements.max(1) < count
    }

    /// Solves for `b`, or without it inverts.
    fn solve_members<T: Real, D: VectorsOrMatrices>(
        &self,
        a: &DeviceArray<T, Ix3>,
        b: Option<&DeviceArray<T, D>>,
        shape: D,
        trust: Trust,
    ) -> Result<Batch<DeviceArray<T, D>>> {
        let (queue, [count, n, sides]) = (self.queue(), shape.extents());
        let x = self.allocate(shape)?;
        let mut verdicts = if n == 0 {
            vec![Verdict::Solved as u8; count]
        } else if self.takes_members(count, n, sides) {
            let task = if b.is_some() { Task::SOLVE } else { Task::INVERT };
            let job =
                Job { keeps_doubtful: (trust == Trust::Waived).into(), ..job::<T>(task, n, sides) };
            let b = b.map_or(Slice::empty(), |b| b.buffer().as_slice());
            match queue.run(job, count, Arrays { b, x: x.buffer().as_slice(), ..Arrays::of(a) })? {
                (statuses, false) => {
                    return Ok(Batch { device: self.clone(), answers: x, statuses });
                }
                (verdicts, true) => queue.stream.download(&verdicts)?,
            }
        } else {
            vec![Verdict::Undecided as u8; count]
        };

        for (index, verdict) in verdicts.iter_mut().enumerate() {
            if *verdict == Verdict::Undecided as u8 {
                let b = b.map(|b| queue.duplicate(member(b, index))).transpose()?;
                let (answer, status) =
                    self.solve_alone(&queue.duplicate(member(a, index))?, b, trust)?;
                let answer = answer.map_or_else(
                    || self.upload(&ndarray::Array2::from_elem((1, sides), T::NAN)),
                    Ok,
                )?;
                // A single row stands for every row.
                let pitch = if answer.shape()[0] == n { sides } else { 0 };
                queue
                    .copy(answer.buffer().as_slice().matrix(n, sides, pitch), member(&x, index))?;
                *verdict = status as u8;
            }
        }
        Ok(Batch { device: self.clone(), answers: x, statuses: queue.stream.upload(&verdicts)? })
    }

    /// What the single solve, or without `b` the single inverse, makes of a member.
    fn solve_alone<T: Real>(
        &self,
        a: &DeviceArray<T, Ix2>,
        b: Option<DeviceArray<T, Ix2>>,
        trust: Trust,
    ) -> Result<(Option<DeviceArray<T, Ix2>>, Status)> {
        match b.map_or_else(|| self.inv_with(a, trust), |b| self.solve_with(a, &b, trust)) {
            Ok((x, report)) => Ok((Some(x), report.doubt.map_or(Ok(Status::Solved), status)?)),
            Err(error) => Ok((None, status(error)?)),
        }
    }
}

/// The status that `error` stands for, or the error itself if it is no member's fault.
fn status(error: Error) -> Result<Status> {
    Status::of(&error).ok_or(error)
}

/// A job with the thresholds of the single solve.
fn job<T: Real>(task: Task, n: usize, sides: usize) -> Job {
    let ends = |range: RangeInclusive<f64>| [*range.start() as i32, *range.end() as i32];
    // The backward error is about the growth times the unit roundoff, and so half the tolerance.
    let growth = verify::tolerance::<T>(n) / T::EPSILON.to_f64();
    let can_grow = task != Task::DETERMINANT && (n as f64 - 1.0).exp2() > growth;
    Job {
        task,
        n: n as u32,
        sides: sides as u32,
        chunks: 0,
        keeps_doubtful: 0,
        spread: scaling::SPREAD as u32,
        matrix_exponents: ends(scaling::matrix_exponents::<T>()),
        // The identity is to stay as it is, so that the scaled inverse can be measured.
        side_exponents: if task == Task::INVERT {
            [0, 0]
        } else {
            ends(scaling::side_exponents::<T>())
        },
        most_growth: if can_grow { growth } else { f64::INFINITY },
    }
}

/// The arrays of a job. Those that it does not use are empty.
#[derive(Clone, Copy)]
struct Arrays<'a, T> {
    a: Slice<'a, T>,
    b: Slice<'a, T>,
    x: Slice<'a, T>,
    determinants: Slice<'a, [f64; 2]>,
}

impl<'a, T: Real> Arrays<'a, T> {
    fn of(a: &'a DeviceArray<T, Ix3>) -> Self {
        let (b, x) = (Slice::empty(), Slice::empty());
        Self { a: a.buffer().as_slice(), b, x, determinants: Slice::empty() }
    }
}

impl Queue<'_> {
    /// The verdicts on `count` members, and whether any is undecided. It waits for the device only
    /// where one can be.
    fn run<T: Real>(self, job: Job, count: usize, arrays: Arrays<T>) -> Result<(Buffer<u8>, bool)> {
        let verdicts = self.stream.allocate(count)?;
        let flag = job.most_growth.is_finite().then(|| self.stream.zeros::<u32>(1)).transpose()?;
        let undecided = flag.as_ref().map_or(Slice::empty(), Buffer::as_slice);
        let (n, columns) =
            (job.n as usize, job.sides as usize + usize::from(job.task != Task::INVERT));

        if let Some(Small { width, side, lanes, chunks, grid }) =
            Small::new::<T>(self.device, count, n, columns)
        {
            let kernel = match (width, side) {
                (_, TINY) => solve_small::<T, Hopper, NARROW_PANEL, TINY>(),
                (NARROW_PANEL, _) => solve_small::<T, Hopper, NARROW_PANEL, 0>(),
                _ => with_tier!(self.device, H => solve_small::<T, H, PANEL, 0>()),
            };
            let (job, Arrays { a, b, x, determinants }) = (Job { chunks, ..job }, arrays);
            let arguments = (job, lanes, a, b, x, determinants, verdicts.as_slice(), undecided);
            // SAFETY: the plan meets the kernel's needs, and the outputs are new.
            unsafe { self.launch(kernel, grid, arguments)? };
        } else {
            let fit = |chunks| {
                let bytes = large::solve_bytes::<T>(Job { chunks: chunks as u32, ..job });
                chunks == 1 || bytes <= self.device.properties().shared_memory.min(1 << 18) / 2
            };
            let chunks = plan::chunks::<T>(columns, large::THREADS, fit).unwrap_or(1) as u32;
            let together = WORKSPACE / plan::large_side(n).pow(2);
            for first in (0..count).step_by(together) {
                let members = first..count.min(first + together);
                self.run_large(
                    Job { chunks, ..job },
                    members,
                    arrays,
                    verdicts.as_slice(),
                    undecided,
                )?;
            }
        }
        let undecided = flag.map(|flag| self.stream.download(&flag)).transpose()?;
        Ok((verdicts, undecided.is_some_and(|flag| flag[0] != 0)))
    }

    fn run_large<T: Real>(
        self,
        job: Job,
        members: Range<usize>,
        arrays: Arrays<T>,
        verdicts: Slice<u8>,
        undecided: Slice<u32>,
    ) -> Result<()> {
        fn part<'a, U: bytemuck::Pod>(
            all: Slice<'a, U>,
            members: &Range<usize>,
            of: usize,
        ) -> Slice<'a, U> {
            all.slice(all.len() / of * members.start..all.len() / of * members.end)
        }
        let (count, n, total) = (members.len(), job.n as usize, verdicts.len());
        let [a, b, x] = [arrays.a, arrays.b, arrays.x].map(|all| part(all, &members, total));
        let (determinants, verdicts) =
            (part(arrays.determinants, &members, total), verdicts.slice(members));

        let factors = self.stream.allocate(count * plan::large_side(n).pow(2))?;
        let (pivots, shifts) =
            (self.stream.allocate(count * n)?, self.stream.allocate(2 * count * n)?);
        let surveys = self.stream.allocate(count)?;
        let (factors, pivots) = (factors.as_slice(), pivots.as_slice());
        let (shifts, surveys, grid) =
            (shifts.as_slice(), surveys.as_slice(), plan::block_each(count, n));
        // SAFETY: every array has as many members as the grid has blocks, and those written are new.
        unsafe {
            self.launch(large::scale_large::<T>(), grid, (job, a, factors, shifts, surveys))?;
            self.factor_large(n, None, factors, pivots)?;
            let arguments =
                (job, factors, pivots, shifts, surveys, b, x, determinants, verdicts, undecided);
            self.launch(
                large::solve_large::<T>(),
                grid.shared_bytes(large::solve_bytes::<T>(job)),
                arguments,
            )
        }
    }
}
