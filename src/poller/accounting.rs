//! Decides whether the accounting cursor may pass records that cannot be read.
//!
//! A run behind the saved cursor is never counted, not even by a later version that could read it. So the cursor
//! passes bad records only together with a good one, and a long stretch of them only when it is told to.

use std::collections::HashSet;

use super::counter_store::CounterStore;
use super::settings::Settings;
use crate::model::{Inventory, Run};
use crate::scheduler::{Batch, Cursor, RecordCounts};
use crate::source::SourceError;

/// This many bad records with no good one mean that the format is not understood.
const STRETCH: u64 = 20;

#[derive(Default)]
pub struct Accounting {
    /// The cursor that reading goes on from while the saved cursor waits, and the bad records between the two.
    ahead: Option<(Cursor, HashSet<u64>)>,
    /// Bad records already reported. Each poll reads Slurm's last minutes again, and any stretch of bad records.
    reported: HashSet<u64>,
    has_read_a_record: bool,
}

impl Accounting {
    pub fn cursor(&self, store: &CounterStore) -> Option<Cursor> {
        self.ahead.as_ref().map(|(cursor, _)| cursor).or(store.working.cursor.as_ref()).cloned()
    }

    /// Counts a batch unless its bad records block it, and returns whether there is more to catch up with. Leaves in
    /// `counts` only the rejects that are new. A run whose GPU time is a guess is counted, and is a reject too.
    pub fn enter(
        &mut self,
        store: &mut CounterStore,
        batch: Batch,
        counts: &mut RecordCounts,
        inventory: Option<&Inventory>,
        settings: &Settings,
    ) -> Result<bool, SourceError> {
        let rejected = counts.rejected.clone();
        counts.rejected.retain(|record| !self.reported.contains(record));
        self.reported.extend(&rejected);

        let mut bad = self.ahead.take().map(|(_, bad)| bad).unwrap_or_default();
        bad.extend(rejected.iter().filter(|_| counts.unreadable() > 0));
        let (unreadable, more) = (counts.unreadable().max(bad.len() as u64), batch.more);
        let waits = unreadable > 0 && counts.accepted() == 0;
        let is_stretch = unreadable >= STRETCH && (waits || store.working.is_blocked);
        // --accounting.skip-unreadable stops at the first good record, so that it skips no later stretch if left set.
        if settings.skip_unreadable && !self.has_read_a_record {
            if is_stretch {
                tracing::warn!("skipping {unreadable} accounting records that cannot be read");
            }
        } else if is_stretch || waits {
            store.working.is_blocked |= is_stretch;
            self.ahead = (!is_stretch).then_some((batch.cursor, bad));
            return if store.working.is_blocked { Err(refusal(counts)) } else { Ok(more) };
        }
        let guesses: Vec<_> = batch.runs.iter().filter_map(guess).collect();
        store.enter(batch, inventory, settings)?;
        guesses.into_iter().for_each(|(place, cause)| counts.report(place, cause));
        store.working.is_blocked = false;
        self.has_read_a_record |= counts.accepted() > 0;
        self.reported = rejected.into_iter().collect();
        Ok(more)
    }
}

/// The run's name and its doubt, if its GPU time is a guess or a lower bound.
fn guess(run: &Run) -> Option<(String, String)> {
    let doubt = run.doubt_of_time()?;
    Some((format!("job {}", run.full_id()), doubt.gap.to_string()))
}

fn refusal(counts: &RecordCounts) -> SourceError {
    let example = counts.examples.first().map_or("see the earlier log", String::as_str);
    SourceError::unusable(
        format!("none of {STRETCH} or more accounting records can be read ({example})"),
        "no run is lost meanwhile: fix the cause, or restart once with --accounting.skip-unreadable to leave them out",
    )
}
