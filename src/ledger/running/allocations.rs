//! What running jobs hold, by owner.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::ledger::arithmetic::add;
use crate::ledger::inventory::{InventoryLookup, Overrides};
use crate::model::{GpuCount, GpuKind, Name, Node, Numbering, Run};

#[derive(Debug)]
pub struct Allocations {
    /// Each running job's devices after `InventoryLookup::settle`, in the order of the running jobs.
    pub by_job: Vec<Vec<GpuCount>>,
    declared_numbering: Option<Numbering>,
    mig_nodes: HashSet<Name>,
}

impl Allocations {
    pub fn new(running: &[Run], nodes: &[Node], lookup: &InventoryLookup, overrides: &Overrides) -> Self {
        let mut by_job = Vec::with_capacity(running.len());
        for run in running {
            let mut held = lookup.settle(run);
            // A type that the inventory lacks may be text from the user's request, so it must not become a label.
            for gpus in held.iter_mut().filter(|gpus| !gpus.kind.has_unknown_type()) {
                if lookup.spelling(&gpus.kind.gpu_type).is_none() {
                    gpus.kind = GpuKind::unrecorded();
                }
            }
            held.sort_by(|a, b| a.kind.cmp(&b.kind));
            held.dedup_by(|later, kept| {
                let same = later.kind == kept.kind;
                kept.count = kept.count.saturating_add(if same { later.count } else { 0 });
                same
            });
            by_job.push(held);
        }
        let has_mig =
            |node: &&Node| !node.uncut.is_empty() || node.devices.iter().any(|each| each.kind.mig.is_some());
        Self {
            by_job,
            declared_numbering: overrides.numbering,
            mig_nodes: nodes.iter().filter(has_mig).map(|node| node.name.clone()).collect(),
        }
    }

    /// The devices of each kind that the `running` jobs hold under each name, such as that of their user.
    pub fn by<'a>(
        &'a self,
        running: &'a [Run],
        name: fn(&Run) -> Option<&Name>,
    ) -> BTreeMap<(&'a Name, &'a GpuKind), u64> {
        let mut totals = BTreeMap::new();
        for (name, held) in
            running.iter().zip(&self.by_job).filter_map(|(run, held)| Some((name(run)?, held)))
        {
            held.iter().for_each(|gpus| add(&mut totals, (name, &gpus.kind), gpus.count));
        }
        totals
    }

    /// What the indices on a node mean. Slurm counts whole cards first and MIG instances after them, so on a node
    /// with MIG they are neither the PCI order nor minor numbers.
    pub fn numbering(&self, node: &str) -> Numbering {
        self.declared_numbering.filter(|_| !self.mig_nodes.contains(node)).unwrap_or(Numbering::Unknown)
    }
}
