//! `solve` and `inv`.

use super::{Float, Input, Job, Operand, Output, Result, check_shape, vector_if};
use ferrowarp::{Report, Trust};

pub fn solve<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input, b: Input) -> Result {
    let name = a.path().display().to_string();
    let a = Operand::read(&mut job, a)?.into_square()?;
    let (n, mut b) = (a.nrows(), Operand::read(&mut job, b)?);
    if n != 1 && b.shape() == [1, n] {
        b.flatten();
    } else if b.shape()[0] == n {
        b.refuse_doubtful_commas()?;
    }
    let (b, is_vector) =
        b.into_right_side(n, &format!("it needs {n} rows, as {name} is {n} x {n}"))?;
    check_shape(&output, b.shape())?;
    let trust = trust(&job);
    let (x, report) = if job.uploads_first(a.len() + b.len())? {
        let (a, b) = (job.upload(a)?, job.upload(b)?);
        let (x, report) = job.compute(move |device| device.solve_with(&a, &b, trust))?;
        (job.download(move || x.download())?, report)
    } else {
        job.compute(move |device| device.solve_with(&a, &b, trust))?
    };
    describe(&mut job, report);
    job.deliver(vector_if(is_vector, x).view(), output.as_ref())
}

pub fn inv<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input) -> Result {
    let (a, trust) = (Operand::read(&mut job, a)?.into_square()?, trust(&job));
    check_shape(&output, a.shape())?;
    let (inverse, report) = if job.uploads_first(a.len())? {
        let a = job.upload(a)?;
        let (inverse, report) = job.compute(move |device| device.inv_with(&a, trust))?;
        (job.download(move || inverse.download())?, report)
    } else {
        job.compute(move |device| device.inv_with(&a, trust))?
    };
    describe(&mut job, report);
    job.deliver(inverse.view().into_dyn(), output.as_ref())
}

pub fn trust<T>(job: &Job<T>) -> Trust {
    if job.allow_untrusted { Trust::Waived } else { Trust::Required }
}

fn describe<T: Float>(job: &mut Job<T>, report: Report) {
    let Report { backward_error, rcond, refinements, doubt, .. } = report;
    let refined = match refinements {
        0 => String::new(),
        1 => ", after 1 step of refinement".into(),
        steps => format!(", after {steps} steps of refinement"),
    };
    job.tell(format_args!("backward error: {backward_error:.1e}{refined}"));
    job.tell(format_args!("rcond: {rcond:.1e}, a condition number of about {:.1e}", 1.0 / rcond));
    job.field("backward_error", backward_error);
    job.field("rcond", rcond);
    job.field("refinements", refinements);
    job.field("trusted", doubt.is_none());
    if let Some(doubt) = doubt {
        job.note(format_args!("do not trust this answer: {doubt}"));
    }
}
