//! The command line. Results go to stdout; reports, notes and progress go to stderr.

mod arguments;
mod commands;
mod demo;
mod device;
mod failure;
mod job;
mod lessons;
mod new;
mod plot;
mod print;
mod progress;

use arguments::{Arguments, Command};
use clap::Parser;
use failure::{Failure, Result};
use std::{env, process::ExitCode};

pub fn main() -> ExitCode {
    match Arguments::try_parse() {
        Ok(arguments) => match run(&arguments) {
            Ok(()) => ExitCode::SUCCESS,
            Err(failure) => failure.report(arguments.options.json),
        },
        Err(error) if error.use_stderr() && env::args_os().any(|word| word == "--json") => {
            let message = error.to_string();
            Failure::usage(message.trim_start_matches("error: ").trim_end()).report(true)
        }
        Err(error) => error.exit(),
    }
}

fn run(Arguments { command, options }: &Arguments) -> Result {
    match command {
        None => demo::run(options, None),
        Some(Command::Demo { list: true, .. }) => demo::list(options),
        Some(Command::Demo { name, .. }) => demo::run(options, name.as_deref()),
        Some(Command::Devices) => device::list(options),
        Some(Command::New { folder, source }) => new::run(folder, source.as_deref(), options),
        Some(Command::Compute(computation)) => commands::run(computation, options),
    }
}
