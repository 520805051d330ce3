//! Follows the health of one source, and logs each change once.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{debug, info, warn};

use crate::model::{Health, Source};
use crate::scheduler::Rejects;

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
            health: Health { source, problem, duration: None, last_success: None, rejected_records: 0 },
            succeeded: None,
            logged_problem: None,
            logged_rejects: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.health.problem.is_none()
    }

    /// Whether its last good answer may still be served.
    pub fn is_usable(&self, max_age: Duration) -> bool {
        self.is_up() || self.succeeded.is_some_and(|at| at.elapsed() <= max_age)
    }

    pub fn succeed(&mut self, rejects: Rejects) {
        let source = self.health.source.word();
        if self.logged_problem.take().is_some() {
            info!(source, "source is up again");
        }
        for example in rejects.examples.iter().filter(|example| !self.logged_rejects.contains(example)) {
            warn!(source, rejected = rejects.count, "bad record: {example}");
        }
        self.logged_rejects = rejects.examples;
        self.health.rejected_records += rejects.count;
        self.health.problem = None;
        self.health.last_success = Some(Timestamp::now());
        self.succeeded = Some(Instant::now());
    }

    pub fn fail(&mut self, problem: String) {
        let source = self.health.source.word();
        // Schedulers put times and process ids in their errors, which do not make it a new problem.
        let gist = problem.replace(|c: char| c.is_ascii_digit(), "");
        if self.logged_problem.as_ref() == Some(&gist) {
            debug!(source, "source is still down: {problem}");
        } else {
            warn!(source, "source is down: {problem}");
        }
        self.logged_problem = Some(gist);
        self.health.problem = Some(problem);
    }
}
