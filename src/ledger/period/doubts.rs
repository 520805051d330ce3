//! How much of a period each doubt about its runs touches.

use std::sync::Arc;

use super::grouping::Grouping;
use super::interval::{Period, held, length, overlap, waited};
use crate::model::{Affects, Doubt, Gap, Run};

/// Doubts may name what users typed. Beyond this many, one counts with an earlier one that affects the same.
const MAX_DOUBTS: usize = 50;

/// A time without seconds may be this much later than it says.
const MINUTE: i64 = 60;

pub struct DoubtTotals {
    period: Period,
    grouping: Grouping,
    totals: Vec<DoubtTotal>,
}

pub struct DoubtTotal {
    pub doubt: Arc<Doubt>,
    runs: u64,
    /// The time of those runs within the period.
    seconds: u64,
    device_seconds: u64,
}

impl DoubtTotals {
    pub fn new(period: Period, grouping: Grouping) -> Self {
        Self { period, grouping, totals: Vec::new() }
    }

    pub fn add(&mut self, run: &Run) {
        for doubt in &run.doubts {
            if !self.is_touched(run, doubt.affects) {
                continue;
            }
            let find =
                |is_it: &dyn Fn(&Arc<Doubt>) -> bool| self.totals.iter().position(|own| is_it(&own.doubt));
            let alike = || find(&|own| self.totals.len() >= MAX_DOUBTS && own.affects == doubt.affects);
            let index = find(&|own| own == doubt).or_else(alike).unwrap_or_else(|| {
                self.totals.push(DoubtTotal {
                    doubt: Arc::clone(doubt),
                    runs: 0,
                    seconds: 0,
                    device_seconds: 0,
                });
                self.totals.len() - 1
            });
            let seconds = held(run).map_or(0, |held| length(&overlap(&held, &self.period)));
            let total = &mut self.totals[index];
            total.runs += 1;
            total.seconds = total.seconds.saturating_add(seconds);
            total.device_seconds = total.device_seconds.saturating_add(run.devices().saturating_mul(seconds));
        }
    }

    /// The doubts that touch `period`, which is the one given to `new` with its open ends settled.
    pub fn within(self, period: &Period) -> impl Iterator<Item = DoubtTotal> {
        self.totals.into_iter().filter(|total| match total.doubt.affects {
            Affects::GpuTimeAfter(time) | Affects::WaitAfter(time) => time.as_second() < period.end,
            _ => true,
        })
    }

    fn is_touched(&self, run: &Run, affects: Affects) -> bool {
        let period = &self.period;
        let meets = |part: &Period| period.contains(&part.start) || !overlap(part, period).is_empty();
        match (affects, held(run)) {
            (Affects::StartBefore(time), _) => {
                meets(&(run.eligible.or(run.submit).unwrap_or(time).as_second()..time.as_second() + 1))
            }
            (Affects::Waits, held) => {
                waited(run).is_some_and(|wait| meets(&wait))
                    || held.is_some_and(|held| period.contains(&held.start))
            }
            // `within` decides these, as the end of the period may still be open.
            (Affects::GpuTimeAfter(_) | Affects::WaitAfter(_), _) => true,
            // A run that has no time at all may belong to any period.
            (_, None) => run.end.is_none_or(|end| period.contains(&end.as_second())),
            (Affects::Split, Some(held)) => {
                let widest = held.start..held.end.saturating_add(MINUTE - 1);
                let row = overlap(period, &self.grouping.span(held.start));
                meets(&widest) && overlap(&widest, &row) != widest
            }
            (Affects::GpuTime | Affects::Types | Affects::Size | Affects::Nothing, Some(held)) => {
                meets(&held)
            }
        }
    }
}

impl DoubtTotal {
    /// The doubt's gap, with its hours.
    pub fn gap(&self) -> Gap {
        let hours =
            |seconds: u64| format!("{:.*}", if seconds < 36 { 4 } else { 2 }, seconds as f64 / 3600.0);
        let runs = if self.runs == 1 { "1 run".to_owned() } else { format!("{} runs", self.runs) };
        let amount = match (self.device_seconds, self.seconds) {
            (0, 0) => String::new(),
            (0, seconds) => format!(" of {} hours, with no GPU counted", hours(seconds)),
            (seconds, _) => format!(", with {} GPU-hours as counted", hours(seconds)),
        };
        let gap = self.doubt.gap.clone();
        Gap { effect: format!("{} This touches {runs}{amount}.", gap.effect), ..gap }
    }
}
