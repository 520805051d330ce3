//! Where questions go: to this machine's commands, or to a capture of their answers.

use std::io::{BufRead, Read};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::capture::Capture;
use super::command::Runner;
use super::{Exit, Query, SourceError};

/// What may be held in memory at once. Longer answers have to be read with `Host::stream`.
const MAX_WHOLE_BYTES: u64 = 128 << 20;

pub enum Host {
    Live(Runner),
    /// Live, and every answer is also kept.
    Recording {
        runner: Runner,
        capture: Mutex<Capture>,
    },
    Replay(Capture),
}

pub struct Answer {
    pub stdout: Vec<u8>,
    pub exit: Exit,
}

impl Host {
    pub fn recording(runner: Runner) -> Self {
        Self::Recording { runner, capture: Mutex::new(Capture::starting_now(random_separator())) }
    }

    /// Hands the answer to `read` as it comes. What `read` makes of it counts only if the `Exit` is good.
    pub fn stream<T>(
        &self,
        query: &Query,
        read: impl FnOnce(&mut dyn BufRead) -> T,
    ) -> Result<(T, Exit), SourceError> {
        match self {
            Self::Live(runner) => runner.run(query, read),
            Self::Recording { runner, .. } => {
                let (stdout, exit) = runner.run(query, |output| read_whole(output, query.program))?;
                let stdout = stdout?;
                let value = read(&mut stdout.as_slice());
                self.keep(query.name, stdout, exit.clone());
                Ok((value, exit))
            }
            Self::Replay(capture) => {
                let (mut stdout, exit) = capture.answer(query.name)?;
                Ok((read(&mut stdout), exit.clone()))
            }
        }
    }

    /// Streams the answer to `parse`. A failed command outranks what `parse` says of its output.
    pub fn parse<T>(
        &self,
        query: &Query,
        parse: impl FnOnce(&mut dyn BufRead) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let (parsed, exit) = self.stream(query, parse)?;
        exit.require_success(query.program)?;
        parsed
    }

    /// The whole answer, whatever the exit status.
    pub fn ask(&self, query: &Query) -> Result<Answer, SourceError> {
        let (stdout, exit) = self.stream(query, |output| read_whole(output, query.program))?;
        Ok(Answer { stdout: stdout?, exit })
    }

    /// Adds what did not come from a command, such as the end of a log, to a capture being recorded.
    pub fn keep(&self, name: &str, bytes: Vec<u8>, exit: Exit) {
        if let Self::Recording { capture, .. } = self {
            capture.lock().unwrap_or_else(PoisonError::into_inner).insert(name, bytes, exit);
        }
    }

    /// The capture that stands in for the scheduler, if one does.
    pub fn replayed(&self) -> Option<&Capture> {
        match self {
            Self::Replay(capture) => Some(capture),
            _ => None,
        }
    }

    /// What has been recorded so far.
    pub fn recorded(&self) -> Option<Capture> {
        match self {
            Self::Recording { capture, .. } => {
                Some(capture.lock().unwrap_or_else(PoisonError::into_inner).clone())
            }
            _ => None,
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live(_))
    }

    fn runner(&self) -> Option<&Runner> {
        match self {
            Self::Live(runner) | Self::Recording { runner, .. } => Some(runner),
            Self::Replay(_) => None,
        }
    }

    pub fn has_program(&self, program: &str) -> bool {
        self.runner().is_some_and(|runner| runner.has_program(program))
    }

    /// How long one question may take.
    pub fn timeout(&self) -> Duration {
        self.runner().map_or(Duration::ZERO, |runner| runner.timeout)
    }

    /// In a replay, the moment of the recording.
    pub fn now(&self) -> Timestamp {
        self.replayed().map_or_else(Timestamp::now, |capture| capture.clock)
    }

    /// The zone in which the scheduler's commands print local times.
    pub fn time_zone(&self) -> TimeZone {
        self.replayed().map_or_else(TimeZone::system, |capture| capture.time_zone.clone())
    }

    /// Text that users cannot guess, for commands that let the caller choose what parts their fields.
    pub fn separator(&self) -> String {
        match self {
            // A new one each time, as other users can see the command line.
            Self::Live(_) => random_separator(),
            Self::Recording { capture, .. } => {
                capture.lock().unwrap_or_else(PoisonError::into_inner).separator.clone()
            }
            Self::Replay(capture) => capture.separator.clone(),
        }
    }
}

fn read_whole(output: &mut dyn BufRead, program: &str) -> Result<Vec<u8>, SourceError> {
    let mut bytes = Vec::new();
    if output.take(MAX_WHOLE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_WHOLE_BYTES {
        return Err(SourceError::TooLarge {
            what: format!("the output of {program}"),
            limit: MAX_WHOLE_BYTES,
        });
    }
    Ok(bytes)
}

fn random_separator() -> String {
    let letters: String = std::iter::repeat_with(fastrand::alphanumeric).take(6).collect();
    format!("~{letters}^")
}
