//! Reads delimited text. The first row decides the layout, and every later row must agree.

mod cells;
mod layout;
mod marks;

use super::{
    Loaded,
    error::{Fault, Outcome, excerpt, refuse},
    lines, memory, number,
};
use cuda_std::Real;
use layout::{Column, Layout, Top};
use marks::Marks;
use ndarray::Array2;
use std::{borrow::Cow, io::Read};

/// Reads a matrix in row-major order. With `decimal_comma`, a line such as `1,5` is one number.
pub fn read<T: Real>(source: impl Read, decimal_comma: bool) -> Outcome<Loaded<T>> {
    let mut top = Top::new(decimal_comma);
    let mut rows: Option<Rows<T>> = None;
    lines::for_each(source, |number, line| {
        if line.trim_start().is_empty() || cells::is_comment(line) {
            return Ok(());
        }
        let bare_separators = line.bytes().all(|byte| b",;\t ".contains(&byte));
        if rows.is_none() && !bare_separators {
            rows = top.push(number, line)?.map(Rows::new);
        }
        match &mut rows {
            Some(rows) if bare_separators => _ = rows.gap.get_or_insert(number),
            Some(rows) => rows.push(number, line)?,
            None => {}
        }
        Ok(())
    })?;
    let Some(rows) = rows else { return top.no_rows() };
    let skipped = |(number, line): &layout::Line| {
        format!("skipped line {number}, a title or header: {}", excerpt(line))
    };
    rows.finish(top.headings.iter().map(skipped).collect())
}

/// Takes the leading cells that are plain numbers, each in one pass. Returns their count, the
/// rest of the line, and whether it held only short integers.
fn push_plain<'a, T: Real>(
    values: &mut Vec<T>,
    line: &'a str,
    separator: u8,
    columns: &[Column],
) -> (usize, &'a str, bool) {
    let mut text = Cow::from(line.as_bytes());
    if separator != b',' && memchr::memchr(b',', &text).is_some() {
        text = text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
    }
    let is_cell = |(_, rest): &(T, &[u8])| rest.first().is_none_or(|&next| next == separator);
    let (mut taken, mut rest, mut whole) = (0, &*text, true);
    while columns.get(taken) == Some(&Column::Values)
        && let Some((value, after)) = number::short_integer(rest)
            .filter(is_cell)
            .or_else(|| {
                whole = false;
                number::prefix(rest).filter(is_cell).or_else(|| quoted(rest).filter(is_cell))
            })
        // A row that ends early is left to the caller, who names the fault.
        && (!after.is_empty() || taken + 1 == columns.len())
    {
        values.push(value);
        (taken, rest) = (taken + 1, after.get(1..).unwrap_or_default());
    }
    (taken, &line[line.len() - rest.len()..], whole && rest.is_empty())
}

/// The number in quotes that `text` starts with, and the rest.
#[inline(never)]
fn quoted<T: Real>(text: &[u8]) -> Option<(T, &[u8])> {
    let (value, rest) = number::prefix(text.strip_prefix(b"\"")?)?;
    Some((value, rest.strip_prefix(b"\"")?))
}

/// A line of two cells that reads as one number too, such as `1,5` or `-1,5E-03`.
struct OneNumber<'a> {
    /// The digits before the comma, and all that follows it.
    whole: &'a [u8],
    fraction: &'a [u8],
}

impl<'a> OneNumber<'a> {
    #[inline]
    fn of(line: &'a str) -> Option<Self> {
        let line = line.as_bytes().trim_ascii();
        let signs = ["-", "+", "\u{2212}"].map(str::as_bytes);
        let line = signs.iter().find_map(|sign| line.strip_prefix(*sign)).unwrap_or(line);
        match line.split_at(line.iter().position(|byte| !byte.is_ascii_digit())?) {
            (whole, [b',', fraction @ ..]) if fraction.first()?.is_ascii_digit() => {
                Some(Self { whole, fraction })
            }
            _ => None,
        }
    }

    /// Whether it is like `5,05` or `1,000`, whose second cell nobody would write so.
    #[inline]
    fn is_likely(&self) -> bool {
        matches!(self.fraction, [b'0', b'0'..=b'9', ..])
            && matches!(self.whole, [b'0'] | [b'1'..=b'9', ..])
    }

    #[inline]
    fn may_have_decimal_comma(&self) -> bool {
        self.fraction.iter().all(|byte| !matches!(byte, b'.' | b','))
    }
}

/// The rows so far.
struct Rows<T> {
    layout: Layout,
    /// The columns that hold values.
    width: usize,
    values: Vec<T>,
    count: usize,
    marks: Marks,
    /// Whether the first row is 0, 1, 2, ... in whole numbers and the second has only fractions.
    may_have_names: bool,
    /// Whether every row would do as one number with a decimal comma.
    may_be_one_column: bool,
    /// The first line of bare separators below a row, and whether a row came after it.
    gap: Option<u64>,
    gap_inside: bool,
}

impl<T: Real> Rows<T> {
    fn new(layout: Layout) -> Self {
        Self {
            width: layout.columns.iter().filter(|&&column| column == Column::Values).count(),
            may_be_one_column: layout.separator == b','
                && layout.columns.len() == 2
                && !layout.confirmed,
            layout,
            values: Vec::new(),
            count: 0,
            marks: Marks::default(),
            may_have_names: false,
            gap: None,
            gap_inside: false,
        }
    }

    fn push(&mut self, number: u64, line: &str) -> Outcome<()> {
        let Layout { separator, ref columns, .. } = self.layout;
        memory::reserve(&mut self.values, self.width)?;
        let (taken, rest, whole) = push_plain(&mut self.values, line, separator, columns);
        if taken < columns.len() || !rest.is_empty() {
            self.push_rest((number, line), taken, rest)?;
        }
        let columns = &self.layout.columns;
        if columns.len() == 2 && separator == b',' {
            let one = OneNumber::of(line);
            if one.as_ref().is_some_and(OneNumber::is_likely) {
                refuse!(
                    "{} may be one number: for decimal commas put `sep=;` on the first line, and \
                     remove thousands separators",
                    excerpt(line)
                );
            }
            self.may_be_one_column =
                self.may_be_one_column && one.is_some_and(|one| one.may_have_decimal_comma());
        }
        let values = || {
            let cells = cells::split(line, separator).zip(columns);
            cells.filter_map(|(cell, &column)| (column == Column::Values).then_some(cell))
        };
        if !whole {
            self.marks.observe((number, line), separator, values);
        }
        match self.count {
            0 => self.may_have_names = self.width > 1 && layout::counts_from_zero(values()),
            1 => self.may_have_names &= values().all(|cell| cell.contains(['.', ',', 'e'])),
            _ => {}
        }
        self.gap_inside = self.gap.is_some();
        self.count += 1;
        Ok(())
    }

    /// Takes the `rest` of a line, after so many cells were `taken` as plain numbers.
    fn push_rest(&mut self, (number, line): (u64, &str), taken: usize, rest: &str) -> Outcome<()> {
        let mut cells = cells::split(rest, self.layout.separator);
        for (index, &column) in self.layout.columns.iter().enumerate().skip(taken) {
            let cell = cells.next().ok_or_else(|| self.ragged(line))?;
            match column {
                Column::Values => {
                    let value = number::parse(cell, true);
                    self.values.push(value.map_err(|fault| fault.in_column(index + 1))?);
                }
                _ => self.check_skipped(number, index, cell)?,
            }
        }
        if cells.any(|cell| !cell.is_empty()) { Err(self.ragged(line)) } else { Ok(()) }
    }

    /// A column is skipped only if no row has a value in it.
    fn check_skipped(&self, number: u64, index: usize, cell: &str) -> Outcome<()> {
        let (first, column) = (self.layout.first, index + 1);
        let found = match self.layout.columns[index] {
            Column::RowNumbers(from) if cell.parse() != Ok(usize::from(from) + self.count) => {
                refuse!(
                    "column 1 has no name in the header, and {} is not the row's number: name the \
                 column, or save the table without its row labels",
                    excerpt(cell)
                )
            }
            Column::Margin if !cell.is_empty() => "the cell is empty",
            Column::Labels if cells::is_number(cell) => "the cell holds text",
            _ => return Ok(()),
        };
        refuse!(at first, "column {column}: {found}, and line {number} has {} there", excerpt(cell))
    }

    #[cold]
    fn ragged(&self, line: &str) -> Fault {
        let Layout { separator, ref columns, first, .. } = self.layout;
        let (found, expected) = (cells::split(line, separator).count(), columns.len());
        let advice = match (separator, found.min(expected), found.max(expected)) {
            (b',', 1, 2) => "; for one column with decimal commas, put `sep=;` on the first line",
            _ => "",
        };
        let cells = if found == 1 { "cell" } else { "cells" };
        Fault::new(format!(
            "the row {} has {found} {cells}, and line {first} has {expected}{advice}",
            excerpt(line)
        ))
    }

    fn finish(mut self, mut notes: Vec<String>) -> Outcome<Loaded<T>> {
        let Layout { separator, columns, first, .. } = self.layout;
        let has_commas = self.marks.settle(separator)?;
        if self.may_have_names && self.count > 1 && self.count != self.width {
            refuse!(
                at first,
                "0, 1, ... may be a row or the column names of pandas: remove the names, or write \
                 0.0 in a row"
            );
        }
        let comma_separated = separator == b',' && columns.len() > 1;
        let labels = (1..).zip(columns).filter_map(|(number, column)| match column {
            Column::Labels => Some(format!("skipped column {number}, which holds text")),
            Column::RowNumbers(_) => Some(format!("skipped column {number}, the row numbers")),
            _ => None,
        });
        notes.extend(labels);
        if let Some(gap) = self.gap.filter(|_| self.gap_inside) {
            notes.push(format!("skipped rows of empty cells, the first on line {gap}"));
        }
        self.values.shrink_to_fit();
        let matrix = Array2::from_shape_vec((self.count, self.width), self.values);
        let array = matrix.expect("every row is whole").into_dyn();
        Ok(Loaded {
            array,
            notes,
            decimal_comma: has_commas || separator == b';',
            comma_separated,
            may_be_one_column: self.may_be_one_column.then_some(first),
        })
    }
}
