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
    pub by_qos: BTreeMap<(Name, GpuKind), u64>,
    pub by_account: BTreeMap<(Name, GpuKind), u64>,
    pub by_user: BTreeMap<(Name, GpuKind), u64>,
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
        let by = |name: fn(&Run) -> Option<&Name>| {
            let mut totals = BTreeMap::new();
            for (name, held) in running.iter().zip(&by_job).filter_map(|(run, held)| Some((name(run)?, held)))
            {
                held.iter().for_each(|gpus| add(&mut totals, (name.clone(), gpus.kind.clone()), gpus.count));
            }
            totals
        };
        let has_mig =
            |node: &&Node| !node.uncut.is_empty() || node.devices.iter().any(|each| each.kind.mig.is_some());
        Self {
            by_qos: by(|run| run.qos.as_ref()),
            by_account: by(|run| Some(&run.account)),
            by_user: by(|run| Some(&run.user)),
            by_job,
            declared_numbering: overrides.numbering,
            mig_nodes: nodes.iter().filter(has_mig).map(|node| node.name.clone()).collect(),
        }
    }

    /// What the indices on a node mean. Slurm counts whole cards first and MIG instances after them, so on a node
    /// with MIG they are neither the PCI order nor minor numbers.
    pub fn numbering(&self, node: &str) -> Numbering {
        self.declared_numbering.filter(|_| !self.mig_nodes.contains(node)).unwrap_or(Numbering::Unknown)
    }
}
