//! Reading Matrix Market.

use super::{assert_refused, load};
use crate::harness::{Outcome, Test};
use ferrowarp::io::Cause;
use ndarray::array;

pub fn tests() -> Vec<Test> {
    tests! {
        once: [
            reads_every_kind_of_market_file,
            reads_market_files_as_typed,
            refuses_faulty_market_files,
            refuses_a_matrix_larger_than_memory,
        ],
    }
}

fn file(rest: &str) -> String {
    format!("%%MatrixMarket matrix {rest}")
}

fn reads_every_kind_of_market_file() -> Outcome {
    for (text, expected) in [
        ("array real general\n2 3\n1\n2\n3\n4\n5\n6", array![[1., 3., 5.], [2., 4., 6.]]),
        ("array integer symmetric\n2 2\n1\n2\n3\n", array![[1., 2.], [2., 3.]]),
        (
            "array real skew-symmetric\n3 3\n1\n2\n3\n",
            array![[0., -1., -2.], [1., 0., -3.], [2., 3., 0.]],
        ),
        ("array real skew-symmetric\n1 1\n", array![[0.]]),
        ("coordinate real general\n1 2 3\n1 2 1.5\n1 1 7\n1 2 2\n", array![[7., 3.5]]),
        ("coordinate real symmetric\n2 2 3\n1 1 4\n2 1 5\n2 1 1\n", array![[4., 6.], [6., 0.]]),
        ("coordinate real symmetric\n2 2 1\n1 2 5\n", array![[0., 5.], [5., 0.]]),
        ("coordinate integer skew-symmetric\n2 2 1\n2 1 5\n", array![[0., -5.], [5., 0.]]),
        ("coordinate pattern symmetric\n2 2 2\n2 1\n2 2\n", array![[0., 1.], [1., 1.]]),
    ] {
        assert_eq!(load::<f64>("a.mtx", file(text))?.array, expected.into_dyn(), "{text}");
    }
    assert_eq!(load::<f64>("a.mtx", file("array real general\n0 3\n"))?.array.shape(), [0, 3]);
    Ok(())
}

fn reads_market_files_as_typed() -> Outcome {
    let text = "\u{feff}%%matrixmarket MATRIX Array Real GENERAL \r\n% a note\r\n\r\n 4\t1 \r\n\
                1.5D+02\r\n%\r\n-.25d-1\r\n\r\n0.15-100\r\n+3.\r\n\r\n";
    let expected = array![[150.], [-0.025], [0.15e-100], [3.]];
    assert_eq!(load::<f64>("a.mtx", text)?.array, expected.into_dyn());
    Ok(())
}

fn refuses_faulty_market_files() -> Outcome {
    for (text, line, cause) in [
        ("array complex general\n1 1\n1 2\n", 1, "complex"),
        ("array pattern general\n1 1\n", 1, "`array pattern`"),
        ("array real\n1 1\n1\n", 1, "banner"),
        ("array real general\n% nothing\n", 2, "before its size line"),
        ("array real general\n2 2 4\n", 2, "`ROWS COLUMNS`"),
        ("array real symmetric\n2 3\n", 2, "square"),
        ("array real general\n2 2\n1\n2\n3\n", 5, "after 3 of its 4"),
        ("array real general\n2 2\n1 2\n3 4\n", 3, "one value a line"),
        ("array real general\n1 1\n1,5\n", 3, "decimal point"),
        ("array real general\n1 1\n1e999\n", 3, "range of f64"),
        ("array real general\n900000 900000\n1\n", 2, "cut short"),
        ("array real skew-symmetric\n4 4\n1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n", 9, "too many"),
        ("coordinate real general\n2 2 99999999999\n", 2, "cut short"),
        ("coordinate real general\n2 2 1\n0 1 5\n", 3, "rows are numbered 1 to 2"),
        ("coordinate real general\n2 2 1\n1 3 5\n", 3, "columns are numbered 1 to 2"),
        ("coordinate real general\n2 2 1\n1 1\n", 3, "`ROW COLUMN VALUE`"),
        ("coordinate real general\n1 1 2\n1 1 1e308\n1 1 1e308\n", 4, "sum"),
        ("coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n", 4, "both sides"),
        ("coordinate real skew-symmetric\n2 2 1\n1 1 5\n", 3, "diagonal"),
    ] {
        assert_refused::<f64>("a.mtx", file(text), Some(line), cause);
    }
    assert_refused::<f64>("a.mtx", "", None, "empty");
    Ok(())
}

fn refuses_a_matrix_larger_than_memory() -> Outcome {
    for n in [3_000_000, usize::MAX] {
        let text = file(&format!("coordinate real general\n{n} {n} 1\n1 1 1\n"));
        let error = load::<f64>("a.mtx", text).map(drop).expect_err("no machine is that large");
        assert!(matches!(error.cause, Cause::TooLarge { .. }), "{error}");
    }
    Ok(())
}
