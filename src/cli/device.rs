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

/// The value of `--device`: one choice or more.
#[derive(Clone)]
pub struct Choices(Vec<Choice>);

impl FromStr for Choices {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let choices =
            text.split(',').map(str::parse).collect::<std::result::Result<Vec<_>, _>>()?;
        match choices.len() > 1 && choices.contains(&Choice::Auto) {
            true => Err("a list names each device, as in gpu:0,gpu:1"),
            false => Ok(Self(choices)),
        }
    }
}

/// The value of `--memory-limit`, in bytes.
pub fn memory_size(text: &str) -> std::result::Result<usize, &'static str> {
    let bytes = parse_size::parse_size(text.trim()).ok().filter(|&bytes| bytes > 0);
    bytes.and_then(|bytes| bytes.try_into().ok()).ok_or("expected a size such as 500MB or 2GiB")
}

#[derive(Clone, Copy, PartialEq)]
enum Choice {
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

/// Opens the devices that the options name, and says which they are.
pub fn open(options: &Options) -> Result<Device> {
    let (first, peers) = options.device.0.split_first().expect("even empty text is one choice");
    let mut device = open_one(*first, options)?;
    for &peer in peers {
        device = device.with_peer(open_one(peer, options)?);
    }
    Ok(options.memory_limit.into_iter().fold(device, Device::with_memory_limit))
}

fn open_one(choice: Choice, options: &Options) -> Result<Device> {
    let device = match choice {
        Choice::Auto => Device::auto()?,
        Choice::Gpu(ordinal) => Device::gpu(ordinal)?,
        Choice::Simulator => Device::simulator(),
    };
    let device = match options.tier {
        Some(Tier::Portable) => device.with_tier(Level::Portable),
        Some(Tier::Hopper) | None => device,
    };
    let (properties, tier) = (device.properties(), tier_name(device.tier()));
    print::tell(match (properties.ordinal, choice) {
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
    let ids: Vec<_> = device.members().map(|member| id(member.properties())).collect();
    json!({"id": ids.join(","), "name": device.properties().name, "tier": tier_name(device.tier())})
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
