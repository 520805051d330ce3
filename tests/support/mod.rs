//! What the tests of the real binary share. Each of them includes this folder by its path.
#![allow(dead_code, unused_imports, reason = "each test crate uses only a part")]

mod captures;
pub mod compress;
mod cuts;
mod exposition;
mod printed;
mod server;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use captures::{copy_capture, edit, replay_flag, set_private_data};
pub use cuts::silent_misreads;
pub use exposition::Exposition;
use flate2::{Compression, write::GzEncoder};
pub use printed::{Printed, run, run_on};
pub use server::Server;

/// Replays the lab's full workload, with its events and limits.
pub const LAB: &str =
    concat!("--replay=", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/slurm/26.05-typed-tres");

/// A path in the repository, or with `../shared` beside it.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

/// The binary, with nothing of this machine's environment.
pub fn exporter() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hpc-gpu-exporter"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("TZ", "UTC");
    command
}

/// The limit only ends a test that has failed, so it suits a slow machine.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
