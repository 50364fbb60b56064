//! What the commands on files share: reading, timing, writing and the report.

use super::{Result, arguments::Options, device, print, progress};
use ferrowarp::{
    Device, DeviceArray, Error, Real,
    io::{self, Input, Loaded, Output},
    ndarray::{Array, ArrayRef, ArrayViewD, Dimension},
};
use indicatif::ProgressBar;
use ndarray_npy::WritableElement;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::{any::type_name, fmt::Display, marker::PhantomData, time::Instant};

/// `f32` or `f64`.
pub trait Float: Real + WritableElement + Serialize {}

impl<T: Real + WritableElement + Serialize> Float for T {}

#[derive(Clone, Copy)]
enum Phase {
    Reading,
    Copying,
    Computing,
    Writing,
}

const PHASES: [&str; 4] = ["reading", "copying", "computing", "writing"];

/// One command that computes in `T`.
pub struct Job<T> {
    device: Device,
    pub json: bool,
    pub allow_untrusted: bool,
    /// Whether a file read earlier had semicolons or decimal commas.
    decimal_comma: bool,
    fields: Map<String, Value>,
    notes: Vec<String>,
    seconds: [Option<f64>; PHASES.len()],
    element: PhantomData<T>,
}

impl<T: Float> Job<T> {
    pub fn start(options: &Options, allow_untrusted: bool) -> Result<Self> {
        Ok(Self {
            device: device::open(options)?,
            json: options.json,
            allow_untrusted,
            decimal_comma: false,
            fields: Map::new(),
            notes: Vec::new(),
            seconds: [None; _],
            element: PhantomData,
        })
    }

    /// Whether to copy operands of this many elements as a step of its own. The library gets host
    /// arrays where it may have to stream or share them, and on the simulator, which judges a job's
    /// length before it copies.
    pub fn uploads_first(&self, elements: usize) -> Result<bool> {
        /// The most copies of its operands that a call holds.
        const COPIES: usize = 8;
        let room = self.device.context().free_memory()? / COPIES / size_of::<T>();
        Ok(!self.device.is_simulator() && self.device.members().count() == 1 && elements <= room)
    }

    fn timed<R>(
        &mut self,
        phase: Phase,
        bytes: Option<u64>,
        work: impl FnOnce(&Device, &ProgressBar) -> Result<R>,
    ) -> Result<R> {
        let start = Instant::now();
        let result = progress::show(PHASES[phase as usize], bytes, |bar| {
            let result = work(&self.device, bar)?;
            self.device.synchronize()?;
            Ok(result)
        });
        *self.seconds[phase as usize].get_or_insert_default() += start.elapsed().as_secs_f64();
        result
    }

    pub fn read(&mut self, mut input: Input) -> Result<Loaded<T>> {
        if self.decimal_comma {
            input.expect_decimal_comma();
        }
        let path = input.path().display().to_string();
        let loaded = self.timed(Phase::Reading, input.bytes(), |_, bar| {
            Ok(input.read_with_progress(&mut |bytes| bar.inc(bytes))?)
        })?;
        self.decimal_comma |= loaded.decimal_comma;
        loaded.notes.iter().for_each(|note| self.note(format_args!("{path}: {note}")));
        Ok(loaded)
    }

    /// Moves an array to the device, so that the host holds one at a time.
    pub fn upload<D: Dimension>(&mut self, array: Array<T, D>) -> Result<DeviceArray<T, D>> {
        self.timed(Phase::Copying, None, |device, _| Ok(device.upload(&array)?))
    }

    pub fn download<R>(&mut self, copy: impl FnOnce() -> ferrowarp::Result<R>) -> Result<R> {
        self.timed(Phase::Copying, None, |_, _| Ok(copy()?))
    }

    pub fn compute<R>(&mut self, work: impl FnOnce(&Device) -> ferrowarp::Result<R>) -> Result<R> {
        self.timed(Phase::Computing, None, |device, bar| Ok(work(&progress::watched(device, bar))?))
    }

    pub fn write<R>(&mut self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.timed(Phase::Writing, None, |_, _| work())
    }

    /// Fails on an infinity or a NaN, unless the user allows them.
    pub fn require_finite<D: Dimension>(
        &self,
        what: &'static str,
        array: &ArrayRef<T, D>,
    ) -> Result {
        let finite = |all, value: &T| all & value.to_f64().is_finite();
        match self.allow_untrusted || array.fold(true, finite) {
            true => Ok(()),
            false => Err(Error::NotFinite { what }.into()),
        }
    }

    pub fn note(&mut self, note: impl Display) {
        print::tell(format_args!("note: {note}"));
        self.notes.push(note.to_string());
    }

    /// A line of the report, which `--json` replaces by fields.
    pub fn tell(&self, line: impl Display) {
        if !self.json {
            print::tell(line);
        }
    }

    pub fn field(&mut self, name: &str, value: impl Serialize) {
        self.fields.insert(name.into(), json!(value));
    }

    /// Ends the job with one array, for a file or else for stdout.
    pub fn deliver(mut self, result: ArrayViewD<T>, output: Option<&Output>) -> Result {
        self.field("shape", result.shape());
        match output {
            Some(output) => {
                self.write(|| Ok(output.write(&result)?))?;
                self.wrote(output, &print::described(result.shape()));
            }
            None if self.json => return self.finish(&[("result", result)]),
            None => io::write_csv(std::io::stdout(), &result)?,
        }
        self.finish(&[])
    }

    pub fn wrote(&mut self, output: &Output, contents: &str) {
        let path = output.path().display();
        self.tell(format_args!("wrote {path}: {contents}, {}", type_name::<T>()));
        self.field("output", path.to_string());
    }

    /// Ends the report, or prints the JSON object with `arrays` in it.
    pub fn finish(mut self, arrays: &[(&str, ArrayViewD<T>)]) -> Result {
        let phases = PHASES.into_iter().zip(self.seconds);
        let phases = phases.filter_map(|(name, seconds)| Some((name, seconds?)));
        if !self.json {
            let times =
                phases.map(|(name, seconds)| format!("{name} {}", print::duration(seconds)));
            print::tell(format_args!("time: {}", times.collect::<Vec<_>>().join(", ")));
            return Ok(());
        }
        self.field("seconds", phases.collect::<Value>());
        self.field("device", device::summary(&self.device));
        self.field("dtype", type_name::<T>());
        self.field("notes", self.notes.clone());
        Ok(print::json(&self.fields, arrays)?)
    }
}
