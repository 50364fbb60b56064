//! Bringing one part to a device while it works on the part before.

use crate::{Result, array::lies_by_columns, transfer};
use bytemuck::Pod;
use ferrowarp_host::{Buffer, MatrixView, Slice, Stream};
use ndarray::{ArrayView2, Axis};

/// Two buffers that take turns, or a single one, and the stream that fills them.
pub(super) struct Feed<T> {
    pub stream: Stream,
    /// The current part, and the spare buffer, which holds the part before.
    buffers: Vec<Buffer<T>>,
}

impl<T: Pod> Feed<T> {
    /// A feed for parts of up to `len` elements.
    pub fn new(stream: &Stream, len: usize) -> Result<Self> {
        Ok(Self {
            stream: stream.clone(),
            buffers: vec![stream.allocate(len)?, stream.allocate(len)?],
        })
    }

    /// A feed whose parts wait for the work on the one before.
    pub fn single(stream: &Stream, len: usize) -> Result<Self> {
        Ok(Self { stream: stream.clone(), buffers: vec![stream.allocate(len)?] })
    }

    pub fn current(&self) -> Slice<'_, T> {
        self.buffers[0].as_slice()
    }

    pub fn spare(&self) -> Slice<'_, T> {
        self.buffers[self.buffers.len() - 1].as_slice()
    }

    /// Makes the spare buffer the current one, which `fill` may write. All work on the part before
    /// has been queued.
    pub fn advance(
        &mut self,
        fill: impl FnOnce(&Stream, &mut Buffer<T>) -> Result<()>,
    ) -> Result<()> {
        self.buffers.reverse();
        fill(&self.stream, &mut self.buffers[0])?;
        // Taken back now, the other buffer does not wait for the work on this part.
        Ok(self.stream.claim(self.spare())?)
    }

    /// Makes `source` the current part. It travels in the order in which it lies in memory.
    pub fn receive(&mut self, mut source: ArrayView2<T>) -> Result<MatrixView<'_, T>> {
        let backwards = [0, 1].map(|axis| source.stride_of(Axis(axis)) < 0);
        for axis in (0..2).filter(|&axis| backwards[axis]) {
            source.invert_axis(Axis(axis));
        }
        let turned = lies_by_columns(&source);
        let source = if turned { source.reversed_axes() } else { source };
        self.advance(|stream, buffer| transfer::upload(stream, source, buffer))?;

        let part = self.current().matrix(source.nrows(), source.ncols(), source.ncols().max(1));
        let part = if turned { part.t() } else { part };
        let part = if backwards[0] { part.upside_down() } else { part };
        Ok(if backwards[1] { part.t().upside_down().t() } else { part })
    }
}
