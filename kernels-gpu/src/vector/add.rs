//! Vector addition.

use cuda_std::prelude::*;

/// `c = a + b`. A thread adds one chunk of 16 bytes, or the elements after the last whole chunk.
///
/// # Safety
/// The three are equally long and aligned to 16 bytes, and there is a thread for every chunk begun.
#[kernel(threads = 256, instances(T = [f32, f64]))]
pub unsafe fn add<T: Real>(a: Global<T>, b: Global<T>, c: Global<T>) {
    let index = thread::grid_rank();
    let [a_chunks, b_chunks, c_chunks] = [a, b, c].map(Global::cast::<T::Chunk>);
    if index < c_chunks.len() {
        let (x, y) = (a_chunks.read(index), b_chunks.read(index));
        c_chunks.write(index, T::chunk(|i| x[i] + y[i]));
    } else {
        for i in index * T::CHUNK..c.len() {
            c.write(i, a.read(i) + b.read(i));
        }
    }
}
