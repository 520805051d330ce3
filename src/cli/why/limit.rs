//! What `why` says of the limit that holds a job back.

use super::record::Record;
use super::text::counted;
use crate::cli::units::show_memory;
use crate::ledger::{LimitLevel, ReachedLimit};
use crate::model::{Resource, Scope};

/// `QOS normal allows each user 2 GPUs. Running jobs use 2.`
pub fn limit_and_use(reached: &ReachedLimit<'_>, record: &Record<'_>) -> String {
    let ReachedLimit { level, limit, running, ahead, .. } = reached;
    let number = |count: u64| {
        if limit.resource == Resource::MemoryMib { show_memory(count) } else { count.to_string() }
    };
    let most = match &limit.resource {
        Resource::Jobs => counted(limit.most, "running job"),
        Resource::Cpus => counted(limit.most, "CPU"),
        Resource::MemoryMib => format!("{} of memory", show_memory(limit.most)),
        Resource::Gpus => counted(limit.most, "GPU"),
        Resource::GpusOfType(name) => format!("{} {name}", limit.most),
    };
    let (level, whom) = match (level, limit.scope) {
        (LimitLevel::Qos(name), _) => (format!("QOS {name}"), None),
        (LimitLevel::Account(name), _) => (format!("Account {name}"), None),
        (LimitLevel::User, scope) => (
            format!("Account {}", record.account.unwrap_or_default()),
            matches!(scope, Scope::Total | Scope::EachUser).then_some(record.user),
        ),
    };
    let whom = whom.unwrap_or(match limit.scope {
        Scope::Total => "all its jobs together",
        Scope::EachAccount => "each account",
        Scope::EachUser => "each user",
        Scope::EachJob => "each job",
        Scope::EachNodeOfAJob => "each node of a job",
    });
    let used = match (reached.is_final(), ahead) {
        (true, _) => String::new(),
        (false, 0) => format!(" Running jobs use {}.", number(*running)),
        (false, _) => format!(
            " Running jobs use {}, and jobs ahead in the queue need {}.",
            number(*running),
            number(*ahead)
        ),
    };
    format!("{level} allows {whom} {most}.{used}")
}
