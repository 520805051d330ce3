//! Why a job waits, by its state and by the scheduler's comment.

use crate::model::Reason;
use crate::scheduler::pbs::record::Record;

pub const NEVER: &str = "Can Never Run";
pub const DEDICATED_TIME: &str = "Not Running: Dedicated time conflict";
const NOT_NOW: &str = "Not Running";

/// Words of the scheduler's comments. The first that a comment has decides.
const WORDS: [(&str, Reason); 28] = [
    ("PBS Error", Reason::Other),
    ("Insufficient amount of resource", Reason::Resources),
    ("Insufficient amount of", Reason::Limit),
    ("limit", Reason::Limit),
    ("zero shares", Reason::Limit),
    ("Queue not", Reason::Unavailable),
    ("ineligible state", Reason::Resources),
    ("Node is of an ineligible type", Reason::Unavailable),
    ("no PBS license", Reason::Unavailable),
    ("Dedicated time conflict", Reason::Unavailable),
    ("top job", Reason::Priority),
    ("strict sorted order", Reason::Priority),
    ("backfill job", Reason::Priority),
    ("starving job", Reason::Priority),
    ("confirmed reservation", Reason::Priority),
    ("would cross", Reason::Reservation),
    ("will cross", Reason::Reservation),
    ("primetime only", Reason::BeginTime),
    ("Not enough", Reason::Resources),
    ("No available resources", Reason::Resources),
    ("too few free resources", Reason::Resources),
    ("preempt enough work", Reason::Resources),
    ("pack placement", Reason::Resources),
    ("multi-node job", Reason::Resources),
    ("Provision conflict", Reason::Resources),
    ("Cannot provision", Reason::Other),
    ("placement set", Reason::Other),
    ("does not exist", Reason::Other),
];

/// The reason of a job that the scheduler does not look at.
pub fn of_state(job: &Record) -> Option<Reason> {
    // The subjobs of a held array are in state Q.
    let is_held = job.is("job_state", "H") || job.get("Hold_Types").is_some_and(|holds| holds != "n");
    match job.get("job_state")? {
        _ if is_held && job.is("substate", "22") && job.is("Hold_Types", "s") => Some(Reason::Dependency),
        _ if is_held => Some(Reason::Held),
        "W" => Some(Reason::BeginTime),
        "T" => Some(Reason::Other),
        _ => None,
    }
}

/// `None` for a comment of the scheduler that is not understood.
pub fn of_comment(comment: &str) -> Option<Reason> {
    match comment.starts_with(NOT_NOW) {
        true => find(comment).map(|(_, reason)| reason),
        false if comment.starts_with(NEVER) => Some(Reason::Other),
        // The job has not been tried since it was queued, or is a subjob of an array that has begun.
        false => Some(Reason::Resources),
    }
}

fn find(comment: &str) -> Option<(&'static str, Reason)> {
    WORDS.into_iter().find(|(words, _)| comment.contains(words))
}

/// A comment with the same meaning, and no name in it.
pub fn known_words(comment: &str) -> Option<String> {
    let verdict = [NOT_NOW, NEVER].into_iter().find(|verdict| comment.starts_with(verdict))?;
    Some(format!("{verdict}: {}", find(comment).map_or("", |(words, _)| words)))
}
