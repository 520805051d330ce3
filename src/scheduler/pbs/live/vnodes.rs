//! Reads `pbsnodes -av -F json`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use compact_str::format_compact;
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashSet;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{Condition, Name, Stranded, Touches, Unmodelled};
use crate::scheduler::pbs::options::PbsOptions;
use crate::scheduler::pbs::record::Record;
use crate::scheduler::pbs::settings;
use crate::scheduler::pbs::site::DEFAULT_PARTITION;
use crate::scheduler::pbs::values::{self, Amounts};
use crate::scheduler::{BadRecord, shared};
use crate::source::SourceError;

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

#[derive(Deserialize)]
#[serde(from = "Map<String, Value>")]
struct Attributes(Record);

/// Flattens a node's object to the keys and values that the text would have, but with each job once.
impl From<Map<String, Value>> for Attributes {
    fn from(object: Map<String, Value>) -> Self {
        let text = |value: &Value| value.as_str().map_or_else(|| format_compact!("{value}"), Name::from);
        let mut record = Record::default();
        for (key, value) in &object {
            match value {
                Value::Object(resources) => resources
                    .iter()
                    .for_each(|(name, value)| record.push(&[key, ".", name].concat(), &text(value))),
                Value::Array(items) => {
                    record.push(key, &Vec::from_iter(BTreeSet::from_iter(items.iter().map(text))).join(","))
                }
                _ => record.push(key, &text(value)),
            }
        }
        Self(record)
    }
}

pub fn node_records(output: &mut dyn BufRead) -> Result<Vec<Record>, SourceError> {
    #[derive(Deserialize)]
    struct Reply {
        nodes: BTreeMap<Name, Attributes>,
    }
    // A comment may be in any encoding.
    let text = BufReader::new(DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).build(output));
    let reply: Reply = serde_json::from_reader(text).map_err(|cause| match cause {
        _ if cause.is_io() => std::io::Error::from(cause).into(),
        _ if cause.is_eof() => SourceError::CutOff { what: "pbsnodes".to_owned() },
        _ => SourceError::unusable(
            format!("the JSON of pbsnodes cannot be read ({cause})"),
            "look at that line of `pbsnodes -av -F json`, as some releases print a value like .5 without quotes",
        ),
    })?;
    Ok(reply.nodes.into_iter().map(|(name, Attributes(record))| record.named(name)).collect())
}

impl Vnode {
    /// Whether a further job may have some of the vnode.
    pub fn is_open(&self) -> bool {
        self.condition == Condition::Up && self.closed.is_none() && !self.is_reserved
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
