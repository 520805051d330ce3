//! Removes duplicate runs from files that overlap and come in any order.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::model::{Name, Run};

#[derive(Default)]
pub struct DistinctRuns {
    /// One key for each run: [hash of its job, its start, hash of the fields that all formats have].
    /// A million runs take 20 MB.
    seen: BTreeSet<[u32; 3]>,
    /// Unfinished runs are kept until the last file is read, since any file may show a later state of them.
    unfinished: BTreeMap<(Name, Option<u32>), Run>,
    pub dropped: u64,
}

fn job_hash(run: &Run) -> u32 {
    FixedState::with_seed(0).hash_one((&run.job_id, run.task)) as u32
}

fn second(time: Option<jiff::Timestamp>) -> Option<u32> {
    time.map(|time| time.as_second() as u32)
}

impl DistinctRuns {
    /// Gives the run back if it is finished and new.
    pub fn add(&mut self, run: Run) -> Option<Run> {
        if run.outcome.is_none() {
            let key = (run.full_id(), second(run.start));
            let earlier = self.unfinished.remove(&key).inspect(|_| self.dropped += 1);
            self.unfinished
                .insert(key, earlier.filter(|earlier| earlier.seconds > run.seconds).unwrap_or(run));
            return None;
        }
        // Failures to start that have no times cannot be told apart.
        let Some(start) = second(run.start.or(run.end)) else { return Some(run) };
        let gpus = run.gpus.iter().map(|held| held.count).fold(0, u64::saturating_add);
        let rest =
            FixedState::with_seed(1).hash_one((&run.job_id, run.task, run.end, run.outcome, run.cpus, gpus))
                as u32;
        let is_new = self.seen.insert([job_hash(&run), start, rest]);
        self.dropped += u64::from(!is_new);
        is_new.then_some(run)
    }

    /// The runs of which no file shows a later state.
    pub fn unfinished(&mut self) -> Vec<Run> {
        let mut left = Vec::new();
        // Runs that had started come first, as they replace the rows from when they waited.
        for ((_, start), run) in std::mem::take(&mut self.unfinished).into_iter().rev() {
            let (job, waits_since) = (job_hash(&run), second(run.eligible.or(run.submit)).unwrap_or(0));
            let later = [job, start.unwrap_or(waits_since), 0]..=[job, start.unwrap_or(u32::MAX), u32::MAX];
            if self.seen.range(later).next().is_some() {
                self.dropped += 1;
            } else {
                self.seen.extend(start.map(|start| [job, start, 0]));
                left.push(run);
            }
        }
        left
    }
}
