//! Commands that succeed.

use super::{Shell, assert_close};
use crate::{
    files::npy,
    harness::{Outcome, Test},
};
use ferrowarp::{Device, io};
use ndarray::{Array1, Array2, array};
use ndarray_npy::ReadNpyExt;
use serde_json::json;
use std::fs;

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [runs_the_demo, solves_from_every_format, handles_a_batch],
        once: [
            lists_devices_and_demos,
            adds_and_multiplies,
            takes_a_right_side_in_any_form,
            tells_what_commas_are,
            chooses_the_type,
            factors_and_plots,
            prints_determinants_of_any_size,
            inverts,
            has_help_with_examples,
        ],
    }
}

fn runs_the_demo(device: &Device) -> Outcome {
    let shell = Shell::new(device, &[])?;
    let report = shell.json(0, "--dtype f32")?;
    assert_eq!(report["device"]["id"], shell.device.as_str());
    assert_eq!(report["device"]["tier"], shell.tier.as_str());
    for (index, name) in ["add", "matmul", "solve"].into_iter().enumerate() {
        let demo = &report["demos"][index];
        assert_eq!(demo["name"], name);
        assert!(demo["error"].as_f64().is_some_and(|error| error < 1e-4), "{demo}");
    }
    Ok(())
}

fn solves_from_every_format(device: &Device) -> Outcome {
    let market = "%%MatrixMarket matrix array real general\n2 2\n1\n3\n2\n4\n";
    let shell =
        Shell::new(device, &[("a.csv", "1,2\n3,4"), ("a.mtx", market), ("b.csv", "5\n11")])?;
    fs::write(shell.path("c.npy"), npy("'|i1'", false, "(2, 2)", &[1, 2, 3, 4]))?;
    fs::write(shell.path("f.npy"), npy("'|i1'", true, "(2, 2)", &[1, 3, 2, 4]))?;
    for a in ["c.npy", "f.npy", "a.csv", "a.mtx"] {
        let report = shell.json(0, &format!("solve {a} b.csv"))?;
        assert_close(&report["result"][0], 1.0);
        assert_close(&report["result"][1], 2.0);
        assert_close(&report["rcond"], 1.0 / 21.0);
        assert!(report["backward_error"].as_f64().is_some_and(|error| error < 1e-15));
        assert!(report["seconds"]["reading"].is_f64() && report["seconds"]["computing"].is_f64());
    }
    Ok(())
}

fn handles_a_batch(device: &Device) -> Outcome {
    let shell = Shell::new(device, &[("b.csv", "2,4\n2,4\n2,4")])?;
    let a = array![[[0.0, 1.0], [1.0, 0.0]], [[1.0, 1.0], [1.0, 1.0]], [[2.0, 0.0], [0.0, 2.0]]];
    io::write(shell.path("a.npy"), &a)?;
    assert_eq!(shell.stdout("det a.npy")?, "-1.0\n0.0\n4.0\n");
    assert_eq!(shell.stdout("matmul a.npy b.csv")?, "4.0,2.0\n6.0,6.0\n4.0,8.0\n");
    let factors = shell.json(0, "lu a.npy")?;
    assert_eq!(factors["perm"], json!([[1, 0], [0, 1], [0, 1]]));
    assert_eq!(
        (&factors["singular"], &factors["u"][1]),
        (&json!([1]), &json!([[1.0, 1.0], [0.0, 0.0]]))
    );

    assert!(shell.expect(1, "inv a.npy -o x.npy")?.stderr.contains("number 1"));
    assert!(!shell.path("x.npy").exists());
    let report = shell.json(0, "solve a.npy b.csv --allow-untrusted")?;
    assert_eq!(report["result"], json!([[4.0, 2.0], [null, null], [1.0, 2.0]]));
    assert_eq!(report["failed"], json!([{"index": 1, "kind": "singular"}]));
    Ok(())
}

fn lists_devices_and_demos() -> Outcome {
    let shell = Shell::simulated(&[])?;
    let report = shell.json(0, "devices")?;
    assert_eq!(report["devices"][0]["id"], "sim");
    let problem = report["problems"][0].as_str().ok_or("nothing is said to be missing")?;
    assert!(shell.stdout("devices")?.contains(problem));
    assert!(shell.stdout("demo --list")?.contains("matmul"));
    let demo = shell.expect(0, "demo add --device auto")?;
    assert!(demo.stderr.contains("simulator") && demo.stdout.contains("GB/s"));
    Ok(())
}

fn adds_and_multiplies() -> Outcome {
    let shell = Shell::simulated(&[("a.csv", "1,2\n3,4"), ("column.txt", "1\n10")])?;
    io::write(shell.path("v.npy"), &array![1.0, 10.0])?;
    io::write(shell.path("batch.npy"), &array![[[1.0, 2.0]], [[3.0, 4.0]]])?;
    for (line, expected) in [
        ("add a.csv a.csv", "2.0,4.0\n6.0,8.0\n"),
        ("add v.npy column.txt", "2.0\n20.0\n"),
        ("add column.txt v.npy", "2.0\n20.0\n"),
        ("add batch.npy batch.npy", "2.0,4.0\n\n6.0,8.0\n"),
        ("matmul a.csv a.csv", "7.0,10.0\n15.0,22.0\n"),
        ("matmul a.csv column.txt", "21.0\n43.0\n"),
        ("matmul v.npy a.csv", "31.0\n42.0\n"),
        ("matmul v.npy v.npy", "101.0\n"),
    ] {
        assert_eq!(shell.stdout(line)?, expected, "{line}");
    }
    Ok(())
}

fn takes_a_right_side_in_any_form() -> Outcome {
    let shell = Shell::simulated(&[
        ("a.csv", "x;y\n0,5;0\n0;2"),
        ("row.csv", "1.5,4.5"),
        ("column.csv", "1,5\n4,5"),
        ("two.txt", "1 2\n4 8"),
    ])?;
    for b in ["row.csv", "column.csv"] {
        let finished = shell.expect(0, &format!("solve a.csv {b} -o x.npy"))?;
        assert!(finished.stdout.is_empty() && finished.stderr.contains("a.csv: skipped line 1"));
        assert_eq!(io::read::<f64>(shell.path("x.npy"))?, array![3.0, 2.25].into_dyn(), "{b}");
    }
    assert_eq!(shell.stdout("solve a.csv two.txt")?, "2.0,4.0\n2.0,4.0\n");
    Ok(())
}

fn tells_what_commas_are() -> Outcome {
    let shell = Shell::simulated(&[
        ("commas.csv", "1,0\n0,1"),
        ("semicolons.csv", "1;0\n0;1"),
        ("b.csv", "1,5\n2,25"),
        ("one.csv", "sep=;\n1,5\n2,25"),
        ("two.csv", "sep=,\n1,5\n2,25"),
        ("named.csv", "x,y\n1,5\n2,25"),
    ])?;
    let (one, two) = ("1.5\n2.25\n", "1.0,5.0\n2.0,25.0\n");
    for (line, expected) in [
        ("solve semicolons.csv b.csv", one),
        ("solve commas.csv one.csv", one),
        ("solve commas.csv two.csv", two),
        ("solve commas.csv named.csv", two),
        ("matmul commas.csv b.csv", two),
        ("add commas.csv b.csv", "2.0,5.0\n2.0,26.0\n"),
    ] {
        assert_eq!(shell.stdout(line)?, expected, "{line}");
    }
    Ok(())
}

fn chooses_the_type() -> Outcome {
    let shell = Shell::simulated(&[("a.csv", "1")])?;
    io::write(shell.path("a.npy"), &array![[1_f32]])?;
    for (operands, dtype) in [
        ("a.npy a.npy", "f32"),
        ("a.npy a.csv", "f64"),
        ("a.npy a.npy --dtype f64", "f64"),
        ("a.csv a.csv --dtype f32", "f32"),
    ] {
        assert_eq!(shell.json(0, &format!("add {operands} -o sum.npy"))?["dtype"], dtype);
        assert_eq!(io::Input::open(shell.path("sum.npy"))?.is_f32(), dtype == "f32");
    }
    Ok(())
}

fn factors_and_plots() -> Outcome {
    let shell = Shell::simulated(&[("a.csv", "1,1\n4,8\n2,4"), ("singular.csv", "1,2\n2,4")])?;
    shell.expect(0, "lu a.csv -o f.npz --plot f.svg")?;
    let mut archive = zip::ZipArchive::new(fs::File::open(shell.path("f.npz"))?)?;
    let mut matrix = |name| -> Outcome<_> { Ok(Array2::<f64>::read_npy(archive.by_name(name)?)?) };
    assert_eq!(matrix("l.npy")?, array![[1.0, 0.0], [0.25, 1.0], [0.5, 0.0]]);
    assert_eq!(matrix("u.npy")?, array![[4.0, 8.0], [0.0, -1.0]]);
    assert_eq!(Array1::<i64>::read_npy(archive.by_name("perm.npy")?)?, array![1, 0, 2]);
    let plot = fs::read_to_string(shell.path("f.svg"))?;
    assert!(["|A|, 3 x 2", "|L|, 3 x 2", "|U|, 2 x 2"].iter().all(|title| plot.contains(title)));

    let text = "# l\n1.0,0.0\n0.5,1.0\n# u\n2.0,4.0\n0.0,0.0\n# perm\n1,0\n";
    assert_eq!(shell.stdout("lu singular.csv")?, text);
    let report = shell.json(0, "lu singular.csv")?;
    assert_eq!((&report["first_zero_pivot"], &report["perm"]), (&json!(1), &json!([1, 0])));
    assert_eq!(report["u"], json!([[2.0, 4.0], [0.0, 0.0]]));
    Ok(())
}

fn prints_determinants_of_any_size() -> Outcome {
    let shell = Shell::simulated(&[
        ("skew.mtx", "%%MatrixMarket matrix array real skew-symmetric\n4 4\n1\n2\n3\n4\n5\n6\n"),
        ("singular.csv", "1,2\n2,4"),
        ("huge.csv", "0,1e200\n1e200,0"),
        ("tiny.csv", "2.5e-300,0\n0,1e-300"),
    ])?;
    let report = shell.json(0, "det skew.mtx")?;
    assert_close(&report["det"], 64.0);
    assert_close(&report["logabsdet"], 64_f64.ln());
    assert_eq!(shell.stdout("det singular.csv")?, "0.0\n");
    assert_eq!(shell.stdout("det huge.csv")?, "-1.00000000000e400\n");
    assert_eq!(shell.stdout("det tiny.csv")?, "2.50000000000e-600\n");
    let report = shell.json(0, "det huge.csv")?;
    assert!(report["det"].is_null() && report["sign"] == -1, "{report}");
    Ok(())
}

fn inverts() -> Outcome {
    let shell = Shell::simulated(&[("a.csv", "2,1\n1,1")])?;
    shell.expect(0, "inv a.csv -o inverse.tsv")?;
    assert_eq!(fs::read_to_string(shell.path("inverse.tsv"))?, "1.0\t-1.0\n-1.0\t2.0\n");
    Ok(())
}

fn has_help_with_examples() -> Outcome {
    let shell = Shell::simulated(&[])?;
    for command in ["", "demo", "devices", "add", "matmul", "lu", "solve", "det", "inv"] {
        let help = shell.stdout(&format!("{command} --help"))?;
        assert!(help.contains(&format!("\n  ferrowarp {command}")), "{help}");
    }
    Ok(())
}
