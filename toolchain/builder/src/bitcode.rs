//! From a kernel crate to one file of unoptimised LLVM bitcode.

use crate::{
    compiler::Compiler,
    error::{Context, Error},
};
use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

const TARGET: &str = "nvptx64-nvidia-cuda";

const RUSTFLAGS: [&str; 6] = [
    "-Ctarget-cpu=sm_75",
    // No crate may be optimised before the link step has marked its code convergent.
    "-Cno-prepopulate-passes",
    // This pass of rustc's own copies calls, and so shuffles and barriers, into branches.
    "-Zmir-enable-passes=-JumpThreading",
    // A crate written for rust-cuda leaves out `#![no_std]`, and is a `cdylib` that nothing needs.
    "-Zcrate-attr=no_std",
    "-Aunused-attributes",
    "-Clinker=true",
];

/// The cargo features of a kernel crate.
#[derive(Clone, Debug, Default, Hash)]
pub struct Features {
    pub without_default: bool,
    pub named: Vec<String>,
}

pub struct Bitcode {
    pub code: Vec<u8>,
    /// The kernel crate's folder.
    pub source: PathBuf,
    /// A folder that belongs to this kernel crate alone.
    pub folder: PathBuf,
}

/// Compiles the crate in `source`, with its dependencies, `core` and `alloc`.
///
/// The crate becomes the dependency of a generated one, which sets the profile and the crate
/// type. So the kernel crate needs no special settings, and nothing is written beside it.
pub fn compile(
    compiler: &Compiler,
    source: &Path,
    features: &Features,
    work: &Path,
) -> Result<Bitcode, Error> {
    let source = source.canonicalize().at(source)?;
    let mut hasher = DefaultHasher::new();
    (&source, features).hash(&mut hasher);
    let name = format!("kernels_{:016x}", hasher.finish());
    let folder = work.join(&name);
    write_wrapper(&source, features, &folder, &name)?;

    let mut cargo = cargo();
    cargo.args(["rustc", "--release", "-Zbuild-std=core,alloc", "--target", TARGET]);
    cargo.arg("--manifest-path").arg(folder.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(work.join("target"));
    let path = folder.join("kernels.bc");
    cargo.arg("--").arg(format!("--emit=llvm-bc={}", path.display()));
    cargo.env("RUSTC_BOOTSTRAP", "1");
    cargo.env("CARGO_ENCODED_RUSTFLAGS", RUSTFLAGS.join("\x1f"));
    cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", compiler.library_source(work)?);
    if !cargo.status().at(cargo.get_program())?.success() {
        return Err(Error::Compile(source));
    }

    let dependencies = work.join(format!("target/{TARGET}/release/lib{name}.d"));
    watch(&fs::read_to_string(&dependencies).at(&dependencies)?, work);
    println!("cargo::rerun-if-changed={}", source.join("Cargo.toml").display());
    Ok(Bitcode { code: fs::read(&path).at(&path)?, source, folder })
}

/// A cargo that inherits none of the outer build's lint and profile settings.
fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in env::vars_os() {
        let inherited = ["CARGO_PROFILE_", "CARGO_BUILD_BUILD_DIR", "RUSTC_WORKSPACE_WRAPPER"];
        if inherited.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn write_wrapper(
    source: &Path,
    features: &Features,
    folder: &Path,
    name: &str,
) -> Result<(), Error> {
    let package = package_name(source)?;
    let (default, named) = (!features.without_default, &features.named);
    let manifest = format!(
        r#"[package]
name = "{name}"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["staticlib"]

[dependencies.kernels]
package = {package:?}
path = {source:?}
default-features = {default}
features = {named:?}

[profile.release]
lto = "fat"
codegen-units = 1

[workspace]

[patch.crates-io]
{}"#,
        unpacked_beside(source)
    );
    fs::create_dir_all(folder).at(folder)?;
    update(&folder.join("Cargo.toml"), &manifest)?;
    update(&folder.join("lib.rs"), "#![no_std]\nextern crate kernels;\n")?;

    // The GPU gets the versions that the host build of the same crate has.
    let locks = source.ancestors().map(|folder| folder.join("Cargo.lock"));
    if let Some(lock) = locks.into_iter().find_map(|path| fs::read_to_string(path).ok()) {
        update(&folder.join("Cargo.lock"), &lock)?;
    }
    Ok(())
}

/// Patches for the toolchain's crates that cargo has unpacked beside `source`. In the trial build
/// of `cargo package` they are in no registry that the nested cargo can reach.
fn unpacked_beside(source: &Path) -> String {
    let patch = |name| {
        let path = source.with_file_name(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
        path.exists().then(|| format!("{name}.path = {path:?}\n"))
    };
    let names = ["ferrowarp-macros", "ferrowarp-simulator", "ferrowarp-std"];
    names.into_iter().filter_map(patch).collect()
}

fn package_name(source: &Path) -> Result<String, Error> {
    let path = source.join("Cargo.toml");
    let manifest = fs::read_to_string(&path).at(&path)?;
    let name = toml::de::DeTable::parse(&manifest).ok().and_then(|table| {
        let package = table.get_ref().get("package")?.get_ref();
        Some(package.get("name")?.get_ref().as_str()?.to_owned())
    });
    name.ok_or(std::io::Error::other("not the manifest of a package")).at(path)
}

/// Leaves an unchanged file alone, since cargo goes by modification times.
fn update(path: &Path, text: &str) -> Result<(), Error> {
    match fs::read_to_string(path) {
        Ok(old) if old == text => Ok(()),
        _ => fs::write(path, text).at(path),
    }
}

/// Asks for a rebuild when a source file in the makefile rule `rule` changes.
fn watch(rule: &str, work: &Path) {
    let files = rule.split_once(": ").map_or("", |(_, files)| files).trim_end();
    for file in files.replace("\\ ", "\0").split(' ') {
        let file = file.replace('\0', " ");
        if !Path::new(&file).starts_with(work) {
            println!("cargo::rerun-if-changed={file}");
        }
    }
}
