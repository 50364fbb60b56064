//! Why a command failed, and its exit code.

use super::print;
use ferrowarp::{Error, Status, host};
use serde_json::json;
use std::{fmt::Display, io, process::ExitCode};

pub type Result<T = ()> = std::result::Result<T, Failure>;

const UNTRUSTED: u8 = 1;
const USAGE: u8 = 2;
const DEVICE: u8 = 3;

#[derive(Debug)]
pub struct Failure {
    code: u8,
    /// A name for scripts.
    kind: &'static str,
    message: String,
}

impl Failure {
    fn new(code: u8, kind: &'static str, message: impl Display) -> Self {
        Self { code, kind, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(USAGE, "usage", message)
    }

    pub fn file(message: impl Display) -> Self {
        Self::new(USAGE, "file", message)
    }

    pub fn shape(message: impl Display) -> Self {
        Self::new(USAGE, "shape", message)
    }

    /// An answer that failed its check.
    pub fn wrong(message: impl Display) -> Self {
        Self::new(UNTRUSTED, "inaccurate", message)
    }

    pub fn report(self, as_json: bool) -> ExitCode {
        let Self { code, kind, message } = self;
        if code != 0 {
            print::tell(format_args!("error: {message}"));
            if as_json {
                _ = print::line(json!({"error": {"kind": kind, "message": message}}));
            }
        }
        code.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let waivable = |kind| {
            Self::new(
                UNTRUSTED,
                kind,
                format!("{error}; --allow-untrusted gives the answer anyway"),
            )
        };
        match error {
            Error::Singular { .. } => Self::new(UNTRUSTED, "singular", error),
            Error::NotFinite { .. } => Self::new(UNTRUSTED, "not_finite", error),
            Error::IllConditioned { .. } => waivable("ill_conditioned"),
            Error::Inaccurate { .. } => waivable("inaccurate"),
            Error::Batch { status, .. } => {
                let advice =
                    "--allow-untrusted gives the other answers, and with --json each failure";
                Self::new(UNTRUSTED, kind(status), format!("{error}; {advice}"))
            }
            Error::Shape { .. } => Self::shape(error),
            Error::TooSlow { .. } => Self::new(DEVICE, "too_slow", error),
            _ if error.is_numerical() => Self::wrong(error),
            _ => Self::new(DEVICE, "device", error),
        }
    }
}

/// What scripts call the status of a batch's member.
pub fn kind(status: Status) -> &'static str {
    match status {
        Status::Solved => "solved",
        Status::Singular => "singular",
        Status::NotFinite => "not_finite",
        Status::Inaccurate => "inaccurate",
    }
}

impl From<host::Error> for Failure {
    fn from(error: host::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<ferrowarp::io::Error> for Failure {
    fn from(error: ferrowarp::io::Error) -> Self {
        Self::file(error)
    }
}

/// A failed write to stdout. A reader that has seen enough, such as `head`, is no failure.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let code = if error.kind() == io::ErrorKind::BrokenPipe { 0 } else { USAGE };
        Self::new(code, "file", format!("cannot write to stdout: {error}"))
    }
}
