//! The command `new`: a project with one kernel, its host program and its test.

use super::{Failure, Result, arguments::Options, print};
use serde_json::{Value, json};
use std::{fs, io, path::Path};

/// Each file but the two manifests, which name the project and where our crates are.
const FILES: [(&str, &str); 5] = [
    (".gitignore", "/target/\n"),
    ("build.rs", include_str!("project/build.rs.in")),
    ("kernels/src/lib.rs", include_str!("project/kernels.rs.in")),
    ("rust-toolchain.toml", include_str!("../../../rust-toolchain.toml")),
    ("src/main.rs", include_str!("project/main.rs.in")),
];

/// Package names that cargo refuses for a program, or that the project's dependencies have.
const TAKEN: [&str; 7] = ["build", "deps", "examples", "incremental", "kernels", "test", "cust"];

/// Where the project finds our crates.
enum Source {
    Folder(String),
    Git(String),
}

impl Source {
    /// `given`, or else the folder that this program was built from.
    fn find(given: Option<&str>) -> Result<Self> {
        let place = given.unwrap_or(env!("CARGO_MANIFEST_DIR"));
        if place.contains("://") {
            return Ok(Self::Git(place.into()));
        }
        let folder = fs::canonicalize(place).ok().filter(|f| f.join("toolchain/builder").is_dir());
        folder.and_then(|folder| Some(Self::Folder(folder.to_str()?.into()))).ok_or_else(|| {
            let advice = "name its folder or its git address with --source";
            Failure::usage(format!("the source of ferrowarp is not in {place}: {advice}"))
        })
    }

    /// The key of a dependency on the crate in `folder`. A JSON string is a TOML string too.
    fn key(&self, folder: &str) -> String {
        match self {
            Self::Folder(root) => format!("path = {}", Value::from(format!("{root}/{folder}"))),
            Self::Git(address) => format!("git = {}", Value::from(address.as_str())),
        }
    }
}

pub fn run(folder: &Path, source: Option<&str>, options: &Options) -> Result {
    let failed = |error: io::Error| Failure::usage(format!("{}: {error}", folder.display()));
    let (source, existed) = (Source::find(source)?, folder.exists());
    if existed && fs::read_dir(folder).map_err(failed)?.next().is_some() {
        return Err(Failure::usage(format!(
            "{} is not empty: name a new folder",
            folder.display()
        )));
    }
    let name = package_name(&std::path::absolute(folder).map_err(failed)?);
    let manifests = [
        (
            "Cargo.toml",
            format!(
                include_str!("project/manifest.toml.in"),
                name = name,
                host = source.key("host"),
                builder = source.key("toolchain/builder"),
                cust_raw = source.key("toolchain/libcuda/cust_raw"),
                find_cuda_helper = source.key("toolchain/libcuda/find_cuda_helper"),
            ),
        ),
        (
            "kernels/Cargo.toml",
            format!(include_str!("project/kernels.toml.in"), std = source.key("toolchain/std")),
        ),
    ];
    let mut files = manifests.iter().map(|(path, text)| (*path, text.as_str())).chain(FILES);
    let written = files.try_for_each(|(path, text)| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)
    });
    if written.is_err() && !existed {
        _ = fs::remove_dir_all(folder);
    }
    written.map_err(failed)?;

    print::tell(format_args!(
        "Made {}. Its kernel is in kernels/src/lib.rs; run it there with `cargo run` or `cargo test`.",
        folder.display()
    ));
    if options.json {
        print::line(json!({"folder": folder.to_string_lossy(), "name": name}))?;
    }
    Ok(())
}

/// The folder's name, made one that cargo takes.
fn package_name(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    let taken = TAKEN.contains(&name.as_str()) || name.starts_with("ferrowarp");
    match name.starts_with(|c: char| c.is_ascii_alphabetic()) && !taken {
        true => name,
        false => format!("gpu-{name}").trim_end_matches('-').into(),
    }
}
