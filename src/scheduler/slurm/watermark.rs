//! Which finished runs are new.
//!
//! Records reach the database late and out of order, and `sacct` does not say when some are missing. So each reading
//! begins at a time, the watermark, that advances only past moments at which the controller had nothing left to send.
//! Counted runs that ended after the watermark are remembered by their index.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::suspended::SuspendedRuns;
use super::transport::{Backlog, Window};
use crate::source::SourceError;

/// How long the controller may take to queue a record, and slurmdbd to commit one, as with `CommitDelay`.
const MARGIN: SignedDuration = SignedDuration::from_secs(90);

/// The longest period that one reading covers. It shrinks as far as `SHORTEST_SPAN` when slurmdbd is too slow.
pub const LONGEST_SPAN: SignedDuration = SignedDuration::from_hours(6);
pub const SHORTEST_SPAN: SignedDuration = SignedDuration::from_mins(10);

/// This is saved in the state file, so every later version has to read it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// Every run that ended earlier is counted, or was before the first start.
    from: Timestamp,
    /// The database has every run that ended earlier.
    settled: Timestamp,
    /// A time at which the controller had nothing left to send. What it had just sent may not be committed yet.
    drained: Option<Timestamp>,
    /// The controller's clock when it was last read.
    clock: Option<Timestamp>,
    /// The ends of the counted runs that `from` has not passed, by index.
    counted: BTreeMap<u64, Timestamp>,
    #[serde(default, skip_serializing_if = "SuspendedRuns::is_empty")]
    suspended: SuspendedRuns,
}

/// One reading, from a watermark to the next.
pub struct Reading {
    mark: Watermark,
    pub window: Window,
    /// Runs that ended before this are already counted. It is later than `window.from` if the clock has stepped back.
    counted_before: Timestamp,
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}

impl Watermark {
    pub fn starting(from: Timestamp) -> Self {
        let from = Timestamp::from_second(from.as_second().max(0)).unwrap_or(from);
        Self {
            from,
            settled: Timestamp::UNIX_EPOCH,
            drained: None,
            clock: None,
            counted: BTreeMap::new(),
            suspended: SuspendedRuns::default(),
        }
    }

    /// Whether the next `span` is already settled, so that reading it needs no backlog from the controller.
    pub fn is_behind(&self, span: SignedDuration) -> bool {
        later(self.from, span) < self.settled
    }

    /// Begins the next reading. `backlog` must have been read before the runs are.
    pub fn read_on(mut self, backlog: Option<Backlog>, span: SignedDuration) -> Result<Reading, SourceError> {
        let counted_before = self.from;
        if let Some(Backlog { clock, records }) = backlog {
            if self.clock.is_some_and(|earlier| clock < earlier) {
                self.from = self.from.min(clock);
                self.settled = self.settled.min(later(clock, -MARGIN));
                self.drained = None;
            }
            self.drained = self.drained.or((records == 0).then_some(clock));
            // A first start does not wait, or a single poll could not read the past.
            let is_first = self.clock.replace(clock).is_none();
            if let Some(drained) =
                self.drained.take_if(|drained| is_first || later(*drained, MARGIN) <= clock)
            {
                self.settled = later(drained, -MARGIN);
                self.drained = (records == 0).then_some(clock);
            }
            if self.drained.is_none() && self.settled <= self.from && later(self.from, span) < clock {
                return Err(SourceError::unusable(
                    format!("slurmctld has {records} records that slurmdbd has not taken yet"),
                    "check slurmdbd and its database; the runs are counted once `sdiag` shows an empty DBD agent queue",
                ));
            }
        }
        let window = Window { from: self.from, to: later(counted_before, span), overlapping: false };
        Ok(Reading { mark: self, window, counted_before })
    }
}

impl Reading {
    pub fn covers(&self, end: Timestamp) -> bool {
        end >= self.window.from && end <= self.window.to
    }

    pub fn counted_until(&self, index: u64) -> Option<Timestamp> {
        self.mark.counted.get(&index).copied()
    }

    /// Marks the run as counted, and says whether it has yet to be added to the totals.
    pub fn remember(&mut self, index: u64, end: Timestamp) -> bool {
        self.mark.counted.insert(index, end);
        end >= self.counted_before
    }

    pub fn suspended(&mut self) -> &mut SuspendedRuns {
        &mut self.mark.suspended
    }

    /// The time up to which every finished run is counted after this reading.
    pub fn reach(&self) -> Timestamp {
        self.mark.settled.min(self.window.to).max(self.window.from)
    }

    pub fn will_read_again(&self, end: Timestamp) -> bool {
        end >= self.reach()
    }

    /// How far `finish` would move the watermark.
    pub fn progress(&self) -> SignedDuration {
        self.reach().duration_since(self.window.from)
    }

    /// Leaves the watermark where it was.
    pub fn stay(self) -> Watermark {
        self.mark
    }

    pub fn finish(mut self) -> Watermark {
        let from = self.reach();
        self.mark.from = from;
        self.mark.counted.retain(|_, end| *end >= from);
        self.mark
    }

    pub fn has_more(&self) -> bool {
        self.window.to < self.mark.settled
    }
}
