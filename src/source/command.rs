//! Runs a scheduler's command: no shell, one deadline, bounded output, and nothing left behind.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use serde::{Deserialize, Serialize};

use super::{Progress, SourceError, lock};

/// A million pending jobs print less than half of this.
pub const MAX_OUTPUT_BYTES: u64 = 1 << 30;
/// A pause that lets the pipe fill. Commands write 4 kB at a time, and waking for each write costs a tenth of a poll.
const PAUSE: Duration = Duration::from_millis(1);
const MAX_STDERR_BYTES: usize = 4096;

/// How often a silent child is checked for having exited, as a grandchild may keep its pipes open.
const EXIT_CHECK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// The process groups that are running; `None` once the exporter is stopping.
static GROUPS: Mutex<Option<Vec<Pid>>> = Mutex::new(Some(Vec::new()));

/// What all the commands of a scheduler have in common.
pub struct Environment {
    /// Prefixes of the variables that would change what the commands print.
    pub unset: &'static [&'static str],
    pub set: &'static [(&'static str, &'static str)],
    /// The remedy to name when a command prints no data.
    pub remedy: &'static str,
}

impl Environment {
    pub const NONE: Self = Self { unset: &[], set: &[], remedy: "" };
}

pub struct Invocation<'a> {
    pub program: &'static str,
    pub args: Vec<&'a str>,
    pub environment: &'a Environment,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// The exit status, or `None` if a signal ended the command.
    pub status: Option<i32>,
    /// The beginning of standard error.
    pub stderr: String,
}

impl Exit {
    pub const SUCCESS: Self = Self { status: Some(0), stderr: String::new() };
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "exit status {status}")?,
            None => write!(f, "ended by a signal")?,
        }
        let words: Vec<&str> = self
            .stderr
            .split(|c: char| c.is_whitespace() || c.is_control())
            .filter(|word| !word.is_empty())
            .collect();
        if words.is_empty() { Ok(()) } else { write!(f, ": {}", words.join(" ")) }
    }
}

#[derive(Debug, Clone)]
pub struct Runner {
    /// Where the commands are; otherwise they are looked for on `PATH`.
    pub bin_dir: Option<PathBuf>,
    pub timeout: Duration,
}

impl Runner {
    pub fn has_program(&self, program: &str) -> bool {
        let folders = match &self.bin_dir {
            Some(folder) => vec![folder.clone()],
            None => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
        };
        folders
            .iter()
            .filter_map(|folder| folder.join(program).metadata().ok())
            .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    }

    /// Runs a command and streams its output to `read`. An error means that the command did not run to its end.
    pub fn run<T>(
        &self,
        invocation: &Invocation<'_>,
        read: impl FnOnce(&mut dyn BufRead) -> T,
    ) -> Result<(T, Exit), SourceError> {
        let mut running = self.start(invocation)?;
        let value = read(&mut BufReader::with_capacity(1 << 16, &mut running));
        // Drain the output that `read` left, as the exit status comes only after all of it.
        io::copy(&mut running, &mut io::sink())?;
        Ok((value, running.finish()?))
    }

    fn start(&self, invocation: &Invocation<'_>) -> Result<Running, SourceError> {
        let path = self
            .bin_dir
            .as_ref()
            .map_or_else(|| invocation.program.into(), |folder| folder.join(invocation.program));
        let mut command = Command::new(&path);
        for (name, _) in std::env::vars_os() {
            let has = |prefix: &&str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
            if has(&"HPC_GPU_") || invocation.environment.unset.iter().any(has) {
                command.env_remove(name);
            }
        }
        command
            .args(&invocation.args)
            .env("LC_ALL", "C")
            .envs(invocation.environment.set.iter().copied())
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);

        let not_started = |cause| SourceError::NotStarted { program: path.display().to_string(), cause };
        // The lock is not held over the spawn, which can hang on a dead mount.
        let mut child = command.spawn().map_err(not_started)?;
        let running = Running {
            program: invocation.program,
            group: Pid::from_child(&child),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child: Some(child),
            stderr_bytes: Vec::new(),
            bytes_read: 0,
            is_ahead: false,
            started: Instant::now(),
            timeout: self.timeout,
        };
        match lock(&GROUPS).as_mut() {
            Some(groups) => groups.push(running.group),
            None => kill(running.group),
        }
        Ok(running)
    }
}

/// Ends every command that is running, and any that starts later.
pub fn kill_all() {
    lock(&GROUPS).take().into_iter().flatten().for_each(kill);
}

fn kill(group: Pid) {
    // The only failure is that the group has gone already.
    let _ = kill_process_group(group, Signal::KILL);
}

struct Running {
    program: &'static str,
    group: Pid,
    child: Option<Child>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    stderr_bytes: Vec<u8>,
    bytes_read: u64,
    /// The last read emptied the pipe, so the command writes more slowly than it is read.
    is_ahead: bool,
    started: Instant,
    timeout: Duration,
}

impl Running {
    fn check_limits(&self) -> Result<(), SourceError> {
        if self.bytes_read > MAX_OUTPUT_BYTES {
            return Err(SourceError::TooLarge {
                what: format!("the output of {}", self.program),
                limit: MAX_OUTPUT_BYTES,
            });
        }
        if self.started.elapsed() > self.timeout {
            return Err(SourceError::Hung { what: self.program.to_owned(), timeout: self.timeout });
        }
        Ok(())
    }

    /// Whether the child has exited. Leaves it unreaped, so that its group's id cannot pass to another process yet.
    fn has_exited(&self) -> io::Result<bool> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(self.group), options)?.is_some())
    }

    /// Says whether standard output, and standard error, can be read without waiting.
    fn wait_for_output(&self, max_wait: &Timespec) -> io::Result<(bool, bool)> {
        let stdout = self.stdout.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let stderr = self.stderr.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let mut pipes: Vec<PollFd<'_>> = stdout.chain(stderr).collect();
        rustix::io::retry_on_intr(|| poll(&mut pipes, Some(max_wait)))?;
        let ready = |pipe: Option<&PollFd<'_>>| pipe.is_some_and(|pipe| !pipe.revents().is_empty());
        Ok((self.stdout.is_some() && ready(pipes.first()), self.stderr.is_some() && ready(pipes.last())))
    }

    fn read_stderr(&mut self) -> io::Result<()> {
        let mut chunk = [0; MAX_STDERR_BYTES];
        let length = self.stderr.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut chunk))?;
        if length == 0 {
            self.stderr = None;
        }
        let room = MAX_STDERR_BYTES - self.stderr_bytes.len();
        self.stderr_bytes.extend_from_slice(&chunk[..length.min(room)]);
        Ok(())
    }

    fn finish(mut self) -> Result<Exit, SourceError> {
        while !self.has_exited()? {
            self.check_limits()?;
            std::thread::sleep(Duration::from_millis(1));
        }
        let status = self.end_group().map(|mut child| child.wait()).transpose()?;
        Ok(Exit {
            status: status.and_then(|status| status.code()),
            stderr: String::from_utf8_lossy(&self.stderr_bytes).into_owned(),
        })
    }

    fn end_group(&mut self) -> Option<Child> {
        let child = self.child.take()?;
        kill(self.group);
        if let Some(groups) = lock(&GROUPS).as_mut() {
            groups.retain(|&group| group != self.group);
        }
        Some(child)
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_ahead {
            std::thread::sleep(PAUSE);
        }
        let mut exited = false;
        while self.stdout.is_some() || self.stderr.is_some() {
            self.check_limits().map_err(io::Error::other)?;
            let max_wait = if exited { Timespec::default() } else { EXIT_CHECK };
            let (stdout_ready, stderr_ready) = self.wait_for_output(&max_wait)?;
            if stderr_ready {
                self.read_stderr()?;
            }
            if let Some(stdout) = self.stdout.as_mut().filter(|_| stdout_ready) {
                let length = stdout.read(buffer)?;
                if length > 0 {
                    self.bytes_read += length as u64;
                    self.is_ahead = length < buffer.len() / 2;
                    return Ok(length);
                }
                self.stdout = None;
            } else if !stderr_ready {
                if exited {
                    (self.stdout, self.stderr) = (None, None);
                }
                exited = self.has_exited()?;
            }
        }
        Ok(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        Progress::note();
        if let Some(mut child) = self.end_group() {
            // A process that is stuck on a dead mount outlives SIGKILL, so another thread waits for it.
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}
