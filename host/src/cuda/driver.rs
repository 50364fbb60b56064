//! The driver's entry points that `cust` lacks or cannot call safely.
//!
//! `cust` reads every result into an enum that lacks the newer codes, and panics where the driver
//! is missing. These return a plain `u32`, and loading them is the probe for the driver.

use crate::{Error, Result, backend::Handle};
use libloading::Library;
use std::{
    ffi::{CStr, c_char, c_void},
    ptr,
    sync::OnceLock,
};

const LIBRARY: &str = "libcuda.so.1";
const OLDEST_VERSION: u32 = 11080;

pub const OUT_OF_MEMORY: u32 = 2;
const STUB_LIBRARY: u32 = 34;
const NO_DEVICE: u32 = 100;
/// Cooperative launch too large, and invalid cluster size.
pub const TOO_MANY_BLOCKS: [u32; 2] = [720, 912];
/// The failures of a running kernel, after which the context is unusable.
const FAULTS: [u32; 9] = [700, 702, 710, 714, 715, 716, 717, 718, 719];

/// `CUlaunchAttribute`
#[repr(C, align(8))]
pub struct LaunchAttribute {
    id: [u32; 2],
    value: [u32; 16],
}

impl LaunchAttribute {
    pub fn cooperative() -> Self {
        Self::new(2, &[1])
    }

    pub fn cluster(blocks: u32) -> Self {
        Self::new(4, &[blocks, 1, 1])
    }

    /// Programmatic stream serialisation: the kernel itself waits for the one before it.
    pub fn early() -> Self {
        Self::new(6, &[1])
    }

    fn new(id: u32, words: &[u32]) -> Self {
        let mut value = [0; 16];
        value[..words.len()].copy_from_slice(words);
        Self { id: [id, 0], value }
    }
}

/// `CUlaunchConfig`
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUmemPoolProps`
#[repr(C, align(8))]
pub struct PoolProperties([u32; 22]);

impl PoolProperties {
    /// Pinned memory, not shared with other processes, on the device `ordinal`.
    pub fn on_device(ordinal: u32) -> Self {
        let mut words = [0; 22];
        words[..4].copy_from_slice(&[1, 0, 1, ordinal]);
        Self(words)
    }
}

/// `CUmemAccessDesc`
#[repr(C)]
pub struct PoolAccess([u32; 3]);

impl PoolAccess {
    /// Reading and writing from the device `ordinal`.
    pub fn from_device(ordinal: u32) -> Self {
        Self([1, ordinal, 3])
    }
}

macro_rules! entry_points {
    ($($name:ident($($parameter:ident: $ty:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            pub version: u32,
            $($name: unsafe extern "C" fn($($ty),*) -> u32,)*
            pub library: Library,
        }

        #[allow(non_snake_case)]
        impl Driver {
            unsafe fn bind(library: Library, version: u32) -> Result<Self, libloading::Error> {
                Ok(Self { version, $($name: *unsafe { library.get(stringify!($name))? },)* library })
            }

            $(pub unsafe fn $name(&self, $($parameter: $ty),*) -> Result<()> {
                self.check(stringify!($name), unsafe { (self.$name)($($parameter),*) })
            })*
        }
    };
}

entry_points! {
    cuInit(flags: u32);
    cuDeviceGetAttribute(value: &mut u32, attribute: u32, device: i32);
    cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuCtxSetCurrent(context: Handle);
    cuCtxSynchronize();
    cuCtxGetLimit(value: &mut usize, limit: u32);
    cuCtxSetLimit(limit: u32, value: usize);
    cuCtxGetStreamPriorityRange(least: &mut i32, greatest: &mut i32);
    cuMemGetInfo_v2(free: &mut usize, total: &mut usize);
    cuMemPoolCreate(pool: &mut Handle, properties: &PoolProperties);
    cuMemPoolDestroy(pool: Handle);
    cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: &mut u64);
    cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: &u64);
    cuMemPoolTrimTo(pool: Handle, keep: usize);
    cuMemAllocFromPoolAsync(address: &mut Handle, bytes: usize, pool: Handle, stream: Handle);
    cuMemFreeAsync(address: Handle, stream: Handle);
    cuMemsetD8Async(address: Handle, byte: u8, bytes: usize, stream: Handle);
    cuMemcpyAsync(target: Handle, source: Handle, bytes: usize, stream: Handle);
    cuMemHostAlloc(address: &mut Handle, bytes: usize, flags: u32);
    cuMemFreeHost(address: Handle);
    cuDeviceCanAccessPeer(can: &mut i32, device: i32, peer: i32);
    cuMemPoolSetAccess(pool: Handle, access: &PoolAccess, count: usize);
    cuStreamCreateWithPriority(stream: &mut Handle, flags: u32, priority: i32);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32);
    cuEventCreate(event: &mut Handle, flags: u32);
    cuEventDestroy_v2(event: Handle);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventSynchronize(event: Handle);
    cuEventElapsedTime(milliseconds: &mut f32, start: Handle, end: Handle);
    cuModuleLoadDataEx(module: &mut Handle, ptx: *const c_char, count: u32, options: *const u32, values: *mut usize);
    cuModuleGetGlobal_v2(address: &mut Handle, bytes: &mut usize, module: Handle, name: *const c_char);
    cuMemHostRegister_v2(start: *const c_void, bytes: usize, flags: u32);
    cuMemHostGetDevicePointer_v2(address: &mut Handle, host: *const c_void, flags: u32);
    cuModuleUnload(module: Handle);
    cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);
    cuFuncGetAttribute(value: &mut i32, attribute: u32, function: Handle);
    cuFuncSetAttribute(function: Handle, attribute: u32, value: i32);
    cuLaunchKernelEx(config: &LaunchConfig, function: Handle, parameters: *const *const u8, extra: *mut c_void);
}

impl Driver {
    /// The loaded and initialised driver. `cust` may be called once this has succeeded.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        // SAFETY: the signatures above are those of the driver's header.
        DRIVER.get_or_init(|| unsafe { Self::load() }).as_ref().map_err(Error::clone)
    }

    unsafe fn load() -> Result<Self> {
        unsafe {
            let library = Library::new(LIBRARY).map_err(|_| Error::NoDriver)?;
            let mut version = 0;
            let ask = library.get::<unsafe extern "C" fn(&mut u32) -> u32>("cuDriverGetVersion");
            if ask.map_or(STUB_LIBRARY, |ask| ask(&mut version)) == STUB_LIBRARY {
                return Err(Error::NoDriver);
            }
            let (major, minor) = split_version(version);
            let driver = Self::bind(library, version).ok().filter(|_| version >= OLDEST_VERSION);
            let driver = driver.ok_or(Error::OldDriver(major, minor))?;
            match driver.cuInit(0) {
                Err(Error::Driver { code: STUB_LIBRARY, .. }) => Err(Error::NoDriver),
                Err(Error::Driver { code: NO_DEVICE, .. }) => Err(Error::NoGpu),
                result => result.map(|()| driver),
            }
        }
    }

    /// Turns the result of the function `call` into ours.
    pub fn check(&self, call: &'static str, code: u32) -> Result<()> {
        match code {
            0 => Ok(()),
            _ if FAULTS.contains(&code) => {
                Err(Error::Fault(super::panics::report().unwrap_or_else(|| self.describe(code))))
            }
            _ => Err(Error::Driver { call, code, message: self.describe(code) }),
        }
    }

    fn describe(&self, code: u32) -> String {
        type Describe = unsafe extern "C" fn(u32, &mut *const c_char) -> u32;
        let mut text = ptr::null();
        // SAFETY: on success the driver points `text` at a static string.
        unsafe {
            match self.library.get::<Describe>("cuGetErrorString").map(|f| f(code, &mut text)) {
                Ok(0) => CStr::from_ptr(text).to_string_lossy().into(),
                _ => "unknown error".into(),
            }
        }
    }
}

/// 12040 is CUDA 12.4.
pub fn split_version(version: u32) -> (u32, u32) {
    (version / 1000, version % 1000 / 10)
}
