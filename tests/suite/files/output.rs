//! Writing files.

use crate::harness::{Outcome, Test};
use cuda_std::Real;
use ferrowarp::io::{self, Output};
use ndarray::{Array2, Array3, ArrayRef, Dimension, array, s};
use ndarray_npy::{ReadNpyExt, WritableElement};
use std::{fs, io::Write};

pub fn tests() -> Vec<Test> {
    let mut tests: Vec<Test> = tests! {
        once: [
            round_trips_every_bit<f32, f64>,
            writes_an_archive,
            leaves_nothing_of_a_failed_write,
            refuses_an_output_before_the_work,
        ],
    };
    cfg_select! {
        unix => tests.append(&mut tests! { once: [writes_through_a_link_and_keeps_permissions] }),
        _ => {}
    }
    tests
}

fn bits<T: Real, D: Dimension>(array: &ArrayRef<T, D>) -> Vec<Option<u64>> {
    let values = array.iter().map(|value| value.to_f64());
    values.map(|value| (!value.is_nan()).then_some(value.to_bits())).collect()
}

fn round_trips_every_bit<T: Real + WritableElement>() -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut a = Array2::from_elem((30, 20), T::ZERO);
    random.fill(bytemuck::cast_slice_mut(a.as_slice_mut().ok_or("not contiguous")?));
    let special = [0.0, 1.0, -0.0, 1.234, 1e-45, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    a.iter_mut().zip(special).for_each(|(value, special)| *value = T::from_f64(special));
    for extension in ["npy", "mtx", "csv", "tsv", "txt"] {
        let path = folder.path().join("a").with_extension(extension);
        for view in
            [a.view(), a.t(), a.slice(s![..;-2, 1..]), a.slice(s![..1, ..]), a.slice(s![.., 3..4])]
        {
            io::write(&path, &view)?;
            let read = io::read::<T>(&path)?;
            assert_eq!((read.shape(), bits(&read)), (view.shape(), bits(&view)), "{extension}");
        }
        io::write(&path, &a.row(0))?;
        assert_eq!(bits(&io::read::<T>(&path)?), bits(&a.row(0)), "{extension}");
    }
    Ok(())
}

fn writes_an_archive() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (path, a) = (folder.path().join("f.npz"), array![[1.5_f32, 2.0]]);
    let mut npz = Output::new(&path)?.npz()?;
    npz.add("a", &a)?;
    npz.add("t", &a.t())?;
    npz.commit()?;
    let mut archive = zip::ZipArchive::new(fs::File::open(path)?)?;
    assert_eq!(Array2::<f32>::read_npy(archive.by_name("a.npy")?)?, a);
    assert_eq!(Array2::<f32>::read_npy(archive.by_name("t.npy")?)?, a.t());
    Ok(())
}

fn leaves_nothing_of_a_failed_write() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.csv");
    fs::write(&path, "old")?;
    let failed = Output::new(&path)?.draft(|file| {
        file.write_all(&[b'1'; 1 << 20])?;
        Err(std::io::ErrorKind::StorageFull.into())
    });
    assert!(failed.is_err());
    drop(Output::new(folder.path().join("y.csv"))?.draft(|file| file.write_all(b"1"))?);
    assert_eq!(fs::read_to_string(&path)?, "old");
    assert_eq!(fs::read_dir(&folder)?.count(), 1);
    Ok(())
}

fn refuses_an_output_before_the_work() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = |name| folder.path().join(name);
    fs::create_dir(path("folder.csv"))?;
    fs::write(path("kept.csv"), "old")?;
    let mut permissions = fs::metadata(path("kept.csv"))?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path("kept.csv"), permissions)?;
    for (name, cause) in [
        ("missing/x.csv", "folder does not exist"),
        ("folder.csv", "is a folder"),
        ("kept.csv", "read-only"),
        ("x.dat", "extension"),
    ] {
        let message = Output::for_array(path(name)).expect_err(name).to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(io::write(path("x.csv"), &Array3::<f64>::ones((2, 2, 2))).is_err());
    assert!(io::write(path("x.csv"), &Array2::<f64>::ones((0, 2))).is_err());
    assert_eq!(fs::read_dir(&folder)?.count(), 2);
    Ok(())
}

#[cfg(unix)]
fn writes_through_a_link_and_keeps_permissions() -> Outcome {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir()?;
    let (link, target) = (folder.path().join("link.csv"), folder.path().join("target.csv"));
    fs::write(&target, "old")?;
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640))?;
    symlink(&target, &link)?;
    io::write(&link, &array![1.0])?;
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&target)?, "1.0\n");
    assert_eq!(fs::metadata(&target)?.permissions().mode() & 0o777, 0o640);
    Ok(())
}
