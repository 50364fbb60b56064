//! Learning where a kernel panicked.
//!
//! A trap leaves the device's memory out of reach. So each kernel that can panic gets a word of
//! host memory, to which it first writes the number of a `// panic` line in its PTX.

use super::{PORTABLE_AND_MAPPED, driver::Driver};
use crate::{Result, backend::Handle, context::lock};
use std::{
    ptr,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

const DEFAULT_STREAM: Handle = 0;

/// Whole pages, of the largest size in use. They outlive every context, as a lost one is never
/// heard from again.
#[repr(align(65536))]
struct Words([AtomicU32; 16384]);

static WORDS: Words = Words([const { AtomicU32::new(0) }; _]);

/// Whether the driver was ever asked to map [`WORDS`].
static REGISTERED: Mutex<bool> = Mutex::new(false);

/// The entry point and the PTX that each word belongs to.
static KERNELS: Mutex<Vec<(&str, &str)>> = Mutex::new(Vec::new());

/// Gives the kernel `symbol` its word. Where the driver cannot map host memory, its panics stay
/// plain traps.
///
/// # Safety
/// `module` was loaded from `ptx`, in the current context.
pub unsafe fn listen(
    driver: &Driver,
    module: Handle,
    symbol: &'static str,
    ptx: &'static str,
) -> Result<()> {
    if place(ptx, 1).is_none() {
        return Ok(());
    }
    let index = {
        let mut kernels = lock(&KERNELS);
        kernels.iter().position(|&(_, known)| ptr::eq(known, ptx)).unwrap_or_else(|| {
            kernels.push((symbol, ptx));
            kernels.len() - 1
        })
    };
    let Some(word) = WORDS.0.get(index) else { return Ok(()) };
    let (mut mapped, mut variable) = (0, 0);
    unsafe {
        let mut find = || driver.cuMemHostGetDevicePointer_v2(&mut mapped, word.as_ptr().cast(), 0);
        let pages = ptr::from_ref(&WORDS).cast();
        // The pages stay mapped until the context that mapped them ends. A call that fails counts
        // as an error in compute-sanitizer, so none is made on the off chance.
        let mut registered = lock(&REGISTERED);
        if !*registered || find().is_err() {
            let _ = driver.cuMemHostRegister_v2(pages, size_of::<Words>(), PORTABLE_AND_MAPPED);
            *registered = true;
            if find().is_err() {
                return Ok(());
            }
        }
        driver.cuModuleGetGlobal_v2(&mut variable, &mut 0, module, c"ferrowarp_panic".as_ptr())?;
        let bytes = mapped.to_ne_bytes();
        driver.cuMemcpyAsync(variable, bytes.as_ptr() as Handle, bytes.len(), DEFAULT_STREAM)?;
        driver.cuStreamSynchronize(DEFAULT_STREAM)
    }
}

/// The kernel that has panicked, and where.
pub fn report() -> Option<String> {
    lock(&KERNELS).iter().zip(&WORDS.0).find_map(|(&(symbol, ptx), word)| {
        Some(format!("{symbol}: panic at {}", place(ptx, word.load(Ordering::Relaxed))?))
    })
}

fn place(ptx: &str, number: u32) -> Option<&str> {
    let (prefix, comments) = (format!("// panic {number} "), ptx.lines().rev());
    comments.take_while(|line| line.starts_with("//")).find_map(|line| line.strip_prefix(&prefix))
}
