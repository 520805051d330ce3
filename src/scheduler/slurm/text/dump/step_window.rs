//! Which runs of a saved file may lack steps. `sacct` lists only the steps that meet its window, and a file does not
//! name that window.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::{Affects, Run, Samples};
use crate::scheduler::slurm::steps::{StepRow, Steps};

/// With this many steps, the first end and the last start lie close to the window's borders. With fewer, a border is
/// taken to be a midnight, or no run of a short file could be judged.
const MANY_STEPS: u64 = 1000;

/// What the steps under one header show of their window.
#[derive(Default)]
pub struct StepWindow {
    /// The window began no later.
    first_end: Option<Timestamp>,
    /// The window ended no earlier.
    last_start: Option<Timestamp>,
    steps: u64,
    has_usage: bool,
}

impl StepWindow {
    pub fn add(&mut self, step: &StepRow) {
        self.first_end = self.first_end.into_iter().chain(step.end).min();
        self.last_start = self.last_start.max(step.start);
        self.steps += 1;
        self.has_usage |= !step.usage.is_empty();
    }

    /// Gives a run its samples, and a doubt if the file is the reason that it is not measured.
    pub fn sample(&self, run: &mut Run, job_key: u64, steps: &Steps, zone: &TimeZone) {
        let Some((start, end)) = run.start.zip(run.end) else {
            run.samples = steps.samples(job_key, run, false);
            return;
        };
        let last_second = Timestamp::from_second(end.as_second() - 1).unwrap_or(end);
        let may_have_border = |from: Timestamp, to: Timestamp| {
            from < to
                && (self.steps >= MANY_STEPS || zone.to_datetime(from).date() != zone.to_datetime(to).date())
        };
        let may_be_cut =
            may_have_border(start, self.first_end.map_or(last_second, |first| first.min(last_second)))
                || may_have_border(self.last_start.map_or(start, |last| last.max(start)), last_second);
        run.samples = steps.samples(job_key, run, true);
        steps.check_nodes(run);
        if !self.has_usage {
            let remedy = "Save the file without -X, and with the column TRESUsageInTot.";
            run.doubt(
                Affects::Nothing,
                "steps",
                "A file has no steps with their usage, so its runs are not measured.",
                remedy,
            );
        } else if may_be_cut && run.samples.look_unused() && run.samples.nodes_measure {
            let effect = "Some runs may reach beyond the window of their file, and so lack steps. They are not measured.";
            run.doubt(Affects::Nothing, "steps", effect, "Save a wider window, or ask Slurm itself.");
        }
        if may_be_cut {
            run.samples = Samples { is_complete: false, peak_memory_mib: None, ..run.samples };
        }
    }
}
