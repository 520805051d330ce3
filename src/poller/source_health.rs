//! Follows the health of one source, and logs each change once.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{debug, info, warn};

use crate::model::{Health, Source};
use crate::scheduler::RecordCounts;
use crate::source::{ADMIN_LOG, SourceError};

pub struct SourceHealth {
    pub health: Health,
    /// On the monotonic clock, so that a step of the wall clock cannot make data fresh or stale.
    succeeded: Option<Instant>,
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
            logged_problem: None,
            logged_rejects: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.health.problem.is_none()
    }

    /// Whether its last good answer may still be served.
    pub fn is_usable(&self, max_age: Duration, now: Instant) -> bool {
        self.is_up() || self.succeeded.is_some_and(|at| now - at <= max_age)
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
