//! Tells the repeated records of logs that overlap.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::model::Run;

/// A hash of each run, from the fields that all formats have. A million runs take 15 MB.
#[derive(Default)]
pub struct DistinctRuns {
    seen: BTreeSet<u64>,
    last_is_new: bool,
}

impl DistinctRuns {
    /// The later parts of a run follow its first, and are new if that is.
    pub fn is_new(&mut self, run: &Run) -> bool {
        let fields = (&run.job_id, run.task, &run.user, run.start, run.end, run.outcome, run.cpus, &run.gpus);
        if !run.is_later_part {
            // Failures to start that have no times cannot be told apart.
            self.last_is_new =
                run.start.or(run.end).is_none() || self.seen.insert(FixedState::default().hash_one(fields));
        }
        self.last_is_new
    }
}
