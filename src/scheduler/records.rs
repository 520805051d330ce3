//! Counts good and bad records. A bad one is skipped, but an answer with only bad ones fails.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::hash::BuildHasher;

use crate::source::SourceError;

const EXAMPLES_KEPT: usize = 5;
const QUOTED_CHARS: usize = 60;

/// Why one record cannot be used.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct BadRecord {
    cause: String,
    /// The readable part of the record has been used.
    pub is_partly_read: bool,
}

/// Whether one record could be used.
pub type RecordResult = Result<(), BadRecord>;

impl BadRecord {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_partly_read: false }
    }

    /// An error that quotes the beginning of a field's value, escaped because users may have typed it.
    pub fn field(name: &str, value: &str) -> Self {
        let beginning: String = value.chars().take(QUOTED_CHARS).collect();
        Self::new(format!("cannot read {name} from {beginning:?}"))
    }

    /// Prefixes the cause with the record's name.
    pub fn of(self, record: impl Display) -> Self {
        Self { cause: format!("{record}: {}", self.cause), ..self }
    }

    pub fn partly_read(self) -> Self {
        Self { is_partly_read: true, ..self }
    }
}

#[derive(Debug, Clone, Default)]
pub struct RecordCounts {
    /// Counts of accepted and unreadable records for each kind, so that good partitions cannot mask bad nodes.
    by_kind: BTreeMap<&'static str, (u64, u64)>,
    /// A hash of each problem, to tell new problems from those of the previous reading.
    pub rejected: Vec<u64>,
    /// The first few problems only, so that a broken source cannot flood the log.
    pub examples: Vec<String>,
    keeps_all: bool,
}

impl RecordCounts {
    /// Counts that keep every problem in `examples`, not only the first few.
    pub fn keeping_all() -> Self {
        Self { keeps_all: true, ..Self::default() }
    }

    /// `place` says which record it was, such as `job 12` or `lsb.acct:40`.
    pub fn count(&mut self, kind: &'static str, place: impl FnOnce() -> String, taken: RecordResult) {
        let (accepted, unreadable) = self.by_kind.entry(kind).or_default();
        *if taken.as_ref().is_err_and(|cause| !cause.is_partly_read) { unreadable } else { accepted } += 1;
        taken.unwrap_or_else(|cause| self.report(place(), cause));
    }

    /// Notes a problem that leaves the rest of the answer good.
    pub fn report(&mut self, place: impl Display, cause: impl Display) {
        let problem = format!("{place}: {cause}");
        self.rejected.push(foldhash::quality::FixedState::default().hash_one(&problem));
        self.examples.extend((self.keeps_all || self.examples.len() < EXAMPLES_KEPT).then_some(problem));
    }

    pub fn accepted(&self) -> u64 {
        self.by_kind.values().map(|(accepted, _)| accepted).sum()
    }

    pub fn unreadable(&self) -> u64 {
        self.by_kind.values().map(|(_, unreadable)| unreadable).sum()
    }

    /// Fails if there are records of some kind, and none of them can be read.
    pub fn check(&self) -> Result<(), SourceError> {
        let unreadable = self.by_kind.iter().find(|(_, (accepted, _))| *accepted == 0);
        unreadable.map_or(Ok(()), |(kind, _)| Err(self.refusal(kind)))
    }

    pub fn refusal(&self, kind: &str) -> SourceError {
        SourceError::unusable(
            format!("no record of {kind} can be read ({})", self.examples.first().map_or("", String::as_str)),
            "check that no wrapper changes the scheduler's output, or report it with the output of `capture`",
        )
    }
}

/// Counts the entries kept from a queue, to bound memory: a short record can expand to many entries.
#[derive(Debug, Default)]
pub struct QueueSize(usize);

impl QueueSize {
    const LIMIT: usize = 1_000_000;

    /// An entry is a job, a request or reason that is new, or a node or GPU that a job names.
    pub fn add(&mut self, entries: usize) {
        self.0 = self.0.saturating_add(entries);
    }

    /// Whether the limit is passed. Further records are then dropped, and the answer is refused when it ends.
    pub fn is_too_large(&self) -> bool {
        self.0 > Self::LIMIT
    }

    /// Fails if the queue is too large. That error replaces an endless answer's timeout, as more time would not help.
    pub fn check<T>(&self, answer: Result<T, SourceError>) -> Result<T, SourceError> {
        if !self.is_too_large() {
            return answer;
        }
        Err(SourceError::unusable(
            format!("the queue has more than the limit of {} jobs, nodes and GPUs", Self::LIMIT),
            "check what wrote the answer, as no real cluster comes near that",
        ))
    }
}
