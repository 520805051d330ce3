//! Why Slurm says that a job waits. The words are those of its `job_state_reason.c` and `node_scheduler.c`.

use crate::model::Reason;

/// Reasons that are sentences. The first and the last two appear even on a healthy cluster that is full. A sentence
/// must come before any shorter one that it contains.
const SENTENCES: [(&str, Reason); 5] = [
    ("ReqNodeNotAvail, May be reserved for other job", Reason::Resources),
    ("ReqNodeNotAvail, Reserved for maintenance", Reason::Reservation),
    ("ReqNodeNotAvail", Reason::Unavailable),
    ("Nodes required for job are DOWN, DRAINED or reserved", Reason::Resources),
    ("Nodes required for job are DOWN, DRAINED, REBOOTING or reserved", Reason::Resources),
];

/// The part of a reason that decides its class. It has no node names.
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
        // An array whose tasks differ has a list of reasons. The row is runnable if any task is.
        None => text.split(',').map(word).min().unwrap_or(Reason::Other),
    }
}

/// Whether the reason may hold in only one of a job's partitions, as Slurm may show only the last that it tried.
pub fn is_about_one_partition(text: &str, knows_time: bool) -> bool {
    matches!(text, "PartitionDown" | "PartitionInactive") || knows_time && text == "PartitionTimeLimit"
}

/// Whether the job will never start, however long it waits. With several partitions, a reason may hold in only one.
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

/// Whether the reason is a limit of a QOS or an association.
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
