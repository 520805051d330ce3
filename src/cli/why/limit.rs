//! What `why` says of the limit that holds a job back.

use super::record::Record;
use crate::cli::causes::counted;
use crate::cli::units::{show_duration, show_memory};
use crate::ledger::{LimitLevel, ReachedLimit};
use crate::model::{Limit, Measure, Resource, Scope};
use crate::scheduler::Terms;

/// `QOS normal allows each user 2 GPUs. Running jobs use 2. This job needs 1. The limit is MaxTRESPerUser.`
pub fn limit_and_use(reached: &ReachedLimit<'_>, record: &Record<'_>, terms: Terms) -> String {
    let ReachedLimit { level, limit, partition, asked, running, ahead, .. } = reached;
    let number = |count: u64| match (limit.measure, &limit.resource) {
        (Measure::Held | Measure::Minimum, Resource::MemoryMib) => show_memory(count),
        (Measure::Minutes | Measure::PastMinutes, Resource::Jobs) => show_duration(count.saturating_mul(60)),
        _ => count.to_string(),
    };
    let whom = match (level, limit.scope) {
        (LimitLevel::User, Scope::Total | Scope::EachUser) => record.user,
        (_, Scope::Total) => "all its jobs together",
        (_, Scope::EachAccount) => "each account",
        (_, Scope::EachUser) => "each user",
        (_, Scope::EachJob) => "each job",
        (_, Scope::EachNodeOfAJob) => "each node of a job",
    };
    let (value, setting) = (value(limit), &limit.setting);
    let rule = match limit.measure {
        Measure::Minimum => format!("requires at least {value} of {whom}"),
        _ => format!("allows {whom} {value}"),
    };
    let place = if record.partitions.len() > 1 { format!(" in {partition}") } else { String::new() };
    let rule = match level {
        LimitLevel::Cluster => format!("The cluster has {value}"),
        LimitLevel::Qos(name) => format!("{} {name}{place} {rule}", terms.limits_heading),
        LimitLevel::Account(name) => format!("Account {name} {rule}"),
        LimitLevel::User => format!("Account {}{place} {rule}", record.account.unwrap_or_default()),
    };
    let (running, needs) = (number(*running), format!("This job needs {}.", number(asked.least)));
    let figures = match limit.measure {
        Measure::PastMinutes if limit.value == 0 => format!("{rule}."),
        Measure::PastMinutes => match limit.past.as_ref().and_then(|past| past.minutes) {
            Some(used) => format!("{rule}. Jobs have used {}, which leaves too little.", number(used)),
            None => format!("{rule}. Jobs that have ended count too, and too little is left."),
        },
        _ if reached.is_final() || !limit.adds_running_jobs() => format!("{rule}. {needs}"),
        _ if *ahead == 0 => format!("{rule}. Running jobs use {running}. {needs}"),
        _ => format!(
            "{rule}. Running jobs use {running}, and jobs ahead in the queue need {}. {needs}",
            number(*ahead)
        ),
    };
    format!("{figures} The limit is {setting}.")
}

/// `2 GPUs`, `600 GPU minutes` or `2h`.
fn value(limit: &Limit) -> String {
    let (count, is_time) = (limit.value, matches!(limit.measure, Measure::Minutes | Measure::PastMinutes));
    let (noun, has_plural) = match &limit.resource {
        Resource::Jobs if is_time => return show_duration(count.saturating_mul(60)),
        Resource::MemoryMib if !is_time => return format!("{} of memory", show_memory(count)),
        Resource::Jobs => ("running job".to_owned(), true),
        Resource::MemoryMib => ("MiB".to_owned(), false),
        Resource::Nodes => ("node".to_owned(), true),
        Resource::Cpus => ("CPU".to_owned(), true),
        Resource::Gpus => ("GPU".to_owned(), true),
        Resource::GpusOfType(name) => (name.to_string(), false),
        Resource::Shares(kind) => (kind.word().to_owned(), false),
        Resource::Billing => ("billing unit".to_owned(), true),
        Resource::Other(name) => match name.strip_prefix("license/") {
            Some(name) => (format!("{name} licence"), true),
            None => (name.to_string(), false),
        },
    };
    match (is_time, has_plural) {
        (true, _) => counted(count, &format!("{noun} minute")),
        (false, true) => counted(count, &noun),
        (false, false) => format!("{count} {noun}"),
    }
}
