//! What Slurm's scheduling cycles have made of the waiting jobs, and whether the cycles still run.

use jiff::{SignedDuration, Timestamp};

use super::config::SlurmConfig;
use super::job::JobRow;
use crate::model::Reason;

/// `squeue` prints an expected start that has passed as the present moment, by the controller's clock.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(5);
/// The cycles have stopped if they have tried no job for this long, and for three times `sched_interval`.
const LONGEST_PAUSE_SECONDS: i64 = 600;

pub struct Cycles {
    now: Timestamp,
    last_try: Option<Timestamp>,
}

impl Cycles {
    pub fn new(now: Timestamp) -> Self {
        Self { now, last_try: None }
    }

    /// Whether Slurm has put a waiting job off. Notes when it last tried the job.
    pub fn puts_off(&mut self, row: &JobRow<'_>, reason: Reason) -> bool {
        let is_put_off = row.start.is_some_and(|start| start.duration_since(self.now) > CLOCK_SLACK)
            // Any other reason comes from a try. Without its time, it may be long out of date.
            || !matches!(row.reason, "Priority" | "None" | "SchedDefer") && row.last_tried.is_some();
        if reason.is_runnable() && (is_put_off || row.last_tried > row.submit) {
            self.last_try = self.last_try.max(row.last_tried);
        }
        is_put_off
    }

    pub fn have_stopped(&self, config: &SlurmConfig) -> bool {
        let [main, backfill] = ["sched_interval=", "bf_interval="].map(|key| config.scheduler_parameter(key));
        let pause = LONGEST_PAUSE_SECONDS.max(main.unwrap_or(0).saturating_mul(3));
        (main, backfill) == (Some(-1), Some(-1))
            || self.last_try.is_some_and(|time| self.now.duration_since(time).as_secs() > pause)
    }
}
