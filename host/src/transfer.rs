//! Copies between the host, a device and its peers.

use crate::{
    Buffer, Error, Result, Slice, Stream,
    backend::Handle,
    staging::{PIECE_BYTES, Piece},
};
use bytemuck::{Pod, cast_slice, cast_slice_mut};

impl Stream {
    /// A buffer with a copy of `source`.
    pub fn upload<T: Pod>(&self, source: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(source.len())?;
        self.upload_into(source, &mut buffer, 0)?;
        Ok(buffer)
    }

    /// Copies `source` into `target`, from element `first` on. It returns once `source` may change,
    /// which can be before the last of it has reached the device.
    pub fn upload_into<T: Pod>(
        &self,
        source: &[T],
        target: &mut Buffer<T>,
        first: usize,
    ) -> Result<()> {
        let pieces = cast_slice::<T, u8>(source).chunks(PIECE_BYTES);
        let pieces =
            pieces.map(|piece| (piece.len(), |slot: &mut [u8]| slot.copy_from_slice(piece)));
        self.upload_pieces(pieces, source.len(), target, first)
    }

    /// As [`Stream::upload_into`], for `len` elements that do not lie in one slice. Each piece is a
    /// number of bytes and a function that writes them, and several threads call those.
    ///
    /// # Panics
    /// If a piece has more than [`PIECE_BYTES`], or all have more than `len` elements.
    pub fn upload_pieces<T: Pod, F: FnOnce(&mut [u8])>(
        &self,
        pieces: impl Iterator<Item = (usize, F)> + Send,
        len: usize,
        target: &mut Buffer<T>,
        first: usize,
    ) -> Result<()> {
        let target = room(target, first, len)?;
        self.claim(target)?;
        self.send(target.bytes(), placed(pieces, target.address, target.bytes()))
    }

    /// As [`Stream::upload_into`], but left to the driver, which stages with one thread. It is the
    /// plain `cudaMemcpy`, here for comparison.
    pub fn upload_pageable<T: Pod>(&self, source: &[T], target: &mut Buffer<T>) -> Result<()> {
        let target = room(target, 0, source.len())?;
        self.claim(target)?;
        let source = source.as_ptr() as Handle;
        self.backend().copy(self.handle(), target.address, source, target.bytes())?;
        self.synchronize()
    }

    /// The elements of a buffer or a slice, once the work that writes them is done.
    pub fn download<'a, T: Pod>(&self, source: impl Into<Slice<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let mut target = vec![T::zeroed(); source.len()];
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
        if source.len() != target.len() {
            return Err(Error::Length { host: target.len(), device: source.len() });
        }
        let pieces = cast_slice_mut::<T, u8>(target).chunks_mut(PIECE_BYTES);
        let pieces = pieces.map(|piece| (piece.len(), |slot: &[u8]| piece.copy_from_slice(slot)));
        self.download_pieces(source, pieces)
    }

    /// As [`Stream::download_into`], but left to the driver, like [`Stream::upload_pageable`].
    pub fn download_pageable<T: Pod>(&self, source: &Buffer<T>, target: &mut [T]) -> Result<()> {
        let source = room(source, 0, target.len())?;
        self.claim(source)?;
        let target = target.as_mut_ptr() as Handle;
        self.backend().copy(self.handle(), target, source.address, source.bytes())?;
        self.synchronize()
    }

    /// As [`Stream::download_into`], for a target that is not one slice. Each piece is a number of
    /// bytes and a function that takes them, and several threads call those.
    ///
    /// # Panics
    /// If a piece has more than [`PIECE_BYTES`], or all have more than the source.
    pub fn download_pieces<T: Pod, F: FnOnce(&[u8])>(
        &self,
        source: Slice<T>,
        pieces: impl Iterator<Item = (usize, F)> + Send,
    ) -> Result<()> {
        // The copy is over before the borrow ends, so later uses need no order with it.
        self.claim(source)?;
        self.fetch(source.bytes(), placed(pieces, source.address, source.bytes()))
    }

    /// Queues a copy of `source` into `target`, from element `first` on. Either may be pinned, and
    /// the host goes on meanwhile.
    pub fn copy<'a, T: Pod, M>(
        &self,
        source: impl Into<Slice<'a, T>>,
        target: &mut Buffer<T, M>,
        first: usize,
    ) -> Result<()> {
        let source = source.into();
        let target = room(target, first, source.len())?;
        let _order = self.core().submit();
        source.use_on(self)?;
        target.use_on(self)?;
        self.backend().copy(self.handle(), target.address, source.address, source.bytes())
    }

    /// Queues a copy of `source`, which lies on the device of `peer`, to the start of `target`. The
    /// copy takes its turn in both streams. Where [`Context::reaches`](crate::Context::reaches)
    /// has not said yes, the driver takes it through the host.
    pub fn copy_from_peer<'a, T: Pod>(
        &self,
        peer: &Stream,
        source: impl Into<Slice<'a, T>>,
        target: &mut Buffer<T>,
    ) -> Result<()> {
        if self.is_simulated() != peer.is_simulated() {
            return Err(Error::WrongDevice);
        }
        let source = source.into();
        let target = room(target, 0, source.len())?;
        self.claim(target)?;
        let _order = peer.core().submit();
        source.use_on(peer)?;
        self.follow_peer(peer)?;
        self.backend().copy(self.handle(), target.address, source.address, source.bytes())?;
        peer.follow_peer(self)
    }

    /// Makes this stream wait for the uses of a buffer that are queued so far. Its next use here
    /// then waits for nothing that the other streams queue meanwhile.
    pub fn claim<'a, T: Pod>(&self, buffer: impl Into<Slice<'a, T>>) -> Result<()> {
        let _order = self.core().submit();
        buffer.into().use_on(self)
    }

    /// [`Stream::follow`], for a stream of another device of the same kind.
    fn follow_peer(&self, peer: &Stream) -> Result<()> {
        match self.is_simulated() {
            // Simulated devices share no events, so the host does the waiting.
            true => peer.synchronize(),
            false => self.backend().wait(self.handle(), peer.record()?.handle()),
        }
    }

    fn is_simulated(&self) -> bool {
        self.backend().properties().ordinal.is_none()
    }
}

/// The `len` elements of `target` from `first` on.
fn room<T: Pod, M>(target: &Buffer<T, M>, first: usize, len: usize) -> Result<Slice<'_, T>> {
    match first.checked_add(len).filter(|&end| end <= target.len()) {
        Some(end) => Ok(target.slice(first..end)),
        None => Err(Error::Length { host: len, device: target.len().saturating_sub(first) }),
    }
}

/// Lays `pieces` end to end in the `room` bytes at `address`.
fn placed<F>(
    pieces: impl Iterator<Item = (usize, F)>,
    address: Handle,
    room: usize,
) -> impl Iterator<Item = Piece<F>> {
    let mut done = 0;
    pieces.map(move |(bytes, work)| {
        assert!(bytes <= PIECE_BYTES.min(room - done), "a piece of {bytes} bytes is too large");
        done += bytes;
        Piece { address: address + done - bytes, bytes, work }
    })
}
