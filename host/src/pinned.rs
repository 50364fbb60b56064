//! Host memory that kernels and copies reach directly.
//!
//! The host and the device take turns. The host gets the elements only from [`Buffer::read`] and
//! [`Buffer::write`], which wait for the queued work that uses them. What those return borrows the
//! buffer, and a safe launch needs `&mut` for whatever it writes, so no kernel can be queued that
//! races with the host.

use crate::{Buffer, Result, Stream, buffer::Home};
use bytemuck::Pod;
use std::slice;

/// Marks a [`Buffer`] in pinned host memory.
pub struct Pinned;

/// An array in host memory that is pinned and mapped for the device. A kernel takes it in place of
/// a device buffer, and then works across the bus. Dropping it waits for the work that uses it.
///
/// ```
/// # use ferrowarp_host::Context;
/// let context = Context::auto()?;
/// let stream = context.stream();
/// let (mut pinned, mut on_device) = (stream.pinned::<f32>(3)?, stream.allocate(3)?);
/// pinned.write()?.copy_from_slice(&[1.0, 2.0, 3.0]);
/// stream.copy(&pinned, &mut on_device, 0)?; // returns at once
/// pinned.write()?.fill(0.0); // waits for the copy
/// assert_eq!(stream.download(&on_device)?, [1.0, 2.0, 3.0]);
/// # Ok::<(), ferrowarp_host::Error>(())
/// ```
///
/// The host cannot hold on to the elements while the device changes them:
///
/// ```compile_fail,E0502
/// # let context = ferrowarp_host::Context::simulator();
/// # let stream = context.stream();
/// let mut pinned = stream.pinned::<f32>(3)?;
/// let elements = pinned.read()?;
/// stream.fill_bytes(&mut pinned, 1)?;
/// println!("{elements:?}");
/// # Ok::<(), ferrowarp_host::Error>(())
/// ```
pub type PinnedBuffer<T> = Buffer<T, Pinned>;

impl Stream {
    /// A pinned buffer of `len` zeros. Pinning is slow, so make it once and use it often.
    pub fn pinned<T: Pod>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let address = self.backend().allocate_pinned(bytes.max(1))?;
        // SAFETY: the memory is new, and this large.
        unsafe { (address as *mut u8).write_bytes(0, bytes) };
        Ok(Buffer::new(self, address, Home::Host, len))
    }
}

// SAFETY, for this impl: the memory is the host's, and the borrow keeps the device away once its
// queued work is done.
impl<T: Pod> PinnedBuffer<T> {
    /// The elements, once the work that uses them is done.
    pub fn read(&self) -> Result<&[T]> {
        Ok(unsafe { slice::from_raw_parts(self.settled()?, self.len()) })
    }

    /// The elements, for changing, once the work that uses them is done.
    pub fn write(&mut self) -> Result<&mut [T]> {
        Ok(unsafe { slice::from_raw_parts_mut(self.settled()?, self.len()) })
    }

    fn settled(&self) -> Result<*mut T> {
        const { assert!(align_of::<T>() <= 256, "pinned memory is aligned to 256 bytes") };
        self.allocation.last_stream().synchronize()?;
        Ok(self.as_slice().as_ptr())
    }
}
