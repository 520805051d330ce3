//! The `--gridengine.*` flags.

use std::num::NonZeroU64;

use super::environment::Rule;
use super::resource::Scope;
use crate::model::{MigProfile, Name};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Grid Engine")]
pub struct GridEngineOptions {
    /// A consumable that counts GPUs, as in gpu:slot or gpu-mig:job:1g.10gb (repeatable) [default: those with a usual name]
    #[arg(long = "gridengine.resource", id = "gridengine.resource")]
    #[arg(value_name = "NAME[:slot|job|host][:PROFILE]", value_delimiter = ',', value_parser = resource)]
    pub(super) resources: Vec<NamedResource>,

    /// The host value that names the GPU model [default: gpu_type, gpu_model or the like]
    #[arg(long = "gridengine.type-resource", value_name = "NAME")]
    pub(super) type_resource: Option<Name>,

    /// The allocation rule of a parallel environment, as in mpi-24=24 or smp='$pe_slots' (repeatable) [default: from qconf]
    #[arg(long = "gridengine.pe", value_name = "NAME=RULE", value_delimiter = ',')]
    #[arg(value_parser = allocation_rule)]
    pub(super) allocation_rules: Vec<(Name, Rule)>,

    /// The slots of a host, for sites that give parallel jobs whole hosts
    #[arg(long = "gridengine.slots-per-node", value_name = "N")]
    pub(super) slots_per_node: Option<NonZeroU64>,

    /// Never run `qstat -j`, and do without live jobs' projects, reservations, start times and array limits
    #[arg(long = "gridengine.no-job-details")]
    pub(super) no_job_details: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct NamedResource {
    pub name: Name,
    pub scope: Option<Scope>,
    pub mig: Option<MigProfile>,
}

fn resource(text: &str) -> Result<NamedResource, &'static str> {
    const USAGE: &str = "write the resource's name, then if need be slot, job or host and a MIG profile, \
        as in gpu:slot or gpu-mig:job:1g.10gb";
    let mut parts = text.split([':', '=']).map(str::trim);
    let name = parts.next().filter(|name| !name.is_empty()).ok_or(USAGE)?;
    let mut resource = NamedResource { name: name.into(), scope: None, mig: None };
    for part in parts {
        match (Scope::from_word(part), MigProfile::within(part)) {
            (Some(scope), _) if resource.scope.is_none() => resource.scope = Some(scope),
            (_, Some(profile)) if resource.mig.is_none() => resource.mig = Some(profile),
            _ => return Err(USAGE),
        }
    }
    Ok(resource)
}

fn allocation_rule(text: &str) -> Result<(Name, Rule), &'static str> {
    text.split_once('=').and_then(|(name, rule)| Some((name.trim().into(), Rule::parse(rule.trim())?))).ok_or(
        "write NAME=RULE, where RULE is the slots on each host, '$pe_slots', '$fill_up' or '$round_robin'; \
         the quotes keep the shell from dropping the word",
    )
}
