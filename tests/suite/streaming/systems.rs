//! A solve in parts gives the answers and the verdicts of a whole one.

use super::{arrangements, cramped, order};
use crate::{
    data::{conditioned, graded, uniform},
    harness::{Outcome, Test},
    oracle::{self, distance, solve_residual},
};
use ferrowarp::{Device, Error, Real, Trust};
use ndarray::{Array1, Array2, ShapeBuilder};
use std::mem::discriminant;

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            solves<f32, f64>,
            scales_a_graded_system,
            gives_the_verdicts_of_a_whole_solve,
            inverts_by_groups_of_columns,
            takes_more_sides_than_fit,
            uses_factors_on_the_host,
        ],
    }
}

fn solves<T: Real>(gpu: &Device) -> Outcome {
    let n = order(gpu);
    let (a, b) = (uniform::<T, _>((n, n), 1), uniform::<T, _>(n, 2));
    let whole = gpu.solve_with(&a, &b, Trust::Required)?.1;
    for (name, gpu) in arrangements::<T>(gpu, n)? {
        let (x, report) = gpu.solve_with(&a, &b, Trust::Required)?;
        assert!(solve_residual(&a, &x, &b) < 4.0, "{name}");
        assert!((report.rcond / whole.rcond - 1.0).abs() < 0.1, "{name}: {report:?}, {whole:?}");
    }
    Ok(())
}

fn scales_a_graded_system(gpu: &Device) -> Outcome {
    let n = order(gpu);
    let (a, limited) = (graded::<f64>(n, 200, 3).reversed_axes(), cramped::<f64>(gpu, n));
    let b = a.column(0).to_owned() + a.column(n - 1);
    let [whole, streamed] = [gpu, &limited].map(|gpu| gpu.solve_with(&a, &b, Trust::Required));
    let (whole, streamed) = (whole?.1, streamed?.1);
    assert!(streamed.backward_error < 4.0 * f64::EPSILON, "{streamed:?}");
    assert!((streamed.rcond / whole.rcond - 1.0).abs() < 1e-3, "{streamed:?}, {whole:?}");
    let (whole, streamed) = (gpu.determinant(&a)?, limited.determinant(&a)?);
    assert!(whole.sign() == streamed.sign() && (whole.ln_abs() - streamed.ln_abs()).abs() < 1e-8);
    Ok(())
}

fn gives_the_verdicts_of_a_whole_solve(gpu: &Device) -> Outcome {
    let n = order(gpu);
    let (good, ones) = (uniform::<f64, _>((n, n), 4), Array2::ones((n, 3)));
    let (mut singular, mut infinite, mut bad_side) = (good.clone(), good.clone(), ones.clone());
    singular.column_mut(n / 2).fill(0.0);
    (infinite[[n - 1, n - 2]], bad_side[[1, 2]]) = (f64::INFINITY, f64::NAN);
    let hopeless = conditioned(n, 1e19, 5);
    for (a, b) in
        [(&singular, &ones), (&infinite, &bad_side), (&singular, &bad_side), (&hopeless, &ones)]
    {
        match [gpu, &cramped::<f64>(gpu, n)].map(|gpu| gpu.solve(a, b).unwrap_err()) {
            [whole @ Error::IllConditioned { .. }, streamed] => {
                assert_eq!(discriminant(&whole), discriminant(&streamed), "{streamed}");
            }
            [whole, streamed] => assert_eq!(whole, streamed),
        }
    }
    Ok(())
}

fn inverts_by_groups_of_columns(gpu: &Device) -> Outcome {
    let n = order(gpu) / 3;
    let a = uniform::<f64, _>((n, n), 6);
    let inverse = gpu.clone().with_memory_limit(16 * n * n).inv(&a)?;
    assert!(solve_residual(&a, &inverse, &Array2::eye(n)) < 16.0);
    Ok(())
}

fn takes_more_sides_than_fit(gpu: &Device) -> Outcome {
    let (gpu, sides) = (cramped::<f64>(gpu, order(gpu)), order(gpu).pow(2) / 10);
    let (a, b) = (uniform::<f64, _>((4, 4), 7), uniform::<f64, _>((4, sides).f(), 8));
    assert!(solve_residual(&a, &gpu.solve(&gpu.upload(&a)?, &b)?, &b) < 16.0);
    assert!(solve_residual(&a, &gpu.lu(&a)?.solve(&b)?, &b) < 16.0);
    Ok(())
}

fn uses_factors_on_the_host(gpu: &Device) -> Outcome {
    let n = order(gpu);
    let (a, b): (Array2<f64>, Array1<f64>) = (uniform((n, n), 9), uniform(n, 10));
    let (whole, lu) = (gpu.lu(&a)?, cramped::<f64>(gpu, n).lu(&a)?);
    assert!(solve_residual(&a, &lu.solve(&b)?, &b) < 16.0);
    assert!(solve_residual(&a.t(), &lu.solve_t(&b)?, &b) < 16.0);
    assert!((lu.rcond()? / whole.rcond()? - 1.0).abs() < 1e-6);
    assert!((lu.sln_det()?.1 - whole.sln_det()?.1).abs() < 1e-8);
    assert_eq!(lu.permutation()?, oracle::permutation(&a));
    assert_eq!(whole.download_l()?, whole.l()?.download()?);
    assert_eq!(whole.download_u()?, whole.u()?.download()?);
    assert!(distance(&lu.download_packed()?, &whole.download_packed()?) < 1e5);
    assert!(matches!(lu.l(), Err(Error::Device(error)) if error.is_lack_of_memory()));
    Ok(())
}
