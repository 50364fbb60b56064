//! From bitcode to PTX.

use crate::{
    NvvmArch,
    bitcode::Bitcode,
    error::{Context, Error},
    fingerprint::Fingerprints,
    llvm::{Api, Machine, Module},
    mend::{self, Entry},
    panics,
};
use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    slice,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// The source of the link step is part of every cache key.
const SELF: [&str; 5] = [
    include_str!("arch.rs"),
    include_str!("panics.rs"),
    include_str!("link.rs"),
    include_str!("llvm.rs"),
    include_str!("mend.rs"),
];

/// Copying the whole module takes longer than compiling most kernels, so this many share one copy.
const GROUP: usize = 8;

/// The PTX of one kernel instance.
#[derive(Clone, Debug)]
pub struct KernelModule {
    /// The name of its entry point.
    pub symbol: String,
    /// The module's text.
    pub ptx: String,
}

/// Cuts `bitcode` into one module a kernel, on all cores. A kernel whose code is unchanged comes
/// from a cache.
pub fn modules(api: &'static Api, bitcode: &Bitcode) -> Result<Vec<KernelModule>, Error> {
    let cache = bitcode.folder.join("ptx");
    fs::create_dir_all(&cache).at(&cache)?;
    let whole = Module::parse(api, &bitcode.code)?;
    mend::prepare(&whole)?;
    let text = whole.text();
    let fingerprints = Fingerprints::new(&text);
    let (mut modules, mut missing, mut files) = (Vec::new(), Vec::new(), Vec::new());
    for entry in mend::entries(&whole) {
        let cached = Cached::new(&cache, &entry, &fingerprints);
        match cached.read() {
            Some(ptx) => modules.push(KernelModule { symbol: entry.symbol, ptx }),
            None => {
                missing.push(entry);
                files.push(cached);
            }
        }
    }

    let cores = thread::available_parallelism().map_or(1, usize::from).min(missing.len());
    // Each core gets several groups, since some kernels take far longer than others.
    let size = missing.len().div_ceil(4 * cores.max(1)).clamp(1, GROUP);
    let prepared = if missing.is_empty() { Vec::new() } else { whole.bitcode() };
    let (groups, next) = (missing.chunks(size).zip(files.chunks(size)), AtomicUsize::new(0));
    let work = || {
        let (whole, mut modules) = (Module::parse(api, &prepared)?, Vec::new());
        while let Some((group, files)) = groups.clone().nth(next.fetch_add(1, Ordering::Relaxed)) {
            whole.with_copy(|part| {
                mend::internalise(part, group, false);
                part.run_passes(c"globaldce", &NvvmArch::default().machine(api)?)?;
                group.iter().zip(files).try_for_each(|(entry, file)| {
                    let ptx = part.with_copy(|copy| single(copy, entry, &bitcode.source))?;
                    let ptx = file.write(ptx)?;
                    modules.push(KernelModule { symbol: entry.symbol.clone(), ptx });
                    Ok::<_, Error>(())
                })
            })?;
        }
        Ok(modules)
    };
    modules.extend(on_threads(cores, work)?.concat());
    modules.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    Ok(modules)
}

/// A kernel's file in the cache.
struct Cached {
    path: PathBuf,
    /// The last line, so that a file cut short by an interrupted build is never taken.
    key: String,
}

impl Cached {
    fn new(cache: &Path, entry: &Entry, fingerprints: &Fingerprints) -> Self {
        let mut hasher = DefaultHasher::new();
        (SELF, entry, fingerprints.of(&entry.symbol)).hash(&mut hasher);
        let path = cache.join(&entry.symbol).with_extension("ptx");
        Self { path, key: format!("// {:016x}\n", hasher.finish()) }
    }

    fn read(&self) -> Option<String> {
        fs::read_to_string(&self.path).ok().filter(|ptx| ptx.ends_with(&self.key))
    }

    fn write(&self, ptx: String) -> Result<String, Error> {
        let ptx = ptx + &self.key;
        fs::write(&self.path, &ptx).at(&self.path)?;
        Ok(ptx)
    }
}

/// One module with all the kernels of `bitcode`, for `arch` or the tier that one of them needs.
pub fn whole(api: &'static Api, bitcode: &Bitcode, arch: NvvmArch) -> Result<String, Error> {
    let work = || {
        let module = Module::parse(api, &bitcode.code)?;
        mend::prepare(&module)?;
        let entries = mend::entries(&module);
        let needed = entries.iter().map(tier).max().unwrap_or_default();
        let arch = if needed == NvvmArch::default() { arch } else { needed };
        mend::export(&module, &entries, true);
        ptx(&module, &entries, &arch.machine(api)?, &bitcode.source)
    };
    Ok(on_threads(1, work)?.concat())
}

/// Runs `work` on `count` threads whose stacks are deep enough for LLVM.
fn on_threads<R: Send>(
    count: usize,
    work: impl Fn() -> Result<R, Error> + Sync,
) -> Result<Vec<R>, Error> {
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, &work);
        let workers: Vec<_> = (0..count).map(spawn).collect();
        workers
            .into_iter()
            .map(|w| w.at("a thread")?.join().expect("workers do not panic"))
            .collect()
    })
}

fn tier(entry: &Entry) -> NvvmArch {
    if entry.capability == 90 { NvvmArch::Compute90a } else { NvvmArch::default() }
}

/// The PTX of the one kernel `entry`, to which this cuts `module` down.
fn single(module: &Module, entry: &Entry, source: &Path) -> Result<String, Error> {
    let (machine, entries) = (tier(entry).machine(module.api)?, slice::from_ref(entry));
    mend::export(module, entries, false);
    module.run_passes(c"globaldce", &machine)?;
    mend::fix_block(module, entry);
    Ok(ptx(module, entries, &machine, source)? + &format!("// origin {}\n", entry.origin))
}

fn ptx(
    module: &Module,
    entries: &[Entry],
    machine: &Machine,
    source: &Path,
) -> Result<String, Error> {
    // Inlining comes first, or an array that a `for` loop walks stays in memory.
    module.run_passes(c"always-inline,default<O3>", machine)?;
    let panics = panics::number(module, machine, source)?;
    if let Some(name) = mend::missing_function(module) {
        return Err(Error::Link(format!("a kernel calls `{name}`, which a GPU does not have")));
    }
    mend::mark_global_pointers(module, entries);
    Ok(module.emit(machine)? + &panics)
}
