//! Pictures of the magnitudes in matrices, side by side on one logarithmic scale.

use ferrowarp::{
    Real,
    ndarray::{Array2, ArrayRef2},
};
use plotters::{coord::Shift, prelude::*};
use std::{error::Error, io};

/// The most cells along a side of a picture.
const CELLS: usize = 64;
/// The pixels along the longer side of a picture.
const SIDE: i32 = 320;
const MARGIN: i32 = 40;
/// Magnitudes further below the largest than this power of ten share one colour.
const DECADES: f64 = 16.0;

/// A matrix shrunk to cells, each with the largest magnitude that it covers.
pub struct Thumbnail {
    title: String,
    /// Powers of ten.
    cells: Array2<f64>,
}

impl Thumbnail {
    pub fn new<T: Real>(name: &str, matrix: &ArrayRef2<T>) -> Self {
        let (rows, columns) = matrix.dim();
        let step = rows.max(columns).div_ceil(CELLS).max(1);
        let cells =
            Array2::from_shape_fn((rows.div_ceil(step), columns.div_ceil(step)), |(i, j)| {
                let covered =
                    |cell: usize, extent: usize| cell * step..extent.min((cell + 1) * step);
                let block =
                    matrix.slice(ferrowarp::ndarray::s![covered(i, rows), covered(j, columns)]);
                block.fold(0.0, |largest, value| value.to_f64().abs().max(largest)).log10()
            });
        Self { title: format!("|{name}|, {rows} x {columns}"), cells }
    }
}

pub fn svg(thumbnails: &[Thumbnail]) -> io::Result<String> {
    let mut text = String::new();
    let size = (thumbnails.len() as i32 * (SIDE + MARGIN) + MARGIN, SIDE + 3 * MARGIN);
    let page = SVGBackend::with_string(&mut text, (size.0 as u32, size.1 as u32));
    draw(page.into_drawing_area(), thumbnails).map_err(|e| io::Error::other(e.to_string()))?;
    Ok(text)
}

fn draw(
    page: DrawingArea<SVGBackend, Shift>,
    thumbnails: &[Thumbnail],
) -> Result<(), Box<dyn Error>> {
    let powers = thumbnails.iter().flat_map(|thumbnail| &thumbnail.cells).copied();
    let powers = powers.filter(|power| power.is_finite());
    let high = powers.clone().reduce(f64::max).unwrap_or_default().ceil();
    let low = powers.fold(high, f64::min).floor().clamp(high - DECADES, high - 1.0);
    let colour = |power: f64| ViridisRGB::get_color_normalized(power.clamp(low, high), low, high);
    let font = TextStyle::from(("sans-serif", 18));

    page.fill(&WHITE)?;
    for (thumbnail, left) in thumbnails.iter().zip((MARGIN..).step_by((SIDE + MARGIN) as usize)) {
        let (rows, columns) = thumbnail.cells.dim();
        let pixels = SIDE / rows.max(columns).max(1) as i32;
        let corner = |i: usize, j: usize| (left + j as i32 * pixels, MARGIN + i as i32 * pixels);
        page.draw_text(&thumbnail.title, &font, (left, MARGIN - 24))?;
        for ((i, j), &power) in
            thumbnail.cells.indexed_iter().filter(|(_, power)| **power > f64::MIN)
        {
            page.draw(&Rectangle::new(
                [corner(i, j), corner(i + 1, j + 1)],
                colour(power).filled(),
            ))?;
        }
        page.draw(&Rectangle::new([corner(0, 0), corner(rows, columns)], BLACK))?;
    }

    let top = SIDE + MARGIN + 20;
    for (power, left) in (low as i32..=high as i32).zip((MARGIN..).step_by(52)) {
        page.draw(&Rectangle::new(
            [(left, top), (left + 52, top + 16)],
            colour(power.into()).filled(),
        ))?;
        page.draw_text(&format!("1e{power}"), &("sans-serif", 15).into(), (left + 4, top + 22))?;
    }
    let right = MARGIN + 52 * ((high - low) as i32 + 1);
    page.draw_text("white is zero", &("sans-serif", 15).into(), (right + 16, top + 2))?;
    Ok(page.present()?)
}
