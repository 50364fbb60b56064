//! Allocations that fail with a message where the machine has no room.

use super::error::{Cause, Outcome, refuse};
use cuda_std::Real;
use sysinfo::System;

/// Below this many bytes the system is not asked for its free memory.
const SMALL: u128 = 64 << 20;

/// An empty array takes no room in its file, yet work and output grow with its other extents.
const LARGEST_EMPTY: u128 = 1 << 16;

/// Zeros for an array of `shape`. Its pages are untouched, and take no memory until written.
pub fn zeros<T: Real>(shape: &[usize]) -> Outcome<Vec<T>> {
    let others: Vec<_> = shape.iter().copied().filter(|&extent| extent != 0).collect();
    if shape.contains(&0) && product(&others) > LARGEST_EMPTY {
        refuse!(
            "an array of shape {shape:?} is empty: its other extents may multiply to {LARGEST_EMPTY} at most"
        );
    }
    let bytes = product(shape).saturating_mul(size_of::<T>() as u128);
    let values = usize::try_from(product(shape)).ok().filter(|_| has_room(bytes));
    let values = values.and_then(|count| bytemuck::try_zeroed_vec(count).ok());
    Ok(values.ok_or(Cause::TooLarge { bytes })?)
}

/// Makes room for `more` values, growing by a quarter at a time.
pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> Outcome<()> {
    if values.capacity() - values.len() < more {
        let more = more.max(values.len() / 4);
        let bytes = |count: usize| count as u128 * size_of::<T>() as u128;
        if !has_room(bytes(more)) || values.try_reserve_exact(more).is_err() {
            return Err(Cause::TooLarge { bytes: bytes(values.len() + more) }.into());
        }
    }
    Ok(())
}

/// The elements in an array of `shape`, however absurd.
pub fn product(shape: &[usize]) -> u128 {
    shape.iter().fold(1, |count, &extent| count.saturating_mul(extent as u128))
}

/// Whether the machine can spare this many bytes.
pub(crate) fn has_room(bytes: u128) -> bool {
    if bytes < SMALL {
        return true;
    }
    let Ok(mut system) = System::new() else { return true };
    system.refresh_memory();
    let container =
        system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
    let free = system.available_memory().min(container.unwrap_or(u64::MAX));
    bytes <= u128::from(free) + u128::from(system.free_swap())
}
