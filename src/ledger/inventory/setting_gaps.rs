//! The gaps that follow from the settings of nodes and partitions that are not modelled.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Gap, Snapshot, Touches, Unmodelled};

/// Each gap is a series, so their number is bounded.
const MOST_GAPS: usize = 50;

/// Takes the `harmless` settings out of the inventory, and adds a gap for each of the others.
pub fn add_setting_gaps(snapshot: &mut Snapshot, harmless: &[String]) {
    let Some(inventory) = &mut snapshot.inventory else { return };
    if !harmless.is_empty() {
        let inventory = Arc::make_mut(inventory);
        let of_nodes = inventory.nodes.iter_mut().map(|node| &mut node.unmodelled);
        for list in of_nodes.chain(inventory.partitions.iter_mut().map(|partition| &mut partition.unmodelled))
        {
            list.retain(|found| !harmless.iter().any(|name| name.eq_ignore_ascii_case(&found.setting)));
        }
    }
    let of_nodes = inventory.nodes.iter().flat_map(|node| &node.unmodelled);
    let mut settings = BTreeMap::new();
    for found in of_nodes.chain(inventory.partitions.iter().flat_map(|partition| &partition.unmodelled)) {
        settings.insert(&found.setting, found);
    }
    snapshot.gaps.extend(settings.into_values().take(MOST_GAPS).map(with_remedy));
}

fn with_remedy(found: &Unmodelled) -> Gap {
    let remedy = (found.touches == Touches::AllJobs)
        .then(|| format!("If it keeps no job from starting, give --harmless-setting '{}'.", found.setting));
    Gap { remedy, ..found.gap() }
}
