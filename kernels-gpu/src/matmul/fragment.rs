//! A warp's block of a product, in registers.

use core::array;
use cuda_std::{Space, copy, mma, prelude::*};

/// A `ROWS` x [`Fragment::COLUMNS`] matrix, of which each lane holds `HELD` elements.
///
/// Lane `4g + t` holds rows `g`, `g + 8`, .., and in each of them chunks `t`, `t + 4`, ... That is
/// how the f64 tensor cores hold their sums, and it suits plain arithmetic as well.
#[derive(Clone, Copy)]
pub struct Fragment<T, const ROWS: usize, const HELD: usize>([T; HELD]);

impl<T: Real, const ROWS: usize, const HELD: usize> Fragment<T, ROWS, HELD> {
    pub const COLUMNS: usize = warp::SIZE * HELD / ROWS;
    /// The shared memory that [`Fragment::update`] takes, in elements.
    pub const SCRATCH: usize = 8 * Self::COLUMNS;
    /// A lane's rows, and its chunks in each.
    const DOWN: usize = ROWS / 8;
    const ACROSS: usize = Self::COLUMNS / (4 * T::CHUNK);

    pub fn zeros() -> Self {
        const { Self([T::ZERO; HELD]) }
    }

    /// The fragment whose chunk at (row, column) is `chunk(row, column)`.
    #[inline]
    pub fn from_chunks(mut chunk: impl FnMut(usize, usize) -> T::Chunk) -> Self {
        Self::from_own_chunks(|i, j| chunk(Self::row(i), Self::column(j)))
    }

    /// The fragment in which chunk `j` of the lane's row `i` is `chunk(i, j)`.
    #[inline]
    pub fn from_own_chunks(mut chunk: impl FnMut(usize, usize) -> T::Chunk) -> Self {
        let mut fragment = Self::zeros();
        Self::each_chunk(|i, j| {
            let values = chunk(i, j);
            for e in 0..T::CHUNK {
                fragment.0[Self::index(i, j) + e] = values[e];
            }
        });
        fragment
    }

    /// Calls `visit(row, column, chunk)` for each of the lane's chunks.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, T::Chunk)) {
        Self::each_chunk(|i, j| {
            visit(Self::row(i), Self::column(j), self.chunk(i, j));
        });
    }

    /// Writes as much as `target` has room for.
    #[inline]
    pub fn store<S: Space>(&self, target: Matrix<T, S>) {
        if Self::fits(target) {
            return self.for_each(|row, column, x| target.row_major().write_chunk(row, column, x));
        }
        self.for_each(|row, column, chunk| {
            for e in 0..T::CHUNK {
                if target.contains(row, column + e) {
                    target.write(row, column + e, chunk[e]);
                }
            }
        });
    }

    /// `c = alpha * self + beta * c`, as far as `c` reaches. Where `beta` is zero, `c` is not read.
    ///
    /// A lane's rows come in runs of `run`: 1, but for [`Fragment::add_outer_products`]. The warp
    /// has [`Fragment::SCRATCH`] elements of `scratch` to itself.
    #[inline]
    pub fn update(mut self, c: Matrix<T>, [alpha, beta]: [T; 2], run: usize, scratch: Shared<T>) {
        self.scale(alpha);
        let (lane, first_row) = (warp::lane(), |i| Self::first_row(i, run));
        if !Self::fits(c) {
            let own = c.clip(lane / Self::COLUMNS * run, lane % Self::COLUMNS, ROWS, Self::COLUMNS);
            return (0..Self::DOWN).for_each(|i| {
                self.share_out(lane, i, scratch);
                Self::update_band(
                    own.corner(first_row(i), 0),
                    run,
                    beta,
                    scratch.part(lane, Self::SCRATCH - lane),
                );
            });
        }
        let own = c.row_major().corner(lane / 4 * run, lane % 4 * T::CHUNK);
        if beta != T::ZERO {
            self = Self::from_own_chunks(|i, j| {
                let old = own.read_chunk(first_row(i), 4 * j * T::CHUNK);
                T::chunk(|e| old[e].mul_add(beta, self.chunk(i, j)[e]))
            });
        }
        Self::each_chunk(|i, j| own.write_chunk(first_row(i), 4 * j * T::CHUNK, self.chunk(i, j)));
    }

    /// The row and column of an `element` among the chunks that the lanes visit in this `turn` of
    /// [`Fragment::for_each`], laid end to end. The `run` is that of [`Fragment::update`].
    #[inline]
    pub fn place(turn: usize, element: usize, run: usize) -> [usize; 2] {
        let (i, j, width) = (turn / Self::ACROSS, turn % Self::ACROSS, 4 * T::CHUNK);
        [Self::first_row(i, run) + element / width * run, j * width + element % width]
    }

    /// Row `i` of lane 0.
    #[inline]
    fn first_row(i: usize, run: usize) -> usize {
        i / run * 8 * run + i % run
    }

    /// Lays every lane's row `i` out in `scratch`, as a band of eight rows.
    #[inline]
    fn share_out(&self, lane: usize, i: usize, scratch: Shared<T>) {
        warp::sync_warp(warp::ALL);
        for j in 0..Self::ACROSS {
            scratch.cast().write(lane / 4 * 4 * Self::ACROSS + 4 * j + lane % 4, self.chunk(i, j));
        }
        warp::sync_warp(warp::ALL);
    }

    /// Neighbouring lanes take neighbouring elements of a band, whose rows lie `run` apart in `c`.
    /// Both views start at the lane's first element.
    #[inline]
    fn update_band(c: Matrix<T>, run: usize, beta: T, band: Shared<T>) {
        let (rows, columns) = (c.rows() as u32, c.columns() as u32);
        let element = |first: usize| {
            let (row, column) = (first / Self::COLUMNS * run, first % Self::COLUMNS);
            let inside = ((row as u32) < rows) & ((column as u32) < columns);
            c.corner(row, column).run(0, 0, inside.into())
        };
        let (mut old, len) = ([T::ZERO; 32], Self::SCRATCH / warp::SIZE);
        if beta != T::ZERO {
            (0..len).for_each(|n| old[n] = copy::fetch(element(n * warp::SIZE)));
        }
        for n in 0..len {
            let (element, sum) = (element(n * warp::SIZE), band.read(n * warp::SIZE));
            if !element.is_empty() {
                element.write(0, old[n].mul_add(beta, sum));
            }
        }
    }

    /// Multiplies every element by `factor`. A zero comes out positive.
    #[inline]
    pub fn scale(&mut self, factor: T) {
        Self::each_chunk(|i, j| {
            for x in &mut self.0[Self::index(i, j)..][..T::CHUNK] {
                *x = x.mul_add(factor, T::ZERO);
            }
        });
    }

    /// `self += a * b`. The depth is a constant multiple of 8, and `b` has aligned rows.
    #[inline]
    pub fn add_product<H: Tier>(&mut self, a: Matrix<T, impl Space>, b: Tile<T>) {
        let lane = warp::lane();
        if H::HOPPER && T::DOUBLE {
            return self.add_on_tensor_cores(lane, a, b);
        }
        let (a, b) = (a.corner(lane / 4, 0), b.corner(0, lane % 4 * T::CHUNK));
        (0..a.columns() / T::CHUNK).for_each(|step| self.add_chunk_deep(a, b, T::CHUNK * step));
    }

    /// `self += aᵀ * b` in plain arithmetic, where both have aligned rows and a constant depth.
    ///
    /// It reads `a` in chunks too, which spares the register banks many conflicts. So a lane's rows
    /// here come in runs of a chunk, and [`Fragment::update`] must be told.
    #[inline]
    pub fn add_outer_products(&mut self, lane: usize, a: Tile<T>, b: Tile<T>) {
        let (a, b) = (a.corner(0, lane / 4 * T::CHUNK), b.corner(0, lane % 4 * T::CHUNK));
        let (mut right, len) = ([T::chunk(|_| T::ZERO); 4], Self::ACROSS * T::CHUNK);
        for k in 0..a.rows() {
            (0..Self::ACROSS).for_each(|j| right[j] = b.read_chunk(k, 4 * j * T::CHUNK));
            for i in 0..Self::DOWN {
                let left = a.read_chunk(k, i / T::CHUNK * 8 * T::CHUNK)[i % T::CHUNK];
                // To and fro, so that each product shares a factor with the one before.
                for j in (0..len).map(|j| if i % 2 == 0 { j } else { len - 1 - j }) {
                    let sum = &mut self.0[i * len + j];
                    *sum = left.mul_add(right[j / T::CHUNK][j % T::CHUNK], *sum);
                }
            }
        }
    }

    /// `self -= a * b`, under the conditions of [`Fragment::add_product`].
    #[inline]
    pub fn subtract_product<H: Tier>(&mut self, a: Matrix<T, impl Space>, b: Tile<T>) {
        self.scale(-T::ONE);
        self.add_product::<H>(a, b);
        self.scale(-T::ONE);
    }

    /// `self += a * b` on Hopper's `f64` tensor cores, from operands of either type and any strides.
    /// The depth is a constant multiple of 8.
    #[inline]
    pub fn add_on_tensor_cores<U: Real>(
        &mut self,
        lane: usize,
        a: Matrix<U, impl Space>,
        b: Tile<U>,
    ) {
        let depth = a.columns();
        let (a, b) = (a.corner(lane / 4, lane % 4), b.corner(lane % 4, lane / 4));
        for k in (0..depth / 8).map(|step| 8 * step) {
            for pair in 0..Self::DOWN / 2 {
                let a = [(0, 0), (8, 0), (0, 4), (8, 4)]
                    .map(|(i, j)| a.read(16 * pair + i, k + j).to_f64());
                for j in 0..Self::ACROSS {
                    let b = [k, k + 4].map(|k| b.read(k, 8 * j).to_f64());
                    let [upper, lower] = [0, 1].map(|i| Self::index(2 * pair + i, j));
                    let places = [upper, upper + 1, lower, lower + 1];
                    let mut sums = places.map(|place| self.0[place].to_f64());
                    mma::f64_16x8x8(&mut sums, a, b);
                    for e in 0..4 {
                        self.0[places[e]] = T::from_f64(sums[e]);
                    }
                }
            }
        }
    }

    /// The operands start at the lane's own first elements.
    #[inline]
    fn add_chunk_deep(&mut self, a: Matrix<T, impl Space>, b: Tile<T>, first: usize) {
        const { assert!(ROWS <= 64) };
        let mut left = [T::chunk(|_| T::ZERO); 8];
        for i in 0..Self::DOWN {
            left[i] = match a.strides() {
                [_, 1] => a.read_chunk(8 * i, first),
                _ => T::chunk(|k| a.read(8 * i, first + k)),
            };
        }
        for k in 0..T::CHUNK {
            for j in 0..Self::ACROSS {
                let right = b.read_chunk(first + k, 4 * j * T::CHUNK);
                for i in 0..Self::DOWN {
                    for e in 0..T::CHUNK {
                        let sum = &mut self.0[Self::index(i, j) + e];
                        *sum = left[i][k].mul_add(right[e], *sum);
                    }
                }
            }
        }
    }

    #[inline]
    fn chunk(&self, i: usize, j: usize) -> T::Chunk {
        T::chunk(|e| self.0[Self::index(i, j) + e])
    }

    #[inline]
    fn fits<S: Space>(matrix: Matrix<T, S>) -> bool {
        matrix.contains(ROWS - 1, Self::COLUMNS - 1) && matrix.has_aligned_rows()
    }

    #[inline]
    fn each_chunk(mut visit: impl FnMut(usize, usize)) {
        for i in 0..Self::DOWN {
            for j in 0..Self::ACROSS {
                visit(i, j);
            }
        }
    }

    #[inline]
    fn row(i: usize) -> usize {
        warp::lane() / 4 + 8 * i
    }

    #[inline]
    fn column(j: usize) -> usize {
        (warp::lane() % 4 + 4 * j) * T::CHUNK
    }

    #[inline]
    fn index(i: usize, j: usize) -> usize {
        (i * Self::ACROSS + j) * T::CHUNK
    }
}

impl<const ROWS: usize, const HELD: usize> Fragment<f64, ROWS, HELD> {
    /// The nearest fragment of type `T`. The whole warp calls this.
    #[inline]
    pub fn rounded<T: Real>(self, lane: usize) -> Fragment<T, ROWS, HELD> {
        if T::DOUBLE {
            return Fragment(array::from_fn(|index| T::from_f64(self.0[index])));
        }
        // A chunk of `f32` joins those of two neighbouring lanes, in one of two of their own.
        Fragment::from_own_chunks(|i, j| {
            let own = [2 * j, 2 * j + 1].map(|j| [0, 1].map(|e| self.chunk(i, j)[e] as f32));
            let halves = [0, 1].map(|half| {
                let [left, right] =
                    own.map(|own| warp::shuffle(own, lane / 4 * 4 + lane % 2 * 2 + half));
                if lane % 4 < 2 { left } else { right }
            });
            T::chunk(|e| T::from_f64(halves[e / 2][e % 2].into()))
        })
    }
}
