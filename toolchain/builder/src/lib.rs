//! Compiles a `no_std` crate of kernels to PTX, from a build script, on stable Rust.
//!
//! ```no_run
//! // build.rs
//! ferrowarp_builder::embed("kernels");
//! ```
//!
//! A nested cargo compiles the crate to unoptimised LLVM bitcode with rustc's NVPTX back end. The
//! link step then mends what rustc cannot express, optimises, and emits PTX, through the LLVM
//! library that ships with the compiler.

mod arch;
mod bitcode;
mod compiler;
mod error;
mod fingerprint;
mod link;
mod llvm;
mod mend;
mod panics;
mod rust_cuda;

pub use arch::NvvmArch;
pub use error::Error;
pub use link::KernelModule;
pub use rust_cuda::{CudaBuilderError, DebugInfo};

use bitcode::{Bitcode, Features};
use compiler::Compiler;
use error::Context;
use std::{
    env,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

/// Compiles the kernel crate at `path` for `include_program!()`, with one module a kernel.
/// On failure it prints the cause and ends the build script.
pub fn embed(path: impl AsRef<Path>) {
    if let Err(error) = CudaBuilder::new(path).write_table() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}

/// A build of one kernel crate.
#[derive(Clone, Debug)]
pub struct CudaBuilder {
    source: PathBuf,
    work: Option<PathBuf>,
    features: Features,
    arch: NvvmArch,
    copy: Option<PathBuf>,
    /// A cargo argument that cannot be honoured.
    refused: Option<String>,
}

impl CudaBuilder {
    /// A build of the crate whose `Cargo.toml` is in the folder `path`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            source: path.as_ref().into(),
            work: None,
            features: Features::default(),
            arch: NvvmArch::default(),
            copy: None,
            refused: None,
        }
    }

    /// Keeps intermediate files in `path`. The default is `ferrowarp` in cargo's target folder,
    /// which all profiles share.
    pub fn work_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.work = Some(path.as_ref().into());
        self
    }

    /// Turns on cargo features of the kernel crate.
    pub fn features(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.features.named.extend(names.into_iter().map(Into::into));
        self
    }

    /// The architecture of the module that [`CudaBuilder::build`] makes.
    pub fn arch(self, arch: NvvmArch) -> Self {
        Self { arch, ..self }
    }

    /// Where [`CudaBuilder::build`] writes its module. Missing folders are made.
    pub fn copy_to(self, path: impl AsRef<Path>) -> Self {
        Self { copy: Some(path.as_ref().into()), ..self }
    }

    /// Compiles all kernels to one PTX file, which any CUDA program can load, and returns its path.
    pub fn build(&self) -> Result<PathBuf, Error> {
        self.link(|api, bitcode| {
            let path = self.copy.clone().unwrap_or(bitcode.folder.join("kernels.ptx"));
            path.parent().map_or(Ok(()), fs::create_dir_all).at(&path)?;
            fs::write(&path, link::whole(api, bitcode, self.arch)?).at(&path)?;
            Ok(path)
        })
    }

    /// Compiles every kernel to a module of its own, so that a program loads only what it runs.
    pub fn modules(&self) -> Result<Vec<KernelModule>, Error> {
        self.link(link::modules)
    }

    /// Compiles the crate and gives its bitcode to `link`, while no other build uses the files.
    fn link<R>(
        &self,
        link: impl FnOnce(&'static llvm::Api, &Bitcode) -> Result<R, Error>,
    ) -> Result<R, Error> {
        if let Some(argument) = &self.refused {
            return Err(Error::Argument(argument.clone()));
        }
        let work = self.work.clone().map_or_else(default_work_dir, Ok)?;
        fs::create_dir_all(&work).at(&work)?;
        let lock = work.join("lock");
        let _lock = fs::File::create(&lock).and_then(|f| f.lock().map(|()| f)).at(&lock)?;

        let compiler = Compiler::find()?;
        let bitcode = bitcode::compile(&compiler, &self.source, &self.features, &work)?;
        link(llvm::Api::load(&compiler.llvm()?)?, &bitcode)
    }

    /// Writes the modules, and a Rust expression that lists them, to `OUT_DIR`.
    fn write_table(&self) -> Result<(), Error> {
        let (out, mut table) = (out_dir()?, String::new());
        let folder = out.join("ptx");
        if folder.exists() {
            fs::remove_dir_all(&folder).at(&folder)?;
        }
        fs::create_dir(&folder).at(&folder)?;
        for KernelModule { symbol, ptx } in self.modules()? {
            let path = folder.join(&symbol).with_extension("ptx");
            fs::write(&path, ptx).at(&path)?;
            writeln!(table, "({symbol:?}, include_str!({path:?})),").expect("a string grows");
        }
        let path = out.join("kernels.rs");
        fs::write(&path, format!("&[\n{table}]\n")).at(&path)
    }
}

fn out_dir() -> Result<PathBuf, Error> {
    env::var_os("OUT_DIR").map(PathBuf::from).ok_or(Error::NoBuildScript)
}

fn default_work_dir() -> Result<PathBuf, Error> {
    let out = out_dir()?;
    let profile = out.ancestors().find(|folder| folder.join(".cargo-lock").exists());
    Ok(profile.and_then(Path::parent).unwrap_or(&out).join("ferrowarp"))
}
