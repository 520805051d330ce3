//! Stops the scheduler's commands when the exporter is told to stop. They run in process groups
//! of their own, so Ctrl-C does not reach them.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::source::command::kill_all;

/// Calls `stop` at the first signal to stop. A second one ends the process at once.
pub fn on_stop_or_reload(
    stop: impl FnOnce() + Send + 'static,
    reload: impl Fn() + Send + 'static,
) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGQUIT, SIGHUP])?;
    std::thread::spawn(move || {
        let mut stop = Some(stop);
        for signal in signals.forever() {
            match stop.take_if(|_| [SIGINT, SIGTERM].contains(&signal)) {
                Some(stop) => stop(),
                None if signal == SIGHUP => reload(),
                None => exit(signal),
            }
        }
    });
    Ok(())
}

pub fn exit_on_stop() -> io::Result<()> {
    // `nohup` has told the process to ignore SIGHUP, which a handler would undo.
    let ignored =
        procfs::process::Process::myself().and_then(|own| own.status()).map_or(0, |status| status.sigign);
    let optional = [SIGHUP, SIGQUIT].into_iter().filter(|signal| ignored & 1 << (signal - 1) == 0);
    let mut signals = Signals::new(optional.chain([SIGINT, SIGTERM]))?;
    std::thread::spawn(move || signals.forever().for_each(exit));
    Ok(())
}

fn exit(signal: i32) {
    kill_all();
    // This does not return for a signal that ends a process.
    let _ = emulate_default_handler(signal);
}
