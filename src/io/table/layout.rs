//! Where the numbers of a table begin, and which of its columns hold them.

use super::cells::{self, SPACES, is_number, is_value, is_word};
use crate::io::{
    error::{Outcome, excerpt, refuse},
    number,
};

/// A line with its number.
pub type Line = (u64, String);

/// What one column holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Values,
    /// Nothing, to the left of the table.
    Margin,
    /// Names or remarks, under a header.
    Labels,
    /// The numbers of the rows, counted from this one, under a header with no name for them.
    RowNumbers(u8),
}

pub struct Layout {
    pub separator: u8,
    pub columns: Vec<Column>,
    /// The line of the first row.
    pub first: u64,
    /// Whether a `sep=` line or a header has shown the separator too.
    pub confirmed: bool,
}

/// The lines at the top of a file, until they show the layout.
pub struct Top {
    /// Titles and headers.
    pub headings: Vec<Line>,
    /// The separator that a `sep=` line names.
    declared: Option<u8>,
    decimal_comma: bool,
}

const MOST_HEADINGS: usize = 100;

impl Top {
    pub fn new(decimal_comma: bool) -> Self {
        Self { headings: Vec::new(), declared: None, decimal_comma }
    }

    /// Takes the next line, and returns the layout if it is the first row.
    pub fn push(&mut self, number: u64, line: &str) -> Outcome<Option<Layout>> {
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator @ ..=127] =
            *line.trim_matches('"').as_bytes()
        {
            self.declared = Some(separator);
            return Ok(None);
        }
        let separator = self.separator(line);
        let row: Vec<_> = cells::split(line, separator).collect();
        let header = self.headings.last().map(|(_, line)| filled(line, separator));
        let header = header.unwrap_or_default();
        let Some(columns) = columns(line, &row, &header) else {
            self.headings.push((number, line.into()));
            return if self.headings.len() > MOST_HEADINGS { self.no_rows() } else { Ok(None) };
        };
        if let Some((number, _)) = self.headings.last().filter(|_| header.is_empty()) {
            return Err(number::not_a_number("").at(*number));
        }
        // No row lies above a header that names several columns.
        let names_all = header.len() == columns.len().max(2) && header.iter().all(|c| is_word(c));
        if !names_all && !matches!(columns[0], Column::RowNumbers(_)) {
            for (number, line) in &self.headings {
                check_heading(line, separator, columns.len()).map_err(|fault| fault.at(*number))?;
            }
        }
        let confirmed =
            self.declared.is_some() || header.len() > 1 && header.len() == columns.len();
        Ok(Some(Layout { separator, columns, first: number, confirmed }))
    }

    fn separator(&self, line: &str) -> u8 {
        let lone_number = self.decimal_comma && is_number(line.trim_matches(' '));
        let found = self.declared.or_else(|| cells::separator(line).filter(|_| !lone_number));
        found.unwrap_or(if self.decimal_comma { b';' } else { b',' })
    }

    /// The fault of a file in which no line is a row.
    pub fn no_rows<T>(&self) -> Outcome<T> {
        for (number, line) in &self.headings {
            let separator = self.separator(line);
            let width = filled(line, separator).len();
            check_heading(line, separator, width).map_err(|fault| fault.at(*number))?;
        }
        match self.headings.last() {
            Some((number, line)) => {
                refuse!(at * number, "found no row of numbers, only text such as {}", excerpt(line))
            }
            None => refuse!("the file holds no numbers"),
        }
    }
}

/// The cells of a line, up to the last that is not empty.
fn filled(line: &str, separator: u8) -> Vec<&str> {
    let mut cells: Vec<_> = cells::split(line, separator).collect();
    cells.truncate(filled_width(&cells));
    cells
}

fn filled_width(cells: &[&str]) -> usize {
    cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
}

/// Whether the cells are 0, 1, 2 and so on, as pandas names columns by default.
pub fn counts_from_zero<'a>(cells: impl IntoIterator<Item = &'a str>) -> bool {
    cells.into_iter().enumerate().all(|(index, cell)| cell == index.to_string())
}

/// The columns, if `row` is a row of numbers and not a heading. `header` is the line above it.
fn columns(line: &str, row: &[&str], header: &[&str]) -> Option<Vec<Column>> {
    let counted = |cells: &[&str]| matches!(cells, ["", names @ ..] if counts_from_zero(names.iter().copied()));
    let filled = filled_width(row);
    let named =
        !header.is_empty() && (counted(header) || !header.iter().any(|cell| is_value(cell)));
    let under_header = named && (filled..=row.len()).contains(&header.len());
    let has_words = row.iter().any(|cell| is_word(cell));
    if !row.iter().any(|cell| is_value(cell))
        || (has_words && !under_header)
        || (header.is_empty() && counted(&row[..filled]))
    {
        return None;
    }
    let width = if under_header { header.len() } else { filled };
    let is_label = |cell: &str| is_word(cell) && cell.contains(char::is_alphabetic);
    let kind = |cell: &&str| if is_label(cell) { Column::Labels } else { Column::Values };
    let mut columns: Vec<_> = row[..width].iter().map(kind).collect();
    let unnamed = |index: usize| !under_header || header[index].is_empty();
    let margin = (0..width).take_while(|&index| row[index].is_empty() && unnamed(index)).count();
    columns[..margin].fill(Column::Margin);
    // pandas and R leave the name of the row numbers empty; R's `write.table` leaves it out.
    let numbered = (under_header && header[0].is_empty())
        || (named && header.len() + 1 == width && line.starts_with("\"1\""));
    if numbered && columns[0] == Column::Values {
        columns[0] = Column::RowNumbers(u8::from(row[0] == "1"));
    }
    columns.contains(&Column::Values).then_some(columns)
}

/// Refuses a line above the first row that may be a damaged row of `width` cells.
fn check_heading(line: &str, separator: u8, width: usize) -> Outcome<()> {
    let mut cells = filled(line, separator);
    // Nothing shows the separator of a single column.
    if cells.len() == 1 && width == 1 {
        cells = filled(line, SPACES);
    }
    let values = cells.iter().filter(|cell| is_value(cell)).count();
    let words = cells.iter().filter(|cell| is_word(cell)).count();
    let has_prose = |cell: &str| cell.split(' ').any(|token| token.len() > 2 && is_word(token));
    let worded =
        || is_word(cells[0]) || words > values || (cells.len() == 1 && has_prose(cells[0]));
    let title = || cells.len() != width && values < width.max(words) && worded();
    if values == 0 || title() {
        return Ok(());
    }
    let column = cells.iter().position(|cell| !is_number(cell)).unwrap_or_default();
    let what = if cells[column].is_empty() { "an empty cell" } else { &excerpt(cells[column]) };
    refuse!(
        "column {}: {what} is not a number: mend the row, or put # before a title or header",
        column + 1
    )
}
