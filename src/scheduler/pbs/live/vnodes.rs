//! A vnode with its state, amounts and features.

use std::sync::Arc;

use compact_str::format_compact;
use foldhash::HashSet;
use jiff::Timestamp;

use crate::model::{Condition, Name, Stranded, Touches, Unmodelled, shared};
use crate::scheduler::BadRecord;
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::record::Record;
use crate::scheduler::pbs::settings;
use crate::scheduler::pbs::site::DEFAULT_PARTITION;
use crate::scheduler::pbs::values::{self, Amounts};

/// A host, or a part of one such as a socket.
pub struct Vnode {
    pub name: Name,
    pub host: Name,
    pub state: Name,
    pub comment: Name,
    pub changed: Option<Timestamp>,
    pub condition: Condition,
    /// Why the vnode takes no further job, although it is in service.
    pub closed: Option<Stranded>,
    /// An active reservation holds the whole vnode.
    pub is_reserved: bool,
    pub total: Amounts,
    /// What running jobs and active reservations have.
    pub assigned: Amounts,
    pub has_jobs: bool,
    /// The reservations that have some of the vnode, now or later.
    pub reservations: Vec<Name>,
    pub traits: Arc<Traits>,
}

/// What many vnodes have in common.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Traits {
    /// Empty if the vnode names no type.
    pub gpu_type: Name,
    pub queue: Option<Name>,
    pub scheduler_partition: Name,
    /// Each value of a resource that is no amount, as in `Qlist=gpu`.
    pub features: Vec<Name>,
    pub unmodelled: Vec<Unmodelled>,
}

impl Vnode {
    /// Whether a further job may have some of the vnode.
    pub fn is_open(&self) -> bool {
        self.condition == Condition::Up && self.closed.is_none() && !self.is_reserved
    }

    /// What a further job may have of the vnode.
    pub fn room(&self) -> Amounts {
        if self.is_open() { self.total.minus(self.assigned) } else { Amounts::default() }
    }

    pub fn new(
        record: &Record,
        options: &PbsOptions,
        known: &mut HashSet<Arc<Traits>>,
    ) -> Result<Self, BadRecord> {
        let amounts = |prefix: &str| {
            Amounts::of(record.under(prefix), options.gpus()).ok_or_else(|| {
                BadRecord::new(format!("cannot read {prefix}{}, ncpus or mem", options.gpus()))
            })
        };
        let (total, assigned) = (amounts("resources_available.")?, amounts("resources_assigned.")?);
        let list = |key| record.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let (state, mut traits) = (record.require("state")?, Traits::new(record, options));
        let (mut condition, mut closed, mut is_reserved) = (Condition::Up, None, false);
        for word in list("state") {
            match word {
                "free" | "job-sharing" => {}
                "job-exclusive" | "provisioning" | "wait-provisioning" => closed = Some(Stranded::Exclusive),
                "job-busy" => closed = closed.or(Some(Stranded::Cpus)),
                "busy" => closed = closed.or(Some(Stranded::Other)),
                "resv-exclusive" => is_reserved = true,
                "sleep" if condition == Condition::Up => condition = Condition::PoweredDown,
                // A vnode that was put to sleep does not answer, so it may be down as well.
                "down" if state.contains("sleep") => {}
                "sleep" | "down" | "offline" | "offline_by_mom" | "state-unknown" | "Stale"
                | "unresolvable" | "maintenance" | "initializing" => condition = Condition::Unavailable,
                _ => traits
                    .unmodelled
                    .push(Unmodelled::new(format_compact!("state={word:.24}"), Touches::AllJobs)),
            }
        }
        let jobs = list("jobs").count() as u64;
        match record.parse("max_running", values::number)?.map(|most| most.saturating_sub(jobs)) {
            Some(0) => closed = closed.or(Some(Stranded::Other)),
            Some(left) if left < total.minus(assigned).gpus => {
                traits.unmodelled.push(Unmodelled::new("max_running", Touches::AllJobs))
            }
            _ => {}
        }
        Ok(Self {
            name: record.name.clone(),
            // A vnode whose host has never answered has no `host`.
            host: record.get("resources_available.host").unwrap_or(&record.name).into(),
            state: state.into(),
            comment: record.get("comment").unwrap_or_default().into(),
            changed: record.get("last_state_change_time").and_then(values::time),
            condition,
            closed,
            is_reserved,
            total,
            assigned,
            has_jobs: jobs > 0,
            reservations: list("resv").map(|id| values::without_server(id).into()).collect(),
            traits: shared(known, traits),
        })
    }
}

impl Traits {
    fn new(record: &Record, options: &PbsOptions) -> Self {
        let resources = || record.under("resources_available.");
        let named = resources().filter(|&(name, value)| {
            options.is_type(name) || !["host", "vnode"].contains(&name) && !values::is_amount(value)
        });
        let features =
            named.flat_map(|(name, list)| list.split(',').map(|value| values::feature(name, value.trim())));
        let types = options.type_resources().find_map(|wanted| resources().find(|(name, _)| *name == wanted));
        Self {
            gpu_type: types.and_then(|(_, list)| list.split(',').next()).unwrap_or_default().trim().into(),
            queue: record.get("queue").map(Name::from),
            scheduler_partition: record.get("partition").unwrap_or(DEFAULT_PARTITION).into(),
            features: features.collect(),
            unmodelled: settings::of_node(record),
        }
    }
}
