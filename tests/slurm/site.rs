//! A copy of a recording that a test can change, and read by `--replay` or through stand-in commands.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Printed, Server, exporter, in_repository, read, run};

pub fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures/slurm").join(name)
}

/// What a release wrote.
pub fn released(name: &str) -> PathBuf {
    in_repository("tests/fixtures/released").join(name)
}

pub fn replay(name: &str) -> Command {
    let mut command = exporter();
    command.arg("--replay").arg(fixture(name));
    command
}

pub struct Site {
    folder: TempDir,
}

pub type Fields<'a> = &'a [(&'a str, &'a str)];

const JOB: Fields<'static> = &[
    ("id", "1"),
    ("tasks", "N/A"),
    ("state", "PENDING"),
    ("reason", "Priority"),
    ("user", "alice"),
    ("account", "physics"),
    ("qos", "normal"),
    ("submit", "1700000000"),
    ("eligible", "1700000000"),
    ("start", "N/A"),
    ("hosts", ""),
    ("partition", "gpu"),
    ("reservation", "(null)"),
    ("nodes", "1"),
    ("max-nodes", "1"),
    ("ntasks", "1"),
    ("sockets", "*"),
    ("oversubscribe", "NO"),
    ("exclusive", "NO"),
    ("tres", "cpu=1,node=1"),
    ("per-job", "N/A"),
    ("per-node", "N/A"),
    ("per-socket", "N/A"),
    ("per-task", "N/A"),
    ("features", "(null)"),
    ("required", ""),
    ("excluded", ""),
    ("time-limit", "1:00:00"),
    ("min-time", "0:00"),
    ("min-cpus", "1"),
    ("memory", "1000M"),
    ("cpus-per-tres", "N/A"),
    ("mem-per-tres", "N/A"),
    ("licenses", "(null)"),
    ("het-job", "N/A"),
    ("priority", "1"),
    ("planned", "(null)"),
    ("raw-id", "1"),
    ("dependency", "(null)"),
    ("last-tried", ""),
    ("cpus-per-task", "1"),
    ("threads", "*"),
    ("tasks-per-core", "N/A"),
    ("tasks-per-socket", "N/A"),
    ("cores", "*"),
    ("core-spec", "N/A"),
    ("tmp", "0"),
    ("switches", "0"),
    ("contiguous", "0"),
    ("network", "(null)"),
    ("burst-buffer", "(null)"),
    ("reboot", "0"),
];

const RUN: Fields<'static> = &[
    ("index", "1"),
    ("id", "1"),
    ("raw-id", "1"),
    ("user", "alice"),
    ("account", "physics"),
    ("partition", "gpu"),
    ("qos", "normal"),
    ("reservation", ""),
    ("state", "COMPLETED"),
    ("reason", "None"),
    ("submit", "1700000000"),
    ("eligible", "1700000000"),
    ("start", "1700000100"),
    ("end", "1700000200"),
    ("hosts", "a100-1"),
    ("tres", "gres/gpu=2,node=1"),
    ("requested", "gres/gpu=2,node=1"),
];

/// An idle node with four GPUs, as `scontrol` prints it.
const NODE: Fields<'static> = &[
    ("NodeName", "n1"),
    ("CoresPerSocket", "8"),
    ("CPUAlloc", "0"),
    ("CPUTot", "16"),
    ("AvailableFeatures", "(null)"),
    ("Gres", "gpu:a100:4"),
    ("GresUsed", "gpu:a100:0(IDX:N/A)"),
    ("RealMemory", "64000"),
    ("AllocMem", "0"),
    ("Sockets", "2"),
    ("State", "IDLE"),
    ("Owner", "N/A"),
    ("Partitions", "gpu"),
    ("CfgTRES", "cpu=16"),
    ("AllocTRES", ""),
];

fn changed<'a>(usual: Fields<'a>, changes: Fields<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    changes.iter().for_each(|(key, _)| assert!(usual.iter().any(|(known, _)| known == key), "{key}"));
    usual.iter().map(|usual| *changes.iter().rfind(|(key, _)| *key == usual.0).unwrap_or(usual))
}

pub fn node(changes: Fields<'_>) -> String {
    changed(NODE, changes).map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ") + "\n"
}

impl Site {
    pub fn new() -> Self {
        Self::of("26.05-typed-tres")
    }

    pub fn of(name: &str) -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap() };
        for file in fixture(name).read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), site.folder.path().join(file.file_name())).unwrap();
        }
        for command in ["scontrol", "squeue", "sacct", "sacctmgr", "sdiag"] {
            symlink(fixture("stand-in"), site.path(command)).unwrap();
        }
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// In one step, as a stand-in may be reading it.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
        self
    }

    /// Gives a setting of `scontrol show config` a new value.
    pub fn configure(&self, key: &str, value: &str) -> &Self {
        let old = read(self.path("config.txt"));
        let others = old.lines().filter(|line| line.split(' ').next() != Some(key));
        self.write("config.txt", format!("{key} = {value}\n{}\n", others.collect::<Vec<_>>().join("\n")))
    }

    /// Moves the recording to noon on 25 December 2026, without the lab's events.
    pub fn with_fixed_clock(self) -> Self {
        let mut manifest: Value = serde_json::from_str(&read(self.path("capture.json"))).unwrap();
        manifest["clock"] = "2026-12-25T12:00:00Z".into();
        self.write("capture.json", manifest.to_string())
            .write("events.txt", "")
            .write("past-reservations.txt", "");
        self
    }

    fn rows(&self, name: &str, usual: Fields<'_>, rows: &[Fields<'_>]) -> &Self {
        let manifest: Value = serde_json::from_str(&read(self.path("capture.json"))).unwrap();
        let separator = manifest["separator"].as_str().unwrap();
        let row = |changes| {
            changed(usual, changes).map(|(_, value)| format!("{value}{separator}")).collect::<String>() + "\n"
        };
        self.write(name, rows.iter().copied().map(row).collect::<String>())
    }

    pub fn set_jobs(&self, jobs: &[Fields<'_>]) -> &Self {
        self.rows("jobs.txt", JOB, jobs)
    }

    pub fn set_runs(&self, runs: &[Fields<'_>]) -> &Self {
        self.rows("runs.txt", RUN, runs)
    }

    pub fn replay(&self) -> Command {
        let mut command = exporter();
        command.arg("--replay").arg(self.folder.path());
        command
    }

    pub fn metrics(&self) -> Printed {
        run(self.replay().arg("metrics")).ok()
    }

    /// Reads the stand-in commands. 26.05 withholds from root, which would tie the tests to who runs them.
    pub fn live(&self) -> Command {
        let mut command = exporter();
        command.env("HPC_GPU_WEB_IGNORE_PRIVATE_DATA", "true");
        command.arg("--bin-dir").arg(self.folder.path()).arg("--state-dir").arg(self.path("state"));
        command
    }

    pub fn serve(&self, flags: &[&str]) -> Server {
        Server::start(
            self.live().env("HPC_GPU_INTERVAL", "100ms").env("HPC_GPU_ACCOUNTING_HOLD", "0s").args(flags),
        )
    }

    /// The arguments of each time that a query was asked.
    pub fn asked(&self, query: &str) -> Vec<String> {
        let log = fs::read_to_string(self.path("asked.log")).unwrap_or_default();
        log.lines().filter_map(|line| line.strip_prefix(query)?.strip_prefix(' ')).map(String::from).collect()
    }
}
