//! The names that the scheduler has, and those that the runs show, against which typed names are checked.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use foldhash::HashSet;

use crate::ledger::period::looseness;
use crate::model::{
    AccountTree, Field, Gap, GapKind, GpuKind, Inventory, Name, Outcome, Run, ShareKind, Subject,
};
use crate::poller::Settings;
use crate::scheduler::History;

pub struct KnownNames<'a> {
    /// `None` with files only.
    pub history: Option<&'a dyn History>,
    pub inventory: Option<&'a Inventory>,
    /// The kinds of the nodes and the runs, and those that any site may have.
    kinds: HashSet<GpuKind>,
    /// The tree of accounts was needed, and the scheduler hides it.
    lacks_tree: Cell<bool>,
    /// The names of each watched field. A run that has none gives an empty name.
    in_runs: Vec<(Field, HashSet<Name>)>,
}

impl<'a> KnownNames<'a> {
    pub fn new(settings: Option<&'a Settings>, inventory: Option<&'a Inventory>) -> Self {
        let history = settings.map(|settings| settings.cluster.history());
        let always = [GpuKind::UNKNOWN, GpuKind::UNTYPED, ShareKind::Shard.word(), ShareKind::Mps.word()];
        let of_nodes = inventory.iter().flat_map(|inventory| &inventory.nodes).flat_map(|node| &node.devices);
        let kinds = of_nodes.map(|devices| devices.kind.clone()).chain(always.map(GpuKind::whole)).collect();
        Self { history, inventory, kinds, lacks_tree: Cell::new(false), in_runs: Vec::new() }
    }

    pub fn tree(&self) -> anyhow::Result<Option<Arc<AccountTree>>> {
        let Some(history) = self.history else { return Ok(None) };
        let tree = history.account_tree().context("cannot find the sub-accounts")?;
        self.lacks_tree.set(tree.as_ref().is_some_and(|tree| tree.root.is_none()));
        Ok(tree)
    }

    pub fn tree_gap(&self) -> Option<Gap> {
        self.lacks_tree.get().then(|| Gap {
            gap: GapKind::Withheld,
            detail: Subject::Accounts.word().into(),
            effect: "PrivateData hides the tree of accounts, so departments and sub-accounts are not known."
                .into(),
            remedy: Some("Run `report` as an operator.".into()),
        })
    }

    /// The name and, for an account, then its sub-accounts.
    pub fn with_sub_accounts(&self, field: Field, name: &str) -> anyhow::Result<Vec<Name>> {
        let tree = if field == Field::Account { self.tree()? } else { None };
        let below = tree.iter().flat_map(|tree| tree.sub_accounts(name));
        Ok([name.into()].into_iter().chain(below.cloned()).collect())
    }

    /// `None` if there is no scheduler, or it cannot tell.
    pub fn of_scheduler(&self, field: Field) -> Option<Vec<Name>> {
        match field {
            Field::Outcome => Some(Outcome::ALL.map(|outcome| outcome.word().into()).into()),
            Field::Partition => Some(self.inventory?.partitions.iter().map(|one| one.name.clone()).collect()),
            Field::Account => {
                let tree = self.history?.account_tree().ok()?.filter(|tree| tree.root.is_some())?;
                Some(tree.parents.keys().cloned().collect())
            }
            _ => self.history?.names(field),
        }
    }

    /// Keeps this field's names from the runs that are added from now on.
    pub fn watch(&mut self, field: Field) {
        if self.in_runs.iter().all(|(watched, _)| *watched != field) {
            self.in_runs.push((field, HashSet::default()));
        }
    }

    pub fn add(&mut self, run: &Run) {
        self.kinds.extend(run.gpus.iter().map(|gpus| gpus.kind.clone()));
        for (field, names) in &mut self.in_runs {
            if !names.contains(run.name(*field)) {
                names.insert(run.name(*field).into());
            }
        }
    }

    /// Whether a rate card's type names any kind of the nodes, or of the runs so far.
    pub fn has_kind(&self, listed: &GpuKind) -> bool {
        self.kinds.iter().any(|kind| looseness(listed, kind).is_some())
    }

    pub fn in_runs(&self, field: Field) -> impl Iterator<Item = &Name> {
        self.in_runs.iter().filter(move |(watched, _)| *watched == field).flat_map(|(_, names)| names)
    }

    /// Fails if there were runs, and none of them had this field.
    pub fn require(&self, field: Field) -> anyhow::Result<()> {
        if self.in_runs(field).next().is_none() || self.in_runs(field).any(|name| !name.is_empty()) {
            return Ok(());
        }
        let word = field.word();
        match field {
            Field::Department => {
                bail!("no run has any department; LSF records none, and sacct files need --scheduler slurm")
            }
            Field::Qos => {
                bail!("no run has any QOS; only Slurm has them, and a sacct file needs the column QOS")
            }
            _ => bail!(
                "no run has any {word}; save a sacct file with the column {}{}",
                word[..1].to_uppercase(),
                &word[1..]
            ),
        }
    }
}
