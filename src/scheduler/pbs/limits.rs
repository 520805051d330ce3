//! The limits of a queue or the server on what runs at once.

use super::record::Record;
use super::values;
use crate::model::{Limit, Measure, Resource, Scope};

/// Reads lines like `max_run_res.ngpus = [u:PBS_GENERIC=2]`. Those for groups and for named users or projects are left out.
pub fn read(record: &Record, gpus: &str) -> Vec<Limit> {
    let mut limits = Vec::new();
    for (key, text) in record.iter() {
        let (attribute, name) = key.split_once('.').unwrap_or((key, ""));
        let (resource, amount): (_, fn(&str) -> Option<u64>) = match name {
            _ if name == gpus => (Resource::Gpus, values::number),
            "" => (Resource::Jobs, values::number),
            "ncpus" => (Resource::Cpus, values::number),
            "mem" => (Resource::MemoryMib, |size| Some(values::kibibytes(size)? / 1024)),
            _ => continue,
        };
        let mut add = |scope, measure, value: Option<u64>| {
            let (setting, resource) = (key.into(), resource.clone());
            limits.extend(value.map(|value| Limit { setting, scope, measure, resource, value, past: None }));
        };
        match attribute {
            "max_running" | "resources_available" => add(Scope::Total, Measure::Held, amount(text)),
            "max_user_run" | "max_user_res" => add(Scope::EachUser, Measure::Held, amount(text)),
            "resources_max" => add(Scope::EachJob, Measure::Held, amount(text)),
            "resources_min" => add(Scope::EachJob, Measure::Minimum, amount(text)),
            "max_run" | "max_run_res" => {
                for (kind, whom, value) in entities(text) {
                    let scope = match (kind, whom) {
                        ("o", _) => Scope::Total,
                        ("u", GENERIC) => Scope::EachUser,
                        ("p", GENERIC) => Scope::EachAccount,
                        _ => continue,
                    };
                    // A higher limit for one user or project takes the place of that for each.
                    let mut all =
                        record.iter().filter(|(own, _)| *own == key).flat_map(|(_, text)| entities(text));
                    if !all.any(|(own_kind, _, own)| own_kind == kind && amount(own) > amount(value)) {
                        add(scope, Measure::Held, amount(value));
                    }
                }
            }
            _ => {}
        }
    }
    // Of two limits on the same, the ledger applies the first.
    limits.sort_by_key(|limit| limit.value);
    limits
}

pub const GENERIC: &str = "PBS_GENERIC";

/// The kind, name and value of each item in `[u:dave=1],[o:PBS_ALL=6]`.
pub fn entities(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    text.split(',').filter_map(|item| {
        let (kind, rest) = item.trim().strip_prefix('[')?.strip_suffix(']')?.split_once(':')?;
        rest.rsplit_once('=').map(|(whom, value)| (kind, whom, value))
    })
}
