//! A progress bar on stderr, for work that takes a while on a terminal.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::{
    io::{IsTerminal, stderr},
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::Duration,
};

/// Shorter work shows nothing.
const DELAY: Duration = Duration::from_millis(400);

/// Runs `work`, which advances the bar through `bytes` if there are any to count.
pub fn show<R>(label: &str, bytes: Option<u64>, work: impl FnOnce(&ProgressBar) -> R) -> R {
    let template = match bytes {
        Some(_) => "{msg} [{bar:30}] {decimal_bytes} of {decimal_total_bytes}, {eta} left",
        None => "{msg} {spinner} {elapsed}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = &ProgressBar::with_draw_target(bytes, ProgressDrawTarget::hidden())
        .with_style(style.progress_chars("=> "))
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
