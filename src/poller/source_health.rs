//! Follows the health of one source, and logs each change once.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tracing::{debug, info, warn};

use crate::model::{Gap, GapKind, Health, Source};
use crate::scheduler::RecordCounts;
use crate::source::{ADMIN_LOG, SourceError};

/// A source rests this many times as long as its last reading took, so a slow scheduler is not kept busy.
const REST_FACTOR: u32 = 3;

pub fn bad_records_gap(source: Source, example: &str) -> Gap {
    Gap {
        gap: GapKind::Records,
        detail: source.word().into(),
        effect: format!(
            "Some records of the {} cannot be read, so the figures may lack them.",
            source.word()
        ),
        remedy: Some(format!("Report them with the output of `capture --anonymize DIR`. One is {example}")),
    }
}

pub struct SourceHealth {
    pub health: Health,
    /// On the monotonic clock, so that a step of the wall clock cannot make data fresh or stale.
    succeeded: Option<Instant>,
    rests_until: Option<Instant>,
    /// The reading that is under way has made no progress for too long.
    is_stuck: bool,
    /// A record that the figures lack. A live source's next reading replaces it, but a skipped run stays missing.
    bad_record: Option<String>,
    /// False where the caller prints the health and the gaps itself.
    pub is_logged: bool,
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
            bad_record: None,
            is_logged: true,
            logged_rest: false,
            logged_problem: None,
            logged_rejects: Vec::new(),
        }
    }

    pub fn is_up(&self) -> bool {
        self.health.problem.is_none()
    }

    /// A source that is down has no gap, as its problem says more.
    pub fn gap(&self) -> Option<Gap> {
        Some(bad_records_gap(self.health.source, self.bad_record.as_ref().filter(|_| self.is_up())?))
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
        for example in
            counts.examples.iter().filter(|example| self.is_logged && !self.logged_rejects.contains(example))
        {
            warn!(source, rejected, "bad record: {example}");
        }
        let earlier = self.bad_record.take().filter(|_| self.health.source == Source::Accounting);
        self.bad_record = earlier.or(counts.examples.first().cloned());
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
        if !self.is_logged || self.logged_problem.as_ref() == Some(&gist) {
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
