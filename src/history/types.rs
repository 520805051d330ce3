//! Finds the types of GPU that a past run's record leaves out.

use std::cell::OnceCell;
use std::sync::Arc;

use jiff::Timestamp;

use crate::ledger::InventoryLookup;
use crate::ledger::period::NodeChanges;
use crate::model::{Affects, Doubt, GapKind, GpuCount, GpuKind, Inventory, Run};
use crate::scheduler::History;

const REMEDY: &str = "On Slurm, add every type to AccountingStorageTRES; only later runs are recorded.";

pub struct RunTypes<'a> {
    inventory: &'a Inventory,
    history: &'a dyn History,
    lookup: InventoryLookup,
    /// Asked for by the first run that needs them, with the doubt of a run whose type is taken from today's nodes.
    changes: OnceCell<(NodeChanges, Arc<Doubt>)>,
    nodes_have_changed: Arc<Doubt>,
    nodes_leave_it_open: Arc<Doubt>,
}

/// The changes of all time, so that a run gets the same type in the report of any period.
pub fn node_changes(inventory: &Inventory, history: &dyn History) -> anyhow::Result<NodeChanges> {
    let events = history.capacity(Timestamp::UNIX_EPOCH, Timestamp::now())?;
    Ok(events.map(|events| NodeChanges::new(inventory, &events)).unwrap_or_default())
}

fn has_unknown_type(gpus: &[GpuCount]) -> bool {
    gpus.iter().any(|gpus| gpus.kind.has_unknown_type())
}

impl<'a> RunTypes<'a> {
    pub fn new(inventory: &'a Inventory, history: &'a dyn History) -> Self {
        let unknown = |detail, cause: &str| {
            let effect = format!("The type of some GPUs was not recorded, and is unknown, as {cause}.");
            Doubt::new(Affects::Types, GapKind::UntrackedType, detail, &effect, REMEDY)
        };
        Self {
            inventory,
            history,
            lookup: InventoryLookup::new(inventory),
            changes: OnceCell::new(),
            nodes_have_changed: unknown(
                "changed_nodes",
                "the events show that their nodes have changed since",
            ),
            nodes_leave_it_open: unknown("unknown", "their nodes have several types or are gone"),
        }
    }

    fn changes(&self) -> &(NodeChanges, Arc<Doubt>) {
        self.changes.get_or_init(|| match node_changes(self.inventory, self.history) {
            Ok(changes) => (changes, Doubt::typed_by_todays_nodes()),
            Err(error) => {
                let mut doubt = Arc::unwrap_or_clone(Doubt::typed_by_todays_nodes());
                doubt.gap.effect += &format!(" Their events cannot be read: {error}.");
                (NodeChanges::default(), Arc::new(doubt))
            }
        })
    }

    pub fn settle(&self, run: &mut Run) {
        let Some(start) = run.start.filter(|_| has_unknown_type(&run.gpus)).map(Timestamp::as_second) else {
            run.gpus = self.lookup.settle(run);
            return;
        };
        let (changes, typed_by_today) = self.changes();
        // A type that is named from this second on may not have been when the run started.
        let may_be = |kind: &GpuKind| changes.may_be_nameless(kind, start - 1);
        let may_be_held = |kind: &GpuKind| {
            may_be(kind)
                || run.gpus.iter().any(|held| held.kind.gpu_type.eq_ignore_ascii_case(&kind.gpu_type))
        };
        let has_changed = run.hosts.iter().any(|host| {
            start < changes.unchanged_since(host)
                || self
                    .lookup
                    .shape(host)
                    .is_some_and(|shape| !shape.iter().any(|(kind, _)| may_be_held(kind)))
        });
        run.gpus = self.lookup.settle_among(run, !has_changed, may_be);
        let doubt = match (has_unknown_type(&run.gpus), has_changed) {
            (true, true) => &self.nodes_have_changed,
            (true, false) => &self.nodes_leave_it_open,
            _ if run.gpus.iter().all(|gpus| gpus.kind.gpu_type == GpuKind::UNTYPED) => return,
            _ => typed_by_today,
        };
        run.doubts.push(Arc::clone(doubt));
    }
}
