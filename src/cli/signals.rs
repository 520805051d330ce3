//! Stops the scheduler's commands when the exporter is told to stop. They run in process groups
//! of their own, so Ctrl-C does not reach them.

use std::io;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::source::command::kill_all;

/// Calls `stop` at the first signal. A second one ends the process at once.
pub fn on_stop(stop: impl FnOnce(i32) + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        let mut stop = Some(stop);
        for signal in signals.forever() {
            match stop.take() {
                Some(stop) => stop(signal),
                None => exit(signal),
            }
        }
    });
    Ok(())
}

pub fn exit_on_stop() -> io::Result<()> {
    on_stop(exit)
}

fn exit(signal: i32) {
    kill_all();
    // This does not return for a signal that ends a process.
    let _ = emulate_default_handler(signal);
}
