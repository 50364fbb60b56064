//! Which GPUs there are.

use super::driver::{Driver, split_version};
use crate::{Error, Level, Properties, Result};
use cust::{
    device::{Device, DeviceAttribute},
    error::CudaResult,
};

/// The first driver that takes the PTX version of the Hopper tier.
const HOPPER_DRIVER: u32 = 12010;
/// `CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN`, which `cust` does not name.
const SHARED_MEMORY_OPT_IN: u32 = 97;

pub fn version() -> Result<(u32, u32)> {
    Ok(split_version(Driver::get()?.version))
}

pub fn list() -> Result<Vec<Result<Properties>>> {
    Ok((0..count()?).map(|ordinal| Ok(describe(ordinal)?.1)).collect())
}

fn count() -> Result<u32> {
    match checked("cuDeviceGetCount", Device::num_devices)? {
        0 => Err(Error::NoGpu),
        count => Ok(count),
    }
}

/// GPU `ordinal`, if it can run our kernels.
pub fn describe(ordinal: u32) -> Result<(Device, Properties)> {
    let (driver, count) = (Driver::get()?, count()?);
    if ordinal >= count {
        return Err(Error::NoSuchGpu { ordinal, count });
    }
    let device = checked("cuDeviceGet", || Device::get_device(ordinal))?;
    let attribute = |which: u32| {
        let mut value = 0;
        // SAFETY: the device exists.
        unsafe { driver.cuDeviceGetAttribute(&mut value, which, device.as_raw()) }.map(|()| value)
    };
    let name = checked("cuDeviceGetName", || device.name())?;
    let capability = (
        attribute(DeviceAttribute::ComputeCapabilityMajor as u32)?,
        attribute(DeviceAttribute::ComputeCapabilityMinor as u32)?,
    );
    if capability < (7, 5) {
        return Err(Error::OldGpu { name, capability });
    }
    let hopper = capability == (9, 0) && driver.version >= HOPPER_DRIVER;
    let properties = Properties {
        name,
        ordinal: Some(ordinal),
        capability,
        level: if hopper { Level::Hopper } else { Level::Portable },
        multiprocessors: attribute(DeviceAttribute::MultiprocessorCount as u32)? as usize,
        memory: checked("cuDeviceTotalMem", || device.total_memory())?,
        shared_memory: attribute(SHARED_MEMORY_OPT_IN)? as usize,
        cluster_blocks: if hopper { 16 } else { 1 },
        double_slowdown: attribute(DeviceAttribute::SingleToDoublePrecisionPerfRatio as u32)?
            as usize,
    };
    Ok((device, properties))
}

/// Makes a call of `cust`, once the driver is known to be there.
pub fn checked<T>(name: &'static str, call: impl FnOnce() -> CudaResult<T>) -> Result<T> {
    let driver = Driver::get()?;
    call().map_err(|error| driver.check(name, error as u32).expect_err("no error has code 0"))
}
