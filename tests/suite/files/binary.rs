//! Reading `.npy`.

use super::{assert_refused, load, npy};
use crate::harness::{Outcome, Test};
use cuda_std::Real;
use half::f16;
use ndarray::array;

pub fn tests() -> Vec<Test> {
    tests! {
        once: [
            reads_every_npy_element<f32, f64>,
            reads_npy_in_either_order,
            refuses_unsupported_npy,
            refuses_npy_of_the_wrong_length,
            refuses_npy_values_outside_f32,
        ],
    }
}

fn reads_every_npy_element<T: Real>() -> Outcome {
    let elements: [(&str, &[u8], f64); 12] = [
        ("f8", &(-2.5_f64).to_le_bytes(), -2.5),
        ("f4", &(-2.5_f32).to_le_bytes(), -2.5),
        ("f2", &f16::from_f32(-2.5).to_le_bytes(), -2.5),
        ("i8", &(-3_i64 << 40).to_le_bytes(), (-3_i64 << 40) as f64),
        ("i4", &(-70_000_i32).to_le_bytes(), -70_000.0),
        ("i2", &(-300_i16).to_le_bytes(), -300.0),
        ("i1", &[0xfe], -2.0),
        ("u8", &(1_u64 << 63).to_le_bytes(), (1_u64 << 63) as f64),
        ("u4", &(3_u32 << 30).to_le_bytes(), f64::from(3_u32 << 30)),
        ("u2", &65_000_u16.to_le_bytes(), 65_000.0),
        ("u1", &[0xfe], 254.0),
        ("b1", &[1], 1.0),
    ];
    for (name, little, value) in elements {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        for (order, bytes) in [('<', little), ('>', &big)] {
            let file = npy(&format!("'{order}{name}'"), false, "(1,)", bytes);
            let expected = array![T::from_f64(value)].into_dyn();
            assert_eq!(load::<T>("a.npy", file)?.array, expected, "{order}{name}");
        }
    }
    Ok(())
}

fn reads_npy_in_either_order() -> Outcome {
    let read =
        |fortran| load::<f64>("a.NPY", npy("'|u1'", fortran, "(2, 1, 3)", &[1, 2, 3, 4, 5, 6]));
    assert_eq!(read(false)?.array, array![[[1., 2., 3.]], [[4., 5., 6.]]].into_dyn());
    assert_eq!(read(true)?.array, array![[[1., 3., 5.]], [[2., 4., 6.]]].into_dyn());
    Ok(())
}

fn refuses_unsupported_npy() -> Outcome {
    let nested = "[".repeat(4000) + &"]".repeat(4000);
    for (descriptor, shape, cause) in [
        ("'<c16'", "(1,)", "complex"),
        ("'|O'", "(2,)", "`|O`"),
        ("'<f16'", "(1,)", "`<f16`"),
        ("[('x', '<f8')]", "(2,)", "records"),
        (&nested, "(2,)", "records"),
        ("'<f8'", "()", "0 dimensions"),
        ("'<f8'", "(1, 1, 1, 2)", "4 dimensions"),
        ("'<f8'", "(-2,)", "damaged"),
    ] {
        assert_refused::<f64>("a.npy", npy(descriptor, false, shape, &[0; 16]), None, cause);
    }
    assert_refused::<f64>("a.npy", "1,2\n3,4\n", None, "not a .npy file");
    assert_refused::<f64>("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", None, "damaged");
    assert_refused::<f64>("a.xlsx", "", None, "use a .npy, .mtx, .csv");
    Ok(())
}

fn refuses_npy_of_the_wrong_length() -> Outcome {
    let huge = format!("({0}, {0}, {0})", u64::MAX);
    for (shape, cause) in [("(3,)", "cut short"), (&huge, "cut short"), ("(1,)", "goes on")] {
        assert_refused::<f64>("a.npy", npy("'<f8'", false, shape, &[0; 16]), None, cause);
    }
    let empty = npy("'<f8'", false, &format!("({0}, {0}, 0)", u64::MAX), &[]);
    assert_refused::<f64>("a.npy", empty, None, "is empty");
    Ok(())
}

fn refuses_npy_values_outside_f32() -> Outcome {
    let file = |value: f64| npy("'<f8'", false, "(1,)", &value.to_le_bytes());
    assert_refused::<f32>("a.npy", file(1e39), None, "1e39 is outside the range of f32");
    assert_refused::<f32>("a.npy", file(-1e-50), None, "outside the range of f32");
    assert_eq!(load::<f32>("a.npy", file(f64::INFINITY))?.array[0], f32::INFINITY);
    Ok(())
}
