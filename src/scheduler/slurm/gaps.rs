//! What a Slurm site's configuration keeps from the exporter.

use std::collections::BTreeSet;

use super::config::SlurmConfig;
use super::rest::api_gaps;
use super::syntax::gres::{self, Resource};
use super::syntax::list;
use crate::model::{Gap, GapKind, GpuKind, Inventory, Name};

/// The key for the names in the nodes' `CfgTRES`, among the settings of a transport that does not show
/// `AccountingStorageTRES`. A node lists those of its resources that are in that setting.
pub const TRES_OF_NODES: &str = "CfgTRES";

/// `other_gres` are the GRES of the nodes that have no GPU.
pub fn of_site(config: &SlurmConfig, inventory: &Inventory, other_gres: BTreeSet<Name>) -> Vec<Gap> {
    let has_only_others = inventory.nodes.is_empty() && !other_gres.is_empty();
    let no_gpus = has_only_others.then(|| Gap {
        gap: GapKind::Setting,
        detail: "GresTypes".into(),
        effect: format!(
            "No node has the GRES {}, but there are {}.",
            gres::gpu_name(),
            Vec::from_iter(other_gres).join(", ")
        ),
        remedy: Some("Name the one that counts as a GPU with --slurm.gres.".to_owned()),
    });
    no_gpus.into_iter().chain(untracked(config, inventory)).chain(api_gaps(config)).collect()
}

/// A gap for each resource of the nodes that is not in `AccountingStorageTRES`. Their one remedy adds them all.
fn untracked(config: &SlurmConfig, inventory: &Inventory) -> Vec<Gap> {
    // Without slurmdbd, Slurm refuses any GRES in that setting.
    let setting = config.setting("AccountingStorageTRES").or(config.setting(TRES_OF_NODES));
    let Some(setting) = setting.filter(|_| config.has_database) else { return Vec::new() };
    let tracked = Vec::from_iter(list(setting).filter_map(gres::tres_name));
    let lacks_type = |name: &&Name| {
        let is_it = |listed: &str| listed.eq_ignore_ascii_case(name);
        ![GpuKind::UNTYPED, GpuKind::UNKNOWN].contains(&name.as_str())
            && !tracked
                .iter()
                .any(|&(resource, listed)| resource == Resource::Gpu && listed.is_some_and(is_it))
    };
    let (nodes, gpu) = (&inventory.nodes, format!("gres/{}", gres::gpu_name()));
    let types = BTreeSet::from_iter(
        nodes.iter().flat_map(|node| &node.devices).map(|devices| &devices.kind.gpu_type),
    );
    let shares = BTreeSet::from_iter(nodes.iter().flat_map(|node| &node.shares).map(|shares| shares.kind));

    // Each has the gap's detail, the name of the TRES, and the effect.
    let mut missing = Vec::<(Name, String, &str)>::new();
    if !nodes.is_empty() && !config.accounts_gpus {
        let effect = "Slurm records no GPU time, and a GPU that is configured but missing is not counted.";
        missing.push((gpu.as_str().into(), gpu.clone(), effect));
    }
    missing.extend(types.into_iter().filter(lacks_type).map(|name| {
        let effect = "Slurm does not record this type of GPU. A run's type is taken from today's nodes, and can be \
            unknown where a node has several.";
        (name.clone(), format!("{gpu}:{name}"), effect)
    }));
    let shares = shares.into_iter().filter(|&kind| !tracked.contains(&(Resource::Share(kind), None)));
    missing.extend(shares.map(|kind| {
        let tres = format!("gres/{}", kind.word());
        (
            tres.as_str().into(),
            tres,
            "Slurm does not record these shares of a GPU, so finished runs lack them.",
        )
    }));

    let all = Vec::from_iter(missing.iter().map(|(_, tres, _)| tres.as_str())).join(",");
    let remedy =
        format!("Add {all} to AccountingStorageTRES. Then restart slurmctld; only later runs are recorded.");
    let gap = |(detail, _, effect): (Name, String, &str)| Gap {
        gap: GapKind::UntrackedType,
        detail,
        effect: effect.to_owned(),
        remedy: Some(remedy.clone()),
    };
    missing.into_iter().map(gap).collect()
}
