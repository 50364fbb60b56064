//! `add` and `matmul`.

use super::{Float, Input, Job, Operand, Output, Result, check_shape, print, vector_if};
use ferrowarp::ndarray::Axis;

pub fn add<T: Float>(output: Option<Output>, mut job: Job<T>, a: Input, b: Input) -> Result {
    let a = Operand::read(&mut job, a)?;
    let (shape, need) =
        (a.shape().to_vec(), format!("{} is {}", a.name, print::described(a.shape())));
    check_shape(&output, &shape)?;
    let a = job.upload(a.array)?;
    let mut b = Operand::read(&mut job, b)?;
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
    let name = a.name.clone();
    let a = a.into_matrix()?;
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let need = format!("it needs {columns} rows, as {name} is {rows} x {columns}");
    let (b, is_vector) = Operand::read(&mut job, b)?.into_right_side(columns, &need)?;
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
