//! What a Slurm site's configuration keeps from the exporter.

use std::collections::BTreeSet;

use super::config::SlurmConfig;
use super::syntax::gres;
use crate::model::{Gap, GapKind, Inventory, Name};

/// `other_gres` are the GRES of the nodes that have no GPU.
pub fn of_site(_config: &SlurmConfig, inventory: &Inventory, other_gres: BTreeSet<Name>) -> Vec<Gap> {
    let has_only_others = inventory.nodes.is_empty() && !other_gres.is_empty();
    Vec::from_iter(has_only_others.then(|| Gap {
        gap: GapKind::Setting,
        detail: "GresTypes".into(),
        effect: format!(
            "No node has the GRES {}, but there are {}.",
            gres::gpu_name(),
            Vec::from_iter(other_gres).join(", ")
        ),
        remedy: Some("Name the one that counts as a GPU with --slurm.gres.".to_owned()),
    }))
}
