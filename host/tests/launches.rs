//! The shapes that a launch may have.

use cuda_std::{Hopper, prelude::*};
use ferrowarp_fixtures::{MODULES, pairs};
use ferrowarp_host::{Context, Error, Grid, Program, Result};

static PROGRAM: Program = Program::new(MODULES);

#[kernel(threads = 64, instances(T = [f32]))]
fn increment<T: Real>(mut values: Output<T>) {
    values.update(|_, old| old + T::ONE);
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
fn a_launch_visits_each_element_once_or_is_refused() -> Result<()> {
    let context = Context::simulator();
    let (stream, mut random) = (context.stream(), fastrand::Rng::with_seed(1));
    for case in 0..200 {
        let [rows, columns] = [(); 2].map(|()| random.usize(0..20));
        let blocks = [(); 3].map(|()| random.usize(1..5));
        let threads = [random.usize(1..5), random.usize(1..5), 1];
        let auto = case % 2 == 0;
        let grid = |blocks| if auto { Grid::auto() } else { Grid::blocks_3d(blocks) };

        let mut matrix = stream.zeros::<u32>(rows * columns)?;
        let view = (matrix.matrix_mut(rows, columns),);
        let launch =
            stream.launch(&PROGRAM, increment_matrix(), grid(blocks).threads_3d(threads), view);
        let covers =
            3 * blocks[0] * threads[0] >= columns && 2 * blocks[1] * blocks[2] * threads[1] >= rows;
        assert_eq!(launch.is_ok(), auto || covers || rows * columns == 0, "case {case}");
        assert_eq!(stream.download(&matrix)?, vec![launch.is_ok().into(); rows * columns]);

        let mut vector = stream.zeros::<f32>(rows)?;
        let row = grid([blocks[0], 1, 1]).threads(threads[0]);
        let launch = stream.launch(&PROGRAM, increment::<f32>(), row, (&mut vector,));
        assert_eq!(launch.is_ok(), auto || blocks[0] * threads[0] >= rows, "case {case}");
        assert_eq!(stream.download(&vector)?, vec![launch.is_ok().into(); rows]);
    }
    Ok(())
}

#[test]
fn a_tall_matrix_goes_on_along_z() -> Result<()> {
    let context = Context::simulator();
    let (stream, rows) = (context.stream(), 2 * 65536 + 1);
    let (mut column, grid) = (stream.zeros::<u32>(rows)?, Grid::auto().threads(1));
    stream.launch(&PROGRAM, increment_matrix(), grid, (column.matrix_mut(rows, 1),))?;
    assert!(stream.download(&column)?.iter().all(|&count| count == 1));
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
    let (mut matrix, deep) = (stream.zeros::<u32>(4)?, Grid::auto().threads_3d([1, 1, 2]));
    let view = (matrix.matrix_mut(2, 2),);
    assert_refused(stream.launch(&PROGRAM, increment_matrix(), deep, view), "along z");
    let (view, vast) = ((matrix.matrix_mut(2, 2),), Grid::blocks(1 << 30));
    assert_refused(stream.launch(&PROGRAM, increment_matrix(), vast, view), "2^32");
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
