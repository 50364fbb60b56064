//! From bitcode to PTX.

use crate::{
    error::{Context, Error},
    llvm::{Api, Machine, Module},
    mend::{self, Entry},
};
use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    slice,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

/// The source of the link step is part of every cache key.
const SELF: [&str; 3] = [include_str!("link.rs"), include_str!("llvm.rs"), include_str!("mend.rs")];

/// The PTX of one kernel instance.
#[derive(Clone, Debug)]
pub struct KernelModule {
    /// The name of its entry point.
    pub symbol: String,
    /// The module's text.
    pub ptx: String,
}

/// Cuts `bitcode` into one module a kernel, on all cores. A kernel whose code is unchanged comes
/// from the folder `cache`.
pub fn modules(
    api: &'static Api,
    bitcode: &[u8],
    cache: &Path,
) -> Result<Vec<KernelModule>, Error> {
    fs::create_dir_all(cache).at(cache)?;
    let whole = Module::parse(api, bitcode)?;
    mend::prepare(&whole)?;
    let (entries, prepared) = (mend::entries(&whole), whole.bitcode());

    let next = AtomicUsize::new(0);
    let work = || {
        let (whole, mut modules) = (Module::parse(api, &prepared)?, Vec::new());
        while let Some(entry) = entries.get(next.fetch_add(1, Ordering::Relaxed)) {
            let ptx = whole.with_copy(|copy| cached_ptx(copy, entry, cache))?;
            modules.push(KernelModule { symbol: entry.symbol.clone(), ptx });
        }
        Ok(modules)
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let parts: Result<Vec<_>, Error> = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work);
        let workers: Vec<_> = (0..cores.min(entries.len())).map(spawn).collect();
        workers
            .into_iter()
            .map(|w| w.at("a thread")?.join().expect("workers do not panic"))
            .collect()
    });
    let mut modules = parts?.concat();
    modules.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    Ok(modules)
}

fn cached_ptx(module: &Module, entry: &Entry, cache: &Path) -> Result<String, Error> {
    let (machine, entries) = (machine(module.api, entry.capability)?, slice::from_ref(entry));
    mend::export(module, entries);
    module.run_passes(c"globaldce", &machine)?;

    let mut hasher = DefaultHasher::new();
    (SELF, entry.capability, module.text()).hash(&mut hasher);
    // The key comes last, so that a file cut short by an interrupted build is never taken.
    let key = format!("// {:016x}\n", hasher.finish());
    let path = cache.join(&entry.symbol).with_extension("ptx");
    if let Ok(ptx) = fs::read_to_string(&path)
        && ptx.ends_with(&key)
    {
        return Ok(ptx);
    }

    module.run_passes(c"default<O3>", &machine)?;
    mend::mark_global_pointers(module, entries);
    let ptx = module.emit(&machine)? + &key;
    fs::write(&path, &ptx).at(&path)?;
    Ok(ptx)
}

/// Each tier gets the lowest PTX version that has its instructions, for the sake of old drivers.
fn machine(api: &'static Api, capability: u32) -> Result<Machine, Error> {
    match capability {
        75 => Machine::new(api, "sm_75", 63),
        90 => Machine::new(api, "sm_90a", 81),
        _ => Err(Error::Link(format!("no tier has compute capability {capability}"))),
    }
}
