//! Bulk copies. They read their source at once, and land when a thread waits on their barrier.

use super::swizzle;
use crate::{copy::Packet, fault, memory::in_peer, transaction};
use std::array;

/// The side of the squares that a tensor map serves, in elements of two bytes.
const SIDE: usize = 64;

/// The tensor map of a matrix of two-byte elements whose rows start `pitch` elements apart.
pub fn tensor_map(address: usize, [rows, columns]: [usize; 2], pitch: usize) -> [u64; 16] {
    let fields = [address, rows, columns, pitch];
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
pub unsafe fn copy_square(
    target: *mut u8,
    map: &[u64; 16],
    corner: [usize; 2],
    barrier: *mut u64,
    blocks: usize,
) {
    let [address, rows, columns, pitch] = array::from_fn(|i| map[i] as usize);
    let element = |index: usize| {
        let (row, column) = (corner[0] + index / SIDE, corner[1] + index % SIDE);
        match row < rows && column < columns {
            true => unsafe { (address as *const u16).add(row * pitch + column).read() },
            false => 0,
        }
    };
    for rank in 0..blocks {
        let (target, barrier) = match blocks {
            1 => (target, barrier),
            _ => (in_peer(target, rank), in_peer(barrier, rank)),
        };
        let chunk = |first: usize| {
            let elements: [u16; 8] = array::from_fn(|i| element(first + i));
            unsafe { packet(target.add(swizzle(2 * first)).cast(), elements) }
        };
        transaction::send_all(barrier, (0..SIDE * SIDE).step_by(8).map(chunk));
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
