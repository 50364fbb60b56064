//! The commands that read arrays from files.

mod arithmetic;
mod batch;
mod det;
mod lu;
mod solve;

use super::{
    Failure, Result,
    arguments::{Computation, Destination, Dtype, Options},
    job::{Float, Job},
    print,
};
use ferrowarp::{
    io::{Input, Loaded, Output},
    ndarray::{Array, Array2, ArrayD, Axis, Dimension},
};

pub fn run(computation: &Computation, options: &Options) -> Result {
    let (first, second) = match computation {
        Computation::Add(two) | Computation::Matmul(two) | Computation::Solve(two) => {
            (&two.input, Some(&two.b))
        }
        Computation::Lu { input, .. }
        | Computation::Det(input)
        | Computation::Inv { input, .. } => (input, None),
    };
    let (a, b) = (Input::open(&first.a)?, second.map(Input::open).transpose()?);
    let all_f32 = a.is_f32() && b.as_ref().is_none_or(Input::is_f32);
    let run = match options.dtype.map_or(all_f32, |dtype| dtype == Dtype::F32) {
        true => run_in::<f32>,
        false => run_in::<f64>,
    };
    run(computation, options, first.allow_untrusted, a, b)
}

/// Checks the outputs, and only then opens the device.
fn run_in<T: Float>(
    computation: &Computation,
    options: &Options,
    allow_untrusted: bool,
    a: Input,
    b: Option<Input>,
) -> Result {
    let checked = |to: &Destination| to.output.as_ref().map(Output::for_array).transpose();
    let job = || Job::<T>::start(options, allow_untrusted);
    let b = || b.expect("the command has two operands");
    let is_batch = a.shape().is_some_and(|shape| shape.len() == 3);
    match computation {
        Computation::Matmul(two) if is_batch => {
            batch::matmul(checked(&two.output)?, job()?, a, b())
        }
        Computation::Solve(two) if is_batch => batch::solve(checked(&two.output)?, job()?, a, b()),
        Computation::Inv { output, .. } if is_batch => batch::inv(checked(output)?, job()?, a),
        Computation::Det(_) if is_batch => batch::det(job()?, a),
        Computation::Add(two) => arithmetic::add(checked(&two.output)?, job()?, a, b()),
        Computation::Matmul(two) => arithmetic::matmul(checked(&two.output)?, job()?, a, b()),
        Computation::Solve(two) => solve::solve(checked(&two.output)?, job()?, a, b()),
        Computation::Inv { output, .. } => solve::inv(checked(output)?, job()?, a),
        Computation::Det(_) => det::det(job()?, a),
        Computation::Lu { output, plot, .. } => {
            let factor = if is_batch { batch::lu } else { lu::lu };
            factor(lu::Outputs::check(output.as_deref(), plot.as_deref())?, job()?, a)
        }
    }
}

/// An array from a file.
struct Operand<T> {
    array: ArrayD<T>,
    name: String,
    /// Whether the file is delimited text, which has no way to mark a vector.
    is_table: bool,
    /// As in [`Loaded`].
    comma_separated: bool,
    may_be_one_column: Option<u64>,
}

impl<T: Float> Operand<T> {
    fn read(job: &mut Job<T>, input: Input) -> Result<Self> {
        let (name, is_table) = (input.path().display().to_string(), input.is_table());
        let Loaded { array, comma_separated, may_be_one_column, .. } = job.read(input)?;
        Ok(Self { array, name, is_table, comma_separated, may_be_one_column })
    }

    /// Refuses rows such as `1,5`, where one column would suit the command as well as two.
    fn refuse_doubtful_commas(&self) -> Result {
        let Some(line) = self.may_be_one_column else { return Ok(()) };
        Err(Failure::file(format!(
            "{}, line {line}: each row may be two whole numbers, or one number with a decimal \
             comma: add a first line `sep=,` for two columns, or `sep=;` for one",
            self.name
        )))
    }

    fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    fn unfit(&self, need: &str) -> Failure {
        Failure::shape(format!("{} is {}, and {need}", self.name, print::described(self.shape())))
    }

    /// The array as a matrix, of which a vector is the one column.
    fn into_matrix(self) -> Result<Array2<T>> {
        let array = match self.array.ndim() {
            1 => self.array.insert_axis(Axis(1)),
            2 => self.array,
            _ => return Err(self.unfit("a matrix is needed")),
        };
        Ok(array.into_dimensionality().expect("it has two axes"))
    }

    fn into_square(self) -> Result<Array2<T>> {
        match *self.shape() {
            [1] => self.into_matrix(),
            [rows, columns] if rows == columns => self.into_matrix(),
            _ => Err(self.unfit("a square matrix is needed")),
        }
    }

    /// Takes a matrix with one row or one column for a vector.
    fn flatten(&mut self) {
        if let [1, _] | [_, 1] = self.shape() {
            self.array.index_axis_inplace(Axis(usize::from(self.shape()[1] == 1)), 0);
        }
    }

    /// The array as a matrix of `rows` rows, and whether it stands for a vector.
    fn into_right_side(mut self, rows: usize, need: &str) -> Result<(Array2<T>, bool)> {
        if self.shape()[0] != rows {
            return Err(self.unfit(need));
        } else if self.is_table && self.shape() == [rows, 1] {
            self.flatten();
        }
        let is_vector = self.array.ndim() == 1;
        Ok((self.into_matrix()?, is_vector))
    }
}

/// Refuses an output whose format cannot hold an array of `shape`.
fn check_shape(output: &Option<Output>, shape: &[usize]) -> Result {
    Ok(output.iter().try_for_each(|output| output.check_shape(shape))?)
}

/// The matrices, or the one column of each.
fn vector_if<T, D: Dimension>(is_vector: bool, matrices: Array<T, D>) -> ArrayD<T> {
    let (last, matrices) = (Axis(matrices.ndim() - 1), matrices.into_dyn());
    if is_vector { matrices.remove_axis(last) } else { matrices }
}
