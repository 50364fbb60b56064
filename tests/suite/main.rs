//! The test suite: one binary that runs on the simulator, and on every tier of the GPU if there is
//! one. `harness` says how a module lists its tests.

#[macro_use]
mod harness;
mod data;
mod oracle;

mod add;
mod batch;
mod cli;
mod files;
mod kernels;
mod lu;
mod matmul;
mod progress;
mod solve;
mod streaming;
mod transfer;

use libtest_mimic::Arguments;
use std::process::ExitCode;

fn main() -> ExitCode {
    let modules = [
        ("add", add::tests()),
        ("batch", batch::tests()),
        ("cli", cli::tests()),
        ("files", files::tests()),
        ("kernels", kernels::tests()),
        ("lu", lu::tests()),
        ("matmul", matmul::tests()),
        ("progress", progress::tests()),
        ("solve", solve::tests()),
        ("streaming", streaming::tests()),
        ("transfer", transfer::tests()),
    ];
    let trials = modules
        .into_iter()
        .flat_map(|(module, tests)| tests.into_iter().flat_map(move |test| test.trials(module)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
