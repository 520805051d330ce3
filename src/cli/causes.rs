//! The words that `why` and `free` share for what keeps a job from starting.

use super::table;
use super::units::show_duration;
use crate::ledger::{Refusal, WaitCause};
use crate::model::Cause;

const NAMES_SHOWN: usize = 4;

pub fn refusal_sentence(partition: &str, refusal: Refusal) -> String {
    let rule = match refusal {
        Refusal::Down => "is down".to_owned(),
        Refusal::Barred => "is closed to that account or QOS".to_owned(),
        Refusal::TooFewNodes(least) => format!("takes only jobs on {least} nodes or more"),
        Refusal::Seconds(most) => format!("allows a job {}", show_duration(most)),
        Refusal::Nodes(most) => format!("allows a job {}", counted(most, "node")),
    };
    format!("Partition {partition} {rule}.")
}

/// `6 nodes: 2 with too little memory, 4 with no idle GPU`. Equal causes must be next to each other.
pub fn count_nodes(nodes: &[WaitCause]) -> Option<String> {
    let groups = nodes.chunk_by(|a, b| a == b).map(|group| {
        let what = match group[0] {
            WaitCause::Limit => "barred by a limit",
            WaitCause::Impossible => "too small",
            WaitCause::Gpus => "with no idle GPU",
            WaitCause::Fit(Cause::Exclusive) => "that it cannot share",
            WaitCause::Fit(Cause::Cpus) => "with too few CPUs left",
            WaitCause::Fit(Cause::Memory) => "with too little memory left",
            WaitCause::Fit(Cause::Fragmented) => "with too few idle GPUs",
            WaitCause::Fit(Cause::Time) => "reserved too soon",
            WaitCause::Fit(Cause::Backfill) => "planned for another job",
            WaitCause::Fit(Cause::Fits) => "with room",
            WaitCause::Fit(Cause::Unknown) => "that may have room",
            _ => "out of service or reserved",
        };
        format!("{} {what}", group.len())
    });
    let total = counted(nodes.len() as u64, "node");
    (!nodes.is_empty()).then(|| format!("{total}: {}", table::phrases(groups)))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn some_of(all: impl ExactSizeIterator<Item = impl ToString>) -> String {
    let more =
        all.len().checked_sub(NAMES_SHOWN).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    table::phrases(all.take(NAMES_SHOWN).map(|one| one.to_string()).chain(more))
}
