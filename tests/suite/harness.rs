//! Turns each test into one trial for every device that it runs on.
//!
//! A module lists its tests in a function `tests`:
//!
//! ```ignore
//! pub fn tests() -> Vec<Test> {
//!     tests! {
//!         everywhere: [solves_a_small_system, keeps_subnormals<f32, f64>],
//!         on_gpu: [factors_a_huge_matrix],
//!         on_simulator: [reports_a_race],
//!         once: [parses_a_header],
//!     }
//! }
//! ```
//!
//! A test is a `fn(&Device) -> Outcome`, or a `fn() -> Outcome` under `once`. `name<f32, f64>`
//! lists a generic function for each type. The trials are named `module::test::device`, where the
//! device is `sim_portable`, `sim_hopper`, `gpu_portable` or `gpu_hopper`, so that a filter such as
//! `::gpu_` picks devices.

use ferrowarp::{Device, Level, host};
use libtest_mimic::{Failed, Trial};
use std::sync::LazyLock;

/// How a test ends. `?` takes any error, and a panic fails the test too.
pub type Outcome<T = ()> = Result<T, Failed>;

const TIERS: [(Level, &str); 2] = [(Level::Portable, "portable"), (Level::Hopper, "hopper")];

/// All trials share the GPU, so that each kernel is loaded once.
static GPU: LazyLock<Option<ferrowarp::Result<Device>>> = LazyLock::new(|| {
    let absent = host::Context::gpus().is_err_and(|error| error.is_absence());
    (!absent).then(|| Device::gpu(0))
});

/// A test function, and where it runs.
pub struct Test {
    name: String,
    body: Body,
}

enum Body {
    Once(fn() -> Outcome),
    OnDevices { run: fn(&Device) -> Outcome, simulator: bool, gpu: bool },
}

#[allow(dead_code, reason = "the modules need not use every kind")]
impl Test {
    /// Runs on each tier of the simulator and of the GPU.
    pub fn everywhere(name: String, run: fn(&Device) -> Outcome) -> Self {
        Self { name, body: Body::OnDevices { run, simulator: true, gpu: true } }
    }

    /// Runs on each tier of the GPU.
    pub fn on_gpu(name: String, run: fn(&Device) -> Outcome) -> Self {
        Self { name, body: Body::OnDevices { run, simulator: false, gpu: true } }
    }

    /// Runs on each tier of the simulator.
    pub fn on_simulator(name: String, run: fn(&Device) -> Outcome) -> Self {
        Self { name, body: Body::OnDevices { run, simulator: true, gpu: false } }
    }

    /// Runs once, with no device.
    pub fn once(name: String, run: fn() -> Outcome) -> Self {
        Self { name, body: Body::Once(run) }
    }

    /// One trial for each device. A trial whose GPU or tier is missing shows as ignored.
    pub fn trials(self, module: &str) -> Vec<Trial> {
        let name = format!("{module}::{}", self.name);
        let (run, simulator, gpu) = match self.body {
            Body::Once(run) => return vec![Trial::test(name, run)],
            Body::OnDevices { run, simulator, gpu } => (run, simulator, gpu),
        };
        let simulated = TIERS.iter().filter(|_| simulator).map(|&(level, tier)| {
            let body = move || run(&checking_simulator()?.with_tier(level));
            Trial::test(format!("{name}::sim_{tier}"), body)
        });
        let real = TIERS.iter().filter(|_| gpu).map(|&(level, tier)| {
            let body = move || {
                let gpu = GPU.as_ref().ok_or("there is no GPU")?.as_ref()?;
                run(&gpu.clone().with_tier(level))
            };
            Trial::test(format!("{name}::gpu_{tier}"), body).with_ignored_flag(!gpu_offers(level))
        });
        simulated.chain(real).collect()
    }
}

/// A simulator that looks for races in the library's kernels too.
fn checking_simulator() -> ferrowarp::Result<Device> {
    Device::new(host::Context::simulator())
}

/// A GPU that fails to open counts, so that its trials fail with the reason.
fn gpu_offers(level: Level) -> bool {
    match &*GPU {
        Some(Ok(gpu)) => gpu.properties().level >= level,
        Some(Err(_)) => true,
        None => false,
    }
}

/// A device of the same kind and tier whose memory and streams no other trial uses.
pub fn private(device: &Device) -> Outcome<Device> {
    let ordinal = device.properties().ordinal;
    Ok(ordinal.map_or_else(checking_simulator, Device::gpu)?.with_tier(device.tier()))
}

/// The value for this kind of device, such as a size that the simulator can afford.
pub fn simulated_or<T>(device: &Device, simulated: T, real: T) -> T {
    if device.is_simulator() { simulated } else { real }
}

/// Lists a module's tests. See the top of this file.
macro_rules! tests {
    ($($kind:ident: [$($name:ident $(<$($generic:ty),+>)?),* $(,)?]),* $(,)?) => {
        std::iter::empty()$($(.chain(tests!(@each $kind $name $($($generic),+)?)))*)*.collect()
    };
    (@each $kind:ident $name:ident) => {
        [$crate::harness::Test::$kind(stringify!($name).into(), $name)]
    };
    (@each $kind:ident $name:ident $($generic:ty),+) => {
        [$($crate::harness::Test::$kind(
            concat!(stringify!($name), "::", stringify!($generic)).into(),
            $name::<$generic>,
        )),+]
    };
}
