//! Why a file could not be read or written.

use std::{
    io,
    path::{Path, PathBuf},
};

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file that could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}", .path.display(), .line.map(|n| format!(", line {n}")).unwrap_or_default())]
#[non_exhaustive]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// The line at fault, from 1, where there is one.
    pub line: Option<u64>,
    /// What is wrong.
    pub cause: Cause,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The operating system refused.
    #[error(transparent)]
    System(#[from] io::Error),
    /// The file is malformed, ambiguous or of a kind that is not supported.
    #[error("{0}")]
    Invalid(String),
    /// The array does not fit in the machine's memory.
    #[error(
        "the array needs {:.1} GB of memory, more than this machine has free",
        *.bytes as f64 / 1e9
    )]
    TooLarge {
        /// The array's size.
        bytes: u128,
    },
}

/// An [`Error`] that does not know its file yet.
#[derive(Debug)]
pub(super) struct Fault(Box<(Option<u64>, Cause)>);

pub(super) type Outcome<T> = Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Cause::Invalid(message.into()).into()
    }

    /// Places the fault on `line`, unless it has a line already.
    pub fn at(mut self, line: u64) -> Self {
        self.0.0.get_or_insert(line);
        self
    }

    pub fn in_column(mut self, column: usize) -> Self {
        if let Cause::Invalid(message) = &mut self.0.1 {
            message.insert_str(0, &format!("column {column}: "));
        }
        self
    }

    pub fn in_file(self, path: &Path) -> Error {
        let (line, cause) = *self.0;
        Error { path: path.into(), line, cause }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self(Box::new((None, cause)))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Cause::System(error).into()
    }
}

/// Returns a [`Fault`] with a formatted message, on a line if one is given.
macro_rules! refuse {
    (at $line:expr, $($message:tt)+) => {
        return Err($crate::io::error::Fault::new(format!($($message)+)).at($line))
    };
    ($($message:tt)+) => {
        return Err($crate::io::error::Fault::new(format!($($message)+)))
    };
}
pub(super) use refuse;

/// The start of a file's text, fit to be shown on a terminal.
pub(super) fn excerpt(text: &str) -> String {
    let mut shown = String::from("`");
    let mut characters = text.chars();
    for character in characters.by_ref().take(40) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + if characters.next().is_some() { "...`" } else { "`" }
}
