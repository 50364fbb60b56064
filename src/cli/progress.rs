//! A progress bar on stderr, for work that takes a while on a terminal.

use ferrowarp::Device;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::{
    io::{IsTerminal, stderr},
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::Duration,
};

/// Shorter work shows nothing.
const DELAY: Duration = Duration::from_millis(400);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ")
}

/// Runs `work`, which advances the bar through `bytes` if there are any to count.
pub fn show<R>(label: &str, bytes: Option<u64>, work: impl FnOnce(&ProgressBar) -> R) -> R {
    let template = match bytes {
        Some(_) => "{msg} [{bar:30}] {decimal_bytes} of {decimal_total_bytes}, {eta} left",
        None => "{msg} {spinner} {elapsed}",
    };
    let bar = &ProgressBar::with_draw_target(bytes, ProgressDrawTarget::hidden())
        .with_style(style(template))
        .with_message(label.to_owned());
    if !stderr().is_terminal() {
        return work(bar);
    }
    thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            if done.recv_timeout(DELAY) == Err(RecvTimeoutError::Timeout) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(100));
                _ = done.recv();
                bar.finish_and_clear();
            }
        });
        work(bar)
    })
}

/// The same device, whose work turns the spinner `bar` into a bar once it can tell its progress.
pub fn watched(device: &Device, bar: &ProgressBar) -> Device {
    if !stderr().is_terminal() {
        return device.clone();
    }
    let bar = bar.clone();
    device.clone().with_progress(move |share| {
        if bar.length().is_none() {
            bar.set_length(100);
            bar.set_style(style("{msg} [{bar:30}] {percent}%, {elapsed}"));
        }
        bar.set_position((share * 100.0) as u64);
    })
}
