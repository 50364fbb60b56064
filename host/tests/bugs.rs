//! Planted bugs that the simulator must report, each beside the mended kernel that it must accept.
//! A `// name` at the end of a line marks it for the test.

use cuda_std::{Hopper, cluster, copy, prelude::*};
use ferrowarp_host::{Context, Grid, Kernel, Program};

static PROGRAM: Program = Program::new(&[]);

/// Each kernel takes whether to make its mistake, and 256 zeros.
type Planted = Kernel<(u32, Global<u32>)>;

fn run(context: &Context, kernel: Planted, grid: Grid, bug: bool) -> Result<(), String> {
    let stream = context.stream();
    let mut data = stream.zeros(256).unwrap();
    // SAFETY: the simulator ends a launch before its first bad access.
    unsafe { stream.launch_unchecked(&PROGRAM, kernel, grid, (u32::from(bug), &mut data)) }
        .unwrap();
    stream.synchronize().map_err(|error| error.to_string())
}

/// Asserts that the report has the kernel's name, `words`, and the lines that end in `marks`.
#[track_caller]
fn assert_found(kernel: Planted, grid: Grid, words: &[&str], marks: &[&str]) {
    assert_eq!(run(&Context::simulator(), kernel, grid, false), Ok(()));
    let report = run(&Context::simulator(), kernel, grid, true).expect_err("the bug is found");
    let line = |mark: &&str| {
        let marked = |line: &str| line.ends_with(&format!("// {mark}"));
        format!("bugs.rs:{}:", include_str!("bugs.rs").lines().position(marked).unwrap() + 1)
    };
    let words =
        words.iter().chain([&kernel.name()]).map(|word| word.to_string()).collect::<Vec<_>>();
    for part in words.into_iter().chain(marks.iter().map(line)) {
        assert!(report.contains(&part), "`{part}` is not in: {report}");
    }
}

fn blocks(count: usize) -> Grid {
    Grid::blocks(count).threads(64).shared_bytes(1024)
}

fn stage() -> Shared<u32> {
    // SAFETY: `blocks` gives the room, and the simulator checks every access.
    unsafe { shared::Arena::new() }.take(64)
}

#[test]
fn out_of_bounds() {
    #[kernel]
    unsafe fn off_by_one(bug: u32, data: Global<u32>) {
        data.write(thread::grid_rank() + bug as usize, 1); // past the end
    }
    let words = ["element 256 of a view of 256", "thread [63, 0, 0] of block [3, 0, 0]"];
    assert_found(off_by_one(), blocks(4), &words, &["past the end"]);

    #[kernel]
    unsafe fn wrong_column(bug: u32, _data: Global<u32>) {
        let (tile, t) = (stage().matrix(8, 8, 8), thread::rank());
        tile.write(t / 8, t % 8 + bug as usize, 1); // into the next row
    }
    assert_found(wrong_column(), blocks(1), &["(0, 8)", "8 x 8"], &["into the next row"]);
}

#[test]
fn misalignment() {
    #[kernel]
    unsafe fn odd_start(bug: u32, data: Global<u32>) {
        data.part(bug as usize, 2).cast::<u64>().read(0); // misaligned
    }
    assert_found(odd_start(), blocks(1), &["misaligned"], &["misaligned"]);
}

#[test]
fn a_panic() {
    #[kernel]
    unsafe fn asserts(bug: u32, _data: Global<u32>) {
        assert!(bug == 0 || thread::rank() != 5, "not {}", 5); // panics
    }
    assert_found(asserts(), blocks(1), &["not 5", "thread [5, 0, 0]"], &["panics"]);
}

#[test]
fn a_missing_barrier_before_a_read() {
    #[kernel]
    unsafe fn shift(bug: u32, data: Global<u32>) {
        let (stage, t) = (stage(), thread::rank());
        stage.write(t, 1); // fills
        if bug == 0 {
            thread::sync_threads();
        }
        data.write(t, stage.read(t.saturating_sub(1))); // reads too early
    }
    let words = ["race on shared memory", "thread [0, 0, 0]", "thread [1, 0, 0]"];
    assert_found(shift(), blocks(1), &words, &["fills", "reads too early"]);
}

#[test]
fn a_missing_barrier_before_a_write() {
    #[kernel]
    unsafe fn reuse(bug: u32, _data: Global<u32>) {
        let (stage, t) = (stage(), thread::rank());
        stage.write(t, 1);
        thread::sync_threads();
        stage.read(0); // still reading
        // The warp's own reads are over, and in this order of threads so are the other warp's.
        warp::sync_warp(warp::ALL);
        if bug == 0 {
            thread::sync_threads();
        }
        if t == 0 || bug == 0 {
            stage.write(t, 2); // overwrites
        }
    }
    assert_found(reuse(), blocks(1), &["race on shared memory"], &["still reading", "overwrites"]);
}

#[test]
fn a_shuffle_taken_for_a_barrier() {
    #[kernel]
    unsafe fn neighbours(bug: u32, _data: Global<u32>) {
        let (stage, t) = (stage(), thread::rank());
        stage.write(t, 1); // own lane
        match bug {
            0 => warp::sync_warp(3 << (warp::lane() & !1)),
            _ => _ = warp::shuffle(0u32, 0),
        }
        stage.read(t ^ 1); // other lane
    }
    assert_found(neighbours(), blocks(1), &["race on shared"], &["own lane", "other lane"]);
}

#[test]
fn blocks_that_write_the_same_element() {
    #[kernel]
    unsafe fn count(bug: u32, data: Global<u32>) {
        if bug == 0 {
            data.atomic(0).fetch_add(1);
        } else if thread::rank() == 0 && [0, 5].contains(&thread::block_rank()) {
            data.write(0, data.read(0) + 1); // not atomic
        }
    }
    let words = ["race on global memory", "block [0, 0, 0]", "block [5, 0, 0]"];
    assert_found(count(), blocks(6), &words, &["not atomic"]);
}

#[test]
fn elements_of_different_sizes() {
    #[kernel]
    unsafe fn bytes(bug: u32, data: Global<u32>) {
        let t = thread::rank();
        if t == 0 {
            data.cast::<u64>().write(0, 1); // wide
        } else {
            data.cast::<u8>().write(7 + t - bug as usize, 1); // narrow
        }
    }
    assert_found(bytes(), blocks(1), &["race on global memory"], &["wide", "narrow"]);
}

#[test]
fn a_flag_that_publishes_nothing() {
    #[kernel]
    unsafe fn hand_over(bug: u32, data: Global<u32>) {
        let (payload, flag) = (data.part(1, 64), data.part(0, 1));
        if thread::block_rank() == 1 {
            payload.write(thread::rank(), 1); // payload
            thread::sync_threads();
            match (thread::rank(), bug) {
                (0, 0) => flag.add_release(0, 1),
                (0, _) => flag.store_relaxed(0, 1),
                _ => {}
            }
        } else {
            while thread::rank() == 9 && flag.load_acquire(0) == 0 {}
            thread::sync_threads();
            payload.read(thread::rank()); // stale
        }
    }
    assert_found(hand_over(), blocks(2).cooperative(), &["race on global"], &["payload", "stale"]);
}

#[test]
fn a_missing_fence() {
    #[kernel]
    unsafe fn last_block_sums(bug: u32, data: Global<u32>) {
        if thread::rank() == 0 {
            data.write(1 + thread::block_rank(), 1); // partial sum
            if bug == 0 {
                thread::device_fence();
            }
            if data.fetch_add(0, 1) == 4 {
                thread::device_fence();
                for block in 0..5 {
                    data.read(1 + block); // total
                }
            }
        }
    }
    assert_found(last_block_sums(), blocks(5), &["race on global"], &["partial sum", "total"]);
}

#[test]
fn a_missing_cluster_barrier() {
    #[kernel(tier = Hopper)]
    unsafe fn swap(bug: u32, data: Global<u32>) {
        data.write(thread::grid_rank(), 1); // own block
        if bug == 0 {
            cluster::sync()
        } else {
            thread::sync_threads()
        }
        data.read(thread::grid_rank() ^ 64); // other block
    }
    assert_found(swap(), blocks(4).cluster(2), &["race on global"], &["own block", "other block"]);
}

#[test]
fn unwritten_shared_memory() {
    #[kernel]
    unsafe fn half_filled(bug: u32, _data: Global<u32>) {
        let (stage, t) = (stage(), thread::rank());
        if t < 32 || bug == 0 || thread::block_rank() < 3 {
            stage.write(t, u32::MAX);
        }
        thread::sync_threads();
        stage.read(63 - t); // unwritten
    }
    let words = ["unwritten shared memory", "of block [3, 0, 0]"];
    assert_found(half_filled(), blocks(4), &words, &["unwritten"]);
}

#[test]
fn a_copy_that_is_not_waited_for() {
    #[kernel(tier = Hopper)]
    unsafe fn early(bug: u32, data: Global<u32>) {
        let (stage, t) = (stage(), thread::rank());
        copy::start::<Hopper, u32, u32>(stage.part(t, 1), data.part(t, 1));
        copy::commit::<Hopper>();
        copy::wait::<Hopper>(bug as usize);
        thread::sync_threads();
        stage.read(63 - t); // in flight
    }
    assert_found(early(), blocks(1), &["unwritten shared memory"], &["in flight"]);

    #[kernel(tier = Hopper)]
    unsafe fn wait_after_barrier(bug: u32, data: Global<u32>) {
        let (stage, t) = (stage(), thread::rank());
        copy::start::<Hopper, u32, u32>(stage.part(t, 1), data.part(t, 1)); // lands late
        copy::commit::<Hopper>();
        thread::sync_threads();
        copy::wait::<Hopper>(0);
        if bug == 0 {
            thread::sync_threads();
        }
        stage.read(63); // landed by luck
    }
    assert_found(wait_after_barrier(), blocks(1), &["race"], &["lands late", "landed by luck"]);
}

#[test]
fn divergent_barriers() {
    #[kernel]
    unsafe fn skips(bug: u32, _data: Global<u32>) {
        if thread::rank() < 16 || bug == 0 {
            thread::sync_threads(); // some skip it
        }
    }
    let words = ["divergent barrier", "thread [16, 0, 0]", "thread [0, 0, 0]"];
    assert_found(skips(), blocks(1), &words, &["some skip it"]);

    #[kernel]
    #[allow(clippy::if_same_then_else)]
    unsafe fn two_arms(bug: u32, _data: Global<u32>) {
        if thread::rank().is_multiple_of(2) || bug == 0 {
            thread::sync_threads(); // even arm
        } else {
            thread::sync_threads(); // odd arm
        }
    }
    assert_found(two_arms(), blocks(1), &["divergent barrier"], &["even arm", "odd arm"]);
}

#[test]
fn deadlocks() {
    #[kernel]
    unsafe fn crossed(bug: u32, _data: Global<u32>) {
        if thread::rank() != 3 || bug == 0 {
            warp::sync_warp(warp::ALL); // wants lane 3
        }
        thread::sync_threads(); // wants the warp
    }
    let words = ["deadlock", "thread [3, 0, 0]", "its warp", "its block"];
    assert_found(crossed(), blocks(1), &words, &["wants lane 3", "wants the warp"]);

    #[kernel]
    unsafe fn spins(bug: u32, data: Global<u32>) {
        if thread::rank() == 32 {
            data.store_relaxed(bug as usize, 1);
        }
        while warp::ballot(data.load_relaxed(0) == 0) != 0 {} // never set
    }
    assert_found(spins(), blocks(1), &["deadlock", "polls for ever"], &["never set"]);
}

#[test]
fn a_trusted_program_keeps_only_the_cheap_checks() {
    #[kernel]
    unsafe fn careless(bug: u32, data: Global<u32>) {
        data.write(256 * bug as usize, 1);
    }
    let run_trusted = |bug| {
        let context = Context::simulator();
        context.trust(&PROGRAM);
        run(&context, careless(), blocks(1), bug)
    };
    assert!(run(&Context::simulator(), careless(), blocks(1), false).is_err());
    assert_eq!(run_trusted(false), Ok(()));
    assert!(run_trusted(true).is_err());
}

#[test]
fn counts_follow_the_stride() {
    #[kernel]
    unsafe fn strided(stride: u32, data: Global<u32>) {
        let index = thread::rank() * stride as usize;
        // SAFETY: the launch gives the room.
        let stage = unsafe { shared::Arena::new() }.take(1024);
        stage.write(index, data.read(index));
    }
    // Sectors, those too many, and bank conflicts, for a warp of 4-byte elements.
    for (stride, expected) in
        [(1, [4, 0, 0]), (2, [8, 4, 1]), (32, [32, 28, 31]), (31, [32, 28, 0])]
    {
        let context = Context::simulator();
        let (stream, grid) = (context.stream(), Grid::blocks(1).threads(32).shared_bytes(4096));
        let mut data = stream.zeros(1024).unwrap();
        // SAFETY: every index is below 1024, and belongs to one thread.
        let launch =
            || unsafe { stream.launch_unchecked(&PROGRAM, strided(), grid, (stride, &mut data)) };
        let (launched, counts) = context.count_accesses(launch).unwrap();
        let (counts, total) = counts.map(|counts| (counts.clone(), counts.total())).unwrap();
        assert_eq!((launched, counts.launches, counts.lines.len()), (Ok(()), 1, 1));
        assert_eq!([total.global_requests, total.shared_requests], [1, 1]);
        assert_eq!([total.sectors, total.uncoalesced, total.bank_conflicts], expected, "{stride}");
    }
}
