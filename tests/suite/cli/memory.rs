//! `--memory-limit`, and several devices.

use super::Shell;
use crate::{
    data::uniform,
    harness::{Outcome, Test},
    oracle::{product_residual, solve_residual},
};
use ferrowarp::Device;
use ndarray::{Array1, Array2, Axis};
use ndarray_npy::{read_npy, write_npy};

pub fn tests() -> Vec<Test> {
    tests! {
        everywhere: [streams_and_spreads],
        once: [refuses_bad_limits_and_lists],
    }
}

fn streams_and_spreads(device: &Device) -> Outcome {
    let shell = Shell::new(device, &[])?;
    let (a, b): (Array2<f64>, Array1<f64>) = (uniform((64, 64), 1), uniform(64, 2));
    write_npy(shell.path("a.npy"), &a)?;
    write_npy(shell.path("b.npy"), &b)?;
    let two = format!("{0},{0}", shell.device);
    // The matrix has 32 KiB.
    for (id, limit) in [(&shell.device, "16KiB"), (&two, "1GB"), (&two, "0.016MB")] {
        let options = format!("--device {id} --memory-limit {limit}");
        let report = shell.json(0, &format!("solve a.npy b.npy -o x.npy {options}"))?;
        assert_eq!(report["device"]["id"], **id);
        let x: Array1<f64> = read_npy(shell.path("x.npy"))?;
        assert!(solve_residual(&a, &x, &b) < 4.0, "{options}");
        shell.expect(0, &format!("matmul a.npy b.npy -o y.npy {options}"))?;
        let y: Array1<f64> = read_npy(shell.path("y.npy"))?;
        let [b, y] = [&b, &y].map(|vector| vector.view().insert_axis(Axis(1)));
        assert!(product_residual(&a, &b, &y) < 8.0, "{options}");
        shell.expect(0, &format!("lu a.npy -o f.npz {options}"))?;
    }
    Ok(())
}

fn refuses_bad_limits_and_lists() -> Outcome {
    let shell = Shell::simulated(&[("a.csv", "1,2\n3,4\n")])?;
    for option in ["--memory-limit=0", "--memory-limit=lots", "--device=sim,", "--device=auto,sim"]
    {
        shell.expect(2, &format!("det a.csv {option}"))?;
    }
    assert!(shell.expect(3, "det a.csv --memory-limit 8")?.stderr.contains("limit of 8 bytes"));
    Ok(())
}
