//! The lesson on LU.

use super::{
    Part,
    ladder::{LAUNCHES, Ladder, SECTORS, SHARED},
    show, size,
};
use crate::cli::{
    Result,
    demo::{apply, difference, largest, random, tolerance},
};
use ferrowarp::{
    Device, DeviceArray, PROGRAM,
    host::{Buffer, Grid, MatrixViewMut, Stream},
    kernels::lessons::lu::*,
    ndarray::{Array2, Ix2, array},
};

/// The columns that the blocked factorisation takes at a time.
const PANEL: usize = 16;

/// A square matrix that is being factored in place.
struct Factoring<'a> {
    stream: &'a Stream,
    a: DeviceArray<f32, Ix2>,
    pivots: Buffer<u32>,
    /// The width of the panels, from whose tops the pivots count.
    width: usize,
}

impl<'a> Factoring<'a> {
    fn new(device: &'a Device, a: &Array2<f32>) -> Result<Self> {
        let (stream, n) = (device.context().stream(), a.nrows());
        Ok(Self { stream, a: device.upload(a)?, pivots: stream.zeros(n)?, width: n })
    }

    /// Step `k`, in two launches.
    fn column(&mut self, k: usize) -> Result {
        let arguments = (self.a.matrix(), k, &mut self.pivots);
        // SAFETY: it is one block, and `k` is a column.
        unsafe {
            self.stream.launch_unchecked(
                &PROGRAM,
                pivot_one_column(),
                Grid::blocks(1),
                arguments,
            )?;
        }
        self.eliminate(k, 1)
    }

    fn by_columns(mut self) -> Result<Self> {
        (0..self.pivots.len()).try_for_each(|k| self.column(k))?;
        Ok(self)
    }

    /// Factors panels of `width` columns in shared memory, and brings the rest up to date after each.
    fn by_panels(mut self, width: usize) -> Result<Self> {
        let n = self.pivots.len();
        for k in (0..n).step_by(width) {
            let (left, rest) = self.a.matrix().split_rows(k).1.split_columns(k);
            let (panel, right) = rest.split_columns(width);
            let pivots = self.pivots.slice(k..k + width);
            let block = Grid::blocks(1).shared_bytes(factor_bytes(n - k, width));
            let outside = Grid::cover(n - width);
            // SAFETY: the views and the grids are as the two kernels ask.
            unsafe {
                self.stream.launch_unchecked(
                    &PROGRAM,
                    factor_in_shared(),
                    block,
                    (panel, pivots),
                )?;
                let arguments = (left, panel, right, pivots);
                self.stream.launch_unchecked(
                    &PROGRAM,
                    swap_and_substitute(),
                    outside,
                    arguments,
                )?;
            }
            self.eliminate(k, width)?;
        }
        Ok(Self { width, ..self })
    }

    /// Subtracts the product of the `width` columns and rows from `k` from what lies beyond them.
    fn eliminate(&mut self, k: usize, width: usize) -> Result {
        let n = self.pivots.len();
        let a: MatrixViewMut<_> = self.a.buffer_mut().matrix_mut(n, n);
        let (upper, lower) = a.split_rows(k).1.split_columns(k).1.split_rows(width);
        let ((_, u), (l, rest)) = (upper.split_columns(width), lower.split_columns(width));
        let arguments = (l.as_view(), u.as_view(), rest);
        Ok(self.stream.launch(&PROGRAM, subtract_product(), Grid::auto(), arguments)?)
    }

    /// The row that each step swapped its own with.
    fn pivots(&self) -> Result<Vec<usize>> {
        let pivots = self.stream.download(&self.pivots)?.into_iter().enumerate();
        Ok(pivots.map(|(k, pivot)| k - k % self.width + pivot as usize).collect())
    }
}

/// How far L U v is from P A v, for a random v.
fn error(a: &Array2<f32>, packed: &Array2<f32>, pivots: &[usize]) -> f64 {
    let triangle = |keeps: fn(&usize, &usize) -> bool| {
        Array2::from_shape_fn(a.dim(), |(i, j)| if keeps(&i, &j) { packed[[i, j]] } else { 0.0 })
    };
    let v = random::<f64, _>(a.nrows(), 3);
    let (uv, mut expected) = (apply(&triangle(usize::le), &v), apply(a, &v));
    pivots.iter().enumerate().for_each(|(k, &pivot)| expected.swap(k, pivot));
    difference(&(apply(&triangle(usize::gt), &uv) + uv), &expected) / largest(&expected)
}

fn small_case(device: &Device) -> Result<Part> {
    let a = array![[1., 2., 0., 3.], [2., 2., 4., 1.], [4., 0., 4., 8.], [-2., 4., 2., 0.]];
    let (mut factoring, mut lines) = (Factoring::new(device, &a)?, vec!["A:".to_owned()]);
    lines.extend(show(&a, 7, 2));
    for k in 0..3 {
        factoring.column(k)?;
        let (now, row) = (factoring.a.download()?, factoring.pivots()?[k]);
        lines.push(format!("Column {k}: the pivot is {}, from row {row}.", now[[k, k]]));
        lines.extend(show(&now, 7, 2));
    }
    lines.push("L is now below the diagonal, and U on and above it.".into());
    Ok(Part::Text(lines.join("\n")))
}

fn ladder(device: &Device, n: usize) -> Result<Part> {
    let a = random::<f32, _>((n, n), 1);
    let columns = &[LAUNCHES, SECTORS, SHARED];
    let mut ladder = Ladder::new(device, format!("{n} x {n}"), tolerance::<f32>(4 * n), columns);
    let start = || Factoring::new(device, &a);
    let check = |done: Factoring| Ok(error(&a, &done.a.download()?, &done.pivots()?));
    ladder.step("a column at a time", start, Factoring::by_columns, check)?;
    if factor_bytes(n, n) <= device.properties().shared_memory {
        ladder.step("all in shared memory", start, |lu| lu.by_panels(n), check)?;
    }
    ladder.step("blocked", start, |lu| lu.by_panels(PANEL), check)?;
    ladder.step(
        "the library's",
        || Ok(device.upload(&a)?),
        |a| Ok(device.lu(&a)?),
        |lu| Ok(error(&a, &lu.packed()?.download()?, &lu.pivots()?)),
    )?;
    Ok(Part::Ladder(ladder.into()))
}

pub fn lu(device: &Device) -> Result<Vec<Part>> {
    let steps = "Each step swaps the largest entry of a column up to the diagonal, divides the\n\
        entries below by it, and subtracts their multiples of its row from the rows below.";
    let ways = "A column at a time costs two launches and a pass over the matrix for each column.\n\
        One block can do it all in shared memory, but only for a small matrix. A blocked LU does\n\
        that for a narrow panel, and passes over the rest once a panel. The library keeps the\n\
        panel in registers, and updates the rest meanwhile.";
    let mut parts = vec![Part::Text(steps.into()), small_case(device)?, Part::Text(ways.into())];
    parts.push(ladder(device, size(device, 3 * PANEL, 6 * PANEL))?);
    if !device.is_simulator() {
        parts.push(ladder(device, 48 * PANEL)?);
    }
    Ok(parts)
}
