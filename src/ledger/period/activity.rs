//! GPU time by what the samples prove of each run.

use std::collections::BTreeMap;

use super::grouping::Grouping;
use super::interval::{Period, held, length, overlap};
use crate::model::{Activity, Name, Run};

/// The device-seconds of each `Activity`. As in `sreport`, a MIG instance is one device, and a share is none.
pub type ActivityTimes = [u64; Activity::ALL.len()];

pub struct ActivityTable {
    period: Period,
    pub grouping: Grouping,
    pub rows: BTreeMap<Vec<Name>, ActivityTimes>,
    pub total: ActivityTimes,
}

impl ActivityTable {
    pub fn new(period: Period, grouping: Grouping) -> Self {
        Self { period, grouping, rows: BTreeMap::new(), total: ActivityTimes::default() }
    }

    pub fn add(&mut self, run: &Run) {
        let Some(held) = held(run) else { return };
        let activity = run.activity() as usize;
        for part in self.grouping.parts(overlap(&held, &self.period)) {
            for gpus in &run.gpus {
                let row =
                    self.rows.entry(self.grouping.names(run, Some(&gpus.kind), part.start)).or_default();
                for times in [row, &mut self.total] {
                    times[activity] =
                        times[activity].saturating_add(gpus.count.saturating_mul(length(&part)));
                }
            }
        }
    }
}
