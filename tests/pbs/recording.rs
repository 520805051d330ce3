//! A copy of the recorded cluster, which a test may change, replay or ask through stand-in commands.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Printed, copy_capture, edit, exporter, in_repository, read, replay_flag, run};

pub struct Recording(pub TempDir);

pub fn fixture(name: &str) -> String {
    read(in_repository("tests/fixtures/pbs").join(name))
}

impl Recording {
    pub fn busy() -> Self {
        Self(copy_capture("tests/fixtures/pbs/busy"))
    }

    pub fn set(self, query: &str, answer: &str) -> Self {
        edit(&self.0, &format!("{query}.txt"), |_| answer.to_owned());
        self
    }

    /// Replaces the first `old` after the text `after`.
    #[track_caller]
    pub fn with(self, query: &str, after: &str, old: &str, new: &str) -> Self {
        let answer = read(self.0.path().join(format!("{query}.txt")));
        let (before, rest) = answer.split_at(answer.find(after).unwrap());
        assert!(rest.contains(old), "{old:?} does not follow {after:?}");
        self.set(query, &(before.to_owned() + &rest.replacen(old, new, 1)))
    }

    pub fn with_node(self, name: &str, change: impl FnOnce(&mut Value)) -> Self {
        let mut answer: Value = serde_json::from_str(&read(self.0.path().join("pbsnodes.txt"))).unwrap();
        change(&mut answer["nodes"][name]);
        self.set("pbsnodes", &answer.to_string())
    }

    pub fn with_queue_setting(self, queue: &str, setting: &str) -> Self {
        let heading = format!("Queue: {queue}\n");
        self.with("qstat-queues", &heading, &heading, &format!("{heading}    {setting}\n"))
    }

    pub fn with_server_setting(self, setting: &str) -> Self {
        self.with("qstat-server", "", "\n", &format!("\n    {setting}\n"))
    }

    pub fn run(&self, args: &str) -> Printed {
        run(exporter().args(args.split(' ')).arg(replay_flag(&self.0)))
    }

    pub fn metrics(&self) -> Printed {
        self.run("metrics --collector.jobs --accounting.since=1d").ok()
    }

    /// The exporter, with stand-in commands that print the answers.
    pub fn live(&self) -> Command {
        for program in ["pbsnodes", "qstat", "pbs_rstat"] {
            _ = symlink(in_repository("tests/fixtures/pbs/stand-in"), self.0.path().join(program));
        }
        let mut command = exporter();
        command.env("HPC_GPU_BIN_DIR", self.0.path()).env("PBS_HOME", self.0.path());
        command.env("HPC_GPU_STATE_DIR", self.0.path().join("state")).env("HPC_GPU_INTERVAL", "200ms");
        command
    }
}
