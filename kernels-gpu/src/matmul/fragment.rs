//! A warp's block of a product, in registers.

use cuda_std::{Space, View, mma, prelude::*};

/// A `ROWS` x [`Fragment::COLUMNS`] matrix, of which each lane holds `HELD` elements.
///
/// Lane `4g + t` holds rows `g`, `g + 8`, .., and in each of them chunks `t`, `t + 4`, ... That is
/// how the f64 tensor cores hold their sums, and it suits plain arithmetic as well.
#[derive(Clone, Copy)]
pub struct Fragment<T, const ROWS: usize, const HELD: usize>([T; HELD]);

impl<T: Real, const ROWS: usize, const HELD: usize> Fragment<T, ROWS, HELD> {
    pub const COLUMNS: usize = warp::SIZE * HELD / ROWS;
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
            visit(Self::row(i), Self::column(j), T::chunk(|e| self.0[Self::index(i, j) + e]));
        });
    }

    /// Writes as much as `target` has room for.
    #[inline]
    pub fn store<S: Space>(&self, target: Matrix<T, S>) {
        if Self::fits(target) {
            return self.for_each(|row, column, x| target.row_major().write_chunk(row, column, x));
        }
        Self::each_inside(target, |index, element| element.write(0, self.0[index]));
    }

    /// `c = alpha * self + beta * c`, as far as `c` reaches. Where `beta` is zero, `c` is not read.
    #[inline]
    pub fn update(mut self, c: Matrix<T>, [alpha, beta]: [T; 2]) {
        self.scale(alpha);
        if beta != T::ZERO {
            self.merge(c, |own, old| old.mul_add(beta, own));
        }
        self.store(c);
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
        if H::HOPPER && T::DOUBLE {
            for step in 0..a.columns() / 8 {
                self.add_on_tensor_cores(a, b, 8 * step);
            }
        } else {
            for step in 0..a.columns() / T::CHUNK {
                self.add_chunk_deep(a, b, T::CHUNK * step);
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

    #[inline]
    fn add_on_tensor_cores(&mut self, a: Matrix<T, impl Space>, b: Tile<T>, first: usize) {
        let (g, k) = (warp::lane() / 4, first + warp::lane() % 4);
        for pair in 0..Self::DOWN / 2 {
            let row = Self::row(2 * pair);
            let a = [(0, 0), (8, 0), (0, 4), (8, 4)].map(|(i, j)| a.read(row + i, k + j).to_f64());
            for j in 0..Self::ACROSS {
                let b = [k, k + 4].map(|k| b.read(k, 8 * j + g).to_f64());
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

    #[inline]
    fn add_chunk_deep(&mut self, a: Matrix<T, impl Space>, b: Tile<T>, first: usize) {
        const { assert!(ROWS <= 64) };
        let mut left = [T::chunk(|_| T::ZERO); 8];
        for i in 0..Self::DOWN {
            left[i] = match a.strides() {
                [_, 1] => a.read_chunk(Self::row(i), first),
                _ => T::chunk(|k| a.read(Self::row(i), first + k)),
            };
        }
        for k in 0..T::CHUNK {
            for j in 0..Self::ACROSS {
                let right = b.read_chunk(first + k, Self::column(j));
                for i in 0..Self::DOWN {
                    for e in 0..T::CHUNK {
                        let sum = &mut self.0[Self::index(i, j) + e];
                        *sum = left[i][k].mul_add(right[e], *sum);
                    }
                }
            }
        }
    }

    /// Replaces each element that `source` has too by `combine(own, source's)`.
    #[inline]
    fn merge<S: Space>(&mut self, source: Matrix<T, S>, combine: impl Fn(T, T) -> T) {
        let mut merge = |index: usize, value| self.0[index] = combine(self.0[index], value);
        if !Self::fits(source) {
            return Self::each_inside(source, |index, element| merge(index, element.read(0)));
        }
        Self::each_chunk(|i, j| {
            let chunk = source.row_major().read_chunk(Self::row(i), Self::column(j));
            (0..T::CHUNK).for_each(|e| merge(Self::index(i, j) + e, chunk[e]));
        });
    }

    /// Calls `visit(index, element)` for each of the lane's elements that `matrix` has too.
    #[inline]
    fn each_inside<S: Space>(matrix: Matrix<T, S>, mut visit: impl FnMut(usize, View<T, S>)) {
        let mut line = matrix.clip(Self::row(0), Self::column(0), ROWS, Self::COLUMNS);
        let (rows, columns) = (line.rows() as u32, line.columns() as u32);
        for i in 0..Self::DOWN {
            // A walk from element to element needs no register for each offset.
            let (mut place, inside) = (line, if (8 * i as u32) < rows { columns } else { 0 });
            for j in 0..Self::ACROSS {
                for e in 0..T::CHUNK {
                    if ((4 * j * T::CHUNK + e) as u32) < inside {
                        visit(Self::index(i, j) + e, place.run(0, 0, 1));
                    }
                    place = place.corner(0, if e + 1 < T::CHUNK { 1 } else { 3 * T::CHUNK + 1 });
                }
            }
            line = line.corner(8, 0);
        }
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
