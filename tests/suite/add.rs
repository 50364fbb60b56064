//! Element-wise addition.

use crate::{
    data::uniform,
    harness::{Outcome, Test},
};
use ferrowarp::{Device, Error, Real};
use ndarray::{Array1, Array2, ShapeBuilder, s};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [
            is_exact_around_every_edge<f32, f64>,
            takes_any_layout<f32, f64>,
            chains_on_the_device,
            refuses_unequal_shapes,
        ],
    }
}

fn is_exact_around_every_edge<T: Real>(gpu: &Device) -> Outcome {
    for len in [0, 1, 2, 3, 4, 5, 511, 512, 513, 1023, 1024, 1025, 5001] {
        let [a, b]: [Array1<T>; 2] = [1, 2].map(|seed| uniform(len, seed));
        assert_eq!(gpu.add(&a, &b)?, &a + &b, "length {len}");
    }
    Ok(())
}

fn takes_any_layout<T: Real>(gpu: &Device) -> Outcome {
    let (by_rows, by_columns) = (uniform::<T, _>((65, 7), 1), uniform::<T, _>((65, 7).f(), 2));
    let (large, row) = (uniform::<T, _>((130, 14), 3), uniform::<T, _>(7, 4));
    let (strided, broadcast) = (large.slice(s![..;-2, ..;2]), row.broadcast((65, 7)).unwrap());
    let layouts = [by_rows.view(), by_columns.view(), strided, broadcast];
    for a in &layouts {
        for b in &layouts {
            assert_eq!(gpu.add(a, b)?, a + b, "strides {:?} and {:?}", a.strides(), b.strides());
        }
    }
    Ok(())
}

fn chains_on_the_device(gpu: &Device) -> Outcome {
    let host = uniform::<f32, _>((3, 4, 5), 1);
    let a = gpu.upload(&host)?;
    let double = gpu.add(&a, &a)?;
    assert_eq!(gpu.add(&double, &double)?.download()?, host * 4.0);
    Ok(())
}

fn refuses_unequal_shapes(gpu: &Device) -> Outcome {
    let error = gpu.add(&Array2::<f64>::zeros((2, 3)), &Array2::zeros((3, 2))).unwrap_err();
    assert!(matches!(error, Error::Shape { .. }));
    assert!(error.to_string().contains("2 x 3 and 3 x 2"), "{error}");
    Ok(())
}
