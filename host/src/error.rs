//! What can go wrong with a device.

/// The result of a call to a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Trouble with a device, its driver or a launch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This build has the `cuda` feature off.
    #[error("this build has no GPU support: build it with the feature `cuda`")]
    NotBuilt,
    /// The NVIDIA driver is not installed.
    #[error(
        "no NVIDIA driver was found (libcuda.so.1): install the one for your card, on Ubuntu \
         with `sudo ubuntu-drivers install`, under WSL in Windows itself"
    )]
    NoDriver,
    /// The driver is older than CUDA 11.8.
    #[error(
        "the NVIDIA driver supports CUDA {0}.{1}, and 11.8 is needed: install driver 520 or later"
    )]
    OldDriver(u32, u32),
    /// The driver sees no GPU at all.
    #[error("the NVIDIA driver sees no GPU: check `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    NoGpu,
    /// There is no GPU of that number.
    #[error("there is no GPU {ordinal}: the driver sees {count}, numbered from 0")]
    NoSuchGpu {
        /// The number asked for.
        ordinal: u32,
        /// How many there are.
        count: u32,
    },
    /// The card is older than the portable tier.
    #[error(
        "{name} has compute capability {}.{}, and 7.5 is needed: use a card from 2018 or later, \
         or the simulator", .capability.0, .capability.1
    )]
    OldGpu {
        /// The card's name.
        name: String,
        /// Its compute capability.
        capability: (u32, u32),
    },
    /// An allocation failed. The device stays usable.
    #[error(
        "the device has no room for {bytes} more bytes: free memory on it or use smaller arrays"
    )]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// An allocation would pass the memory limit. The device stays usable.
    #[error(
        "the memory limit of {limit} bytes leaves no room for {bytes} more: raise it or use \
         smaller arrays"
    )]
    OverLimit {
        /// The size asked for.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The host has no room for a result or for pinned memory. The device stays usable.
    #[error("the host has no room for {bytes} more bytes: free memory on it or use smaller arrays")]
    OutOfHostMemory {
        /// The size asked for.
        bytes: usize,
    },
    /// A copy between arrays of different lengths.
    #[error("cannot copy between {host} elements on the host and {device} on the device")]
    Length {
        /// The length on the host.
        host: usize,
        /// The length on the device.
        device: usize,
    },
    /// A buffer or event of one device was given to another.
    #[error("a buffer or event belongs to another device")]
    WrongDevice,
    /// A launch that the kernel or the device does not allow.
    #[error("cannot launch {kernel}: {cause}")]
    Launch {
        /// The kernel's name.
        kernel: &'static str,
        /// What is wrong.
        cause: String,
    },
    /// The blocks of a cluster or a cooperative launch do not fit on the device at one time.
    /// Nothing was launched.
    #[error("the device cannot run the blocks of {kernel} at the same time: launch fewer")]
    TooManyBlocks {
        /// The kernel's name.
        kernel: &'static str,
    },
    /// A kernel failed while it ran. Every later call to the device returns this too.
    #[error("a kernel failed: {0}; the device is lost until the program restarts")]
    Fault(String),
    /// Any other failure of the driver.
    #[error("the NVIDIA driver failed in {call}: {message} (code {code})")]
    Driver {
        /// The driver's function.
        call: &'static str,
        /// Its `CUresult`.
        code: u32,
        /// The driver's own words.
        message: String,
    },
}

impl Error {
    /// Whether the device, or its memory limit, had no room for an allocation.
    pub fn is_lack_of_memory(&self) -> bool {
        matches!(self, Self::OutOfMemory { .. } | Self::OverLimit { .. })
    }

    /// Whether the machine simply has no GPU to offer, as opposed to one that fails.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::NotBuilt | Self::NoDriver | Self::NoGpu)
    }
}
