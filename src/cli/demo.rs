//! The capture that is built into the binary.

use crate::source::SourceError;
use crate::source::capture::Capture;

pub const NOTE: &str = "The demo was recorded on a real Slurm, and its workload is generated.";

macro_rules! built_in {
    ($($file:literal),* $(,)?) => {
        &[$(($file, include_bytes!(concat!("../../demo/", $file)))),*]
    };
}

const FILES: &[(&str, &[u8])] = built_in![
    "account-parents.txt",
    "admin-level.txt",
    "associations.txt",
    "capture.json",
    "config.txt",
    "database-config.txt",
    "events.txt",
    "identity.txt",
    "job-details.txt",
    "jobs.txt",
    "nodes.txt",
    "partitions.txt",
    "past-reservations.txt",
    "qos.txt",
    "reservations.txt",
    "runs.txt",
    "squeue-version.txt",
    "steps.txt"
];

pub fn capture() -> Result<Capture, SourceError> {
    Capture::from_files(|name| {
        let file = FILES.iter().find(|(file, _)| *file == name);
        file.map(|&(_, bytes)| bytes.into())
            .ok_or_else(|| SourceError::NotRecorded { query: name.to_owned() })
    })
}
