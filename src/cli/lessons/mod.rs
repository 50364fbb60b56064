//! A short course in GPU programming. The kernels are in `kernels-gpu/src/lessons`.

mod basics;
mod devices;
mod ladder;
mod lu;
mod matrices;
mod transfers;

use super::{
    Failure, Result,
    arguments::{Dtype, Options},
    device, print, progress,
};
use ferrowarp::{Device, host::Context, ndarray::ArrayRef2};
use ladder::Ladder;
use serde_json::json;

pub struct Lesson {
    pub name: &'static str,
    pub about: &'static str,
    /// Its file among the kernels.
    source: Option<&'static str>,
    teach: fn(&Device) -> Result<Vec<Part>>,
}

pub const LESSONS: [Lesson; 9] = [
    Lesson {
        name: "device",
        about: "lesson 1: what the device has",
        source: None,
        teach: basics::device,
    },
    Lesson {
        name: "threads",
        about: "lesson 2: 16 threads add two vectors of 16",
        source: Some("add"),
        teach: basics::threads,
    },
    Lesson {
        name: "grid-stride",
        about: "lesson 3: any length, on any number of blocks",
        source: Some("add"),
        teach: basics::grid_stride,
    },
    Lesson {
        name: "transpose",
        about: "lesson 4: global against shared memory",
        source: Some("transpose"),
        teach: matrices::transpose,
    },
    Lesson {
        name: "reduction",
        about: "lesson 5: a sum by atomics, by a tree and by warp shuffles",
        source: Some("reduce"),
        teach: basics::reduction,
    },
    Lesson {
        name: "matmul-ladder",
        about: "lesson 6: matmul from naive to register tiles",
        source: Some("matmul"),
        teach: matrices::matmul,
    },
    Lesson {
        name: "lu-ladder",
        about: "lesson 7: LU from one column at a time to blocks",
        source: Some("lu"),
        teach: lu::lu,
    },
    Lesson {
        name: "transfers",
        about: "lesson 8: pageable, pinned, overlapped and zero-copy",
        source: None,
        teach: transfers::transfers,
    },
    Lesson {
        name: "two-devices",
        about: "lesson 9: two devices share a vector and an LU",
        source: None,
        teach: devices::two_devices,
    },
];

/// What a lesson prints.
enum Part {
    Text(String),
    Ladder(Box<Ladder>),
}

impl Lesson {
    pub fn run(&self, options: &Options) -> Result {
        if options.dtype == Some(Dtype::F64) {
            return Err(Failure::usage("the lessons compute in f32: leave out --dtype"));
        }
        let mut device = device::open(options)?;
        if device.is_simulator() {
            // This one looks for races in our own kernels too, since a reader may have changed them.
            device = Device::new(Context::simulator())?.with_tier(device.tier());
        }
        let mut parts = progress::show(self.name, None, |_| (self.teach)(&device))?;
        let source = self.source.map(|name| format!("kernels-gpu/src/lessons/{name}.rs"));
        parts.extend(source.map(|path| Part::Text(format!("The kernels are in {path}."))));
        if !options.json {
            return parts.iter().try_for_each(|part| {
                print::line("")?;
                Ok(match part {
                    Part::Text(text) => print::line(text),
                    Part::Ladder(ladder) => ladder.print(),
                }?)
            });
        }
        let (mut text, mut ladders) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Part::Text(paragraph) => text.push(paragraph),
                Part::Ladder(ladder) => ladders.push(ladder.json()),
            }
        }
        let device = device::summary(&device);
        Ok(print::line(
            json!({"device": device, "lesson": self.name, "text": text, "ladders": ladders}),
        )?)
    }
}

/// The size for this kind of device.
fn size(device: &Device, simulated: usize, real: usize) -> usize {
    if device.is_simulator() { simulated } else { real }
}

/// One line for each row, in columns `width` wide.
fn show(matrix: &ArrayRef2<f32>, width: usize, decimals: usize) -> Vec<String> {
    let entry = |value: &f32| format!("{value:width$.decimals$}");
    matrix.rows().into_iter().map(|row| row.iter().map(entry).collect()).collect()
}
