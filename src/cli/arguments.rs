//! What the user can type, and the help for it.

use super::device::{Choices, memory_size};
use clap::{Args, Parser, Subcommand, ValueEnum};
use std::path::PathBuf;

/// Dense linear algebra on NVIDIA GPUs, with every kernel written in Rust.
///
/// With no command it runs the demo. With no GPU the same kernels run on a simulator.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  ferrowarp                              run the demo
  ferrowarp solve a.csv b.csv            print x for A x = b
  ferrowarp inv a.mtx -o inverse.npy

Files are .npy, Matrix Market (.mtx) or delimited text (.csv, .tsv, .txt).
Exit codes: 0 success, 1 no trustworthy answer, 2 bad usage or input, 3 device trouble."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// Where to compute: auto, gpu, gpu:N or sim; several share the work, as in gpu:0,gpu:1
    #[arg(long, global = true, env = "FERROWARP_DEVICE", default_value = "auto")]
    pub device: Choices,
    /// The most memory to take on each device, such as 500MB or 2GiB. Larger matrices are streamed
    #[arg(long, global = true, env = "FERROWARP_MEMORY_LIMIT", value_name = "SIZE", value_parser = memory_size)]
    pub memory_limit: Option<usize>,
    /// Use no kernels above this tier
    #[arg(long, global = true, env = "FERROWARP_TIER")]
    pub tier: Option<Tier>,
    /// The type to compute in [default: f32 if every input is a .npy file of f32, else f64]
    #[arg(long, global = true)]
    pub dtype: Option<Dtype>,
    /// Print one JSON object on stdout
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Dtype {
    #[value(alias = "float32")]
    F32,
    #[value(alias = "float64")]
    F64,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Tier {
    Portable,
    Hopper,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the demo, or one demo or lesson by name
    #[command(
        after_help = "Examples:\n  ferrowarp demo --list\n  ferrowarp demo matmul --dtype f32"
    )]
    Demo {
        /// The one to run
        name: Option<String>,
        /// Name them all
        #[arg(long, conflicts_with = "name")]
        list: bool,
    },
    /// Show each device, the driver, and what is missing
    #[command(after_help = "Example:\n  ferrowarp devices --json")]
    Devices,
    /// Write a project with one kernel, its host program and its test
    #[command(after_help = "Example:\n  ferrowarp new blur && cd blur && cargo run")]
    New {
        /// A new or empty folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// The folder or git address of ferrowarp's source [default: where this program was built]
        #[arg(long, value_name = "DIR|URL")]
        source: Option<String>,
    },
    #[command(flatten)]
    Compute(Computation),
}

/// The commands that read arrays from files.
#[derive(Subcommand)]
pub enum Computation {
    /// Add two arrays of one shape
    #[command(after_help = "Example:\n  ferrowarp add a.npy b.npy -o sum.npy")]
    Add(TwoOperands),
    /// Multiply a matrix by a matrix or a vector
    #[command(after_help = "Example:\n  ferrowarp matmul a.npy b.npy -o product.npy --dtype f32")]
    Matmul(TwoOperands),
    /// Factor a matrix with partial pivoting, so that A[perm] = l @ u
    #[command(after_help = "\
Examples:
  ferrowarp lu a.mtx -o factors.npz
  ferrowarp lu a.mtx -o factors.npz --plot factors.svg")]
    Lu {
        #[command(flatten)]
        input: First,
        /// The archive for the arrays l, u and perm [default: CSV on stdout]
        #[arg(short, long, value_name = "FILE.npz")]
        output: Option<PathBuf>,
        /// Draw the magnitudes of A, L and U
        #[arg(long, value_name = "FILE.svg")]
        plot: Option<PathBuf>,
    },
    /// Solve A X = B, and check the answer
    #[command(after_help = "\
B is a matrix, or a vector as a row or a column.

Examples:
  ferrowarp solve a.csv b.csv
  ferrowarp solve a.mtx b.txt -o x.npy --json")]
    Solve(TwoOperands),
    /// Print the determinant, however large or small
    #[command(after_help = "Examples:\n  ferrowarp det a.mtx\n  ferrowarp det a.mtx --json")]
    Det(First),
    /// Invert a matrix, and check the answer
    #[command(after_help = "Example:\n  ferrowarp inv a.csv -o inverse.csv")]
    Inv {
        #[command(flatten)]
        input: First,
        #[command(flatten)]
        output: Destination,
    },
}

#[derive(Args)]
pub struct First {
    /// A .npy, .mtx, .csv, .tsv or .txt file
    pub a: PathBuf,
    /// Give the answer even where it fails its checks
    #[arg(long)]
    pub allow_untrusted: bool,
}

#[derive(Args)]
pub struct Destination {
    /// The file for the result, in the format of its extension [default: CSV on stdout]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Args)]
pub struct TwoOperands {
    #[command(flatten)]
    pub input: First,
    /// Another such file
    pub b: PathBuf,
    #[command(flatten)]
    pub output: Destination,
}
