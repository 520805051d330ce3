//! Tells the repeated records of logs that overlap. Each record of a log is a whole run.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::model::Run;

/// A hash of each run, from the fields that all formats have. A million runs take 15 MB.
#[derive(Default)]
pub struct DistinctRuns(BTreeSet<u64>);

impl DistinctRuns {
    pub fn is_new(&mut self, run: &Run) -> bool {
        let fields = (&run.job_id, run.task, &run.user, run.start, run.end, run.outcome, run.cpus, &run.gpus);
        // Failures to start that have no times cannot be told apart.
        run.start.or(run.end).is_none() || self.0.insert(FixedState::default().hash_one(fields))
    }
}
