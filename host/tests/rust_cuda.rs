//! Kernels written for rust-cuda run on the simulator too.

use ferrowarp_host::{Context, Grid, Program, Result};
use fixture_rust_cuda::{BLOCK, block_sums, reverse, tally};

static PROGRAM: Program = Program::new(&[]);

#[test]
fn each_block_has_its_own_shared_statics() -> Result<()> {
    let run = |first: u32| -> Result<()> {
        let (context, grid) = (Context::simulator(), Grid::blocks(5).threads(BLOCK));
        let (stream, numbers) = (context.stream(), Vec::from_iter(first..first + 5 * 64));
        let (input, mut output) = (stream.upload(&numbers)?, stream.zeros(numbers.len())?);
        // SAFETY: there is a thread for each element, in blocks of the kernels' size.
        unsafe { stream.launch_unchecked(&PROGRAM, reverse(), grid, (&input, &mut output))? };
        let reversed = numbers.chunks(BLOCK).flat_map(|block| block.iter().rev().copied());
        assert_eq!(stream.download(&output)?, Vec::from_iter(reversed));
        unsafe { stream.launch_unchecked(&PROGRAM, block_sums(), grid, (&input, &mut output))? };
        let sums = numbers.chunks(BLOCK).map(|block| block.iter().sum::<u32>());
        assert_eq!(stream.download(output.slice(0..5))?, Vec::from_iter(sums));
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads = [0, 1000, 2000].map(|first| scope.spawn(move || run(first)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn blocks_that_take_turns_keep_their_statics() -> Result<()> {
    use cuda_std::{prelude::*, shared_array};

    #[kernel(threads = 1)]
    unsafe fn remember(out: Global<u32>) {
        let (own, block) = (shared_array![u32; 1], thread::block_rank());
        unsafe { own.write(block as u32) };
        // A poll lets the other block run.
        out.load_relaxed(block);
        out.write(block, unsafe { own.read() });
    }

    let context = Context::simulator();
    let (stream, mut out) = (context.stream(), context.stream().zeros(4)?);
    // SAFETY: there is an element for each block.
    unsafe { stream.launch_unchecked(&PROGRAM, remember(), Grid::blocks(4), (&mut out,))? };
    assert_eq!(stream.download(&out)?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn atomics_and_voting_barriers_count_every_thread() -> Result<()> {
    let (context, grid) = (Context::simulator(), Grid::blocks(3).threads(BLOCK));
    let stream = context.stream();
    let input = stream.upload(&Vec::from_iter(0..192))?;
    let (mut tallies, mut sum) = (stream.upload(&[0, 0, 0, 0, 200])?, stream.zeros(1)?);
    // SAFETY: there is a thread for each element, and room for five tallies.
    unsafe { stream.launch_unchecked(&PROGRAM, tally(), grid, (&input, &mut tallies, &mut sum))? };
    assert_eq!(stream.download(&tallies)?, [96, 1, 2, 191, 8]);
    assert_eq!(stream.download(&sum)?, [18336.0]);
    Ok(())
}

#[test]
#[should_panic(expected = "`base` runs only on a GPU")]
fn a_function_for_the_gpu_alone_says_so() {
    fixture_rust_cuda::base();
}
