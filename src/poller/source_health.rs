//! Follows the health of one source, and logs each change once.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{debug, info, warn};

use crate::model::{Health, Source};
use crate::scheduler::RecordCounts;
use crate::source::{ADMIN_LOG, SourceError};

/// A source rests this many times as long as its last reading took, so a slow scheduler is not kept busy.
const REST_FACTOR: u32 = 3;

pub struct SourceHealth {
    pub health: Health,
    /// On the monotonic clock, so that a step of the wall clock cannot make data fresh or stale.
    succeeded: Option<Instant>,
    rests_until: Option<Instant>,
    /// The reading that is under way has made no progress for too long.
    is_stuck: bool,
    logged_rest: bool,
    logged_problem: Option<String>,
    logged_rejects: Vec<String>,
}

impl SourceHealth {
    pub fn new(source: Source) -> Self {
        let problem = Some("it has not answered yet".to_owned());
        Self {
            health: Health {
                source,
                problem,
                is_hidden: false,
                duration: None,
                last_success: None,
                rejected_records: 0,
            },
            succeeded: None,
            rests_until: None,
            is_stuck: false,
            logged_rest: false,
            logged_problem: None,
            logged_rejects: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.health.problem.is_none()
    }

    /// Whether the source's last good answer may still be served.
    pub fn is_usable(&self, max_age: Duration, now: Instant) -> bool {
        self.is_up() || self.succeeded.is_some_and(|at| now - at <= max_age)
    }

    /// The first moment from `now` on at which the source may be read again.
    pub fn rested_at(&self, now: Instant) -> Instant {
        self.rests_until.map_or(now, |until| until.max(now))
    }

    /// Starts the rest after a reading that took `duration`. Logs once if reading and rest exceed the interval.
    pub fn rest(&mut self, duration: Duration, interval: Duration, now: Instant) {
        // No rest after a stuck reading: time spent on a lost mount put no load on the scheduler.
        let rest = if std::mem::take(&mut self.is_stuck) { Duration::ZERO } else { duration * REST_FACTOR };
        self.rests_until = Some(now + rest);
        if !rest.is_zero() && duration + rest > interval && !std::mem::replace(&mut self.logged_rest, true) {
            info!(
                source = self.health.source.word(),
                "a reading took {duration:.1?}, so polls skip this source for {rest:.1?} and keep its figures meanwhile"
            );
        }
    }

    pub fn fail_as_stuck(&mut self, problem: String) {
        self.is_stuck = true;
        self.fail(problem);
    }

    pub fn record(&mut self, result: Result<(), SourceError>, counts: RecordCounts, now: Instant) {
        let (source, rejected) = (self.health.source.word(), counts.rejected.len() as u64);
        for example in counts.examples.iter().filter(|example| !self.logged_rejects.contains(example)) {
            warn!(source, rejected, "bad record: {example}");
        }
        self.logged_rejects = counts.examples;
        self.health.rejected_records += rejected;
        self.health.is_hidden = matches!(result, Err(SourceError::Hidden { .. }));
        if let Err(error) = result {
            return self.fail(error.to_string());
        }
        if self.logged_problem.take().is_some() {
            info!(source, "source is up again");
        }
        self.health.problem = None;
        self.health.last_success = Some(Timestamp::now());
        self.succeeded = Some(now);
    }

    pub fn fail(&mut self, problem: String) {
        let source = self.health.source.word();
        // Schedulers put times and process ids in their errors, which do not make it a new problem.
        let gist = problem.replace(|c: char| c.is_ascii_digit(), "");
        if self.logged_problem.as_ref() == Some(&gist) {
            debug!(source, "source is still down: {problem}");
        } else if self.health.is_hidden {
            warn!(target: ADMIN_LOG, source, "source is down: {problem}");
        } else {
            warn!(source, "source is down: {problem}");
        }
        self.logged_problem = Some(gist);
        self.health.problem = Some(problem);
    }
}
