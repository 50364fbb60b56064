//! No damage to a file makes a reader panic.

use super::{load, npy};
use crate::harness::{Outcome, Test};
use fastrand::Rng;

pub fn tests() -> Vec<Test> {
    tests! { once: [survives_mangled_npy, survives_mangled_market_files, survives_mangled_text] }
}

const PIECES: [&str; 24] = [
    "\n",
    "\r",
    ",",
    ";",
    "\t",
    " ",
    "\"",
    "'",
    "#",
    "%",
    "-",
    ".",
    "e",
    "D",
    "0",
    "1",
    "(",
    "\0",
    "nan",
    "sep=",
    "\u{2212}",
    "\u{feff}",
    "4294967296",
    "18446744073709551615",
];

fn mangle(bytes: &mut Vec<u8>, random: &mut Rng) {
    let start = random.usize(..=bytes.len());
    let end = (start + random.usize(..6)).min(bytes.len());
    let piece = PIECES[random.usize(..PIECES.len())].as_bytes();
    match random.u8(..8) {
        0 => bytes.truncate(start),
        1 => drop(bytes.drain(start..end)),
        2 => bytes[start..end].fill(random.u8(..)),
        3 => bytes.extend_from_within(start..),
        4 | 5 => bytes[start..end].iter_mut().zip(piece).for_each(|(byte, new)| *byte = *new),
        _ => drop(bytes.splice(start..start, piece.iter().copied())),
    }
}

/// Each file is read, or refused in one printable line. Both must happen.
fn survives(name: &str, samples: &[&[u8]]) -> Outcome {
    let mut outcomes = [0; 2];
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let mut bytes = samples[random.usize(..samples.len())].to_vec();
        (0..random.u8(1..4)).for_each(|_| mangle(&mut bytes, random));
        let outcome = load::<f32>(name, &bytes);
        outcomes[usize::from(outcome.is_ok())] += 1;
        if let Err(error) = outcome {
            assert!(!error.to_string().contains(char::is_control), "seed {seed}: {error:?}");
        }
    }
    assert!(outcomes.iter().all(|&count| count > 10), "refused and read: {outcomes:?}");
    Ok(())
}

fn survives_mangled_npy() -> Outcome {
    let samples =
        [npy("'<f4'", false, "(2, 3)", &[7; 24]), npy("'>i2'", true, "(2, 2, 2)", &[1; 16])];
    survives("a.npy", &[&samples[0], &samples[1]])
}

fn survives_mangled_market_files() -> Outcome {
    let samples: [&[u8]; 3] = [
        b"%%MatrixMarket matrix array real skew-symmetric\n3 3\n1.5\n2D0\n0.3-101\n",
        b"%%MatrixMarket matrix coordinate real symmetric\n%\n3 3 3\n1 1 2.5\n3 1 4\n3 2 -1\n",
        b"%%MatrixMarket matrix coordinate pattern general\n2 3 2\n1 3\n2 1\n",
    ];
    survives("a.mtx", &samples)
}

fn survives_mangled_text() -> Outcome {
    let samples: [&[u8]; 5] = [
        b"Title,,\nname,x,y\na,1.5,\"2\"\nb,3,4e1\n",
        b"sep=;\n1,5;2\r\n3;4,125\r\n",
        b",0,1\n0,1.0,2.0\n1,3.0,4.0\n",
        b"# x y\n 1 2\n 3 4\n",
        b"\xff\xfe1\0\t\x002\0\n\0",
    ];
    survives("a.csv", &samples)
}
