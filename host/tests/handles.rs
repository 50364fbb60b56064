//! Buffers, streams and events: their order, their errors and their lifetimes.

use cuda_std::prelude::*;
use ferrowarp_host::{Context, Error, Grid, Priority, Program, Result};
use std::thread::spawn;

static PROGRAM: Program = Program::new(&[]);

#[kernel]
fn scale_and_add(factor: u32, addend: u32, mut values: Output<u32>) {
    values.update(|_, old| old * factor + addend);
}

#[test]
fn a_buffer_outlives_its_device_and_drops_on_any_thread() -> Result<()> {
    let (first, second) = (Context::auto()?, Context::auto()?);
    let stream = first.stream().clone();
    let buffer = stream.upload(&[1.0, 2.0, 3.0])?;
    let event = stream.record()?;
    drop((first, second));
    assert_eq!(stream.download(&buffer)?, [1.0, 2.0, 3.0]);
    drop(stream);
    spawn(move || drop(buffer)).join().expect("the drop does not panic");
    spawn(move || event.synchronize()).join().expect("the wait does not panic")
}

#[test]
fn a_buffer_orders_its_uses_among_streams() -> Result<()> {
    for seed in 0..20 {
        let context = Context::seeded_simulator(seed);
        let streams = [context.stream().clone(), context.new_stream(Priority::Low)?];
        let mut digits = streams[0].zeros::<u32>(1)?;
        for digit in 1..=6 {
            let stream = &streams[digit as usize % 2];
            stream.launch(&PROGRAM, scale_and_add(), Grid::auto(), (10, digit, &mut digits))?;
        }
        assert_eq!(streams[1].download(&digits)?, [123456], "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_missing_event_shows_under_some_seed() -> Result<()> {
    #[kernel]
    unsafe fn set(value: u32, target: Global<u32>) {
        target.write(0, value);
    }

    let last_writer = |seed, ordered| {
        let context = Context::seeded_simulator(seed);
        let (main, other) = (context.stream(), context.new_stream(Priority::Low)?);
        let buffer = main.upload(&[0])?;
        // SAFETY: the simulator runs one launch at a time, and both end before the download.
        unsafe {
            let (target, one) = (buffer.as_slice().unordered(), Grid::blocks(1).threads(1));
            other.launch_unchecked(&PROGRAM, set(), one, (1, target))?;
            if ordered {
                main.follow(&other)?;
            }
            main.launch_unchecked(&PROGRAM, set(), one, (2, target))?;
        }
        main.follow(&other)?;
        Ok::<_, Error>(main.download(&buffer)?[0])
    };
    let writers =
        |ordered| (0..20).map(|seed| last_writer(seed, ordered)).collect::<Result<Vec<_>>>();
    assert_eq!(writers(true)?, [2; 20]);
    assert!(writers(false)?.contains(&1));
    Ok(())
}

#[test]
fn threads_share_a_device() -> Result<()> {
    let context = Context::simulator();
    let count = |addend| {
        let stream = context.new_stream(Priority::Low)?;
        let mut sums = stream.zeros::<u32>(40)?;
        for _ in 0..10 {
            stream.launch(&PROGRAM, scale_and_add(), Grid::auto(), (1, addend, &mut sums))?;
        }
        stream.download(&sums)
    };
    let sums = std::thread::scope(|scope| {
        [1, 2, 3].map(|addend| scope.spawn(move || count(addend))).map(|t| t.join().unwrap())
    });
    assert_eq!(sums, [10, 20, 30].map(|sum| Ok(vec![sum; 40])));
    Ok(())
}

#[test]
fn a_full_device_stays_usable() -> Result<()> {
    let context = Context::simulator();
    let (stream, free) = (context.stream(), context.free_memory()?);
    let small = stream.upload(&[7u8; 100])?;
    assert_eq!(stream.allocate::<u8>(free).err(), Some(Error::OutOfMemory { bytes: free }));
    assert!(matches!(stream.allocate::<f64>(usize::MAX), Err(Error::OutOfMemory { .. })));
    assert_eq!(stream.download(small.slice(98..100))?, [7, 7]);
    drop(small);
    assert_eq!((context.free_memory()?, context.take_peak_memory()?), (free, 100));
    Ok(())
}

#[test]
fn copies_check_their_lengths() -> Result<()> {
    let context = Context::simulator();
    let (stream, mut buffer) = (context.stream(), context.stream().zeros::<f32>(4)?);
    let length = |host, device| Err(Error::Length { host, device });
    assert_eq!(stream.download_into(&buffer, &mut [0.0; 3]), length(3, 4));
    assert_eq!(stream.upload_into(&[0.0; 3], &mut buffer, 2), length(3, 2));
    assert_eq!(stream.download(&stream.upload::<f32>(&[])?)?, []);
    Ok(())
}

#[test]
fn a_buffer_stays_on_its_device() -> Result<()> {
    let (home, abroad) = (Context::simulator(), Context::simulator());
    let mut buffer = home.stream().zeros::<u32>(1)?;
    let launch =
        abroad.stream().launch(&PROGRAM, scale_and_add(), Grid::auto(), (1, 1, &mut buffer));
    assert_eq!(launch, Err(Error::WrongDevice));
    assert_eq!(abroad.stream().download(&buffer), Err(Error::WrongDevice));
    Ok(())
}
