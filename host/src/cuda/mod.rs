//! A real GPU as a device.

mod driver;
mod panics;
mod properties;
mod tensor_map;

pub use properties::{list, version};

use crate::{
    Error, Level, Priority, Properties, Result,
    backend::{Backend, Handle, Launch, Mapped},
    context::lock,
};
use driver::{Driver, LaunchAttribute, LaunchConfig, PoolAccess, PoolProperties};
use std::{
    collections::HashMap,
    ffi::{CStr, CString},
    ptr,
    sync::Mutex,
    time::Duration,
};

/// From this size on, asking for the free memory first costs next to nothing.
const LARGE_ALLOCATION: usize = 4 << 30;

const POOL_RELEASE_THRESHOLD: u32 = 4;
const POOL_RESERVED: u32 = 5;
const POOL_USED: u32 = 7;
const POOL_USED_PEAK: u32 = 8;
const PORTABLE_AND_MAPPED: u32 = 3;
const STREAM_NON_BLOCKING: u32 = 1;
const EVENT_UNTIMED: u32 = 2;
const LIMIT_STACK: u32 = 0;
/// The bytes of a thread's stack once a kernel calls through pointers, as `println!` does. The
/// driver cannot size such a stack, and its default is too small to format a float.
const OPEN_ENDED_STACK: usize = 8 << 10;
const JIT_ERROR_LOG_AND_SIZE: [u32; 2] = [5, 6];
const FUNCTION_STATIC_SHARED: u32 = 1;
const FUNCTION_MOST_DYNAMIC_SHARED: u32 = 8;
const FUNCTION_LARGE_CLUSTERS: u32 = 14;

pub(crate) struct Gpu {
    driver: &'static Driver,
    properties: Properties,
    /// Freed memory stays here for the next allocation, in stream order.
    pool: Handle,
    /// Each loaded kernel, by the address of its instance.
    kernels: Mutex<HashMap<usize, Loaded>>,
    context: cust::context::Context,
}

#[derive(Clone, Copy)]
struct Loaded {
    module: Handle,
    function: Handle,
    /// Whether it may start before the kernel before it has ended.
    early: bool,
}

// SAFETY, for this file: handles are live and of this context, which `enter` makes current, and
// host pointers are valid until the call, or the wait that follows it, returns.
impl Gpu {
    pub fn open(ordinal: u32) -> Result<Self> {
        let (device, properties) = properties::describe(ordinal)?;
        let (driver, mut pool) = (Driver::get()?, 0);
        unsafe {
            // The first retain is the one that can fail, and with codes that `cust` cannot hold.
            driver.cuDevicePrimaryCtxRetain(&mut 0, device.as_raw())?;
            let retain = || cust::context::Context::new(device);
            let context = properties::checked("cuDevicePrimaryCtxRetain", retain);
            driver.cuDevicePrimaryCtxRelease_v2(device.as_raw())?;
            let context = context?;
            driver.cuMemPoolCreate(&mut pool, &PoolProperties::on_device(ordinal))?;
            let gpu = Self { driver, properties, pool, kernels: Mutex::default(), context };
            driver.cuMemPoolSetAttribute(pool, POOL_RELEASE_THRESHOLD, &u64::MAX)?;
            Ok(gpu)
        }
    }

    /// The driver, with this GPU's context current on the calling thread.
    fn enter(&self) -> Result<&Driver> {
        unsafe { self.driver.cuCtxSetCurrent(self.context.as_raw() as Handle)? };
        Ok(self.driver)
    }

    /// Makes a call that releases something. It fails only on a lost device, which holds nothing.
    fn release(&self, call: impl FnOnce(&Driver) -> Result<()>) {
        let _ = self.enter().and_then(call);
    }

    fn pool_bytes(&self, attribute: u32) -> Result<usize> {
        let mut bytes = 0;
        unsafe { self.enter()?.cuMemPoolGetAttribute(self.pool, attribute, &mut bytes)? };
        Ok(bytes as usize)
    }

    /// The kernel of a launch. The driver compiles its module at the first call.
    fn load(&self, &Launch { program, instance, .. }: &Launch) -> Result<Loaded> {
        let (mut kernels, key) = (lock(&self.kernels), ptr::from_ref(instance).addr());
        if let Some(&loaded) = kernels.get(&key) {
            return Ok(loaded);
        }
        let refuse = |cause| Error::Launch { kernel: instance.symbol, cause };
        let c_string = |text| CString::new(text).map_err(|error| refuse(error.to_string()));
        let text = program
            .module(instance)
            .ok_or_else(|| refuse("the program does not hold it".into()))?;
        let (symbol, ptx) = (c_string(instance.symbol)?, c_string(text)?);

        let (driver, mut module, mut function, mut fixed) = (self.enter()?, 0, 0, 0);
        let mut log = [0u8; 4096];
        let mut values = [log.as_mut_ptr() as usize, log.len() - 1];
        unsafe {
            let options = JIT_ERROR_LOG_AND_SIZE.as_ptr();
            driver
                .cuModuleLoadDataEx(&mut module, ptx.as_ptr(), 2, options, values.as_mut_ptr())
                .map_err(|error| match CStr::from_bytes_until_nul(&log) {
                Ok(log) if !log.is_empty() => refuse(format!("{error}: {}", log.to_string_lossy())),
                _ => error,
            })?;
            panics::listen(driver, module, instance.symbol, text)?;
            if text.contains(".callprototype") {
                let mut stack = 0;
                driver.cuCtxGetLimit(&mut stack, LIMIT_STACK)?;
                driver.cuCtxSetLimit(LIMIT_STACK, stack.max(OPEN_ENDED_STACK))?;
            }
            driver.cuModuleGetFunction(&mut function, module, symbol.as_ptr())?;
            driver.cuFuncGetAttribute(&mut fixed, FUNCTION_STATIC_SHARED, function)?;
            let dynamic = self.properties.shared_memory as i32 - fixed;
            driver.cuFuncSetAttribute(function, FUNCTION_MOST_DYNAMIC_SHARED, dynamic)?;
            if instance.level == Level::Hopper {
                driver.cuFuncSetAttribute(function, FUNCTION_LARGE_CLUSTERS, 1)?;
            }
        }
        // The driver's compiler may move a load of read-only data ahead of the wait.
        let early = text.contains("griddepcontrol.wait") && !text.contains(".nc.");
        Ok(*kernels.entry(key).or_insert(Loaded { module, function, early }))
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        self.release(|driver| unsafe {
            driver.cuCtxSynchronize()?;
            lock(&self.kernels)
                .values()
                .try_for_each(|loaded| driver.cuModuleUnload(loaded.module))?;
            driver.cuMemPoolDestroy(self.pool)
        });
    }
}

impl Backend for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_memory(&self) -> Result<usize> {
        let mut free = 0;
        unsafe { self.enter()?.cuMemGetInfo_v2(&mut free, &mut 0)? };
        Ok(free + self.pool_bytes(POOL_RESERVED)?.saturating_sub(self.pool_bytes(POOL_USED)?))
    }

    fn take_peak_memory(&self) -> Result<usize> {
        let peak = self.pool_bytes(POOL_USED_PEAK)?;
        unsafe { self.driver.cuMemPoolSetAttribute(self.pool, POOL_USED_PEAK, &0)? };
        Ok(peak)
    }

    fn allocate(&self, stream: Handle, bytes: usize) -> Result<Handle> {
        let driver = self.enter()?;
        let attempt = || {
            // The pool takes all free memory before it gives up, and would starve other programs.
            if bytes >= LARGE_ALLOCATION && bytes > self.free_memory()? {
                return Err(Error::OutOfMemory { bytes });
            }
            let mut address = 0;
            match unsafe { driver.cuMemAllocFromPoolAsync(&mut address, bytes, self.pool, stream) }
            {
                Err(Error::Driver { code: driver::OUT_OF_MEMORY, .. }) => {
                    Err(Error::OutOfMemory { bytes })
                }
                result => result.map(|()| address),
            }
        };
        // Queued frees, and pieces of the pool that are too small, may hold the room.
        let retry = |_| self.trim().and_then(|()| attempt());
        attempt().or_else(retry).or_else(|error| self.trim().and(Err(error)))
    }

    fn free(&self, stream: Handle, address: Handle) {
        self.release(|driver| unsafe { driver.cuMemFreeAsync(address, stream) });
    }

    fn fill(&self, stream: Handle, address: Handle, bytes: usize, byte: u8) -> Result<()> {
        unsafe { self.enter()?.cuMemsetD8Async(address, byte, bytes, stream) }
    }

    fn copy(&self, stream: Handle, target: Handle, source: Handle, bytes: usize) -> Result<()> {
        unsafe { self.enter()?.cuMemcpyAsync(target, source, bytes, stream) }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Handle> {
        let mut address = 0;
        match unsafe { self.enter()?.cuMemHostAlloc(&mut address, bytes, PORTABLE_AND_MAPPED) } {
            Err(Error::Driver { code: driver::OUT_OF_MEMORY, .. }) => {
                Err(Error::OutOfHostMemory { bytes })
            }
            result => result.map(|()| address),
        }
    }

    fn free_pinned(&self, address: Handle) {
        self.release(|driver| unsafe { driver.cuMemFreeHost(address) });
    }

    fn trim(&self) -> Result<()> {
        unsafe {
            self.enter()?.cuCtxSynchronize()?;
            self.driver.cuMemPoolTrimTo(self.pool, 0)
        }
    }

    fn share_with(&self, reader: &Properties) -> Result<bool> {
        let Some((own, reader)) = self.properties.ordinal.zip(reader.ordinal) else {
            return Ok(false);
        };
        if own == reader {
            return Ok(true);
        }
        let (driver, access, mut can) = (self.enter()?, PoolAccess::from_device(reader), 0);
        unsafe {
            driver.cuDeviceCanAccessPeer(&mut can, reader as i32, own as i32)?;
            Ok(can != 0 && driver.cuMemPoolSetAccess(self.pool, &access, 1).is_ok())
        }
    }

    fn create_stream(&self, priority: Priority) -> Result<Handle> {
        let (driver, mut stream, mut low, mut high) = (self.enter()?, 0, 0, 0);
        unsafe {
            driver.cuCtxGetStreamPriorityRange(&mut low, &mut high)?;
            let priority = if priority == Priority::High { high } else { low };
            driver.cuStreamCreateWithPriority(&mut stream, STREAM_NON_BLOCKING, priority)?;
        }
        Ok(stream)
    }

    fn destroy_stream(&self, stream: Handle) {
        self.release(|driver| unsafe { driver.cuStreamDestroy_v2(stream) });
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        unsafe { self.enter()?.cuStreamSynchronize(stream) }
    }

    fn record(&self, stream: Handle, timed: bool) -> Result<Handle> {
        let (driver, mut event) = (self.enter()?, 0);
        unsafe {
            driver.cuEventCreate(&mut event, if timed { 0 } else { EVENT_UNTIMED })?;
            driver.cuEventRecord(event, stream).inspect_err(|_| self.destroy_event(event))?;
        }
        Ok(event)
    }

    fn destroy_event(&self, event: Handle) {
        self.release(|driver| unsafe { driver.cuEventDestroy_v2(event) });
    }

    fn wait(&self, stream: Handle, event: Handle) -> Result<()> {
        unsafe { self.enter()?.cuStreamWaitEvent(stream, event, 0) }
    }

    fn synchronize_event(&self, event: Handle) -> Result<()> {
        unsafe { self.enter()?.cuEventSynchronize(event) }
    }

    fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration> {
        let mut milliseconds = 0.0;
        unsafe { self.enter()?.cuEventElapsedTime(&mut milliseconds, start, end)? };
        Ok(Duration::from_secs_f64(f64::from(milliseconds).max(0.0) / 1e3))
    }

    fn tensor_map(&self, matrix: Mapped) -> Result<[u64; 16]> {
        self.enter()?.tensor_map(matrix)
    }

    unsafe fn launch(&self, stream: Handle, launch: Launch) -> Result<()> {
        let (Loaded { function, early, .. }, shape) = (self.load(&launch)?, launch.shape);
        let mut attributes = Vec::new();
        attributes.extend(shape.cooperative.then(LaunchAttribute::cooperative));
        attributes.extend((early && !shape.cooperative).then(LaunchAttribute::early));
        attributes.extend((shape.cluster > 1).then(|| LaunchAttribute::cluster(shape.cluster)));
        let config = LaunchConfig {
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes as u32,
            stream,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        };
        let parameters = launch.parameters.addresses();
        match unsafe {
            self.enter()?.cuLaunchKernelEx(&config, function, parameters.as_ptr(), ptr::null_mut())
        } {
            Err(Error::Driver { code, .. }) if driver::TOO_MANY_BLOCKS.contains(&code) => {
                Err(Error::TooManyBlocks { kernel: launch.instance.symbol })
            }
            result => result,
        }
    }
}
