//! `lu`.

use super::{Failure, Float, Input, Job, Operand, Output, Result, print};
use crate::cli::plot::{self, Thumbnail};
use ferrowarp::{
    Lu, io,
    ndarray::{Array1, Array2},
};
use std::{io::Write, path::Path};

pub struct Outputs {
    archive: Option<Output>,
    plot: Option<Output>,
}

impl Outputs {
    pub fn check(archive: Option<&Path>, plot: Option<&Path>) -> Result<Self> {
        let checked = |path: Option<&Path>, extension: &str, what: &str| match path {
            Some(path) if !path.extension().is_some_and(|e| e.eq_ignore_ascii_case(extension)) => {
                Err(Failure::usage(format!("{}: {what} a .{extension} file", path.display())))
            }
            _ => Ok(path.map(Output::new).transpose()?),
        };
        Ok(Self {
            archive: checked(archive, "npz", "the arrays l, u and perm need")?,
            plot: checked(plot, "svg", "the plot needs")?,
        })
    }
}

pub fn lu<T: Float>(outputs: Outputs, mut job: Job<T>, a: Input) -> Result {
    let a = Operand::read(&mut job, a)?.into_matrix()?;
    let lu = job.compute(|device| device.lu(&a))?;
    job.require_finite("the matrix", &a)?;
    job.field("shape", a.shape());
    let mut thumbnails = Vec::new();
    let mut sketch = |name, matrix: &Array2<T>| {
        thumbnails.extend(outputs.plot.as_ref().map(|_| Thumbnail::new(name, matrix)));
    };
    sketch("A", &a);
    drop(a);
    let zero_pivot = lu.first_zero_pivot()?;
    job.field("first_zero_pivot", zero_pivot);
    if let Some(pivot) = zero_pivot {
        job.note(format_args!("pivot {pivot} is zero, counting from 0, so U is singular"));
    }
    let perm: Array1<i64> = lu.permutation()?.into_iter().map(|row| row as i64).collect();

    // An archive takes each factor as it arrives, so that the host holds one at a time.
    let mut archive = outputs.archive.as_ref().map(Output::npz).transpose()?;
    let mut kept = Vec::new();
    for (name, title, copy) in [("l", "L", Lu::l as fn(&Lu<T>) -> _), ("u", "U", Lu::u)] {
        let factor = job.download(|| copy(&lu)?.download())?;
        job.require_finite("the answer", &factor)?;
        sketch(title, &factor);
        match &mut archive {
            Some(archive) => job.write(|| Ok(archive.add(name, &factor)?))?,
            None => kept.push((name, factor.into_dyn())),
        }
    }

    let draw =
        |plot: &Output| plot.draft(|file| file.write_all(plot::svg(&thumbnails)?.as_bytes()));
    let drawing = outputs.plot.as_ref().map(draw).transpose()?;
    if let Some((mut archive, output)) = archive.zip(outputs.archive.as_ref()) {
        job.write(|| Ok(archive.add("perm", &perm).and_then(|()| archive.commit())?))?;
        job.wrote(output, "l, u and perm");
    }
    drawing.map(io::Draft::commit).transpose()?;
    match outputs.archive {
        Some(_) => {}
        None if job.json => job.field("perm", perm.as_slice()),
        None => {
            for (name, factor) in &kept {
                print::line(format_args!("# {name}"))?;
                io::write_csv(std::io::stdout(), factor)?;
            }
            print::line("# perm")?;
            print::line(perm.iter().map(i64::to_string).collect::<Vec<_>>().join(","))?;
        }
    }
    job.finish(&kept.iter().map(|(name, factor)| (*name, factor.view())).collect::<Vec<_>>())
}
