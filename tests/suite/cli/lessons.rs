//! The lessons and `ferrowarp new`. `.ci/run` also builds and runs the new project.

use super::Shell;
use crate::harness::{Outcome, Test};
use ferrowarp::Device;
use std::fs;

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [every_lesson_passes_its_checks],
        once: [counts_explain_the_ladders, new_writes_a_project, new_damages_nothing],
    }
}

fn every_lesson_passes_its_checks(device: &Device) -> Outcome {
    let shell = Shell::new(device, &[])?;
    let list = shell.stdout("demo --list")?;
    let lessons = list.lines().filter(|line| line.contains("lesson"));
    let names: Vec<_> = lessons.filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names.len(), 9, "{list}");
    for name in names {
        let page = shell.stdout(&format!("demo {name}"))?;
        assert_eq!(page.contains("  ok\n"), name != "device", "{page}");
        assert_eq!(page.contains("speed-up"), name != "device" && !device.is_simulator(), "{page}");
    }
    Ok(())
}

fn counts_explain_the_ladders() -> Outcome {
    let shell = Shell::simulated(&[])?;
    let counts = |lesson: &str, column: &str| -> Outcome<Vec<u64>> {
        let report = shell.json(0, &format!("demo {lesson}"))?;
        let steps = report["ladders"][0]["steps"].as_array().ok_or("there are no steps")?;
        Ok(steps.iter().filter_map(|step| step["counts"][column].as_u64()).collect())
    };
    // 96 x 96 elements are 288 requests, each with 28 spare sectors or 31 spare passes.
    assert_eq!(counts("transpose", "uncoalesced")?, [288 * 28, 0, 0]);
    assert_eq!(counts("transpose", "bank_conflicts")?, [0, 288 * 31, 0]);
    assert_eq!(counts("reduction", "atomics")?, [8192, 8, 8]);
    assert!(counts("matmul-ladder", "sectors")?[..4].is_sorted_by(|a, b| *a > 2 * b));
    assert!(shell.stdout("demo lu-ladder")?.contains("Column 0: the pivot is 4, from row 2."));
    Ok(())
}

fn new_writes_a_project() -> Outcome {
    let shell = Shell::simulated(&[])?;
    for (folder, name) in [("Blur", "blur"), ("a/2d\"fft", "gpu-2d-fft"), ("test", "gpu-test")] {
        shell.expect(0, &format!("new {folder} --source https://example.org/\"x"))?;
        let manifest = fs::read_to_string(shell.path(folder).join("Cargo.toml"))?;
        assert!(manifest.contains(&format!("name = \"{name}\"\n")), "{manifest}");
        assert!(manifest.contains(r#"{ git = "https://example.org/\"x" }"#), "{manifest}");
        assert!(shell.path(folder).join("kernels/src/lib.rs").is_file());
    }
    Ok(())
}

fn new_damages_nothing() -> Outcome {
    let shell = Shell::simulated(&[("Cargo.toml", "mine")])?;
    for folder in [".", "Cargo.toml", "Cargo.toml/inside"] {
        shell.expect(2, &format!("new {folder} --source https://example.org"))?;
    }
    assert!(shell.expect(2, "new fresh --source nowhere")?.stderr.contains("--source"));
    assert_eq!(fs::read_to_string(shell.path("Cargo.toml"))?, "mine");
    assert_eq!(shell.files()?, 1);
    Ok(())
}
