//! What a record leaves open about a run's GPUs, and the flag that settles it.

use std::sync::Arc;

use crate::model::{Affects, Doubt};
use crate::scheduler::gridengine::config::scope_flag;

const SCOPE: &str = "consumable";
const RULE: &str = "allocation_rule";

const NAME_THE_RESOURCES: &str = "Name each consumable that counts GPUs with --gridengine.resource.";

/// Whether the doubt is about a setting that `qconf` would give.
pub fn needs_a_setting(doubt: &Doubt) -> bool {
    [SCOPE, RULE].contains(&doubt.gap.detail.as_str())
}

pub fn scope(resource: &str) -> Arc<Doubt> {
    let effect = format!(
        "Records do not say how {resource} is charged, so jobs with several slots count for the least that they can have had."
    );
    Doubt::of_records(Affects::GpuTime, SCOPE, &effect, &format!("Set {}.", scope_flag(resource)))
}

pub fn rule(environment: &str) -> Arc<Doubt> {
    let effect = format!(
        "The GPUs of jobs in {environment} depend on their nodes, so they count for the least that they can have had."
    );
    Doubt::of_records(Affects::GpuTime, RULE, &effect, &format!("Set --gridengine.pe {environment}=RULE."))
}

pub fn nodes() -> Arc<Doubt> {
    Doubt::of_records(
        Affects::GpuTime,
        "nodes",
        "The GPUs of some parallel jobs depend on how they were spread, which was not recorded, so they count for the \
        least that they can have had.",
        "If jobs get whole hosts, set --gridengine.slots-per-node. If the rule has changed, set --gridengine.pe.",
    )
}

pub fn slaves() -> Arc<Doubt> {
    Doubt::of_records(
        Affects::GpuTime,
        "job_is_first_task",
        "Records do not say how a request with -scope slave is charged on the master host, so the GPUs of such jobs \
        are a guess.",
        "Run the command on a host where `qconf -sp` shows their parallel environment.",
    )
}

pub fn several_readings() -> Arc<Doubt> {
    Doubt::of_records(
        Affects::GpuTime,
        "resources",
        "Some jobs asked for a resource that may count GPUs or only choose their model, so their GPUs are a guess.",
        NAME_THE_RESOURCES,
    )
}

pub fn counted_by_name(resource: &str) -> Arc<Doubt> {
    let effect = format!("The resource {resource} is taken to count GPUs, as it is named after a model.");
    Doubt::of_records(Affects::Nothing, "resources", &effect, NAME_THE_RESOURCES)
}
