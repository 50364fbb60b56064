//! The shapes that a launch may have.

use cuda_std::{Hopper, prelude::*};
use ferrowarp_fixtures::{MODULES, pairs};
use ferrowarp_host::{Context, Error, Grid, Program, Result};

static PROGRAM: Program = Program::new(MODULES);

#[kernel(threads = 64, instances(T = [f32]))]
fn increment<T: Real>(mut values: Output<T>) {
    values.iter_mut().for_each(|(_, value)| *value += T::ONE);
}

#[kernel]
fn increment_matrix(mut values: OutputMatrix<u32, 2, 3>) {
    values.update(|_, _, old| old + 1);
}

#[kernel(block = [4, 2])]
fn staged(_tiles: &mut Tiles<f32, 4, 4>) {}

#[kernel(tier = Hopper)]
fn idle() {}

#[track_caller]
fn assert_refused(launch: Result<()>, reason: &str) {
    match launch {
        Err(error @ Error::Launch { .. }) => assert!(error.to_string().contains(reason), "{error}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn any_grid_visits_each_element_once() -> Result<()> {
    let context = Context::simulator();
    let (stream, mut random) = (context.stream(), fastrand::Rng::with_seed(1));
    for case in 0..100 {
        let [rows, columns] = [(); 2].map(|()| random.usize(0..30));
        let [blocks, threads] = [(); 2].map(|()| [random.usize(1..5), random.usize(1..5), 1]);
        let grid = |blocks| if case % 2 == 0 { Grid::blocks_3d(blocks) } else { Grid::auto() };

        let mut matrix = stream.zeros::<u32>(rows * columns)?;
        let view = (matrix.matrix_mut(rows, columns),);
        stream.launch(&PROGRAM, increment_matrix(), grid(blocks).threads_3d(threads), view)?;
        assert_eq!(stream.download(&matrix)?, vec![1; rows * columns], "case {case}");

        let mut vector = stream.zeros::<f32>(rows)?;
        let row = grid([blocks[0], 1, 1]).threads(threads[0]);
        stream.launch(&PROGRAM, increment::<f32>(), row, (&mut vector,))?;
        assert_eq!(stream.download(&vector)?, vec![1.0; rows], "case {case}");
    }
    Ok(())
}

#[test]
fn a_shape_in_which_threads_would_share_an_element_is_refused() -> Result<()> {
    let context = Context::simulator();
    let (stream, mut values) = (context.stream(), context.stream().zeros::<f32>(8)?);
    for grid in [Grid::blocks_3d([1, 2, 1]), Grid::auto().threads_3d([2, 2, 1])] {
        assert_refused(
            stream.launch(&PROGRAM, increment::<f32>(), grid, (&mut values,)),
            "along y",
        );
    }
    let (mut matrix, deep) = (stream.zeros::<u32>(4)?, Grid::blocks_3d([1, 1, 2]));
    let view = (matrix.matrix_mut(2, 2),);
    assert_refused(stream.launch(&PROGRAM, increment_matrix(), deep, view), "along z");
    Ok(())
}

#[test]
fn a_shape_past_a_limit_is_refused() -> Result<()> {
    let context = Context::simulator();
    let (stream, one) = (context.stream(), Grid::blocks(1));
    for (grid, reason) in [
        (one.threads(0), "1 to 1024"),
        (one.threads_3d([32, 33, 1]), "1 to 1024"),
        (Grid::blocks_3d([1, 65536, 1]), "65535"),
        (Grid::blocks(3).cluster(2), "clusters of 2"),
        (one.shared_bytes(1 << 20), "shared memory"),
        (Grid::auto(), "no output"),
    ] {
        assert_refused(stream.launch(&PROGRAM, idle(), grid, ()), reason);
    }
    assert_refused(stream.launch(&PROGRAM, staged(), one.threads(8), ()), "[4, 2, 1]");
    assert_refused(stream.launch(&PROGRAM, staged(), one.shared_bytes(16), ()), "it needs 64");
    let (mut single, mut double) = (stream.zeros::<f32>(1)?, stream.zeros::<f64>(1)?);
    let wide = one.threads(65);
    assert_refused(stream.launch(&PROGRAM, increment::<f32>(), wide, (&mut single,)), "1 to 64");
    assert_refused(stream.launch(&PROGRAM, increment::<f64>(), one, (&mut double,)), "instances");
    for grid in [Grid::blocks(1000).cooperative(), Grid::blocks(64).cluster(64)] {
        assert_eq!(
            stream.launch(&PROGRAM, idle(), grid, ()),
            Err(Error::TooManyBlocks { kernel: "idle" })
        );
    }
    stream.launch(&PROGRAM, idle(), Grid::blocks(0), ())?;
    stream.synchronize()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "there is no PTX")]
fn a_program_holds_only_the_kernels_of_its_own_crate() {
    #[kernel]
    fn axpy() {}

    assert!(PROGRAM.module(pairs::axpy().instance().unwrap()).is_some());
    assert_eq!(PROGRAM.module(axpy().instance().unwrap()), None);
}
