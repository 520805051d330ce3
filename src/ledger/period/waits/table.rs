//! How long jobs waited, and how many devices were waited for.

use std::collections::BTreeMap;

use super::quantiles::Quantiles;
use crate::ledger::period::grouping::Grouping;
use crate::ledger::period::interval::{ALWAYS, Period, length, overlap, waited};
use crate::model::{GpuKind, Name, Run};

/// Devices times seconds, of whole GPUs, of MIG instances, and of those that may have been either.
pub type BySize = [u64; 3];

#[derive(Debug, Default)]
pub struct WaitRow {
    /// The waits of the runs that started in the row's time.
    pub waits: Quantiles,
    /// The device time of those runs, from start to end.
    pub held: BySize,
    /// The device time that any job waited for within the row's time.
    pub waited: BySize,
    /// The jobs that were waiting at the end of the row's time.
    pub still_waiting: u64,
    /// The row's month, week or day, not cut to the period.
    span: Option<Period>,
}

impl WaitRow {
    /// The length of the row's time, which is at least 1.
    pub fn seconds_within(&self, period: &Period) -> u64 {
        length(&overlap(period, self.span.as_ref().unwrap_or(&ALWAYS))).max(1)
    }
}

pub struct WaitTable {
    period: Period,
    pub grouping: Grouping,
    pub rows: BTreeMap<Vec<Name>, WaitRow>,
    pub total: WaitRow,
    /// Jobs that still wait, while the end of the period is open.
    undecided: Vec<(Run, Period)>,
}

/// What one run adds to each of its rows.
#[derive(Clone, Copy, Default)]
struct Entry {
    wait: Option<u64>,
    held: u64,
    waited: u64,
    still_waiting: u64,
}

impl WaitTable {
    /// Either end of `period` may stay open until `finish`.
    pub fn new(period: Period, grouping: Grouping) -> Self {
        Self { period, grouping, rows: BTreeMap::new(), total: WaitRow::default(), undecided: Vec::new() }
    }

    pub fn add(&mut self, run: &Run) {
        if !run.uses_gpus() {
            return;
        }
        if let Some(start) = run.start.map(|start| start.as_second()).filter(|at| self.period.contains(at)) {
            let entry = Entry { wait: run.wait_seconds(), held: run.seconds, ..Entry::default() };
            self.enter(run, start, entry, entry);
        }
        match waited(run) {
            Some(wait) if wait.end == ALWAYS.end && self.period.end == ALWAYS.end => {
                self.undecided.push((run.clone(), wait));
            }
            Some(wait) => self.add_wait(run, &wait),
            None => {}
        }
    }

    fn add_wait(&mut self, run: &Run, wait: &Period) {
        for part in Vec::from_iter(self.grouping.parts(overlap(wait, &self.period))) {
            let entry = |end: i64| Entry {
                waited: length(&part),
                still_waiting: if part.end == end.min(self.period.end) { run.tasks() } else { 0 },
                ..Entry::default()
            };
            self.enter(run, part.start, entry(self.grouping.span(part.start).end), entry(ALWAYS.end));
        }
    }

    pub fn finish(&mut self, period: &Period) {
        self.period.end = period.end;
        for (run, wait) in std::mem::take(&mut self.undecided) {
            self.add_wait(&run, &wait);
            // Its submission is the last thing that the files record.
            if wait.start >= period.end {
                let entry = Entry { still_waiting: run.tasks(), ..Entry::default() };
                self.enter(&run, period.end - 1, entry, entry);
            }
        }
    }

    /// A job with several types counts once in each of its rows, and once in the total.
    fn enter(&mut self, run: &Run, second: i64, entry: Entry, in_total: Entry) {
        // As in the live queue, a request that names no size is for whole GPUs.
        let any = GpuKind::whole(GpuKind::UNKNOWN);
        let (mut by_row, mut all) = (BTreeMap::<_, BySize>::new(), BySize::default());
        for gpus in &run.gpus {
            let kind = if run.start.is_none() && gpus.kind.has_unknown_size() { &any } else { &gpus.kind };
            let size = usize::from(kind.mig.is_some()) + usize::from(kind.has_unknown_size());
            for counts in [by_row.entry(self.grouping.names(run, Some(kind), second)).or_default(), &mut all]
            {
                counts[size] = counts[size].saturating_add(gpus.count);
            }
        }
        if by_row.is_empty() {
            by_row.insert(self.grouping.names(run, None, second), all);
        }
        for (names, counts) in by_row {
            let row = self.rows.entry(names).or_default();
            row.span.get_or_insert_with(|| self.grouping.span(second));
            entry.add_to(row, counts);
        }
        in_total.add_to(&mut self.total, all);
    }
}

impl Entry {
    fn add_to(self, row: &mut WaitRow, counts: BySize) {
        self.wait.into_iter().for_each(|wait| row.waits.add(wait));
        row.still_waiting = row.still_waiting.saturating_add(self.still_waiting);
        for (sums, seconds) in [(&mut row.held, self.held), (&mut row.waited, self.waited)] {
            for (sum, count) in sums.iter_mut().zip(counts) {
                *sum = sum.saturating_add(count.saturating_mul(seconds));
            }
        }
    }
}
