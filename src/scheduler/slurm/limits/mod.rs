//! The limits of QOS and associations, which slurmdbd keeps, and the number of each licence.

mod billing;

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::config::SlurmConfig;
use super::node::NodeRow;
use super::reason;
use super::syntax::tres::{self, Tres};
use super::syntax::{given, list};
use crate::model::{
    Association, AssociationKey, Gap, GapKind, Inventory, Limit, Limits, Measure, Name, Partition, PastUse,
    Pending, Qos, Resource, Scope,
};
use crate::scheduler::{BadRecord, RecordResult};

/// Pairs of `sacctmgr`'s name for a limit and its value: a list of TRES, or a number of jobs or of minutes.
pub type LimitRows = Vec<(&'static str, String)>;

pub struct QosRow<'a> {
    pub name: &'a str,
    /// This field and `preempts`, the QOS that this one may preempt, are separated by commas.
    pub flags: &'a str,
    pub preempts: &'a str,
    pub preempt_mode: &'a str,
    pub exempt_seconds: Option<u64>,
    pub limit_factor: Option<f64>,
    pub usage_factor: Option<f64>,
    pub limits: LimitRows,
}

pub struct AssociationRow<'a> {
    pub account: &'a str,
    pub user: &'a str,
    pub partition: &'a str,
    pub parent: &'a str,
    pub limits: LimitRows,
}

/// The sums over all nodes, those without GPUs too.
#[derive(Default)]
pub struct ClusterSize {
    nodes: u64,
    cpus: u64,
    memory_mib: u64,
}

impl ClusterSize {
    pub fn add(&mut self, node: &NodeRow<'_>) {
        self.nodes += 1;
        self.cpus = self.cpus.saturating_add(node.effective_cpus);
        self.memory_mib = self.memory_mib.saturating_add(node.memory_mib);
    }
}

pub struct LimitsBuilder<'a> {
    /// Whether Slurm enforces limits. If not, only the settings on preemption and partitions are read.
    pub is_enforced: bool,
    config: &'a SlurmConfig,
    limits: Limits,
    preempted: HashSet<Name>,
    /// The QOS whose limits on TRES are percentages.
    relative: HashSet<Name>,
}

impl<'a> LimitsBuilder<'a> {
    pub fn new(config: &'a SlurmConfig) -> Self {
        Self {
            is_enforced: config.enforces_limits != Some(false),
            config,
            limits: Limits::default(),
            preempted: HashSet::default(),
            relative: HashSet::default(),
        }
    }

    pub fn add_qos(&mut self, row: &QosRow<'_>) -> RecordResult {
        let name = Name::from(row.name).to_ascii_lowercase();
        self.preempted.extend(list(row.preempts).map(|name| Name::from(name).to_ascii_lowercase()));
        let modes =
            list(row.preempt_mode).chain(list(self.config.setting("PreemptMode").unwrap_or_default()));
        self.preempted.extend(modes.filter(|mode| mode.eq_ignore_ascii_case("WITHIN")).map(|_| name.clone()));
        let all = if self.is_enforced { limits("QOS", &row.limits)? } else { Vec::new() };
        // A waiting job is past the limits on submitted jobs. Their use is not known, as CPU jobs are not kept.
        let (on_submitted, limits): (Vec<_>, _) =
            all.into_iter().partition(|limit| limit.setting.contains("Submit"));
        let may_refuse =
            on_submitted.into_iter().find(|limit| limit.scope == Scope::Total || limit.value == 0);
        let mut qos = Qos {
            limits,
            may_refuse: may_refuse.map(|limit| limit.setting),
            limit_factor: row.limit_factor,
            usage_factor: row.usage_factor,
            preemptible: self
                .config
                .preemption
                .as_ref()
                .is_some_and(|site| site.frees_gpus(row.preempt_mode)),
            exempt_seconds: row.exempt_seconds,
            ..Qos::default()
        };
        // Each flag has one name in `sacctmgr` and another in the REST API.
        for flag in list(row.flags) {
            match flag {
                "OverPartQOS" | "OVERRIDE_PARTITION_QOS" => qos.overrides_partition = true,
                "PartitionTimeLimit" | "PARTITION_TIME_LIMIT" => qos.lifts_time = true,
                "PartitionMaxNodes" | "PARTITION_MAXIMUM_NODE" => qos.lifts_max_nodes = true,
                "PartitionMinNodes" | "PARTITION_MINIMUM_NODE" => qos.lifts_min_nodes = true,
                "UsageFactorSafe" | "USAGE_FACTOR_SAFE" => qos.scales_requests = true,
                "Relative" | "RELATIVE" => _ = self.relative.insert(name.clone()),
                // These act when a job is submitted.
                "DenyOnLimit" | "DENY_LIMIT" | "RequiresReservation" | "REQUIRED_RESERVATION"
                // These bear on backfill's plans, which are read, and on past use, which is a gap of its own.
                | "NoReserve" | "NO_RESERVE" | "NoDecay" | "NO_DECAY"
                // These are Slurm's own bookkeeping.
                | "PartQOS" | "PARTITION_QOS" | "Deleted" | "DELETED" | "NOT_SET" => {}
                // Such as `EnforceUsageThreshold`, which goes by fair share.
                _ => qos.unmodelled = Some(unmodelled_flag(flag)),
            }
        }
        self.limits.qos.insert(name, qos);
        Ok(())
    }

    pub fn add_association(&mut self, row: &AssociationRow<'_>) -> RecordResult {
        let limits = limits("Assoc", &row.limits)?;
        // Drop users with no limit, which most are.
        // Keep a partition's association, as it overrides the user's general one.
        if row.user.is_empty() || !row.partition.is_empty() || !limits.is_empty() {
            let parent = given(row.parent).map(|name| Name::from(name).to_ascii_lowercase());
            let key = AssociationKey::new(row.account, row.user, row.partition);
            self.limits.associations.insert(key, Association { parent, limits });
        }
        Ok(())
    }

    pub fn qos_names(self) -> Vec<Name> {
        self.limits.qos.into_keys().collect()
    }

    pub fn has_limits_on_past_use(&self) -> bool {
        self.limits.all().any(|limit| limit.past.is_some())
    }

    /// Notes the minutes that a QOS, or else an association, has used. Those of `Resource::Jobs` are `GrpWall`'s.
    pub fn add_past_use(&mut self, qos: &str, association: &AssociationKey, used: &[(Resource, u64)]) {
        let of_qos = self.limits.qos.get_mut(qos).map(|qos| &mut qos.limits);
        let limits = of_qos.or(self.limits.associations.get_mut(association).map(|own| &mut own.limits));
        for Limit { resource, past, .. } in limits.into_iter().flatten() {
            if let Some(past) = past {
                past.minutes = used.iter().find(|(own, _)| own == resource).map(|&(_, minutes)| minutes);
            }
        }
    }

    pub fn finish(self, inventory: &Inventory, size: &ClusterSize) -> Limits {
        let Self { config, mut limits, .. } = self;
        limits.cluster = Vec::from_iter(tres::licenses(config.setting("Licenses").unwrap_or_default()).map(
            |(name, value)| Limit {
                setting: "Licenses".into(),
                scope: Scope::Total,
                measure: Measure::Held,
                resource: Resource::Other(name),
                value,
                past: None,
            },
        ));
        for (name, qos) in &mut limits.qos {
            qos.preemptible &= self.preempted.contains(name);
            if self.relative.contains(name) {
                let has_it = |partition: &&Partition| {
                    partition.qos.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
                };
                let partition = inventory.partitions.iter().find(has_it);
                make_absolute(qos, |resource| total(resource, partition, inventory, size, &limits.cluster));
            }
        }
        if has_billing(&limits) {
            let weights =
                |partition: &Partition| Some((partition.name.clone(), billing::weights(partition, config)?));
            limits.billing = inventory.partitions.iter().filter_map(weights).collect();
        }
        // With `PrivateData=users`, slurmdbd shows only the user's own associations, so that of `root` is missing.
        let has_root = limits.associations.contains_key(&AssociationKey::new("root", "", ""));
        Limits { partial: self.is_enforced && !has_root, ..limits }
    }
}

fn unmodelled_flag(flag: &str) -> Name {
    Name::from_iter("Flags=".chars().chain(flag.chars().take(48)))
}

fn has_billing(limits: &Limits) -> bool {
    limits.all().any(|limit| limit.resource == Resource::Billing)
}

/// `level` is how Slurm's reasons begin for the limits of a QOS or of an association.
fn limits(level: &str, rows: &LimitRows) -> Result<Vec<Limit>, BadRecord> {
    let mut limits = Vec::new();
    for (setting, text) in rows.iter().filter(|(_, text)| given(text).is_some()) {
        let scope = match *setting {
            _ if setting.starts_with("Grp") => Scope::Total,
            _ if setting.ends_with("PerAccount") => Scope::EachAccount,
            _ if setting.ends_with("PerUser") || *setting == "MaxJobs" => Scope::EachUser,
            "MaxTRESPerNode" => Scope::EachNodeOfAJob,
            _ => Scope::EachJob,
        };
        let measure = match *setting {
            "GrpTRESMins" | "GrpWall" => Measure::PastMinutes,
            "MinTRES" => Measure::Minimum,
            _ if setting.contains("Mins") || *setting == "MaxWall" => Measure::Minutes,
            _ => Measure::Held,
        };
        let amounts = match setting.contains("TRES") {
            true => Tres::parse(text)?.amounts(),
            false => vec![(Resource::Jobs, text.parse().map_err(|_| BadRecord::field(setting, text))?)],
        };
        limits.extend(amounts.into_iter().map(|(resource, value)| Limit {
            setting: Name::const_new(setting),
            scope,
            measure,
            past:
                (measure == Measure::PastMinutes).then(|| {
                    Box::new(PastUse { reason: reason::of_past_use(level, &resource), minutes: None })
                }),
            resource,
            value,
        }));
    }
    Ok(limits)
}

/// Turns percentages into amounts. A limit whose total is not known is dropped, and leaves the QOS in doubt.
fn make_absolute(qos: &mut Qos, total: impl Fn(&Resource) -> Option<u64>) {
    qos.limits.retain_mut(|limit| {
        if limit.resource != Resource::Jobs && limit.value > 0 {
            let Some(total) = total(&limit.resource) else {
                qos.unmodelled = Some(unmodelled_flag("Relative"));
                return false;
            };
            limit.value = total.saturating_mul(limit.value.min(100)) / 100;
        }
        true
    });
}

/// How much there is of a resource in the partition or, without one, in the cluster.
fn total(
    resource: &Resource,
    partition: Option<&Partition>,
    inventory: &Inventory,
    size: &ClusterSize,
    licenses: &[Limit],
) -> Option<u64> {
    if let Some(listed) = partition.and_then(|partition| given(&partition.tres)) {
        let amounts = Tres::parse(listed).ok()?.amounts();
        return Some(amounts.iter().find(|(own, _)| own == resource).map_or(0, |&(_, amount)| amount));
    }
    let gpus = |of_type: Option<&Name>| {
        let nodes = inventory.nodes.iter().filter(|node| {
            partition
                .is_none_or(|partition| node.partitions.iter().flatten().any(|name| *name == partition.name))
        });
        let devices = nodes.flat_map(|node| &node.devices);
        let counted = devices
            .filter(|devices| of_type.is_none_or(|name| name.eq_ignore_ascii_case(&devices.kind.gpu_type)));
        counted.map(|devices| devices.total).fold(0, u64::saturating_add)
    };
    match (resource, partition) {
        (Resource::Gpus, _) => Some(gpus(None)),
        (Resource::GpusOfType(name), _) => Some(gpus(Some(name))),
        (Resource::Nodes, Some(partition)) => partition.node_count,
        (Resource::Nodes, None) => Some(size.nodes),
        (Resource::Cpus, None) => Some(size.cpus),
        (Resource::MemoryMib, None) => Some(size.memory_mib),
        _ => licenses.iter().find(|license| license.resource == *resource).map(|license| license.value),
    }
}

/// The limits that were read, and cannot be judged.
pub fn gaps(limits: &Limits, inventory: &Inventory) -> Vec<Gap> {
    let gap = |detail: &str, effect: &str| Gap {
        gap: GapKind::Limits,
        detail: detail.into(),
        effect: format!(
            "{effect} Its jobs count as runnable until Slurm holds them back, and never get the cause fits."
        ),
        remedy: None,
    };
    let past = limits.all().filter(|limit| limit.measure == Measure::PastMinutes).map(|limit| &limit.setting);
    let past = BTreeSet::from_iter(past).into_iter();
    let past = past
        .map(|setting| gap(setting, &format!("A limit sets {setting}, whose use the queue does not show.")));
    let flags = BTreeSet::from_iter(limits.qos.values().filter_map(|qos| qos.unmodelled.as_ref()));
    let flags = flags
        .into_iter()
        .take(8)
        .map(|flag| gap(flag, &format!("A QOS has {flag}, which cannot be judged.")));
    let lacks_weights = has_billing(limits) && limits.billing.len() < inventory.partitions.len();
    let weights = lacks_weights.then(|| {
        gap("TRESBillingWeights", "A limit is on billing, and a partition's weights are not known.")
    });
    let nodes = limits.all().any(Limit::counts_shared_nodes).then(|| Gap {
        effect: "A limit counts nodes, and Slurm chooses which jobs share one. So runnable demand is an upper bound.".to_owned(),
        ..gap("node", "")
    });
    past.chain(flags).chain(weights).chain(nodes).collect()
}

/// Whether a job's partitions, or its QOS, differ in the limits that apply.
pub fn differ(limits: &Limits, inventory: &Inventory, job: &Pending) -> bool {
    let of_partition = |name: &Name| {
        let partition = inventory.partitions.iter().find(|partition| partition.name == *name);
        let qos = partition.and_then(|partition| limits.find_qos(partition.qos.as_ref()?));
        let own = limits.associations.get(&AssociationKey::new(&job.account, &job.user, name));
        (qos.map(|(name, _)| name), own.map(std::ptr::from_ref))
    };
    let mut each = job.request.placement.partitions.iter().map(of_partition);
    let first = each.next();
    job.qos.as_ref().is_some_and(|names| names.contains(',')) || each.any(|other| Some(other) != first)
}
