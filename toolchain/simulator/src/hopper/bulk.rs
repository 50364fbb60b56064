//! Bulk copies. They read their source at once, and land when a thread waits on their barrier.

use super::swizzle;
use crate::{copy::Packet, fault, memory::in_peer, transaction};
use std::{any::type_name, array};

/// The bytes in a row of the squares that a tensor map serves.
const LINE: usize = 128;

/// The tensor map of a matrix whose rows start `pitch` elements, of `size` bytes each, apart.
pub fn tensor_map(address: usize, shape: [usize; 2], pitch: usize, size: usize) -> [u64; 16] {
    let fields = [address, shape[0], shape[1], pitch, size];
    array::from_fn(|i| fields.get(i).map_or(0, |&field| field as u64))
}

/// Starts a copy of `bytes` bytes.
///
/// # Safety
/// `source` is readable, and `target` stays writable until the copy lands.
#[track_caller]
pub unsafe fn copy(target: *mut u8, source: *const u8, bytes: usize, barrier: *mut u64) {
    if !(target.addr() | source.addr() | bytes).is_multiple_of(16) {
        fault(format_args!("a bulk copy of {bytes} bytes is not in aligned chunks of 16"));
    }
    let (target, source) = (target.cast::<u128>(), source.cast::<u128>());
    let chunk = |i| unsafe { packet(target.add(i), source.add(i).read()) };
    transaction::send_all(barrier, (0..bytes / 16).map(chunk));
}

/// Starts a copy of the square at `corner` of a [`tensor_map`], to this block if `blocks` is 1, and
/// otherwise to that many blocks of the cluster.
///
/// # Safety
/// The map's matrix is readable, and `target` stays writable until the copy lands.
#[track_caller]
pub unsafe fn copy_square<T>(
    target: *mut T,
    map: &[u64; 16],
    corner: [usize; 2],
    barrier: *mut u64,
    blocks: usize,
) {
    let [address, rows, columns, pitch, size] = array::from_fn(|i| map[i] as usize);
    if size != size_of::<T>() {
        fault(format_args!("a map of {size}-byte elements is read as {}", type_name::<T>()));
    }
    let chunk_at = |first: usize| {
        let (row, column) = (corner[0] + first / LINE, corner[1] + first % LINE / size);
        let inside = if row < rows { columns.saturating_sub(column) * size } else { 0 };
        let (source, mut chunk) = ((address + (row * pitch + column) * size) as *const u8, [0; 16]);
        unsafe { source.copy_to(chunk.as_mut_ptr(), inside.min(16)) };
        chunk
    };
    let target = target.cast::<u8>();
    for rank in 0..blocks {
        let (target, barrier) = match blocks {
            1 => (target, barrier),
            _ => (in_peer(target, rank), in_peer(barrier, rank)),
        };
        let chunk = |first| unsafe { packet(target.add(swizzle(first)).cast(), chunk_at(first)) };
        transaction::send_all(barrier, (0..LINE * LINE / size).step_by(16).map(chunk));
    }
}

/// A packet whose target holds all ones until it lands, so that a reader who is too early or too
/// late gets NaN.
unsafe fn packet<T: Copy>(target: *mut T, value: T) -> Packet {
    unsafe {
        target.write_bytes(0xff, 1);
        Packet::new(target, value)
    }
}
