//! Several ways to do one job, each checked and timed, and on the simulator counted.

use crate::cli::{Failure, Result, print};
use ferrowarp::{Device, host::Counts};
use serde_json::{Map, Value, json};
use std::io;

/// A count's heading, and how to get it.
pub type Column = (&'static str, fn(&Counts) -> u64);

pub const LAUNCHES: Column = ("launches", |counts| counts.launches);
pub const BARRIERS: Column = ("barriers", |counts| counts.barriers);
pub const REQUESTS: Column = ("global requests", |counts| counts.total().global_requests);
pub const SECTORS: Column = ("sectors", |counts| counts.total().sectors);
pub const UNCOALESCED: Column = ("uncoalesced", |counts| counts.total().uncoalesced);
pub const SHARED: Column = ("shared requests", |counts| counts.total().shared_requests);
pub const CONFLICTS: Column = ("bank conflicts", |counts| counts.total().bank_conflicts);
pub const ATOMICS: Column = ("atomics", |counts| counts.total().atomics);

/// Runs on a GPU, of which the first loads the kernels and the best counts.
const RUNS: usize = 5;

pub struct Ladder {
    device: Device,
    title: String,
    tolerance: f64,
    /// The counts that explain its speeds.
    columns: &'static [Column],
    steps: Vec<Step>,
}

struct Step {
    name: &'static str,
    seconds: f64,
    error: f64,
    counts: Option<Counts>,
}

impl Ladder {
    pub fn new(device: &Device, title: String, tolerance: f64, columns: &'static [Column]) -> Self {
        Self { device: device.clone(), title, tolerance, columns, steps: Vec::new() }
    }

    /// Times `run` on what `prepare` makes, and checks the `error` of its result.
    pub fn step<P, R>(
        &mut self,
        name: &'static str,
        prepare: impl Fn() -> Result<P>,
        run: impl Fn(P) -> Result<R>,
        error: impl FnOnce(R) -> Result<f64>,
    ) -> Result {
        let context = self.device.context();
        let once = || -> Result<_> {
            let prepared = prepare()?;
            let timed = || context.stream().time(|| run(prepared));
            let (timed, counts) = context.count_accesses(timed)?;
            let (result, time) = timed?;
            Ok((result?, time.as_secs_f64(), counts))
        };
        let (result, mut seconds, counts) = once()?;
        for _ in 1..super::size(&self.device, 1, RUNS) {
            seconds = seconds.min(once()?.1);
        }
        let error = error(result)?;
        if error > self.tolerance || error.is_nan() {
            let bound = format!("{error:.1e}, above {:.1e}", self.tolerance);
            return Err(Failure::wrong(format!("the step \"{name}\" has an error of {bound}")));
        }
        self.steps.push(Step { name, seconds, error, counts });
        Ok(())
    }

    /// The simulator's times say nothing of a GPU's, so its table has counts for speed-ups.
    pub fn print(&self) -> io::Result<()> {
        let headings = match self.device.is_simulator() {
            true => self.columns.iter().map(|column| column.0).collect(),
            false => vec!["speed-up"],
        };
        let header = [&[self.title.as_str(), "time"], &headings[..], &["error", "check"]].concat();
        let row = |step: &Step| {
            let figures = match &step.counts {
                Some(counts) => {
                    self.columns.iter().map(|column| column.1(counts).to_string()).collect()
                }
                None => vec![print::three_digits(self.speed_up(step))],
            };
            let ending = vec![format!("{:.1e}", step.error), "ok".into()];
            [vec![step.name.into(), print::duration(step.seconds)], figures, ending].concat()
        };
        let header = header.into_iter().map(String::from).collect();
        print::table([header].into_iter().chain(self.steps.iter().map(row)))
    }

    pub fn json(&self) -> Value {
        let step = |step: &Step| {
            let counts = step.counts.as_ref().map(|counts| {
                let entry = |(name, count): &Column| (name.replace(' ', "_"), count(counts).into());
                self.columns.iter().map(entry).collect::<Map<_, _>>()
            });
            json!({
                "name": step.name, "seconds": step.seconds, "error": step.error, "counts": counts,
                "speed_up": step.counts.is_none().then(|| self.speed_up(step)),
            })
        };
        json!({"title": self.title, "steps": self.steps.iter().map(step).collect::<Vec<_>>()})
    }

    fn speed_up(&self, step: &Step) -> f64 {
        self.steps[0].seconds / step.seconds
    }
}
