//! Choosing a device, and the command `devices`.

use super::{
    Result,
    arguments::{Options, Tier},
    print,
};
use ferrowarp::{
    Device, Level,
    host::{self, Context, Properties},
};
use serde_json::{Value, json};
use std::str::FromStr;

/// The value of `--device`.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Auto,
    Gpu(u32),
    Simulator,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" | "" => Some(Self::Auto),
            "sim" | "simulator" => Some(Self::Simulator),
            "gpu" => Some(Self::Gpu(0)),
            other => other.strip_prefix("gpu:").and_then(|n| n.parse().ok()).map(Self::Gpu),
        }
        .ok_or("expected auto, gpu, gpu:N or sim")
    }
}

/// Opens the device that the options name, and says which it is.
pub fn open(options: &Options) -> Result<Device> {
    let device = match options.device {
        Choice::Auto => Device::auto()?,
        Choice::Gpu(ordinal) => Device::gpu(ordinal)?,
        Choice::Simulator => Device::simulator(),
    };
    let device = match options.tier {
        Some(Tier::Portable) => device.with_tier(Level::Portable),
        Some(Tier::Hopper) | None => device,
    };
    let (properties, tier) = (device.properties(), tier_name(device.tier()));
    print::tell(match (properties.ordinal, options.device) {
        (Some(_), _) => format!("device: {}, {}, {tier} tier", id(properties), properties.name),
        (None, Choice::Auto) => {
            "device: simulator, on the CPU, as no GPU was found (`ferrowarp devices` says why)"
                .into()
        }
        (None, _) => format!("device: simulator, on the CPU, {tier} tier"),
    });
    Ok(device)
}

/// The device in use, for a command's JSON.
pub fn summary(device: &Device) -> Value {
    let properties = device.properties();
    json!({"id": id(properties), "name": properties.name, "tier": tier_name(device.tier())})
}

/// What `--device` calls it.
fn id(properties: &Properties) -> String {
    properties.ordinal.map_or("sim".into(), |ordinal| format!("gpu:{ordinal}"))
}

fn tier_name(level: Level) -> String {
    format!("{level:?}").to_lowercase()
}

pub fn list(options: &Options) -> Result {
    let (mut devices, mut problems) = (Vec::new(), Vec::new());
    for gpu in Context::gpus().unwrap_or_else(|error| vec![Err(error)]) {
        match gpu {
            Ok(properties) => devices.push(properties),
            Err(error) => problems.push(error.to_string()),
        }
    }
    let held_back = |gpu: &Properties| gpu.capability == (9, 0) && gpu.level < Level::Hopper;
    if devices.iter().any(held_back) {
        problems.push("the Hopper tier needs CUDA 12.1: install driver 530 or later".into());
    }
    devices.push(Context::simulator().properties().clone());
    let version = |(major, minor)| format!("{major}.{minor}");
    let driver = match Context::driver_version() {
        Ok(supported) => Some(version(supported)),
        Err(host::Error::OldDriver(major, minor)) => Some(version((major, minor))),
        Err(_) => None,
    };

    if options.json {
        let describe = |device: &Properties| {
            json!({
                "id": id(device),
                "name": device.name,
                "capability": version(device.capability),
                "tier": tier_name(device.level),
                "multiprocessors": device.multiprocessors,
                "memory": device.memory,
                "shared_memory": device.shared_memory,
            })
        };
        let devices: Vec<_> = devices.iter().map(describe).collect();
        let object = json!({"devices": devices, "driver_cuda": driver, "problems": problems});
        return Ok(print::line(object)?);
    }
    let header = ["device", "name", "capability", "tier", "SMs", "memory", "shared a block"];
    let rows = devices.iter().map(|device| {
        [
            id(device),
            device.name.clone(),
            version(device.capability),
            tier_name(device.level),
            device.multiprocessors.to_string(),
            format!("{:.1} GiB", device.memory as f64 / f64::from(1 << 30)),
            format!("{} KiB", device.shared_memory >> 10),
        ]
    });
    print::table([header.map(String::from)].into_iter().chain(rows))?;
    print::line("")?;
    if let Some(driver) = driver {
        print::line(format_args!("driver: supports CUDA {driver}"))?;
    }
    Ok(problems.iter().try_for_each(|problem| print::line(format_args!("missing: {problem}")))?)
}
