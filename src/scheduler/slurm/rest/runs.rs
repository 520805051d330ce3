//! The accounting: what to ask of `/slurmdb/…/jobs`, and one of its records.

use serde::{Deserialize, Serialize};

use super::caller::Version;
use super::values::{Number, Text, job_state};
use crate::model::{Name, TaskIds};
use crate::scheduler::BadRecord;
use crate::scheduler::slurm::run::{RunRow, run_index};
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::slurm::transport::{RecordResult, Window};

/// Slurm refuses an earlier `uts`.
const EARLIEST_SECOND: i64 = 1_000_000;

const END_STATES: [&str; 11] = [
    "COMPLETED",
    "CANCELLED",
    "FAILED",
    "TIMEOUT",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
    "OUT_OF_MEMORY",
    "REQUEUED",
    "RESIZING",
];

/// From v0.0.40 on, `skip_steps` turns off these defaults. Without them, the earlier runs of a requeued job would be
/// missing, times would be cut to the window, and 23.11 would select by how a job was scheduled.
const DEFAULTS: &str = "&show_duplicates=true&disable_truncate_usage_time=true&scheduler_unset=true";

pub fn query(window: Window, version: Version) -> String {
    // Widen by a second: the state RUNNING selects runs that overlap the window, but not those that only touch it.
    let from = (window.from.as_second() - 1).max(EARLIEST_SECOND);
    let to = (window.to.as_second() + 1).max(from + 1);
    let each_state = || END_STATES.map(|state| format!("&state={state}")).concat();
    let states = match version {
        _ if window.overlapping => String::new(),
        // These versions select requeued and resized runs only as RUNNING (1). The other numbers are the end states.
        ..=39 => "&state=1%2C3%2C4%2C5%2C6%2C7%2C8%2C9%2C10%2C11".to_owned(),
        // Early releases of 23.11 use only the last state. With RUNNING last, no GPU time is lost.
        40 => each_state() + "&state=RUNNING",
        _ => each_state(),
    };
    let defaults = if version >= 40 { DEFAULTS } else { "" };
    format!("?start_time=uts{from}&end_time=uts{to}&skip_steps=true{defaults}{states}")
}

pub fn query_for(jobs: &[Name], with_steps: bool, version: Version) -> String {
    let defaults = if version >= 40 { DEFAULTS } else { "" };
    let skip_steps = if with_steps { "" } else { "&skip_steps=true" };
    format!("?step={}{skip_steps}{defaults}", jobs.join(if version >= 41 { "&step=" } else { "%2C" }))
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    job_id: u64,
    array: Array,
    pub user: Text,
    #[serde(default)]
    pub association: Association,
    pub account: Text,
    pub partition: Text,
    #[serde(default)]
    pub qos: Text,
    #[serde(default)]
    pub reservation: Reservation,
    state: State,
    time: Times,
    pub nodes: Text,
    tres: Resources,
}

#[derive(Serialize, Deserialize)]
struct Array {
    job_id: Number,
    task_id: Number,
    /// The tasks that have not started, as a mask such as `0x49249`.
    task: Text,
    #[serde(default)]
    limits: serde_json::Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Association {
    pub user: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reservation {
    pub name: Text,
}

#[derive(Serialize, Deserialize)]
struct State {
    current: Text,
    #[serde(default)]
    reason: Text,
}

#[derive(Serialize, Deserialize)]
struct Times {
    submission: Number,
    eligible: Number,
    start: Number,
    end: Number,
}

#[derive(Serialize, Deserialize)]
struct Resources {
    allocated: Vec<Resource>,
    requested: Vec<Resource>,
}

#[derive(Serialize, Deserialize)]
pub struct Resource {
    r#type: Text,
    name: Text,
    count: Number,
}

impl Run {
    /// Gives `take` the run, unless it came only because the query had to be wider than the window.
    pub fn give(&self, window: Window, take: &mut dyn FnMut(&RunRow<'_>) -> RecordResult) -> RecordResult {
        let (submit, end) = (self.time.submission.time(), self.time.end.time());
        let seconds = window.from.as_second()..=window.to.as_second();
        if !window.overlapping && !end.is_some_and(|end| seconds.contains(&end.as_second())) {
            return Ok(());
        }
        take(&RunRow {
            index: run_index(self.job_id, submit),
            id: &self.id(),
            // The server's host may not know the user.
            user: if self.user.is_empty() { &self.association.user } else { &self.user },
            account: &self.account,
            partition: &self.partition,
            qos: &self.qos,
            reservation: &self.reservation.name,
            state: job_state(&self.state.current),
            reason: &self.state.reason,
            submit,
            eligible: self.time.eligible.time(),
            start: self.time.start.time(),
            end,
            node_list: &self.nodes,
            allocated_tres: &tres(&self.tres.allocated)?,
            requested_tres: &tres(&self.tres.requested)?,
        })
    }

    fn id(&self) -> String {
        let Some(array) = self.array.job_id.positive() else { return self.job_id.to_string() };
        let throttle = self.array.limits["max"]["running"]["tasks"].as_u64().unwrap_or(0);
        match (given(&self.array.task).and_then(|mask| mask.strip_prefix("0x")), self.array.task_id.0) {
            (Some(mask), _) => format!("{array}_[{}%{throttle}]", tasks_in(mask)),
            (None, Some(task)) => format!("{array}_{task}"),
            (None, None) => self.job_id.to_string(),
        }
    }
}

/// Reads hexadecimal digits, whose lowest bit is task 0.
fn tasks_in(mask: &str) -> TaskIds {
    let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
    let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1 == 1));
    (0..).zip(bits).filter_map(|(task, is_set)| is_set.then_some(task)).collect()
}

/// As the commands print them: `cpu=1,gres/gpu=2`.
pub fn tres(resources: &[Resource]) -> Result<String, BadRecord> {
    let mut items = Vec::new();
    for Resource { r#type: kind, name, count } in resources {
        let Some(count) = count.0 else { continue };
        items.push(match (&**kind, &**name) {
            ("", _) => return Err(BadRecord::new("one of its TRES has no name, and may be its GPUs")),
            (kind, "") => format!("{kind}={count}"),
            (kind, name) => format!("{kind}/{name}={count}"),
        });
    }
    Ok(items.join(","))
}
