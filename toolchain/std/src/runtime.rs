//! What Rust code takes for granted, on the GPU: panics, printing and comparing memory.

use core::{fmt, panic::PanicInfo, ptr};

unsafe extern "C" {
    /// The builder turns each call into the store of a number, and a trap.
    safe fn __ferrowarp_panic(line: u32, column: u32, file: *const u8, message: *const u8) -> !;
    fn vprintf(format: *const u8, arguments: *const *const u8) -> i32;
}

#[panic_handler]
fn panic(panic: &PanicInfo) -> ! {
    // SAFETY: `core` gives every panic a location.
    let place = unsafe { panic.location().unwrap_unchecked() };
    let message = panic.message().as_str().map_or(ptr::null(), str::as_ptr);
    __ferrowarp_panic(place.line(), place.column(), place.file().as_ptr(), message)
}

/// `core` compares slices and strings with this.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(left: *const u8, right: *const u8, len: usize) -> i32 {
    // SAFETY: C's contract for this function.
    let difference = |i| unsafe { i32::from(*left.add(i)) - i32::from(*right.add(i)) };
    (0..len).map(difference).find(|&difference| difference != 0).unwrap_or(0)
}

/// Text goes to the driver in pieces of up to this many bytes, between which other threads may print.
const PIECE: usize = 255;

struct Printer {
    text: [u8; PIECE + 1],
    len: usize,
}

impl Printer {
    fn flush(&mut self) {
        self.text[self.len] = 0;
        self.len = 0;
        // SAFETY: both strings end in NUL, and the format takes one string.
        unsafe { vprintf(c"%s".as_ptr().cast(), &self.text.as_ptr()) };
    }
}

impl fmt::Write for Printer {
    #[inline(never)]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes().filter(|&byte| byte != 0) {
            if self.len >= PIECE {
                self.flush();
            }
            self.text[self.len] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

#[inline(never)]
pub fn print(text: fmt::Arguments) {
    let mut printer = Printer { text: [0; PIECE + 1], len: 0 };
    // A `Display` that fails ends the text early.
    let _ = fmt::write(&mut printer, text);
    printer.flush();
}

/// Prints to the host's standard output, at its next wait for the device.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => { $crate::runtime::print(::core::format_args!($($text)*)) };
}

/// Prints a line to the host's standard output, at its next wait for the device.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($text:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($text)*)) };
}
