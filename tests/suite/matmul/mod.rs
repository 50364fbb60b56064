//! Matrix products.

mod bf16;
mod split;

use crate::{
    data::{uniform, widen},
    harness::{Outcome, Test, private, simulated_or},
    oracle::{distance, product, product_residual},
};
use ferrowarp::{Device, Error, Level, ProductTuning, Real, Tuning};
use ndarray::{Array, Array1, Array2, ShapeBuilder, array, s};

pub fn tests() -> Vec<Test> {
    let own: Vec<Test> = tests! {
        everywhere: [
            every_kernel_takes_every_layout<f32, f64>,
            random_shapes_are_right<f32, f64>,
            vectors_are_right<f32, f64>,
            alpha_and_beta_apply<f32, f64>,
            zero_beta_ignores_the_old_values<f32, f64>,
            zero_alpha_ignores_the_operands<f32, f64>,
            the_identity_changes_no_bit,
            views_are_read_as_they_appear,
            empty_products_have_their_shape,
            unequal_depths_are_refused,
            sliced_sums_repeat_bit_for_bit<f32, f64>,
            clusters_of_every_size_add_up_their_slices<f32, f64>,
            thin_products_are_right_either_way_round<f32, f64>,
            thin_products_of_few_tiles_are_right<f32, f64>,
            widened_sums_are_rounded_once,
            the_workspace_is_bounded,
            short_memory_takes_a_leaner_path<f32, f64>,
        ],
        on_gpu: [
            updates_at_the_speed_of_memory_lose_no_term<f32, f64>,
            each_product_of_a_chain_waits_for_the_last<f32, f64>,
        ],
    };
    own.into_iter().chain(split::tests()).chain(bf16::tests()).collect()
}

/// Whether each operand lies by columns.
const LAYOUTS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

fn tuned(gpu: &Device, product: ProductTuning) -> Device {
    gpu.clone().with_tuning(Tuning { product, ..Tuning::default() })
}

fn forced(gpu: &Device, kernel: usize, slices: usize) -> Device {
    tuned(gpu, ProductTuning { kernel: Some(kernel), slices: Some(slices), ..Default::default() })
}

/// The device with each of its kernels in turn: on whole tiles, on slices that a second kernel adds
/// up, and on slices that clusters do.
fn every_plan(gpu: &Device) -> impl Iterator<Item = Device> {
    let (kernels, joining) = if gpu.tier() == Level::Hopper { (6, 1..6) } else { (2, 0..0) };
    let apart = (0..kernels).flat_map(|kernel| [[kernel, 1, 1], [kernel, 3, 1]]);
    apart.chain(joining.map(|kernel| [kernel, 3, 3])).map(|[kernel, slices, cluster_blocks]| {
        tuned(gpu, ProductTuning { cluster_blocks, ..forced(gpu, kernel, slices).tuning().product })
    })
}

fn operands<T: Real>([m, n, k]: [usize; 3], layout: [bool; 2]) -> [Array2<T>; 2] {
    [uniform((m, k).set_f(layout[0]), 1), uniform((k, n).set_f(layout[1]), 2)]
}

/// Small integers, whose products and sums are exact.
fn integers<T: Real>(uniform: &Array2<T>) -> Array2<T> {
    uniform.mapv(|x| T::from_f64((8.0 * x.to_f64()).round()))
}

fn check<T: Real>(gpu: &Device, shape: [usize; 3], layout: [bool; 2]) -> Outcome {
    let [a, b] = operands::<T>(shape, layout);
    let residual = product_residual(&a, &b, &gpu.matmul(&a, &b)?);
    assert!(residual < 8.0, "{residual} at {shape:?}, {layout:?}, {:?}", gpu.tuning().product);
    Ok(())
}

fn every_kernel_takes_every_layout<T: Real>(gpu: &Device) -> Outcome {
    for (index, plan) in every_plan(gpu).enumerate() {
        // Aligned and not, around the edges of the tiles. Only slices need depth.
        let depth = if plan.tuning().product.slices == Some(1) { 36 } else { 76 };
        for (turn, layout) in LAYOUTS.into_iter().enumerate() {
            let shapes = [[132, 128, depth], [127, 129, depth + 1]];
            let shapes = simulated_or(gpu, &shapes[(turn + index) % 2..][..1], &shapes);
            shapes.iter().try_for_each(|&shape| check::<T>(&plan, shape, layout))?;
        }
    }
    Ok(())
}

fn random_shapes_are_right<T: Real>(gpu: &Device) -> Outcome {
    let (mut random, most) = (fastrand::Rng::with_seed(7), simulated_or(gpu, 300f64, 1500.0));
    (0..40).try_for_each(|turn| {
        let shape = [(); 3].map(|()| most.powf(random.f64().sqrt()) as usize);
        check::<T>(gpu, shape, LAYOUTS[turn % 4])
    })
}

fn vectors_are_right<T: Real>(gpu: &Device) -> Outcome {
    for [len, depth] in [[1, 1], [1, 20_000], [3, 9001], [70, 1300], [1100, 3], [257, 64]] {
        for layout in [LAYOUTS[0], LAYOUTS[3]] {
            check::<T>(gpu, [len, 1, depth], layout)?;
            check::<T>(gpu, [1, len, depth], layout)?;
        }
    }
    Ok(())
}

fn alpha_and_beta_apply<T: Real>(gpu: &Device) -> Outcome {
    let shapes = [[130, 68, 70], [65, 131, 70], [128, 128, 70]].into_iter().cycle();
    for (index, (plan, shape)) in
        every_plan(gpu).zip(shapes).chain([(gpu.clone(), [9, 1, 70])]).enumerate()
    {
        let [a, b] = operands::<T>(shape, LAYOUTS[0]);
        let old = uniform::<T, _>((shape[0], shape[1]).set_f(index % 4 == 3), 3);
        let mut c = plan.upload(&old)?;
        plan.gemm(T::from_f64(-1.5), &a, &b, T::from_f64(3.0), &mut c)?;
        let expected = product(&a, &b) * -1.5 + widen(&old) * 3.0;
        assert!(distance(&c.download()?, &expected) < 8.0, "{:?}", plan.tuning().product);
    }
    Ok(())
}

fn zero_beta_ignores_the_old_values<T: Real>(gpu: &Device) -> Outcome {
    let filled = |rows, columns, value| Array2::from_elem((rows, columns), T::from_f64(value));
    for plan in every_plan(gpu) {
        for depth in [17, 81] {
            let mut c = plan.upload(&filled(33, 65, f64::NAN))?;
            plan.gemm(T::ONE, &filled(33, depth, 1.0), &filled(depth, 65, 1.0), T::ZERO, &mut c)?;
            assert_eq!(c.download()?, filled(33, 65, depth as f64));
        }
    }
    Ok(())
}

fn zero_alpha_ignores_the_operands<T: Real>(gpu: &Device) -> Outcome {
    let (spoilt, old) = (Array2::from_elem((5, 5), T::NAN), uniform::<T, _>((5, 5), 1));
    for plan in every_plan(gpu) {
        let mut c = plan.upload(&old)?;
        plan.gemm(T::ZERO, &spoilt, &spoilt, -T::ONE, &mut c)?;
        assert_eq!(c.download()?, old.mapv(|x| -x));
    }
    Ok(())
}

fn the_identity_changes_no_bit(gpu: &Device) -> Outcome {
    let same = |gpu: &Device, n: usize| -> Outcome {
        let a = Array2::from_elem((n, n), 1.0 + 2f32.powi(-12));
        assert!(gpu.matmul(&a, &Array2::eye(n))? == a, "{n}, {:?}", gpu.tuning().product);
        Ok(())
    };
    every_plan(gpu).try_for_each(|plan| same(&plan, 70))?;
    [1, 2, 33, simulated_or(gpu, 130, 2049)].into_iter().try_for_each(|n| same(gpu, n))
}

fn views_are_read_as_they_appear(gpu: &Device) -> Outcome {
    let (a, ones) = (Array::range(0.0, 16.0, 1.0).into_shape_with_order((4, 4))?, array![1.0, 1.0]);
    assert_eq!(gpu.matmul(&a.slice(s![..;2, ..;2]), &ones)?, array![2.0, 18.0]);
    assert_eq!(gpu.matmul(&a.slice(s![..;-2, ..;-2]), &ones)?, array![28.0, 12.0]);
    let repeated = array![3.0, 4.0];
    let repeated = repeated.broadcast((3, 2)).ok_or("a row broadcasts")?;
    assert_eq!(gpu.matmul(&repeated, &array![1.0, 2.0])?, Array1::from_elem(3, 11.0));
    Ok(())
}

fn empty_products_have_their_shape(gpu: &Device) -> Outcome {
    for shape @ [m, n, _] in [[2, 3, 0], [2, 1, 0], [0, 3, 2], [3, 0, 2], [0, 0, 0]] {
        let [a, b] = operands::<f64>(shape, LAYOUTS[0]);
        assert_eq!(gpu.matmul(&a, &b)?, Array2::<f64>::zeros((m, n)));
    }
    Ok(())
}

fn unequal_depths_are_refused(gpu: &Device) -> Outcome {
    let a = Array2::<f32>::ones((2, 3));
    assert!(matches!(gpu.matmul(&a, &a), Err(Error::Shape { .. })));
    Ok(())
}

fn sliced_sums_repeat_bit_for_bit<T: Real>(gpu: &Device) -> Outcome {
    let shape = [20, 24, simulated_or(gpu, 1500, 50_000)];
    let (plan, [a, b]) = (forced(gpu, 2, 23), operands::<T>(shape, LAYOUTS[0]));
    let first = plan.matmul(&a, &b)?;
    assert!(product_residual(&a, &b, &first) < 8.0);
    assert_eq!(plan.matmul(&a, &b)?, first);
    Ok(())
}

/// They do so without workspace. The portable tier has no clusters, and takes a second kernel.
fn clusters_of_every_size_add_up_their_slices<T: Real>(gpu: &Device) -> Outcome {
    let gpu = private(gpu)?;
    for slices in 2..=gpu.properties().cluster_blocks {
        let shape @ [m, n, _] = [70, 45, 32 * slices - 5];
        let [a, b] = operands::<T>(shape, LAYOUTS[slices % 4]).each_ref().map(integers);
        let old = integers(&uniform::<T, _>((m, n), 3));
        let (x, y) = (gpu.upload(&a)?, gpu.upload(&b)?);
        for kernel in 2..5 {
            let mut c = gpu.upload(&old)?;
            gpu.synchronize()?;
            gpu.context().take_peak_memory()?;
            forced(&gpu, kernel, slices).gemm(-T::ONE, &x, &y, T::ONE, &mut c)?;
            let arrays = (a.len() + b.len() + m * n) * size_of::<T>();
            let joined = gpu.context().take_peak_memory()? <= arrays + 4096;
            assert_eq!(joined, gpu.tier() == Level::Hopper, "{slices} slices");
            assert!(widen(&c.download()?) == widen(&old) - product(&a, &b), "{slices} slices");
        }
    }
    Ok(())
}

/// A kernel with an oblong tile makes one of the two as its transpose.
fn thin_products_are_right_either_way_round<T: Real>(gpu: &Device) -> Outcome {
    let long = simulated_or(gpu, 130, 64 * gpu.properties().multiprocessors + 2);
    for (index, plan) in every_plan(gpu).enumerate() {
        check::<T>(&plan, [21, long, 140], LAYOUTS[index % 4])?;
        check::<T>(&plan, [long, 21, 140], LAYOUTS[index % 4])?;
    }
    Ok(())
}

/// There are a few more tiles than multiprocessors.
fn thin_products_of_few_tiles_are_right<T: Real>(gpu: &Device) -> Outcome {
    let wide = 64 * gpu.properties().multiprocessors + 37;
    check::<T>(gpu, [35, wide, 700], LAYOUTS[1])?;
    check::<T>(gpu, [wide, 50, 700], LAYOUTS[2])
}

fn widened_sums_are_rounded_once(gpu: &Device) -> Outcome {
    let widens = gpu.tier() == Level::Hopper && gpu.properties().double_slowdown <= 2;
    let [a, b] = operands::<f32>([70, 50, 300], LAYOUTS[0]).map(|matrix| matrix.abs());
    for kernel in [2, 3] {
        let residual = product_residual(&a, &b, &forced(gpu, kernel, 1).matmul(&a, &b)?);
        assert_eq!(residual <= 0.5, widens, "{residual} with kernel {kernel}");
    }
    Ok(())
}

fn the_workspace_is_bounded(gpu: &Device) -> Outcome {
    let workspace = 800 << 10;
    let gpu = tuned(
        &private(gpu)?,
        ProductTuning { workspace, kernel: Some(0), slices: Some(1), ..Default::default() },
    );
    for shape @ [m, n, _] in [[600, 20, 200], [20, 600, 200], [20, 20, 1100]] {
        let [a, b] = operands::<f32>(shape, LAYOUTS[0]);
        let (x, y, mut c) = (gpu.upload(&a)?, gpu.upload(&b)?, gpu.zeros((m, n))?);
        gpu.synchronize()?;
        gpu.context().take_peak_memory()?;
        gpu.gemm(1.0, &x, &y, 0.0, &mut c)?;
        assert!(product_residual(&a, &b, &c.download()?) < 8.0);
        let arrays = (a.len() + b.len() + m * n) * size_of::<f32>();
        assert!(gpu.context().take_peak_memory()? <= arrays + workspace + 4096);
    }
    Ok(())
}

fn short_memory_takes_a_leaner_path<T: Real>(gpu: &Device) -> Outcome {
    let [a, b] = operands::<T>([40, 50, 300], LAYOUTS[0]);
    let arrays = (a.len() + b.len() + 40 * 50) * size_of::<T>();
    let gpu = forced(&private(gpu)?, 0, 3).with_memory_limit(arrays + 4096);
    let c = gpu.matmul(&gpu.upload(&a)?, &gpu.upload(&b)?)?;
    assert!(product_residual(&a, &b, &c.download()?) < 8.0);
    Ok(())
}

/// Shallow updates of a large matrix keep the most accesses queued, which is when a stage that is
/// released too early gets overwritten.
fn updates_at_the_speed_of_memory_lose_no_term<T: Real>(gpu: &Device) -> Outcome {
    for (plan, depth) in [(0, 128), (0, 256), (1, 256)] {
        let [a, b] = operands::<T>([6144, 6144, depth], LAYOUTS[0]).each_ref().map(integers);
        let (a, b) = (gpu.upload(&a)?, gpu.upload(&b)?);
        let (plan, mut c) = (forced(gpu, plan, 1), gpu.zeros((6144, 6144))?);
        for sign in [T::ONE, -T::ONE].repeat(40) {
            plan.gemm(sign, &a, &b, T::ONE, &mut c)?;
        }
        assert!(c.download()? == Array2::from_elem((6144, 6144), T::ZERO), "depth {depth}");
    }
    Ok(())
}

/// On Hopper a kernel is launched before the one ahead of it has ended. Each product here turns the
/// rows by one, into the memory that the one before last has just given back.
fn each_product_of_a_chain_waits_for_the_last<T: Real>(gpu: &Device) -> Outcome {
    let (n, links) = (700, 60);
    let turn = |(i, j)| if j == (i + 1) % n { T::ONE } else { T::ZERO };
    let (turn, start) = (gpu.upload(&Array2::from_shape_fn((n, n), turn))?, uniform((n, 333), 1));
    let expected = Array2::<T>::from_shape_fn(start.dim(), |(i, j)| start[[(i + links) % n, j]]);
    for plan in every_plan(gpu) {
        let end = (0..links).try_fold(plan.upload(&start)?, |x, _| plan.matmul(&turn, &x))?;
        assert!(end.download()? == expected, "{:?}", plan.tuning().product);
    }
    Ok(())
}
