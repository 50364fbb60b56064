//! Owned device memory.

use crate::{Error, Result, Stream, backend::Handle, budget::Charge, context::lock};
use bytemuck::Pod;
use std::{
    marker::PhantomData,
    ops::Range,
    sync::{Mutex, PoisonError},
};

/// Where an allocation lies.
pub(crate) enum Home {
    Device { _charge: Option<Charge> },
    Host,
}

/// Bytes that a device reaches, and the stream that used them last.
pub(crate) struct Allocation {
    address: Handle,
    home: Home,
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

    pub fn last_stream(&self) -> Stream {
        lock(&self.stream).clone()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let stream = self.stream.get_mut().unwrap_or_else(PoisonError::into_inner);
        match self.home {
            Home::Device { .. } => stream.backend().free(stream.handle(), self.address),
            Home::Host => {
                // A device that is lost touches nothing.
                let _ = stream.synchronize();
                stream.backend().free_pinned(self.address);
            }
        }
    }
}

/// Marks a [`Buffer`] in device memory.
pub struct OnDevice;

/// An array in device memory. Dropping it does not wait: the memory returns to the device's pool
/// once the work that uses it is done.
///
/// `M` tells it from a [`PinnedBuffer`](crate::PinnedBuffer), which kernels take just as well.
pub struct Buffer<T, M = OnDevice> {
    pub(crate) allocation: Allocation,
    len: usize,
    element: PhantomData<(T, M)>,
}

impl Stream {
    /// A buffer of `len` elements with arbitrary values.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > self.backend().properties().memory {
            return Err(Error::OutOfMemory { bytes });
        }
        let _charge = self.budget().map(|budget| budget.charge(bytes)).transpose()?;
        // Even an empty slice needs an address.
        let address = self.backend().allocate(self.handle(), bytes.max(1))?;
        Ok(Buffer::new(self, address, Home::Device { _charge }, len))
    }

    /// A buffer of `len` zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        self.fill_bytes(&mut buffer, 0)?;
        Ok(buffer)
    }

    /// Sets every byte of `buffer`.
    pub fn fill_bytes<T: Pod, M>(&self, buffer: &mut Buffer<T, M>, byte: u8) -> Result<()> {
        let (slice, bytes) = (buffer.as_slice(), buffer.len * size_of::<T>());
        let _order = self.core().submit();
        buffer.allocation.use_on(self)?;
        self.backend().fill(self.handle(), slice.address, bytes, byte)
    }
}

impl<T: Pod, M> Buffer<T, M> {
    /// Takes over the `len` elements at `address`.
    pub(crate) fn new(stream: &Stream, address: Handle, home: Home, len: usize) -> Self {
        let allocation = Allocation { address, home, stream: Mutex::new(stream.clone()) };
        Self { allocation, len, element: PhantomData }
    }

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
    pub(crate) address: Handle,
    len: usize,
    element: PhantomData<T>,
}

impl<'a, T: Pod> Slice<'a, T> {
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

    pub(crate) fn bytes(self) -> usize {
        self.len * size_of::<T>()
    }

    /// As [`Allocation::use_on`].
    pub(crate) fn use_on(self, stream: &Stream) -> Result<()> {
        self.allocation.map_or(Ok(()), |allocation| allocation.use_on(stream))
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

    /// The same bytes, as many whole `U` as they hold.
    ///
    /// # Panics
    /// If the slice is not aligned for a `U`.
    pub fn cast<U: Pod>(self) -> Slice<'a, U> {
        assert!(self.as_ptr().cast::<U>().is_aligned(), "the slice is not aligned for the cast");
        let Self { allocation, address, .. } = self;
        Slice { allocation, address, len: self.bytes() / size_of::<U>(), element: PhantomData }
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

impl<'a, T: Pod, M> From<&'a Buffer<T, M>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<T, M>) -> Self {
        buffer.as_slice()
    }
}
