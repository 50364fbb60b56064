//! Raw one-dimensional views of global and shared memory.

use bytemuck::Pod;
use core::marker::PhantomData;

/// Where a view's memory lies.
pub trait Space: Copy + 'static {}

/// Device memory, which all threads see.
#[derive(Clone, Copy, Debug)]
pub struct InGlobal;

/// The shared memory of one block.
#[derive(Clone, Copy, Debug)]
pub struct InShared;

impl Space for InGlobal {}
impl Space for InShared {}

/// A raw view of consecutive elements. See the crate's safety model.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct View<T, S> {
    start: *mut T,
    len: usize,
    space: PhantomData<S>,
}

/// Consecutive elements in device memory.
pub type Global<T> = View<T, InGlobal>;

/// Consecutive elements in shared memory.
pub type Shared<T> = View<T, InShared>;

impl<T: Pod, S: Space> View<T, S> {
    /// The view of `len` elements from `start`.
    ///
    /// # Safety
    /// The elements lie in the space `S`, and the caller answers for every access through the view.
    #[inline]
    pub unsafe fn new(start: *mut T, len: usize) -> Self {
        Self { start, len, space: PhantomData }
    }

    /// The number of elements.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The address of the first element.
    #[inline]
    pub fn as_ptr(self) -> *mut T {
        self.start
    }

    /// The `len` elements from `first`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn part(self, first: usize, len: usize) -> Self {
        check!(
            first.saturating_add(len) <= self.len,
            "{len} elements from {first} are outside a view of {}",
            { self.len }
        );
        Self { start: self.start.wrapping_add(first), len, ..self }
    }

    /// The same bytes as elements of type `U`, such as chunks. A remainder is left out.
    #[inline]
    pub fn cast<U: Pod>(self) -> View<U, S> {
        let len = self.len * size_of::<T>() / size_of::<U>();
        View { start: self.start.cast(), len, space: PhantomData }
    }

    /// Element `index`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn read(self, index: usize) -> T {
        // SAFETY: the promise under which this view was made.
        unsafe { self.element(index, Access::Read).read() }
    }

    /// All the elements as one `U`, such as a chunk, with zeros where the view is shorter. A view
    /// of full length is read in one access, and must be aligned for it.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn read_padded<U: Pod>(self) -> U {
        let room = size_of::<U>() / size_of::<T>();
        if self.len >= room {
            return self.cast().read(0);
        }
        let mut whole = [U::zeroed()];
        let elements: &mut [T] = bytemuck::cast_slice_mut(&mut whole);
        for index in 0..room - 1 {
            if index < self.len {
                elements[index] = self.read(index);
            }
        }
        whole[0]
    }

    /// Sets element `index`.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn write(self, index: usize, value: T) {
        // SAFETY: the promise under which this view was made.
        unsafe { self.element(index, Access::Write).write(value) }
    }

    /// The address of an element that is about to be accessed. Every access passes through here.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub(crate) fn element(self, index: usize, _kind: Access) -> *mut T {
        check!(index < self.len, "{_kind:?} of element {index} of a view of {}", { self.len });
        let address = self.start.wrapping_add(index);
        #[cfg(not(target_os = "cuda"))]
        ferrowarp_simulator::memory::access(address, _kind);
        address
    }
}

cfg_select! {
    target_os = "cuda" => {
        /// Only the simulator tells accesses apart.
        #[allow(dead_code)]
        pub(crate) enum Access { Read, Write, AtomicRead, AtomicWrite, Atomic, Acquire, Release, Address }
    }
    _ => {
        pub(crate) use ferrowarp_simulator::memory::Access;
    }
}
