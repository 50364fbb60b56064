//! Owned device memory.

use crate::{Error, Result, Stream, backend::Handle, context::lock};
use bytemuck::Pod;
use std::{
    marker::PhantomData,
    ops::Range,
    sync::{Mutex, PoisonError},
};

/// Bytes on a device, and the stream that used them last.
pub(crate) struct Allocation {
    address: Handle,
    stream: Mutex<Stream>,
}

impl Allocation {
    /// Orders the next work on `stream` after every earlier use. The caller holds the submission
    /// lock until that work is queued.
    pub fn use_on(&self, stream: &Stream) -> Result<()> {
        let mut last = lock(&self.stream);
        if *last != *stream {
            stream.follow(&last)?;
            *last = stream.clone();
        }
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let stream = self.stream.get_mut().unwrap_or_else(PoisonError::into_inner);
        stream.backend().free(stream.handle(), self.address);
    }
}

/// An array in device memory. Dropping it does not wait: the memory returns to the device's pool
/// once the work that uses it is done.
pub struct Buffer<T> {
    allocation: Allocation,
    len: usize,
    element: PhantomData<T>,
}

impl Stream {
    /// A buffer of `len` elements with arbitrary values.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > self.backend().properties().memory {
            return Err(Error::OutOfMemory { bytes });
        }
        // Even an empty slice needs an address.
        let address = self.backend().allocate(self.handle(), bytes.max(1))?;
        let allocation = Allocation { address, stream: Mutex::new(self.clone()) };
        Ok(Buffer { allocation, len, element: PhantomData })
    }

    /// A buffer of `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        self.fill_bytes(&mut buffer, 0)?;
        Ok(buffer)
    }

    /// Sets every byte of `buffer`.
    pub fn fill_bytes<T: Pod>(&self, buffer: &mut Buffer<T>, byte: u8) -> Result<()> {
        let (slice, bytes) = (buffer.as_slice(), buffer.len * size_of::<T>());
        let _order = self.core().submit();
        buffer.allocation.use_on(self)?;
        self.backend().fill(self.handle(), slice.address, bytes, byte)
    }

    /// A buffer with a copy of `source`.
    pub fn upload<T: Pod>(&self, source: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(source.len())?;
        self.upload_into(source, &mut buffer, 0)?;
        Ok(buffer)
    }

    /// Copies `source` into `target`, from element `first` on.
    pub fn upload_into<T: Pod>(
        &self,
        source: &[T],
        target: &mut Buffer<T>,
        first: usize,
    ) -> Result<()> {
        let Some(room) = target.len.checked_sub(first).filter(|&room| room >= source.len()) else {
            return Err(Error::Length {
                host: source.len(),
                device: target.len.saturating_sub(first),
            });
        };
        let address = target.slice(first..first + room).address;
        // The buffer is borrowed alone, so no other thread orders a use of it meanwhile.
        target.allocation.use_on(self)?;
        self.backend().upload(self.handle(), address, bytemuck::cast_slice(source))
    }

    /// The elements of a buffer or a slice, once the work that writes them is done.
    pub fn download<'a, T: Pod>(&self, source: impl Into<Slice<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let mut target = vec![T::zeroed(); source.len];
        self.download_into(source, &mut target)?;
        Ok(target)
    }

    /// Copies a buffer or a slice into `target`, once the work that writes it is done.
    pub fn download_into<'a, T: Pod>(
        &self,
        source: impl Into<Slice<'a, T>>,
        target: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        if source.len != target.len() {
            return Err(Error::Length { host: target.len(), device: source.len });
        }
        if let Some(allocation) = source.allocation {
            // The copy is over before the borrow ends, so later uses need no order with it.
            let _order = self.core().submit();
            allocation.use_on(self)?;
        }
        self.backend().download(self.handle(), source.address, bytemuck::cast_slice_mut(target))
    }
}

impl<T: Pod> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All the elements.
    pub fn as_slice(&self) -> Slice<'_, T> {
        Slice {
            allocation: Some(&self.allocation),
            address: self.allocation.address,
            len: self.len,
            element: PhantomData,
        }
    }

    /// The elements in `range`.
    ///
    /// # Panics
    /// If the range is not inside the buffer.
    pub fn slice(&self, range: Range<usize>) -> Slice<'_, T> {
        self.as_slice().slice(range)
    }

    /// The address of the first element, for `cust` and other CUDA libraries. Their work must be
    /// on the stream that last used the buffer, or be done before its next use or its drop.
    #[cfg(feature = "cuda")]
    pub fn as_device_ptr(&self) -> cust::memory::DevicePointer<T>
    where
        T: cust::memory::DeviceCopy,
    {
        cust::memory::DevicePointer::from_raw(self.allocation.address as u64)
    }
}

/// Part of a [`Buffer`]. Only an `unsafe` launch can write through it.
#[derive(Clone, Copy)]
pub struct Slice<'a, T> {
    /// `None` where the caller orders the uses.
    pub(crate) allocation: Option<&'a Allocation>,
    address: Handle,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Slice<'_, T> {
    /// A slice of no buffer, for a parameter that a launch does not use.
    pub fn empty() -> Self {
        Self { allocation: None, address: align_of::<T>(), len: 0, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The address of the first element on the device.
    pub fn as_ptr(self) -> *mut T {
        self.address as *mut T
    }

    /// The elements in `range`.
    ///
    /// # Panics
    /// If the range is not inside the slice.
    pub fn slice(self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.len,
            "{range:?} is outside 0..{}",
            self.len
        );
        Self { address: self.address + range.start * size_of::<T>(), len: range.len(), ..self }
    }

    /// The same elements, whose uses are not ordered among streams, so that two streams can work
    /// on one buffer at the same time.
    ///
    /// # Safety
    /// The caller orders these uses with events: after what they depend on, and before the next
    /// ordinary use of the buffer and its drop.
    pub unsafe fn unordered(self) -> Self {
        Self { allocation: None, ..self }
    }
}

impl<'a, T: Pod> From<&'a Buffer<T>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.as_slice()
    }
}
