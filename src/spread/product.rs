//! The product of host matrices, on one device or several, that need not fit on them.
//!
//! Each device takes a share of C. It holds a block of B's columns, while bands of A come in and
//! bands of C go out beside the arithmetic.

use super::{feed::Feed, side_by_side};
use crate::{
    Device, Result,
    transfer::{self, Sent},
};
use bytemuck::Pod;
use ferrowarp_host::{MatrixView, Priority};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Ix2, s};

/// A block of B this wide gives each band of A enough work to hide its copy, or nearly.
const WIDE_ENOUGH: usize = 2048;

/// `c = a b`, or `c += a b` where it is told to add, on a device.
pub(crate) type Multiplier<T> = fn(&Device, bool, [MatrixView<T>; 3]) -> Result<()>;

/// `a` times `b`. A sum is cut into parts only where `sums_in_parts`, as C rounds each.
pub(crate) fn multiply<T: Pod>(
    device: &Device,
    [a, b]: [ArrayView2<T>; 2],
    multiplier: Multiplier<T>,
    sums_in_parts: bool,
) -> Result<Array2<T>> {
    let mut c = transfer::host_zeros(Ix2(a.nrows(), b.ncols()).into())?;
    if c.is_empty() || a.is_empty() {
        return Ok(c);
    }
    // The rest is for the kernels' workspace, which may hold `f32` copies of narrower elements.
    let room = device.room::<T>()? / if size_of::<T>() < size_of::<f32>() { 4 } else { 2 };
    let axis = Axis(usize::from(c.ncols() > c.nrows()));
    let share = c.len_of(axis).div_ceil(device.members().count());
    let shares = c.axis_chunks_iter_mut(axis, share).enumerate().map(|(i, c)| {
        let mut operands = [a, b];
        let own = i * share..i * share + c.len_of(axis);
        operands[axis.index()].slice_axis_inplace(axis, own.into());
        (operands.map(Sent::new), Sent::new(c))
    });
    side_by_side(device.members().zip(shares), |(device, (operands, c))| {
        let ([a, b], mut c) = (operands.map(Sent::open), c.open());
        let (k, n) = b.dim();
        // Half of the room is for the block.
        let least_width = n.min(WIDE_ENOUGH).min((room / 2).isqrt()).max(1);
        let depth = if sums_in_parts { (room / 2 / least_width).clamp(1, k) } else { k };
        let width = (room / 2 / depth).clamp(1, n);
        let band = (room / 4).min(device.tuning().band_bytes / size_of::<T>());
        let height = (band / (depth + width)).clamp(1, c.nrows());
        // Whole tiles, where there is room for any.
        let height = if height > 128 { height - height % 128 } else { height };

        let stream = device.context().new_stream(Priority::High)?;
        let (bands, results) =
            (Feed::new(&stream, height * depth)?, Feed::new(&stream, height * width)?);
        let mut share = Share { device, multiplier, height, bands, results };
        for (b, mut c) in
            b.axis_chunks_iter(Axis(1), width).zip(c.axis_chunks_iter_mut(Axis(1), width))
        {
            for first in (0..k).step_by(depth) {
                let sum = first..k.min(first + depth);
                let (a, b) = (a.slice(s![.., sum.clone()]), b.slice(s![sum, ..]));
                share.by_block(a, device.upload(&b)?.matrix(), c.view_mut(), first > 0)?;
            }
        }
        Ok(())
    })?;
    Ok(c)
}

/// One device's means for its share.
struct Share<'a, T> {
    device: &'a Device,
    multiplier: Multiplier<T>,
    height: usize,
    bands: Feed<T>,
    results: Feed<T>,
}

impl<T: Pod> Share<'_, T> {
    /// `c = a b`, or `c += a b`, band by band.
    fn by_block(
        &mut self,
        a: ArrayView2<T>,
        b: MatrixView<T>,
        mut c: ArrayViewMut2<T>,
        add: bool,
    ) -> Result<()> {
        let (results, mut before) = (&mut self.results, None);
        let targets = c.axis_chunks_iter_mut(Axis(0), self.height);
        for (a, c) in a.axis_chunks_iter(Axis(0), self.height).zip(targets) {
            let a = self.bands.receive(a)?;
            results.advance(|stream, buffer| match add {
                true => transfer::upload(stream, c.view(), buffer),
                false => Ok(()),
            })?;
            let result = results.current().matrix(c.nrows(), c.ncols(), c.ncols());
            (self.multiplier)(self.device, add, [a, b, result])?;
            if let Some(before) = before.replace(c) {
                transfer::download(&results.stream, results.spare(), before)?;
            }
        }
        before.map_or(Ok(()), |last| transfer::download(&results.stream, results.current(), last))
    }
}
