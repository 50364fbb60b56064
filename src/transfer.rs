//! Copying arrays of any layout to and from a device, piece by piece, with no whole copy between.

use crate::{Result, io::has_room};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ferrowarp_host::{self as host, Buffer, PIECE_BYTES, Slice, Stream};
use ndarray::{Array, ArrayBase, ArrayView, ArrayViewMut, Axis, Dimension, RawData, Shape};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64;

/// A row of this many bytes is mostly whole cache lines.
#[cfg(target_arch = "x86_64")]
const LONG_ROW: usize = 2048;

/// A view of `Pod` elements, for another thread.
pub(crate) struct Sent<S: RawData, D>(ArrayBase<S, D>);

// SAFETY: `Pod` elements hold no pointer and no cell, and a view keeps its borrow.
unsafe impl<T: Pod, D: Dimension> Send for Sent<ndarray::ViewRepr<&T>, D> {}
unsafe impl<T: Pod, D: Dimension> Send for Sent<ndarray::ViewRepr<&mut T>, D> {}

impl<S: RawData, D> Sent<S, D> {
    pub fn new(view: ArrayBase<S, D>) -> Self {
        Self(view)
    }

    pub fn open(self) -> ArrayBase<S, D> {
        self.0
    }
}

/// Copies `source` to the start of `target`, in row-major order.
pub(crate) fn upload<T: Pod, D: Dimension>(
    stream: &Stream,
    source: ArrayView<T, D>,
    target: &mut Buffer<T>,
) -> Result<()> {
    let len = source.len();
    let pieces = pieces(source, ArrayView::split_at).into_iter().map(|piece| {
        let bytes = piece.0.len() * size_of::<T>();
        (bytes, |slot: &mut [u8]| {
            let piece = piece.open();
            let slot = ArrayViewMut::from_shape(piece.raw_dim(), cast_slice_mut(slot));
            assign(slot.expect("the slot has the piece's size"), piece);
        })
    });
    Ok(stream.upload_pieces(pieces, len, target, 0)?)
}

/// Copies the first elements of `source` to `target`, in row-major order.
pub(crate) fn download<T: Pod, D: Dimension>(
    stream: &Stream,
    source: Slice<T>,
    target: ArrayViewMut<T, D>,
) -> Result<()> {
    let source = source.slice(0..target.len());
    let pieces = pieces(target, ArrayViewMut::split_at).into_iter().map(|piece| {
        let bytes = piece.0.len() * size_of::<T>();
        (bytes, |slot: &[u8]| {
            let piece = piece.open();
            let slot = ArrayView::from_shape(piece.raw_dim(), cast_slice(slot));
            assign(piece, slot.expect("the slot has the piece's size"));
        })
    });
    Ok(stream.download_pieces(source, pieces)?)
}

/// Zeros on the host, or an error where it has no room. Their pages are not yet touched.
pub(crate) fn host_zeros<T: Pod, D: Dimension>(shape: Shape<D>) -> Result<Array<T, D>> {
    let len = shape.raw_dim().size_checked().unwrap_or(usize::MAX);
    let bytes = len.saturating_mul(size_of::<T>());
    let elements = has_room(bytes as u128).then(|| bytemuck::try_zeroed_vec(len).ok());
    let mut elements = elements.flatten().ok_or(host::Error::OutOfHostMemory { bytes })?;
    ask_for_huge_pages(&mut elements);
    Ok(Array::from_shape_vec(shape, elements).expect("there is an element for each index"))
}

/// With small pages, the faults of a new array cost more than the copy that fills it.
fn ask_for_huge_pages<T: Pod>(elements: &mut [T]) {
    #[repr(align(2097152))]
    struct HugePage(#[expect(dead_code)] [u8; 2 << 20]);
    // SAFETY: the pages are plain bytes of `elements`, and the advice changes none of them.
    let (_, pages, _) = unsafe { elements.align_to_mut::<HugePage>() };
    if !pages.is_empty() {
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE)
        };
    }
}

type Halves<S, D> = (ArrayBase<S, D>, ArrayBase<S, D>);

/// Runs of `view` that follow each other in row-major order, of up to [`PIECE_BYTES`] each.
fn pieces<S: RawData, D: Dimension>(
    view: ArrayBase<S, D>,
    split: fn(ArrayBase<S, D>, Axis, usize) -> Halves<S, D>,
) -> Vec<Sent<S, D>> {
    let most = (PIECE_BYTES / size_of::<S::Elem>().max(1)).max(1);
    let (mut pieces, mut rest) = (Vec::new(), vec![view]);
    while let Some(view) = rest.pop() {
        match view.shape().iter().position(|&len| len > 1).filter(|_| view.len() > most) {
            Some(axis) => {
                let index = (most / (view.len() / view.len_of(Axis(axis)))).max(1);
                let (first, second) = split(view, Axis(axis), index);
                rest.extend([second, first]);
            }
            None => pieces.push(Sent(view)),
        }
    }
    pieces
}

/// `target = source`, as bytes wherever both are contiguous.
pub(crate) fn assign<T: Pod, D: Dimension>(
    mut target: ArrayViewMut<T, D>,
    source: ArrayView<T, D>,
) {
    if let Some((target, source)) = target.as_slice_mut().zip(source.as_slice()) {
        return target.copy_from_slice(source);
    }
    for (mut target, source) in target.rows_mut().into_iter().zip(source.rows()) {
        match target.as_slice_mut().zip(source.as_slice()) {
            Some((target, source)) => copy_row(cast_slice_mut(target), cast_slice(source)),
            None => target.assign(&source),
        }
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every processor of this kind has the instruction.
    unsafe {
        x86_64::_mm_sfence();
    }
}

/// `target = source`. A long row bypasses the cache, so that its target is not read first; the
/// caller's fence must then come before any use of it.
fn copy_row(target: &mut [u8], source: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if target.len() >= LONG_ROW {
        let (head, middle, tail) = bytemuck::pod_align_to_mut::<u8, x86_64::__m128i>(target);
        let (source_head, rest) = source.split_at(head.len());
        let (source_middle, source_tail) = rest.split_at(size_of_val(middle));
        head.copy_from_slice(source_head);
        for (target, source) in middle.iter_mut().zip(source_middle.chunks_exact(16)) {
            // SAFETY: both have 16 bytes, and the target is aligned.
            unsafe {
                x86_64::_mm_stream_si128(target, x86_64::_mm_loadu_si128(source.as_ptr().cast()))
            };
        }
        return tail.copy_from_slice(source_tail);
    }
    target.copy_from_slice(source);
}
