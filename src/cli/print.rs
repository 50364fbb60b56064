//! Text, tables and JSON for the terminal. None of it panics on a closed pipe.

use comfy_table::{Row, Table, presets};
use ferrowarp::ndarray::ArrayViewD;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

/// A line of the result, on stdout.
pub fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// A line of the report, on stderr.
pub fn tell(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

pub fn table(rows: impl IntoIterator<Item = impl Into<Row>>) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(table.trim_fmt())
}

/// Three digits, in the unit that suits.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = if seconds < 1.0 { (seconds * 1e3, "ms") } else { (seconds, "s") };
    format!("{} {unit}", three_digits(value))
}

pub fn three_digits(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

/// `2 x 3`, or `a vector of 2`
pub fn described(extents: &[usize]) -> String {
    format!("{}{}", if extents.len() == 1 { "a vector of " } else { "" }, shape(extents))
}

/// `2 x 3`
pub fn shape(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")
}

/// One object of `fields` and `arrays`. The arrays are streamed, as nested lists.
pub fn json<T: Serialize>(
    fields: &Map<String, Value>,
    arrays: &[(&str, ArrayViewD<T>)],
) -> io::Result<()> {
    let fields = fields.iter().map(|(name, value)| (name.as_str(), Field::Value(value)));
    let arrays = arrays.iter().map(|(name, array)| (*name, Field::Array(array.view())));
    let mut stdout = BufWriter::new(io::stdout());
    serde_json::Serializer::new(&mut stdout).collect_map(fields.chain(arrays))?;
    writeln!(stdout)?;
    stdout.flush()
}

/// A JSON value, or an array as nested lists.
pub enum Field<'a, T> {
    Value(&'a Value),
    Array(ArrayViewD<'a, T>),
}

impl<T: Serialize> Serialize for Field<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(value) => value.serialize(serializer),
            Self::Array(array) if array.ndim() <= 1 => serializer.collect_seq(array),
            Self::Array(array) => serializer.collect_seq(array.outer_iter().map(Field::Array)),
        }
    }
}
