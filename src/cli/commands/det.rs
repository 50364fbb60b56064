//! `det`.

use super::{Float, Input, Job, Operand, Result, print};
use ferrowarp::Determinant;
use serde_json::{Value, json};
use std::f64::consts::LN_10;

type Field = (&'static str, fn(Determinant) -> Value);

pub const FIELDS: [Field; 3] = [
    ("sign", |det| json!((!det.sign().is_nan()).then(|| det.sign() as i8))),
    ("logabsdet", |det| json!(det.ln_abs())),
    ("det", |det| json!(in_range(det))),
];

pub fn det<T: Float>(mut job: Job<T>, a: Input) -> Result {
    let a = Operand::read(&mut job, a)?.into_square()?;
    let det = job.compute(move |device| device.determinant(&a))?;
    FIELDS.into_iter().for_each(|(name, field)| job.field(name, field(det)));
    if !job.json {
        print::line(decimal(det))?;
    }
    job.tell(format_args!("sign: {}, logabsdet: {}", det.sign(), det.ln_abs()));
    job.finish(&[])
}

/// The value, unless it overflows or underflows an `f64`.
fn in_range(det: Determinant) -> Option<f64> {
    Some(det.value()).filter(|value| value.is_normal() || det.sign() == 0.0)
}

/// The value, with an exponent of any size.
pub fn decimal(det: Determinant) -> String {
    if let Some(value) = in_range(det) {
        return json!(value).to_string();
    } else if det.sign().is_nan() {
        return f64::NAN.to_string();
    }
    let power = det.ln_abs() / LN_10;
    // The exponent takes up some of the logarithm's digits.
    let decimals = 13 - power.abs().log10() as usize;
    let mantissa = format!("{:.decimals$e}", det.sign() * 10_f64.powf(power - power.floor()));
    let (digits, carry) = mantissa.split_once('e').expect("it has an exponent");
    format!("{digits}e{}", power.floor() as i64 + i64::from(carry == "1"))
}
