//! The `ferrowarp` command, run as a user runs it.

mod commands;
mod failures;
mod lessons;
mod memory;

use crate::harness::{Outcome, Test};
use ferrowarp::Device;
use serde_json::Value;
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

pub fn tests() -> Vec<Test> {
    let built = cfg!(feature = "cli");
    commands::tests()
        .into_iter()
        .chain(failures::tests())
        .chain(lessons::tests())
        .chain(memory::tests())
        .filter(|_| built)
        .collect()
}

/// The command that cargo built or, where the suite was copied, the one beside it.
fn executable() -> Outcome<PathBuf> {
    match option_env!("CARGO_BIN_EXE_ferrowarp").map(Path::new).filter(|path| path.exists()) {
        Some(path) => Ok(path.into()),
        None => Ok(env::current_exe()?.with_file_name("ferrowarp")),
    }
}

/// A folder to run commands in, and the device for them.
struct Shell {
    folder: TempDir,
    device: String,
    tier: String,
}

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Shell {
    fn new(device: &Device, files: &[(&str, &str)]) -> Outcome<Self> {
        let shell = Self {
            folder: tempfile::tempdir()?,
            device: device.properties().ordinal.map_or("sim".into(), |n| format!("gpu:{n}")),
            tier: format!("{:?}", device.tier()).to_lowercase(),
        };
        files.iter().try_for_each(|(name, text)| fs::write(shell.path(name), text))?;
        Ok(shell)
    }

    fn simulated(files: &[(&str, &str)]) -> Outcome<Self> {
        Self::new(&Device::simulator(), files)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn files(&self) -> Outcome<usize> {
        Ok(fs::read_dir(&self.folder)?.count())
    }

    /// Tests on the simulator see no GPU, so that `auto` means the same on every machine.
    fn command(&self, line: &str) -> Outcome<Command> {
        let mut command = Command::new(executable()?);
        command.args(line.split_whitespace()).current_dir(&self.folder);
        command.env("FERROWARP_DEVICE", &self.device).env("FERROWARP_TIER", &self.tier);
        if self.device == "sim" {
            command.env("CUDA_VISIBLE_DEVICES", "-1");
        }
        Ok(command)
    }

    /// Runs a command that must end with `code`.
    fn expect(&self, code: i32, line: &str) -> Outcome<Finished> {
        let output = self.command(line)?.output()?;
        let finished = Finished {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        };
        assert_eq!(finished.code, Some(code), "{line}: {}", finished.stderr);
        Ok(finished)
    }

    fn stdout(&self, line: &str) -> Outcome<String> {
        Ok(self.expect(0, line)?.stdout)
    }

    fn json(&self, code: i32, line: &str) -> Outcome<Value> {
        Ok(serde_json::from_str(&self.expect(code, &format!("{line} --json"))?.stdout)?)
    }
}

#[track_caller]
fn assert_close(value: &Value, expected: f64) {
    let close = |value: f64| (value - expected).abs() <= 1e-13 * expected.abs();
    assert!(value.as_f64().is_some_and(close), "{value} is not {expected}");
}
