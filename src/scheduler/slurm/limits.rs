//! The limits of QOS and associations, which slurmdbd keeps.

use foldhash::HashSet;

use super::partition::Preemption;
use super::syntax::tres::Tres;
use super::syntax::{given, list};
use crate::model::{Association, AssociationKey, Limit, Limits, Name, Qos, Resource, Scope};
use crate::scheduler::{BadRecord, RecordResult};

/// For each scope, a list of TRES and a number of jobs.
pub type LimitRows<'a> = &'a [(Scope, &'a str, Option<u64>)];

pub struct QosRow<'a> {
    pub name: &'a str,
    pub overrides_partition: bool,
    /// The QOS that this one may preempt, separated by commas.
    pub preempts: &'a str,
    pub preempt_mode: &'a str,
    pub limits: LimitRows<'a>,
}

pub struct AssociationRow<'a> {
    pub account: &'a str,
    pub user: &'a str,
    pub partition: &'a str,
    pub parent: &'a str,
    pub limits: LimitRows<'a>,
}

pub struct LimitsBuilder<'a> {
    /// Whether Slurm enforces limits. If not, only the preemption settings are read.
    pub is_enforced: bool,
    preemption: Option<&'a Preemption>,
    limits: Limits,
    preempted: HashSet<Name>,
}

impl<'a> LimitsBuilder<'a> {
    pub fn new(is_enforced: bool, preemption: Option<&'a Preemption>) -> Self {
        Self { is_enforced, preemption, limits: Limits::default(), preempted: HashSet::default() }
    }

    pub fn add_qos(&mut self, row: &QosRow<'_>) -> RecordResult {
        self.preempted.extend(list(row.preempts).map(Name::from));
        let qos = Qos {
            limits: if self.is_enforced { limits(row.limits)? } else { Vec::new() },
            overrides_partition: row.overrides_partition,
            preemptible: self.preemption.is_some_and(|preemption| preemption.frees_gpus(row.preempt_mode)),
        };
        self.limits.qos.insert(row.name.into(), qos);
        Ok(())
    }

    pub fn add_association(&mut self, row: &AssociationRow<'_>) -> RecordResult {
        let limits = limits(row.limits)?;
        // Drop users with no limit, which most are.
        // Keep a partition's association, as it overrides the user's general one.
        if row.user.is_empty() || !row.partition.is_empty() || !limits.is_empty() {
            let key = AssociationKey {
                account: row.account.into(),
                user: row.user.into(),
                partition: row.partition.into(),
            };
            self.limits
                .associations
                .insert(key, Association { parent: given(row.parent).map(Into::into), limits });
        }
        Ok(())
    }

    pub fn finish(mut self) -> Limits {
        for (name, qos) in &mut self.limits.qos {
            qos.preemptible &= self.preempted.contains(name);
        }
        // With `PrivateData=users`, slurmdbd shows only the user's own associations, so that of `root` is missing.
        let root = AssociationKey { account: "root".into(), ..AssociationKey::default() };
        Limits { partial: self.is_enforced && !self.limits.associations.contains_key(&root), ..self.limits }
    }
}

fn limits(rows: LimitRows<'_>) -> Result<Vec<Limit>, BadRecord> {
    let mut limits = Vec::new();
    for &(scope, tres, jobs) in rows {
        let tres = Tres::parse(tres)?;
        let plain = [
            (Resource::Jobs, jobs),
            (Resource::Cpus, tres.cpus),
            (Resource::MemoryMib, tres.memory_mib),
            (Resource::Gpus, tres.gpus),
        ];
        let typed =
            tres.typed_gpus.iter().map(|&(name, most)| (Resource::GpusOfType(name.into()), Some(most)));
        limits.extend(
            plain
                .into_iter()
                .chain(typed)
                .filter_map(|(resource, most)| Some(Limit { scope, resource, most: most? })),
        );
    }
    Ok(limits)
}
