//! Runs a command of the binary to its end.

use std::ops::Deref;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::Exposition;

/// Where the command was `metrics`, this is also its `Exposition`.
pub struct Printed {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
    exposition: Exposition,
}

pub fn run(command: &mut Command) -> Printed {
    run_on(std::mem::replace(command, Command::new("")), b"")
}

/// A run that hangs or crashes fails the test.
pub fn run_on(command: Command, input: &[u8]) -> Printed {
    let mut command = assert_cmd::Command::from_std(command);
    let output = command.write_stdin(input).timeout(Duration::from_secs(120)).output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(
        matches!(output.status.code(), Some(0..=2)) && !stderr.contains("panicked"),
        "{}: {stderr}",
        output.status
    );
    Printed {
        succeeded: output.status.success(),
        exposition: Exposition { text: stdout.clone() },
        stdout,
        stderr,
    }
}

impl Deref for Printed {
    type Target = Exposition;

    fn deref(&self) -> &Exposition {
        &self.exposition
    }
}

impl Printed {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.succeeded, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert!(!self.succeeded, "it succeeded: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn saying(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "{words:?} is not in {:?}", self.stderr);
        self
    }

    /// Of `--format json`.
    pub fn rows(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn column(&self, field: &str) -> Value {
        self.rows().iter().map(|row| row[field].clone()).collect()
    }
}
