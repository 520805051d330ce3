//! The `Backend`, which answers queries from the live scheduler or from a capture.

use std::io::{BufRead, Read};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use ureq::http::StatusCode;

use super::capture::Capture;
use super::command::{Invocation, Runner};
use super::http::Response;
use super::{Exit, SourceError, lock, lossy};

/// The longest answer that may be held in memory whole. Longer answers have to be streamed.
const MAX_WHOLE_BYTES: u64 = 128 << 20;
/// Limits on a server's reply. --timeout ends a stream long before the first; a recorded reply is held in memory.
const MAX_STREAMED_BYTES: u64 = 16 << 30;
const MAX_RECORDED_BYTES: u64 = 1 << 30;

pub enum Backend {
    Live(Runner),
    /// Live, and every answer is also kept.
    Recording {
        runner: Runner,
        capture: Mutex<Capture>,
    },
    Replay(Capture),
}

impl Backend {
    pub fn recording(runner: Runner) -> Self {
        Self::Recording { runner, capture: Mutex::new(Capture::starting_now(random_separator())) }
    }

    /// Runs or replays a command, and streams its output to `read`. The result is valid only if the `Exit` is good.
    pub(super) fn run<T>(
        &self,
        name: &str,
        invocation: &Invocation<'_>,
        redact: Option<fn(&str) -> String>,
        read: impl FnOnce(&mut dyn BufRead) -> T,
    ) -> Result<(T, Exit), SourceError> {
        match self {
            Self::Live(runner) => runner.run(invocation, read),
            Self::Recording { runner, .. } => {
                let (stdout, exit) =
                    runner.run(invocation, |output| read_whole(output, invocation.program))?;
                let stdout = stdout?;
                let value = read(&mut stdout.as_slice());
                let redacted = redact.map(|redact| redact(&lossy(&stdout)).into_bytes());
                self.keep(name, redacted.unwrap_or(stdout), exit.clone());
                Ok((value, exit))
            }
            Self::Replay(capture) => {
                let (mut stdout, exit) = capture.answer(name)?;
                Ok((read(&mut stdout), exit.clone()))
            }
        }
    }

    /// An answer that no command gives, such as the end of a log.
    pub fn read(
        &self,
        name: &str,
        live: impl FnOnce() -> Result<Vec<u8>, SourceError>,
    ) -> Result<Vec<u8>, SourceError> {
        match self {
            Self::Replay(capture) => Ok(capture.answer(name)?.0.to_vec()),
            _ => live().inspect(|bytes| self.keep(name, bytes.clone(), Exit::SUCCESS)),
        }
    }

    /// Gets or replays a server's answer. `get` is passed the most bytes that it may read. In a capture, `secret` is
    /// masked, and a failed request's HTTP status is stored as the exit status.
    pub fn fetch(
        &self,
        name: &str,
        secret: &str,
        get: impl FnOnce(u64) -> Result<Response<'static>, SourceError>,
    ) -> Result<Response<'_>, SourceError> {
        match self {
            Self::Live(_) => get(MAX_STREAMED_BYTES),
            Self::Recording { .. } => {
                let (mut response, mut bytes) = (get(MAX_RECORDED_BYTES)?, Vec::new());
                response.body.read_to_end(&mut bytes)?;
                let status = if response.status.is_success() { 0 } else { response.status.as_u16().into() };
                let kept = lossy(&bytes).replace(secret, "<token>").into_bytes();
                self.keep(name, kept, Exit { status: Some(status), ..Exit::SUCCESS });
                Ok(Response { body: Box::new(std::io::Cursor::new(bytes)), ..response })
            }
            Self::Replay(capture) => {
                let (body, exit) = capture.answer(name)?;
                let failure = exit.status.and_then(|status| u16::try_from(status).ok()?.try_into().ok());
                let status = failure.or((*exit == Exit::SUCCESS).then_some(StatusCode::OK));
                let status = status.ok_or_else(|| SourceError::NotRecorded { query: name.to_owned() })?;
                Ok(Response { status, body: Box::new(body), url: format!("{name}.txt") })
            }
        }
    }

    /// Adds an answer to the capture that is being recorded. Does nothing if there is none.
    pub fn keep(&self, name: &str, bytes: Vec<u8>, exit: Exit) {
        if let Self::Recording { capture, .. } = self {
            lock(capture).insert(name, bytes, exit);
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
            Self::Recording { capture, .. } => Some(lock(capture).clone()),
            _ => None,
        }
    }

    fn runner(&self) -> Option<&Runner> {
        match self {
            Self::Live(runner) | Self::Recording { runner, .. } => Some(runner),
            Self::Replay(_) => None,
        }
    }

    /// In a replay, whether the capture has this answer. Otherwise the result of `live`.
    pub fn has_answer(&self, name: &str, live: impl FnOnce(&Runner) -> bool) -> bool {
        self.runner()
            .map_or_else(|| self.replayed().is_some_and(|capture| capture.answer(name).is_ok()), live)
    }

    /// How long one query may take.
    pub fn timeout(&self) -> Duration {
        self.runner().map_or(Duration::ZERO, |runner| runner.timeout)
    }

    /// The current time or, in a replay, the time of the recording.
    pub fn now(&self) -> Timestamp {
        self.replayed().map_or_else(Timestamp::now, |capture| capture.clock)
    }

    /// The zone in which the scheduler's commands print local times.
    pub fn time_zone(&self) -> TimeZone {
        self.replayed().map_or_else(Self::local_zone, |capture| capture.time_zone.clone())
    }

    /// This host's zone. It acts as UTC where there is none, or where `check_local_zone` fails.
    pub fn local_zone() -> TimeZone {
        // The C library, and so the scheduler's commands, give a rule without dates such as `CET-1CEST` these dates.
        let with_dates = || TimeZone::posix(&format!("{},M3.2.0,M11.1.0", std::env::var("TZ").ok()?)).ok();
        TimeZone::try_system().ok().or_else(with_dates).unwrap_or_else(TimeZone::unknown)
    }

    /// Fails if `TZ` names no zone, as every date would silently be in UTC.
    pub fn check_local_zone() -> Result<(), SourceError> {
        let named = std::env::var_os("TZ").unwrap_or_default();
        let is_default = ["", "/etc/localtime"].contains(&named.to_string_lossy().trim_start_matches(':'));
        if is_default || !Self::local_zone().is_unknown() {
            return Ok(());
        }
        Err(SourceError::unusable(
            format!("TZ is {named:?}, which is no time zone"),
            "set it to a name such as Europe/Berlin, or unset it",
        ))
    }

    /// A field separator that users cannot guess, for commands that let the caller choose one.
    pub fn separator(&self) -> String {
        match self {
            // A new one each time, as other users can see the command line.
            Self::Live(_) => random_separator(),
            Self::Recording { capture, .. } => lock(capture).separator.clone(),
            Self::Replay(capture) => capture.separator.clone(),
        }
    }
}

/// Reads the whole output as text. Meant for short answers.
pub fn read_text(output: &mut dyn BufRead, program: &str) -> Result<String, SourceError> {
    Ok(lossy(&read_whole(output, program)?).into_owned())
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
