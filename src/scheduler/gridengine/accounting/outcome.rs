//! How a run ended, from `failed`, the exit status and who deleted it.

use super::category;
use super::record::{Record, given};
use crate::model::Outcome;
use crate::scheduler::gridengine::values;

const KILLED: i64 = 128 + 9;

/// The codes are those of sge_status(5). 44, 46 and 47 are Univa's, for `h_rt`, `h_vmem` and `h_rss`.
pub fn outcome(record: &Record<'_>, seconds: u64) -> Outcome {
    let limit = |wanted: &str| {
        let (.., value) = category::requests(&record.category).find(|(_, name, _)| *name == wanted)?;
        values::amount(value).filter(|limit| *limit > 0.0)
    };
    let is_over_time = || limit("h_rt").is_some_and(|limit| seconds as f64 >= limit);
    let is_over_memory =
        || limit("h_vmem").is_some_and(|limit| record.usage.eusage.maxvmem >= limit * record.slots as f64);
    let deleted_by = given(&record.deleted_by);
    let by_limit = record.failed == 37 || deleted_by.is_some_and(|who| who.starts_with("execd@"));
    match record.failed {
        0 if record.exit_status == 0 => Outcome::Completed,
        24 | 25 => Outcome::Requeued,
        44 => Outcome::Timeout,
        46 | 47 => Outcome::OutOfMemory,
        _ if deleted_by.is_some() && !by_limit => Outcome::Cancelled,
        37 | 100 if is_over_time() => Outcome::Timeout,
        37 | 100 if is_over_memory() => Outcome::OutOfMemory,
        // The job hit a limit that its queue sets, or a limit on CPU time.
        _ if by_limit && limit("h_rt").is_none() && limit("h_vmem").is_none() => Outcome::Timeout,
        _ if by_limit => Outcome::Other,
        18..=22 => Outcome::NodeFailure,
        // Son of Grid Engine records `qdel` only as the signal that it sends.
        100 if record.exit_status == KILLED => Outcome::Cancelled,
        _ => Outcome::Failed,
    }
}
