//! Tensor-core products that a whole warp makes together.

/// `c += a * b` in f64 on Hopper's tensor cores, for a 16 x 8 `a` and an 8 x 8 `b`.
///
/// With `g = lane / 4` and `t = lane % 4`, a lane holds these elements, as (row, column):
///
/// | | 0 | 1 | 2 | 3 |
/// |---|---|---|---|---|
/// | `a` | (g, t) | (g + 8, t) | (g, t + 4) | (g + 8, t + 4) |
/// | `b` | (t, g) | (t + 4, g) | | |
/// | `c` | (g, 2t) | (g, 2t + 1) | (g + 8, 2t) | (g + 8, 2t + 1) |
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn f64_16x8x8(c: &mut [f64; 4], a: [f64; 4], b: [f64; 2]) {
    cfg_select! {
        // SAFETY: the instruction touches only registers.
        target_os = "cuda" => unsafe {
            core::arch::asm!(
                "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64",
                "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
                inout(reg64) c[0], inout(reg64) c[1], inout(reg64) c[2], inout(reg64) c[3],
                in(reg64) a[0], in(reg64) a[1], in(reg64) a[2], in(reg64) a[3],
                in(reg64) b[0], in(reg64) b[1],
                options(nomem),
            );
        },
        _ => simulate(c, a, b),
    }
}

/// [`f64_16x8x8`] at twice the depth, which takes less energy for each product. Elements 4 to 7 of
/// `a`, and 2 and 3 of `b`, lie 8 further along k than the first ones.
#[inline]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn f64_16x8x16(c: &mut [f64; 4], a: [f64; 8], b: [f64; 4]) {
    cfg_select! {
        // SAFETY: the instruction touches only registers.
        target_os = "cuda" => unsafe {
            core::arch::asm!(
                "mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {{{0}, {1}, {2}, {3}}},",
                "{{{4}, {5}, {6}, {7}, {8}, {9}, {10}, {11}}}, {{{12}, {13}, {14}, {15}}},",
                "{{{0}, {1}, {2}, {3}}};",
                inout(reg64) c[0], inout(reg64) c[1], inout(reg64) c[2], inout(reg64) c[3],
                in(reg64) a[0], in(reg64) a[1], in(reg64) a[2], in(reg64) a[3],
                in(reg64) a[4], in(reg64) a[5], in(reg64) a[6], in(reg64) a[7],
                in(reg64) b[0], in(reg64) b[1], in(reg64) b[2], in(reg64) b[3],
                options(nomem),
            );
        },
        _ => simulate(c, a, b),
    }
}

#[cfg(not(target_os = "cuda"))]
#[track_caller]
fn simulate<const A: usize, const B: usize>(c: &mut [f64; 4], a: [f64; A], b: [f64; B]) {
    let mut operand = (*c, a, b);
    ferrowarp_simulator::sync::warp(crate::warp::ALL, &mut operand, |lanes| {
        // A lane that is missing leaves NaN in the result.
        let (mut rows, mut columns) = ([[f64::NAN; 16]; 16], [[f64::NAN; 16]; 8]);
        lanes.for_each(|lane, (_, a, b)| {
            let (g, t) = (lane / 4, lane % 4);
            (0..A).for_each(|i| rows[g + i % 2 * 8][t + i / 2 * 4] = a[i]);
            (0..B).for_each(|i| columns[g][t + 4 * i] = b[i]);
        });
        lanes.for_each(|lane, (c, ..)| {
            for k in 0..4 * B {
                for i in 0..4 {
                    let (row, column) = (lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2);
                    c[i] = rows[row][k].mul_add(columns[column][k], c[i]);
                }
            }
        });
    });
    *c = operand.0;
}
