//! What merging needs to know of a row, small enough to keep a million.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use crate::model::Outcome;
use crate::scheduler::slurm::run::second;
use crate::scheduler::slurm::text::dump::row::Row;

const NO_TASK: u32 = u32::MAX;
const HOUR: u32 = 3600;

/// A row, or the rows of one run. Times are seconds since the epoch. A time or a hash is 0 if it is not known.
#[derive(Debug, Clone, Copy)]
pub struct Record {
    /// The number of the row that shows the run's latest state, counted through all files.
    pub row: u32,
    pub section: u16,
    pub job: u32,
    task: u32,
    /// The eligible time, unless `has_submit`.
    pub submit: u32,
    pub start: u32,
    /// For a run that is not over, the last moment at which it is known not to be.
    pub end: u32,
    pub cluster: u8,
    pub user: u16,
    pub nodes: u8,
    /// A hash of what the run holds, which a resize changes.
    pub size: u8,
    pub outcome: Option<Outcome>,
    pub flags: Flags,
    /// `start` is the first of its file, so it may be where `sacct -T` cut the run.
    pub start_cut: Cut,
    /// The same for `end`, which is the last.
    pub end_cut: Cut,
}

const _: () = assert!(size_of::<Record>() == 36);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    No,
    Possible,
    Likely,
}

bitflags::bitflags! {
    #[derive(Debug, Clone, Copy, PartialEq)]
    pub struct Flags: u16 {
        const HAS_SUBMIT = 1;
        /// The file has only `JobIDRaw`, in which a task of an array looks like a job.
        const RAW_ID = 1 << 1;
        const LACKS_SECONDS = 1 << 2;
        const HAS_DOUBTS = 1 << 3;
        /// The columns that only a job has are empty, as when a spreadsheet has saved the step `9.0` as `9`.
        const LIKE_STEP = 1 << 4;
        const SUSPENDED = 1 << 5;
        /// The run waited for a minute or more.
        const WAITED = 1 << 6;
        const CONTINUATION = 1 << 7;
        /// Other rows have changed the id or the times.
        const CHANGED = 1 << 8;
        const MERGED_AWAY = 1 << 9;
        /// Another row may be the same run.
        const MAY_BE_REPEATED = 1 << 10;
        /// A raw id that waits seems to stand for several tasks.
        const LIKELY_ARRAY = 1 << 11;
        /// A task and its raw id have been found to be this run.
        const MATCHED = 1 << 12;
        /// `task` is that of a heterogeneous job, as in `22+1`.
        const COMPONENT = 1 << 13;
        /// The run goes on, but for how long is not recorded: see `RunRow::without_false_end`.
        const FALSE_END = 1 << 14;
    }
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Whether two hashes or cluster numbers are equal, as far as both are known.
pub fn agree<T: Default + PartialEq>(a: T, b: T) -> bool {
    a == b || a == T::default() || b == T::default()
}

impl Record {
    pub fn new(row: &Row, number: u32, section: u16, cluster: u8) -> Self {
        let run = &row.run;
        let start = second(run.start.filter(|_| !row.starts_after_window));
        let outcome = run.outcome.filter(|_| !row.starts_after_window);
        let reach = || if start > 0 { start.saturating_add(run.seconds as u32) } else { 0 };
        let (job, task) =
            row.component.as_ref().map_or((&run.job_id, run.task), |(job, offset)| (job, Some(*offset)));
        let mut flags = row.flags;
        flags.set(Flags::COMPONENT, row.component.is_some());
        flags.set(Flags::HAS_SUBMIT, run.submit.is_some());
        flags.set(Flags::HAS_DOUBTS, !run.doubts.is_empty());
        flags.set(Flags::WAITED, run.wait_seconds() >= Some(60));
        flags.set(Flags::CONTINUATION, run.continuation);
        let shares = run.shares.iter().map(|shares| shares.count).fold(0, u64::saturating_add);
        Self {
            row: number,
            section,
            job: job.parse::<u64>().unwrap_or(0) as u32,
            task: task.map_or(NO_TASK, |task| task as u32),
            submit: second(run.submit.or(run.eligible)),
            start,
            end: run.end.or(row.window_end).map_or_else(reach, |end| second(Some(end))),
            cluster,
            user: if run.user.is_empty() { 0 } else { (hash(&run.user) as u16).max(1) },
            nodes: if run.hosts.is_empty() { 0 } else { (hash(&run.hosts) as u8).max(1) },
            size: hash((run.cpus, run.devices(), shares)) as u8,
            outcome,
            flags,
            start_cut: Cut::No,
            end_cut: Cut::No,
        }
    }

    pub fn is(&self, flag: Flags) -> bool {
        self.flags.contains(flag)
    }

    pub fn task(&self) -> Option<u32> {
        Some(self.task).filter(|&task| task != NO_TASK)
    }

    pub fn id(&self) -> (u32, u32) {
        (self.job, self.task)
    }

    pub fn is_waiting(&self) -> bool {
        self.start == 0 && self.outcome.is_none()
    }

    /// Whether the run may have gone on after `end`.
    pub fn is_open_ended(&self) -> bool {
        self.outcome.is_none() || self.end_cut > Cut::No
    }

    /// Sorts the rows of a job so that those of one run are together.
    pub fn time(&self) -> u32 {
        [self.start, self.submit, self.end].into_iter().find(|&time| time > 0).unwrap_or(0)
    }

    /// How far apart two rows may put the same moment.
    fn tolerance(&self, other: &Self) -> u32 {
        if self.is(Flags::LACKS_SECONDS) || other.is(Flags::LACKS_SECONDS) { 59 } else { 0 }
    }

    pub fn is_same_time(&self, other: &Self, time: fn(&Self) -> u32) -> bool {
        time(self).abs_diff(time(other)) <= self.tolerance(other)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        self.start > 0 && other.start > 0 && start.saturating_add(self.tolerance(other)) < end
    }

    /// Whether the ends are the same, or the run may have gone on after the earlier.
    pub fn ends_fit(&self, other: &Self) -> bool {
        self.is_same_time(other, |record| record.end)
            || if self.end < other.end { self } else { other }.is_open_ended()
    }

    pub fn has_same_owner(&self, other: &Self) -> bool {
        agree(self.cluster, other.cluster) && agree(self.user, other.user)
    }

    /// `None` unless both rows have the column.
    pub fn has_same_submit(&self, other: &Self) -> Option<bool> {
        (self.is(Flags::HAS_SUBMIT) && other.is(Flags::HAS_SUBMIT))
            .then(|| self.is_same_time(other, |record| record.submit))
    }

    /// Whether two rows of one job show the same run.
    pub fn is_same_run(&self, other: &Self) -> bool {
        let same_submit = self.has_same_submit(other);
        if !self.has_same_owner(other) || same_submit == Some(false) {
            return false;
        }
        let (first, last) = if self.time() <= other.time() { (self, other) } else { (other, self) };
        let outcomes_agree = first.outcome.zip(last.outcome).is_none_or(|(a, b)| a == b);
        match (first.start > 0, last.start > 0) {
            _ if first.is_waiting() => true,
            _ if last.is_waiting() => same_submit.is_some() || first.time() == last.time(),
            (false, false) => same_submit.unwrap_or(first.submit == last.submit) && self.ends_fit(other),
            (true, true) if first.is(Flags::FALSE_END) || last.is(Flags::FALSE_END) => same_submit.is_some(),
            // One window has a run once, so without Submit only a copy of its row is sure to be the same run.
            (true, true) if same_submit.is_none() && first.section == last.section => {
                let is_copy = first.end == last.end || first.outcome.and(last.outcome).is_none();
                is_copy && (first.start, first.size) == (last.start, last.size)
            }
            (true, true) if first.size == last.size => {
                let are_cut =
                    first.is_open_ended() && last.start_cut > Cut::No && first.section != last.section;
                let touch = last.start <= first.end;
                first.overlaps(last)
                    || outcomes_agree
                        && (first.is_same_time(last, |record| record.start)
                            || same_submit.map_or(touch && are_cut, |_| touch || are_cut))
            }
            _ => false,
        }
    }

    /// Whether this row shows a later state of the run than `other` does, or the same state better.
    fn is_later_than(&self, other: &Self) -> bool {
        let rank = |own: &Self, other: &Self| {
            // A recorded end outranks a running row, which may be a runaway, unless `sacct -T` may have cut it.
            let outlasts =
                own.start > 0 && own.end > other.end && other.is_open_ended() && !own.is(Flags::SUSPENDED);
            let is_clean = !own.flags.intersects(Flags::HAS_DOUBTS | Flags::LACKS_SECONDS);
            let end = if own.is_same_time(other, |record| record.end) { 0 } else { own.end };
            (
                own.start > 0,
                own.outcome.is_some() || outlasts,
                end,
                own.outcome.is_some(),
                is_clean,
                !own.is(Flags::RAW_ID),
            )
        };
        rank(self, other) > rank(other, self)
    }

    /// The whole of a run of which each record shows a part.
    pub fn merged(&self, other: &Self) -> Self {
        let (mut run, earlier) = if other.is_later_than(self) { (*other, self) } else { (*self, other) };
        let before = (run.id(), run.start);
        // A row with no end cannot tell the two meanings of the hour that is repeated in autumn.
        let is_other_meaning = run.start_cut == Cut::No && earlier.start.saturating_add(HOUR) == run.start;
        if earlier.is_waiting() && earlier.end >= run.start {
            run.start_cut = Cut::No;
        } else if run.is_same_time(earlier, |record| record.start) {
            run.start_cut = run.start_cut.min(earlier.start_cut);
        } else if (1..run.start).contains(&earlier.start) && !is_other_meaning {
            (run.start, run.start_cut) = (earlier.start, earlier.start_cut);
            run.flags.set(Flags::CONTINUATION, earlier.is(Flags::CONTINUATION));
        }
        if run.is_same_time(earlier, |record| record.end) && earlier.outcome.is_some() {
            run.end_cut = run.end_cut.min(earlier.end_cut);
        }
        if !earlier.is(Flags::RAW_ID) && run.is(Flags::RAW_ID) {
            (run.job, run.task) = earlier.id();
            run.flags.remove(Flags::RAW_ID);
        }
        if earlier.is(Flags::HAS_SUBMIT) && !run.is(Flags::HAS_SUBMIT) {
            run.submit = earlier.submit;
        }
        (run.cluster, run.user) = (run.cluster.max(earlier.cluster), run.user.max(earlier.user));
        run.flags |= earlier.flags & (Flags::HAS_SUBMIT | Flags::MAY_BE_REPEATED | Flags::COMPONENT);
        if (run.id(), run.start) != before {
            run.flags |= Flags::CHANGED;
        }
        run
    }
}
