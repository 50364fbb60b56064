//! The commands where A is 3-D: a batch, whose first axis counts the matrices.

use super::{
    Float, Input, Job, Operand, Output, Result, check_shape, det, lu, print, solve::trust,
    vector_if,
};
use crate::cli::failure::kind;
use ferrowarp::{
    Batch, Device, Error, Status,
    ndarray::{Array3, Axis},
};
use serde_json::json;
use std::io::{BufWriter, Write, stdout};

pub fn matmul<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input, b: Input) -> Result {
    let a = matrices(&mut job, a)?;
    let (count, rows, columns) = a.dim();
    let (b, are_vectors) = right_sides(&mut job, b, count, columns)?;
    check_shape(&output, &[count, rows, b.dim().2][..3 - usize::from(are_vectors)])?;
    let product = job.compute(move |device| device.matmul_batch(&a, &b))?;
    job.require_finite("the answer", &product)?;
    job.deliver(vector_if(are_vectors, product).view(), output.as_ref())
}

pub fn solve<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input, b: Input) -> Result {
    let (a, trust) = (matrices(&mut job, a)?, trust(&job));
    let (b, are_vectors) = right_sides(&mut job, b, a.dim().0, a.dim().1)?;
    check_shape(&output, &b.shape()[..3 - usize::from(are_vectors)])?;
    let x = judged(&mut job, move |device| device.solve_batch_with(&a, &b, trust))?;
    job.deliver(vector_if(are_vectors, x).view(), output.as_ref())
}

pub fn inv<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input) -> Result {
    check_shape(&output, a.shape().unwrap_or_default())?;
    let (a, trust) = (matrices(&mut job, a)?, trust(&job));
    let inverses = judged(&mut job, move |device| device.inv_batch_with(&a, trust))?;
    job.deliver(inverses.view().into_dyn(), output.as_ref())
}

pub fn det<T: Float>(mut job: Job<T>, a: Input) -> Result {
    let a = matrices(&mut job, a)?;
    let all = judged(&mut job, move |device| device.determinant_batch(&a))?;
    if job.json {
        for (name, field) in det::FIELDS {
            job.field(name, all.iter().copied().map(field).collect::<Vec<_>>());
        }
    } else {
        let mut stdout = BufWriter::new(stdout());
        all.into_iter().try_for_each(|each| writeln!(stdout, "{}", det::decimal(each)))?;
        stdout.flush()?;
    }
    job.finish(&[])
}

pub fn lu<T: Float>(outputs: lu::Outputs, mut job: Job<T>, a: Input) -> Result {
    outputs.refuse_plot()?;
    let a = matrices(&mut job, a)?;
    job.field("shape", a.shape());
    let factors = job.compute(move |device| device.lu_batch(&a))?;
    let statuses = factors.statuses()?;
    let singular: Vec<_> =
        (0..statuses.len()).filter(|&k| statuses[k] == Status::Singular).collect();
    if let Some(first) = singular.first() {
        let share = format!("{} of {}", singular.len(), statuses.len());
        job.note(format_args!(
            "{share} matrices have a zero pivot: the first is number {first}, counting from 0"
        ));
    }
    job.field("singular", singular);
    let perm = factors.permutations()?.into_dyn();
    outputs.deliver(job, Vec::new(), perm, |factor| {
        Ok(if factor == lu::Factor::L { factors.l() } else { factors.u() }?.download()?.into_dyn())
    })
}

/// The answers of `work`, if every member has one or the user accepts those that fail.
fn judged<T: Float, X>(
    job: &mut Job<T>,
    work: impl FnOnce(&Device) -> ferrowarp::Result<Batch<X>>,
) -> Result<X> {
    let (answers, statuses) = job.compute(|device| work(device)?.into_parts())?;
    match Error::of_batch(&statuses) {
        Some(error) if job.allow_untrusted => job.note(error),
        Some(error) => return Err(error.into()),
        None => job.tell(format_args!("checked: {} of {0} matrices", statuses.len())),
    }
    let failed = statuses.iter().enumerate().filter(|(_, status)| **status != Status::Solved);
    let failed = failed.map(|(index, &status)| json!({"index": index, "kind": kind(status)}));
    job.field("failed", failed.collect::<Vec<_>>());
    Ok(answers)
}

fn matrices<T: Float>(job: &mut Job<T>, a: Input) -> Result<Array3<T>> {
    Ok(job.read(a)?.array.into_dimensionality().expect("the header has three axes"))
}

/// A matrix of `rows` rows for each of `count` members, and whether they stand for vectors.
fn right_sides<T: Float>(
    job: &mut Job<T>,
    b: Input,
    count: usize,
    rows: usize,
) -> Result<(Array3<T>, bool)> {
    let b = Operand::read(job, b)?;
    if !b.shape().starts_with(&[count, rows]) {
        let shape = print::shape(&[count, rows]);
        return Err(
            b.unfit(&format!("the batch needs {shape}, or {shape} x any number of columns"))
        );
    }
    let are_vectors = b.array.ndim() == 2;
    let b = if are_vectors { b.array.insert_axis(Axis(2)) } else { b.array };
    Ok((b.into_dimensionality().expect("it has three axes"), are_vectors))
}
