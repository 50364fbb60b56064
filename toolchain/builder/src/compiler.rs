//! The Rust compiler in use, its LLVM library and the source of its `core`.

use crate::error::{Context, Error};
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub struct Compiler {
    sysroot: PathBuf,
    version: String,
}

impl Compiler {
    pub fn find() -> Result<Self, Error> {
        let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
        let ask = |question| {
            let output = Command::new(&rustc).arg(question).output().at(&rustc)?;
            Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        let version = ask("--version")?.split(' ').nth(1).unwrap_or_default().to_owned();
        Ok(Self { sysroot: ask("--print=sysroot")?.into(), version })
    }

    /// The LLVM library that wrote the bitcode, and so can read it.
    pub fn llvm(&self) -> Result<PathBuf, Error> {
        let folder = self.sysroot.join("lib");
        let mut files = fs::read_dir(&folder).at(&folder)?.flatten();
        files
            .find(|file| file.file_name().to_string_lossy().starts_with("libLLVM.so"))
            .map(|file| file.path())
            .ok_or_else(|| Error::Compiler(format!("no libLLVM.so in {}", folder.display())))
    }

    /// The source of the standard library. Where it is missing, rustup or conda-forge supplies
    /// it, the latter into `work`.
    pub fn library_source(&self, work: &Path) -> Result<PathBuf, Error> {
        let fetched = work.join(format!("rust-src-{}", self.version));
        let find = || {
            let folders = [&self.sysroot, &fetched].map(|root| root.join(LIBRARY));
            folders.into_iter().find(|folder| folder.join("core").exists())
        };
        let mut rustup = Command::new("rustup");
        rustup.args(["component", "add", "rust-src"]);
        let mut conda = Command::new("micromamba");
        conda.args(["create", "--yes", "--no-deps", "--channel", "conda-forge", "--prefix"]);
        conda.arg(&fetched).arg(format!("rust-src={}", self.version));

        let fetch = |mut command: Command| {
            command.stdin(Stdio::null()).output().ok()?;
            let found = find()?;
            let tool = command.get_program().display();
            println!("cargo::warning=installed rust-src with {tool}, to compile kernels");
            Some(found)
        };
        let online = env::var_os("CARGO_NET_OFFLINE").is_none_or(|value| value != "true");
        find()
            .or_else(|| online.then(|| [rustup, conda].into_iter().find_map(fetch))?)
            .ok_or_else(|| Error::NoRustSource(self.version.clone()))
    }
}
