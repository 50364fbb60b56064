//! Commands that fail, are refused or are cut off.

use super::Shell;
use crate::harness::{Outcome, Test};
use std::{fs, io::Read, process::Stdio};

pub fn tests() -> Vec<Test> {
    tests! {
        once: [
            fails_with_a_code_and_writes_nothing,
            gives_an_untrusted_answer_on_request,
            leaves_nothing_when_killed,
            stops_quietly_at_a_closed_pipe,
        ],
    }
}

const NEARLY_SINGULAR: &str = "1,1\n1,1.0000000000000002";

fn sparse(rows: usize, columns: usize) -> String {
    format!("%%MatrixMarket matrix coordinate real general\n{rows} {columns} 1\n1 1 1\n")
}

fn fails_with_a_code_and_writes_nothing() -> Outcome {
    let shell = Shell::simulated(&[
        ("a.csv", "1,2\n3,4"),
        ("b.csv", "1\n1"),
        ("three.csv", "1\n1\n1"),
        ("singular.csv", "1,2\n2,4"),
        ("nearly.csv", NEARLY_SINGULAR),
        ("nan.csv", "0,1\nNaN,1"),
        ("large.csv", "1e300,0\n0,1e300"),
        ("ragged.csv", "1,2\n3"),
        ("slow.mtx", &sparse(9000, 9000)),
        ("empty.mtx", "%%MatrixMarket matrix array real general\n4000000000 0\n"),
        ("commas.csv", "1,5\n-2,25"),
        ("more.csv", "Wert\n1,5\n2,5E-03\n3,5"),
        ("spaces.txt", "1 2 3"),
        ("old.csv", "old"),
    ])?;
    let files = shell.files()?;
    for (line, code, kind, cause) in [
        ("solve singular.csv b.csv -o old.csv", 1, "singular", "pivot 1"),
        ("inv singular.csv -o x.npy", 1, "singular", "pivot 1"),
        ("solve nearly.csv b.csv -o x.npy", 1, "ill_conditioned", "--allow-untrusted"),
        ("solve nan.csv b.csv", 1, "not_finite", "the matrix"),
        ("det nan.csv", 1, "not_finite", "the matrix"),
        ("lu nan.csv -o f.npz --plot f.svg", 1, "not_finite", "the matrix"),
        ("matmul large.csv large.csv -o old.csv", 1, "not_finite", "the answer"),
        ("det ragged.csv", 2, "file", "ragged.csv, line 2"),
        ("det missing.csv", 2, "file", "missing.csv"),
        ("det large.csv --dtype f32", 2, "file", "range of f32"),
        ("inv ragged.csv -o missing/x.npy", 2, "file", "folder does not exist"),
        ("lu empty.mtx", 2, "file", "[4000000000, 0] is empty"),
        ("solve a.csv commas.csv", 2, "file", "commas.csv, line 1: each row may be"),
        ("matmul spaces.txt more.csv", 2, "file", "decimal comma"),
        ("add more.csv more.csv", 2, "file", "more.csv, line 2: each row may be"),
        ("det three.csv", 2, "shape", "three.csv is 3 x 1"),
        ("solve a.csv three.csv", 2, "shape", "needs 2 rows"),
        ("matmul a.csv three.csv", 2, "shape", "a.csv is 2 x 2"),
        ("add a.csv b.csv", 2, "shape", "one shape"),
        ("lu a.csv -o f.csv", 2, "usage", ".npz"),
        ("solve a.csv", 2, "usage", "<B>"),
        ("det a.csv --device tpu", 2, "usage", "gpu:N"),
        ("demo nothing", 2, "usage", "--list"),
        ("det a.csv --device gpu", 3, "device", ""),
        ("det slow.mtx --device auto", 3, "too_slow", "--device sim"),
        ("inv slow.mtx --device auto", 3, "too_slow", "--device sim"),
    ] {
        let finished = shell.expect(code, line)?;
        assert!(finished.stdout.is_empty(), "{line}: {}", finished.stdout);
        assert!(finished.stderr.contains(cause), "{line}: {}", finished.stderr);
        assert_eq!(shell.json(code, line)?["error"]["kind"], kind, "{line}");
    }
    assert_eq!((shell.files()?, fs::read(shell.path("old.csv"))?), (files, b"old".into()));
    Ok(())
}

fn gives_an_untrusted_answer_on_request() -> Outcome {
    let shell =
        Shell::simulated(&[("a.csv", NEARLY_SINGULAR), ("b.csv", "1\n1"), ("inf.csv", "inf")])?;
    let finished = shell.expect(0, "solve a.csv b.csv --allow-untrusted")?;
    assert!(finished.stderr.contains("do not trust"), "{}", finished.stderr);
    assert_eq!(finished.stdout, "1.0\n0.0\n");
    assert_eq!(shell.stdout("add inf.csv inf.csv --allow-untrusted")?, "inf\n");
    Ok(())
}

fn leaves_nothing_when_killed() -> Outcome {
    let shell = Shell::simulated(&[("a.mtx", &sparse(2000, 2000))])?;
    let mut child =
        shell.command("lu a.mtx -o f.npz --plot f.svg")?.stderr(Stdio::piped()).spawn()?;
    // The device is named once the outputs have been checked.
    child.stderr.as_mut().ok_or("no pipe")?.read_exact(&mut [0; 6])?;
    child.kill()?;
    assert!(!child.wait()?.success());
    assert_eq!(shell.files()?, 1);
    Ok(())
}

fn stops_quietly_at_a_closed_pipe() -> Outcome {
    let shell = Shell::simulated(&[("a.mtx", &sparse(300, 300))])?;
    let mut command = shell.command("add a.mtx a.mtx")?;
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    drop(child.stdout.take());
    let output = child.wait_with_output()?;
    assert!(output.status.success() && !String::from_utf8(output.stderr)?.contains("error"));
    Ok(())
}
