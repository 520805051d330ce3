//! Why Slurm says that a job waits. The words are those of its `job_state_reason.c` and `node_scheduler.c`.

use crate::model::Reason;

/// Healthy full clusters print the first and the last two. A sentence comes before any that is part of it.
const SENTENCES: [(&str, Reason); 5] = [
    ("ReqNodeNotAvail, May be reserved for other job", Reason::Resources),
    ("ReqNodeNotAvail, Reserved for maintenance", Reason::Reservation),
    ("ReqNodeNotAvail", Reason::Unavailable),
    ("Nodes required for job are DOWN, DRAINED or reserved", Reason::Resources),
    ("Nodes required for job are DOWN, DRAINED, REBOOTING or reserved", Reason::Resources),
];

/// The part of a reason that settles its class, which names no node.
pub fn gist(text: &str) -> &str {
    match SENTENCES.iter().find(|(sentence, _)| text.contains(sentence)) {
        Some((sentence, _)) => sentence,
        None if text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b',') => text,
        // Such as `launch failed requeued held`.
        None if text.contains("held") => "JobHeldAdmin",
        None => "Other",
    }
}

pub fn classify(text: &str) -> Reason {
    let text = gist(text);
    match SENTENCES.iter().find(|(sentence, _)| text == *sentence) {
        Some(&(_, reason)) => reason,
        // The tasks of an array that differ give a list, and if any of them could run, the row could.
        None => text.split(',').map(word).min().unwrap_or(Reason::Other),
    }
}

/// Of a job with several partitions, Slurm may show only what is wrong with the last that it tried.
pub fn is_about_one_partition(text: &str, knows_time: bool) -> bool {
    matches!(text, "PartitionDown" | "PartitionInactive") || knows_time && text == "PartitionTimeLimit"
}

/// Waiting does not end it. Of a job with several partitions, the reason may be true of only one.
pub fn is_final(text: &str, has_several_partitions: bool) -> bool {
    let is_too_large = is_accounting_limit(text)
        && (text.starts_with("QOSMin")
            || ["PerJob", "PerJobLimit", "PerNode"].iter().any(|end| text.ends_with(end)));
    text == "DependencyNeverSatisfied"
        || !has_several_partitions && (is_too_large || matches!(text, "BadConstraints" | "PartitionConfig"))
}

/// Some task of the array waits for its throttle.
pub fn has_full_throttle(text: &str) -> bool {
    text.split(',').any(|word| word == "JobArrayTaskLimit")
}

/// A limit of a QOS or an association.
pub fn is_accounting_limit(word: &str) -> bool {
    ["Assoc", "QOS", "Max"].iter().any(|beginning| word.starts_with(beginning))
}

fn word(word: &str) -> Reason {
    match word {
        "Resources" | "NvidiaImexChannels" | "MpiPortsBusy" => Reason::Resources,
        // `None` is a job that the scheduler has not looked at yet, or that lies too deep in the queue.
        "Priority" | "None" | "SchedDefer" => Reason::Priority,
        "Dependency" | "DependencyNeverSatisfied" => Reason::Dependency,
        "JobHeldAdmin" | "JobHeldUser" | "JobHoldMaxRequeue" => Reason::Held,
        "BeginTime" => Reason::BeginTime,
        "Reservation" | "ReservationDeleted" | "ReservationInvalid" => Reason::Reservation,
        "NodeDown" | "PartitionDown" | "PartitionInactive" | "FrontEndDown" => Reason::Unavailable,
        "Licenses" | "JobArrayTaskLimit" | "AccountingPolicy" | "AccountNotAllowed"
        | "PartitionNodeLimit" | "PartitionTimeLimit" => Reason::Limit,
        _ if is_accounting_limit(word) => Reason::Limit,
        _ => Reason::Other,
    }
}
