//! `add` and `matmul`.

use super::{Float, Input, Job, Operand, Output, Result, check_shape, print, vector_if};
use ferrowarp::ndarray::Axis;

/// Two rows such as `1,5` are taken for a matrix.
const SQUARE: [usize; 2] = [2, 2];

pub fn add<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input, b: Input) -> Result {
    let a = Operand::read(&mut job, a)?;
    let (shape, need) =
        (a.shape().to_vec(), format!("{} is {}", a.name, print::described(a.shape())));
    check_shape(&output, &shape)?;
    let may_be_vector = a.may_be_one_column.is_some() && shape != SQUARE;
    let a = job.upload(a.array)?;
    let mut b = Operand::read(&mut job, b)?;
    if may_be_vector {
        b.refuse_doubtful_commas()?;
    }
    // A vector goes with a single row or column of its length.
    match (&shape[..], b.shape()) {
        ([n], [1, m] | [m, 1]) if n == m => b.flatten(),
        ([1, n] | [n, 1], [m]) if n == m => {
            b.array.insert_axis_inplace(Axis(usize::from(shape[1] == 1)));
        }
        _ if shape == b.shape() => {}
        _ => return Err(b.unfit(&format!("{need}: `add` needs arrays of one shape"))),
    }
    let b = job.upload(b.array)?;
    let sum = job.compute(move |device| device.add(&a, &b))?;
    let sum = job.download(move || sum.download())?;
    job.require_finite("the answer", &sum)?;
    job.deliver(sum.view(), output.as_ref())
}

pub fn matmul<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input, b: Input) -> Result {
    let mut a = Operand::read(&mut job, a)?;
    // As in NumPy, a vector on the left is a row.
    let is_row = a.array.ndim() == 1;
    if is_row {
        a.array.insert_axis_inplace(Axis(0));
    }
    let (name, commas_separate) = (a.name.clone(), a.comma_separated);
    let a = a.into_matrix()?;
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let need = format!("it needs {columns} rows, as {name} is {rows} x {columns}");
    let b = Operand::read(&mut job, b)?;
    if !commas_separate && b.shape()[0] == columns && b.shape() != SQUARE {
        b.refuse_doubtful_commas()?;
    }
    let (b, is_vector) = b.into_right_side(columns, &need)?;
    check_shape(&output, &[rows, b.ncols()])?;
    let elements = rows.saturating_mul(b.ncols()).saturating_add(a.len() + b.len());
    let product = if job.uploads_first(elements)? {
        let (a, b) = (job.upload(a)?, job.upload(b)?);
        let product = job.compute(move |device| device.matmul(&a, &b))?;
        job.download(move || product.download())?
    } else {
        job.compute(move |device| device.matmul(&a, &b))?
    };
    job.require_finite("the answer", &product)?;
    let product = if is_row { product.reversed_axes() } else { product };
    job.deliver(vector_if(is_vector || is_row, product).view(), output.as_ref())
}
