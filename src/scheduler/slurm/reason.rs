//! Why Slurm says that a job waits: the words of its `job_state_reason.c`, and the sentences that it puts in their place.

use crate::model::{Name, Reason, Resource};

const QOS_NOT_PERMITTED: &str = "Job's QOS not permitted to use this partition";
const QOS_NOT_KNOWN: &str = "Job's QOS not known";
const ACCOUNT_NOT_PERMITTED: &str = "Job's account not permitted to use this partition";
const ACCOUNT_NOT_KNOWN: &str = "Job's account not known";
const GROUP_NOT_PERMITTED: &str = "not in group permitted to use this partition";

/// The fixed part of each sentence. Those that quote a user come first, and each comes before any that it contains.
const SENTENCES: &[(&str, Reason)] = &[
    ("burst_buffer/", Reason::Other),
    ("is no longer valid, holding job", Reason::Held),
    // This sentence and the two on "Nodes required" appear even on a healthy cluster that is full.
    ("ReqNodeNotAvail, May be reserved for other job", Reason::Resources),
    ("ReqNodeNotAvail, Reserved for maintenance", Reason::Reservation),
    ("ReqNodeNotAvail", Reason::Unavailable),
    ("Nodes required for job are DOWN, DRAINED or reserved", Reason::Resources),
    ("Nodes required for job are DOWN, DRAINED, REBOOTING or reserved", Reason::Resources),
    // With a topology, 26.05 prints one of these in place of `Resources`.
    ("Required nodes lack available resources", Reason::Resources),
    ("Required nodes do not fit topology", Reason::Resources),
    ("No suitable topology unit found", Reason::Resources),
    ("Insufficient resources in topology unit", Reason::Resources),
    ("Weight-based selection could not satisfy request", Reason::Resources),
    ("Exceeded maximum node limit during topology allocation", Reason::Resources),
    ("No available nodes in topology", Reason::Resources),
    (QOS_NOT_PERMITTED, Reason::Limit),
    (QOS_NOT_KNOWN, Reason::Limit),
    (ACCOUNT_NOT_PERMITTED, Reason::Limit),
    (ACCOUNT_NOT_KNOWN, Reason::Limit),
    (GROUP_NOT_PERMITTED, Reason::Limit),
    ("Job is at or exceeds", Reason::Limit),
    ("requeued held", Reason::Held),
    ("job requeued in", Reason::Held),
    ("Reservation ", Reason::Reservation),
    ("Burst buffer", Reason::Other),
    ("burst buffer", Reason::Other),
    ("Memory resize to", Reason::Other),
    ("RaisedSignal", Reason::Other),
    ("Unable to load job", Reason::Other),
];

/// The part of a reason that decides its class. It has no names, and nothing that a user wrote.
pub fn gist(text: &str) -> &str {
    if text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b',') {
        return text;
    }
    SENTENCES
        .iter()
        .map(|&(sentence, _)| sentence)
        .find(|sentence| text.contains(sentence))
        .unwrap_or("Other")
}

/// An array whose tasks differ has a list of reasons.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let text = gist(text);
    text.splitn(if text.contains(' ') { 1 } else { usize::MAX }, ',').filter(|part| !part.is_empty())
}

/// The row of an array is runnable if any of its tasks is.
pub fn classify(text: &str) -> Reason {
    parts(text).filter_map(class).min().unwrap_or(Reason::Other)
}

/// A short name for a reason that no Slurm from 22.05 to 26.05 gives. It is `Other` for a sentence.
pub fn unknown(text: &str) -> Option<&str> {
    parts(text).find(|part| class(part).is_none()).map(|word| word.get(..48).unwrap_or(word))
}

/// Whether the partition bars the job's account, group or QOS.
pub fn is_not_allowed(text: &str) -> bool {
    bars_the_qos(text)
        || matches!(
            gist(text),
            "AccountNotAllowed" | ACCOUNT_NOT_PERMITTED | ACCOUNT_NOT_KNOWN | GROUP_NOT_PERMITTED
        )
}

pub fn bars_the_qos(text: &str) -> bool {
    matches!(gist(text), "QOSNotAllowed" | QOS_NOT_PERMITTED | QOS_NOT_KNOWN)
}

/// Whether a job with one partition and one QOS will never start, however long it waits.
pub fn is_final(text: &str) -> bool {
    let is_too_large = is_accounting_limit(text)
        && (text.starts_with("QOSMin")
            || ["PerJob", "PerJobLimit", "PerNode"].iter().any(|end| text.ends_with(end)));
    is_too_large
        || is_not_allowed(text)
        || matches!(text, "BadConstraints" | "PartitionConfig" | "MaxMemPerLimit")
}

/// Whether the reason is a setting of one partition that the ledger can judge.
pub fn is_about_one_partition(text: &str, knows_time: bool) -> bool {
    matches!(text, "PartitionDown" | "PartitionInactive" | "PartitionNodeLimit")
        || knows_time && text == "PartitionTimeLimit"
        || is_not_allowed(text)
}

/// Whether the reason may hold in only one partition, for a cause that the ledger may not see.
pub fn may_be_about_one_partition(text: &str) -> bool {
    matches!(gist(text), "BadConstraints" | "PartitionConfig" | "MaxMemPerLimit" | "ReqNodeNotAvail")
}

/// Some task of the array waits for its throttle.
pub fn has_full_throttle(text: &str) -> bool {
    text.split(',').any(|word| word == "JobArrayTaskLimit")
}

/// Whether the reason is a limit of a QOS or an association. Slurm has a word for each limit and each kind of TRES.
pub fn is_accounting_limit(word: &str) -> bool {
    ["AssocGrp", "AssocMax", "QOSGrp", "QOSMax", "QOSMin"].iter().any(|start| word.starts_with(start))
        || word.starts_with("Max") && (word.ends_with("PerAccount") || word.ends_with("PerUser"))
}

/// Whether the reason is one accounting limit that the ledger can judge, unlike those on past use.
pub fn is_about_present_use(word: &str) -> bool {
    let is_past =
        word.contains("Grp") && (word.contains("Wall") || word.contains("Minutes") && !word.contains("Run"));
    is_accounting_limit(word) && !word.contains(',') && !is_past
}

/// The reason of a job that a limit on past use holds back. `level` is `QOS` or `Assoc`.
pub fn of_past_use(level: &str, resource: &Resource) -> Name {
    let end = match resource {
        Resource::Jobs => "WallLimit",
        Resource::Cpus => "CPUMinutesLimit",
        Resource::MemoryMib if level == "QOS" => "MemoryMinutes",
        Resource::MemoryMib => "MemMinutes",
        Resource::Nodes => "NodeMinutes",
        Resource::Billing => "BillingMinutes",
        Resource::Other(name) if name.starts_with("license/") => "LicenseMinutes",
        Resource::Other(name) if name.starts_with("bb/") => "BBMinutes",
        _ => "GRESMinutes",
    };
    compact_str::format_compact!("{level}Grp{end}")
}

fn class(part: &str) -> Option<Reason> {
    Some(match part {
        "Resources" | "NvidiaImexChannels" | "MpiPortsBusy" => Reason::Resources,
        // `None` is a job that the scheduler has not looked at yet, or that lies too deep in the queue.
        "Priority" | "None" | "SchedDefer" => Reason::Priority,
        "Dependency" | "DependencyNeverSatisfied" => Reason::Dependency,
        "JobHeldAdmin" | "JobHeldUser" | "JobHoldMaxRequeue" => Reason::Held,
        "BeginTime" => Reason::BeginTime,
        "Reservation" | "ReservationDeleted" | "ReservationInvalid" => Reason::Reservation,
        "NodeDown" | "PartitionDown" | "PartitionInactive" | "FrontEndDown" => Reason::Unavailable,
        "Licenses" | "JobArrayTaskLimit" | "AccountingPolicy" | "AccountNotAllowed" => Reason::Limit,
        "PartitionNodeLimit" | "PartitionTimeLimit" | "MaxMemPerLimit" | "MaxPoweredUpNodes" => Reason::Limit,
        "AssociationJobLimit" | "AssociationResourceLimit" | "AssociationTimeLimit" => Reason::Limit,
        "QOSJobLimit" | "QOSResourceLimit" | "QOSTimeLimit" => Reason::Limit,
        "QOSNotAllowed" | "QOSUsageThreshold" => Reason::Limit,
        _ if is_accounting_limit(part) => Reason::Limit,
        "BadConstraints" | "Constraints" | "PartitionConfig" | "InvalidAccount" | "InvalidQOS" => {
            Reason::Other
        }
        "BurstBufferOperation" | "BurstBufferResources" | "BurstBufferStageIn" => Reason::Other,
        "BlockFreeAction" | "BlockMaxError" | "PowerNotAvail" | "PowerReserved" => Reason::Other,
        "Cleaning" | "FedJobLock" | "Prolog" => Reason::Other,
        // These words say how a job ended. One that is requeued may still have them.
        "DeadLine" | "InactiveLimit" | "JobLaunchFailure" | "NonZeroExitCode" => Reason::Other,
        "OutOfMemory" | "SystemFailure" | "TimeLimit" => Reason::Other,
        _ => SENTENCES.iter().find(|&&(sentence, _)| sentence == part)?.1,
    })
}
