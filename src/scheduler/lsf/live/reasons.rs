//! Sorts the free text of a waiting job's reason into classes. A site can reword that text in `lsb.reasons`.

use crate::model::Reason;

/// Phrases in lower case. The first that occurs in a reason decides its class.
const PHRASES: &[(&str, Reason)] = &[
    ("while pending", Reason::Held),
    ("dependency", Reason::Dependency),
    ("start time", Reason::BeginTime),
    ("advance reservation", Reason::Reservation),
    ("advanced reservation", Reason::Reservation),
    ("reservation is", Reason::Reservation),
    ("per-user", Reason::Limit),
    ("user has", Reason::Limit),
    ("user's", Reason::Limit),
    ("user group", Reason::Limit),
    ("queue has", Reason::Limit),
    ("queue's per-", Reason::Limit),
    // A full host gives this reason, so it is not classed as a limit.
    ("job slot limit reached", Reason::Resources),
    ("limit", Reason::Limit),
    ("exceeds quota", Reason::Limit),
    ("ngpus", Reason::Resources),
    ("not enough job slot", Reason::Resources),
    ("not enough slots", Reason::Resources),
    ("not enough hosts", Reason::Resources),
    ("not enough processor", Reason::Resources),
    ("not enough resource", Reason::Resources),
    ("reserving resource", Reason::Resources),
    ("resource reservation", Reason::Resources),
    ("exclusive job", Reason::Resources),
    ("exclusive execution", Reason::Resources),
    ("load threshold", Reason::Resources),
    ("beyond threshold", Reason::Resources),
    ("affinity", Reason::Resources),
    ("enough gpu", Reason::Resources),
    ("gpu requirement", Reason::Resources),
    ("waiting for scheduling", Reason::Priority),
    ("waiting for rescheduling", Reason::Priority),
    ("waiting for re-scheduling", Reason::Priority),
    ("priority job", Reason::Priority),
    ("preempt", Reason::Priority),
    ("guarantee", Reason::Priority),
    ("reserved for", Reason::Priority),
    ("just started a job", Reason::Priority),
    ("postponed", Reason::BeginTime),
    ("inactivated", Reason::Unavailable),
    ("window", Reason::Unavailable),
    ("closed by", Reason::Unavailable),
    ("locked", Reason::Unavailable),
    ("unavailable", Reason::Unavailable),
    ("unreachable", Reason::Unavailable),
    ("unable to reach", Reason::Unavailable),
    ("not usable to the queue", Reason::Other),
    ("not specified in job submission", Reason::Other),
    ("resource requirement", Reason::Resources),
    ("spanning", Reason::Resources),
    ("requeue", Reason::Priority),
    // These rule out some hosts, or say that a start has failed.
    ("no suitable host", Reason::Other),
    ("not the same type", Reason::Other),
    ("not used by the queue", Reason::Other),
    ("not eligible", Reason::Other),
    ("bad host name", Reason::Other),
    ("no such user", Reason::Other),
    ("no permission", Reason::Other),
    ("submitted by root", Reason::Other),
    ("termination deadline", Reason::Other),
    ("unable to", Reason::Other),
    ("failed in", Reason::Other),
    ("failed to", Reason::Other),
    ("pre-exec", Reason::Other),
    ("checkpoint directory", Reason::Other),
    ("rejected by eeventd", Reason::Other),
    ("zombie job", Reason::Other),
    ("not ready for scheduling", Reason::Other),
];

/// Reads `Closed by LSF administrator: 2 hosts;Not enough job slot(s): 40 hosts;`.
///
/// A job has a reason for each group of hosts. A reason about the job itself outranks those. Otherwise the job is
/// runnable if some hosts lack only room, and every reason is known. Also says whether every reason is known.
pub fn classify(text: &str) -> (Reason, bool) {
    /// Classes, strongest first. `true` marks a reason that rules out only some hosts, and so ranks lower.
    const RANKING: [(Reason, bool); 10] = [
        (Reason::Held, false),
        (Reason::Dependency, false),
        (Reason::BeginTime, false),
        (Reason::Limit, false),
        (Reason::Resources, false),
        (Reason::Priority, false),
        (Reason::Limit, true),
        (Reason::Reservation, false),
        (Reason::Unavailable, false),
        (Reason::Resources, true),
    ];
    // The scheduler has not come to the job yet.
    if text.trim().is_empty() {
        return (Reason::Priority, true);
    }
    let text = text.to_ascii_lowercase();
    let class = |part: &str| {
        let &(phrase, class) = PHRASES.iter().find(|(phrase, _)| part.contains(phrase))?;
        let words = part.split(':').next().unwrap_or_default();
        let is_of_a_host = class == Reason::Limit && (words.contains("host") || words.contains("processor"));
        // Hosts that fail the job's `select[]` give "resource requirement".
        Some((class, is_of_a_host || phrase == "resource requirement"))
    };
    let classes: Vec<_> = text.split(';').filter(|part| !part.trim().is_empty()).map(class).collect();
    let is_known = !classes.contains(&None);
    let strongest = RANKING.into_iter().find(|&class| classes.contains(&Some(class))).map(|(class, _)| class);
    (strongest.filter(|class| is_known || !class.is_runnable()).unwrap_or(Reason::Other), is_known)
}

/// A text with no names in it that is classified as `text` is, for anonymized captures.
pub fn example(text: &str) -> String {
    let (class, is_known) = classify(text);
    let phrase = PHRASES.iter().find(|(_, of)| *of == class).map_or("", |(phrase, _)| phrase);
    format!("{phrase};{}", if is_known { "" } else { "reworded;" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_fall_into_their_classes() {
        for (text, class) in [
            ("Job slot limit reached: 6 hosts;", Reason::Resources),
            ("Closed by LSF administrator: 2 hosts;Not enough job slot(s): 40 hosts;", Reason::Resources),
            ("New job is waiting for scheduling;", Reason::Priority),
            ("The job array has reached its running element limit;", Reason::Limit),
            ("Not enough per-user job slots of the queue for the parallel job;", Reason::Limit),
            ("Resource (ngpus_physical) limit defined on queue has been reached;", Reason::Limit),
            ("Dependency condition invalid or never satisfied;", Reason::Dependency),
            ("The job has a specified start time;", Reason::BeginTime),
            ("The queue is inactivated by its time windows;", Reason::Unavailable),
            ("Not usable to the queue: 9 hosts;Load information unavailable: 1 host;", Reason::Unavailable),
            (
                "Job's resource requirements not satisfied: 700 hosts; Closed by LSF administrator: 8 hosts;",
                Reason::Unavailable,
            ),
            ("Job's resource requirements not satisfied: 700 hosts;", Reason::Resources),
            ("The CPU utilization (ut) is beyond threshold: 1 host;", Reason::Resources),
            ("The 15 min effective CPU queue length (r15m) is beyond threshold: 3 hosts;", Reason::Resources),
            (
                "Not enough job slot(s): 236 hosts; Host's per-user job slot limit reached: 1 host;",
                Reason::Resources,
            ),
            (
                "Not enough job slot(s): 6 hosts; Queue's per-host job slot limit reached: 1 host;",
                Reason::Resources,
            ),
            (
                "Host's per-user job slot limit reached: 1 host; Closed by LSF administrator: 8 hosts;",
                Reason::Limit,
            ),
            (
                "Not enough job slot(s): 6 hosts; Resource (slot) limit defined on user has been reached: 2 hosts;",
                Reason::Limit,
            ),
            ("Unable to access job file;", Reason::Other),
            (
                "Not the same type as the submission host: 2 hosts; Running an exclusive job: 1 host;",
                Reason::Resources,
            ),
        ] {
            assert_eq!(classify(text), (class, true), "{text}");
            assert_eq!(classify(&example(text)), (class, true), "{text}");
        }
    }

    #[test]
    fn reason_that_is_not_known_never_leaves_a_job_runnable() {
        for (text, class) in [
            ("Your group's GPU budget is used up;", Reason::Other),
            ("Not enough credit;", Reason::Other),
            ("Not enough job slot(s): 6 hosts; Kontingent erschöpft: 2 hosts;", Reason::Other),
            ("Job dependency condition not satisfied; See the wiki;", Reason::Dependency),
        ] {
            assert_eq!([classify(text), classify(&example(text))], [(class, false); 2], "{text}");
        }
    }
}
