//! `lu`.

use super::{Failure, Float, Input, Job, Operand, Output, Result, print};
use crate::cli::plot::{self, Thumbnail};
use ferrowarp::{
    io,
    ndarray::{Array1, ArrayD},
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

    pub fn refuse_plot(&self) -> Result {
        match self.plot {
            Some(_) => Err(Failure::usage("--plot draws one matrix, not a batch")),
            None => Ok(()),
        }
    }

    fn sketch<T: Float>(&self, name: &str, matrix: &ArrayD<T>) -> Option<Thumbnail> {
        let matrix = self.plot.as_ref().and(matrix.view().into_dimensionality().ok())?;
        Some(Thumbnail::new(name, &matrix))
    }

    /// Ends the job with the factors that `download` fetches. An archive takes each as it arrives,
    /// so that the host holds one at a time.
    pub fn deliver<T: Float>(
        self,
        mut job: Job<T>,
        mut thumbnails: Vec<Thumbnail>,
        perm: ArrayD<usize>,
        download: impl Fn(Factor) -> ferrowarp::Result<ArrayD<T>>,
    ) -> Result {
        let mut archive = self.archive.as_ref().map(Output::npz).transpose()?;
        let mut kept = Vec::new();
        for (name, which) in [("l", Factor::L), ("u", Factor::U)] {
            let factor = job.download(|| download(which))?;
            job.require_finite("the answer", &factor)?;
            thumbnails.extend(self.sketch(&name.to_uppercase(), &factor));
            match &mut archive {
                Some(archive) => job.write(|| Ok(archive.add(name, &factor)?))?,
                None => kept.push((name, factor)),
            }
        }

        let draw =
            |plot: &Output| plot.draft(|file| file.write_all(plot::svg(&thumbnails)?.as_bytes()));
        let drawing = self.plot.as_ref().map(draw).transpose()?;
        if let Some((mut archive, output)) = archive.zip(self.archive.as_ref()) {
            let perm = perm.mapv(|row| row as i64);
            job.write(|| Ok(archive.add("perm", &perm).and_then(|()| archive.commit())?))?;
            job.wrote(output, "l, u and perm");
        }
        drawing.map(io::Draft::commit).transpose()?;
        match self.archive {
            Some(_) => {}
            None if job.json => job.field("perm", print::Field::Array(perm.view())),
            None => {
                for (name, factor) in &kept {
                    print::line(format_args!("# {name}"))?;
                    io::write_csv(std::io::stdout(), factor)?;
                }
                print::line("# perm")?;
                for rows in perm.rows() {
                    print::line(rows.iter().map(usize::to_string).collect::<Vec<_>>().join(","))?;
                }
            }
        }
        job.finish(&kept.iter().map(|(name, factor)| (*name, factor.view())).collect::<Vec<_>>())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Factor {
    L,
    U,
}

pub fn lu<T: Float>(outputs: Outputs, mut job: Job<T>, a: Input) -> Result {
    let a = Operand::read(&mut job, a)?.into_matrix()?;
    let lu = job.compute(|device| device.lu(&a))?;
    job.require_finite("the matrix", &a)?;
    job.field("shape", a.shape());
    let thumbnails = Vec::from_iter(outputs.sketch("A", &a.into_dyn()));
    let zero_pivot = lu.first_zero_pivot()?;
    job.field("first_zero_pivot", zero_pivot);
    if let Some(pivot) = zero_pivot {
        job.note(format_args!("pivot {pivot} is zero, counting from 0, so U is singular"));
    }
    let perm = Array1::from(lu.permutation()?).into_dyn();
    outputs.deliver(job, thumbnails, perm, |factor| {
        Ok(if factor == Factor::L { lu.download_l() } else { lu.download_u() }?.into_dyn())
    })
}
