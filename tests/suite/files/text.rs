//! Reading delimited text.

use super::{assert_refused, load};
use crate::harness::{Outcome, Test};
use ndarray::array;

pub fn tests() -> Vec<Test> {
    tests! {
        once: [
            reads_tables_as_saved,
            reads_single_rows_and_columns,
            tells_what_it_skipped,
            refuses_faulty_tables,
            never_takes_a_damaged_row_for_a_header,
            counts_lines_across_chunks,
            rounds_text_to_f32_once,
            reads_integers_of_every_length,
        ],
    }
}

fn reads_tables_as_saved() -> Outcome {
    let expected = array![[1.5, -2.0], [3.0, 4000.25]].into_dyn();
    for text in [
        "1.5,-2\n3,4000.25",
        "\u{feff}1.5,-2\r\n3,4000.25\r\n",
        "1.5,-2\r3,4000.25\r",
        "1.5, \u{2212}2 \n \n3.0,\t+4.00025E3\n\n",
        "1.5,-2,\n,,\n3,4000.25,\n,,\n",
        ",,\n,1.5,-2\n,3,4000.25\n",
        "\"1.5\",\"-2\"\n\"3\",\"4000.25\"\n",
        "\"1,5\",-2\n3,\"4000,25\"\n",
        "1,5;-2\n3;4000,25\n",
        "1.5;-2\n3;4000.25\n",
        "1,5\t-2\n3\t4000,25\n",
        "1,5 -2\n3 4000,25\n",
        "   1.5000000e+00\t  -2.0000000e+00\t\n   3.0000000e+00\t   4.0002500e+03\t\n",
        "   1.5  -2\n 3\t4000.25 \n",
        "# x y\n1.5 -2\n% more\n3 4000.25\n# end\n",
        "sep=|\n1.5|-2\n3|4000.25\n",
        "Load case 3,\n,\n\"force, kN\",x2\n[m],-\n1.5,-2\n3,4000.25\n",
        "2x2 system\n###\n## ##\n1.5\u{a0},-2\n3,4000.25\n",
        "Exported,2024-01-05\nx,y\n1.5,-2\n3,4000.25\n",
        "2 x 2 stiffness matrix\n1.5 -2\n3 4000.25\n",
        "Results of run 3\nx y\n1.5 -2\n3 4000.25\n",
        "name,x,y,remark\nfirst,1.5,-2,fine\nsecond,3,4000.25,\n",
        ",0,1\n0,1.5,-2.0\n1,3.0,4000.25\n",
        "\"\",\"V1\",\"V2\"\n\"1\",1.5,-2\n\"2\",3,4000.25\n",
        "\"V1\" \"V2\"\n\"1\" 1.5 -2\n\"2\" 3 4000.25\n",
    ] {
        assert_eq!(load::<f64>("a.csv", text)?.array, expected, "{text:?}");
    }
    let utf16 = "\u{feff}x\ty\r\n1.5\t-2\r\n3\t4000.25\r\n".encode_utf16();
    let utf16: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    assert_eq!(load::<f64>("a.txt", utf16)?.array, expected);
    assert_eq!(load::<f64>("a.txt", b"L\xe4nge;y\n1,5;-2\n3;4000,25\n")?.array, expected);
    Ok(())
}

fn reads_single_rows_and_columns() -> Outcome {
    for (name, text, expected) in [
        ("b.csv", "5,11\n", array![[5., 11.]]),
        ("b.csv", "Load case 3\n5\n11\n", array![[5.], [11.]]),
        ("b.csv", "0\n0.5\n", array![[0.], [0.5]]),
        ("b.csv", "sep=;\n5,5\n11\n", array![[5.5], [11.]]),
        ("b.tsv", "5,5\n11\n", array![[5.5], [11.]]),
        ("a.csv", "0,1\n-2.5,0.5\n", array![[0., 1.], [-2.5, 0.5]]),
    ] {
        assert_eq!(load::<f64>(name, text)?.array, expected.into_dyn(), "{text:?}");
    }
    Ok(())
}

fn tells_what_it_skipped() -> Outcome {
    let loaded = load::<f64>("a.csv", "Title\u{1b}\n\nname,x\na,1\n,\nb,2\n")?;
    let expected = [
        "skipped line 1, a title or header: `Title\\u{1b}`",
        "skipped line 3, a title or header: `name,x`",
        "skipped column 1, which holds text",
        "skipped rows of empty cells, the first on line 5",
    ];
    assert_eq!(loaded.notes, expected);
    Ok(())
}

fn refuses_faulty_tables() -> Outcome {
    for (text, line, cause) in [
        ("1,2\n3\n", 2, "has 1 cell, and line 1 has 2"),
        ("1,2\r\n\r\n3,4,5\r\n", 3, "has 3 cells"),
        ("1,2\n3,\n", 2, "column 2: the cell is empty"),
        ("1\t\t2\n", 1, "column 2: the cell is empty"),
        ("x,y\n1,\n3,\n", 2, "column 2: the cell is empty"),
        ("1\n\"\"\n2\n", 2, "empty"),
        ("1,2\n3,4\nTotal,6\n", 3, "`Total` is not a number"),
        ("1,2\n#DIV/0!,4\n", 2, "`#DIV/0!`"),
        ("1+2i,3\n", 1, "complex"),
        (" (1.0e+00+2.0e+00j)\n", 1, "complex"),
        ("\"1,234.5\",2\n", 1, "thousands"),
        ("1\t1,234\n2\t3\n", 1, "thousands"),
        ("1;2\n1.234;3\n", 2, "thousands"),
        ("1,5;2\n1.234;3\n", 2, "one decimal mark"),
        ("5\n5,5\n", 2, "sep=;"),
        ("2,5\n5,05\n", 2, "sep=;"),
        ("1,2\n####,4\n", 2, "`####`"),
        ("###,2\n3,4\n", 1, "`###`"),
        ("0,1\n1.5,2.0\n3.0,4.0\n", 1, "pandas"),
        (",x\n0,1\n5,2\n", 3, "row labels"),
        ("1e400\n", 1, "range of f64"),
        ("x,y\n", 1, "no row of numbers"),
    ] {
        assert_refused::<f64>("a.csv", text, Some(line), cause);
    }
    assert_refused::<f64>("a.csv", "\n", None, "no numbers");
    assert_refused::<f32>("a.csv", "1\n1e39\n", Some(2), "range of f32");
    assert_refused::<f32>("a.csv", "0e9\n1e-50\n", Some(2), "range of f32");
    Ok(())
}

fn never_takes_a_damaged_row_for_a_header() -> Outcome {
    for cell in ["n/a", "#N/A", "#DIV/0!", "about 1.5", "(3)", "$5", "5 kg", "\u{ff11}", "\"\""] {
        for (first, rest) in [("", "7\n8\n"), (",2", "3,4\n5,6\n"), (" 2 3", "4 5 6\n7 8 9\n")] {
            assert_refused::<f64>("a.csv", format!("{cell}{first}\n{rest}"), Some(1), "");
        }
        assert_refused::<f64>("a.csv", format!("x,y\n{cell},2\n3,4\n"), Some(2), "column 1");
    }
    Ok(())
}

fn counts_lines_across_chunks() -> Outcome {
    // Three bytes a line put a CR at the end of a chunk, whatever its size.
    for padding in ["", " ", "  "] {
        let text = format!("{padding}{}x", "1\r\n".repeat(100_000));
        assert_refused::<f64>("a.csv", text, Some(100_001), "`x`");
    }
    assert_eq!(load::<f64>("a.csv", "0.125,".repeat(60_000))?.array.shape(), [1, 60_000]);
    Ok(())
}

fn rounds_text_to_f32_once() -> Outcome {
    // By way of f64 this number rounds to the neighbour.
    assert_eq!(load::<f32>("a.csv", "7.038531e-26")?.array[[0, 0]], 7.038531e-26_f32);
    Ok(())
}

fn reads_integers_of_every_length() -> Outcome {
    let mut random = fastrand::Rng::with_seed(1);
    let integers: Vec<i32> = (0..4000).map(|_| random.i32(..) >> random.u8(..32)).collect();
    let text: String = integers.iter().map(|integer| format!("{integer},")).collect();
    let read = load::<f64>("a.csv", text)?.array;
    assert!(read.into_iter().eq(integers.into_iter().map(f64::from)));
    Ok(())
}
