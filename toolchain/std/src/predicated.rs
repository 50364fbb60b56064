//! Stores that only some lanes make, without a branch.
//!
//! An `if` around more than a few instructions splits the warp, and joining it again can take
//! longer than the stores.

use crate::{Real, Shared};

impl<T: Real> Shared<T> {
    /// Sets the aligned chunk that starts at element `first`, if `condition` holds.
    #[inline]
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub fn write_chunk_if(self, condition: bool, first: usize, chunk: T::Chunk) {
        cfg_select! {
            // SAFETY: the promise under which this view was made.
            target_os = "cuda" => unsafe {
                let target = crate::shared::address(self.as_ptr().wrapping_add(first));
                // Operands of the elements' own width need no moves between registers.
                if T::DOUBLE {
                    let [a, b]: [u64; 2] = bytemuck::cast(chunk);
                    core::arch::asm!(
                        "{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p st.shared.v2.b64 [{}], {{{}, {}}}; }}",
                        in(reg32) u32::from(condition), in(reg32) target, in(reg64) a, in(reg64) b,
                    );
                } else {
                    let [a, b, c, d]: [u32; 4] = bytemuck::cast(chunk);
                    core::arch::asm!(
                        "{{ .reg .pred p; setp.ne.u32 p, {}, 0;",
                        "@p st.shared.v4.b32 [{}], {{{}, {}, {}, {}}}; }}",
                        in(reg32) u32::from(condition), in(reg32) target,
                        in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d,
                    );
                }
            },
            _ => if condition {
                self.part(first, T::CHUNK).cast().write(0, chunk);
            },
        }
    }
}
