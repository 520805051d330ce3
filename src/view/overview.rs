//! What `/api/v1/gpus` answers, and `free --from` reads back. The names of the fields are a public interface.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Nodes, rows};
use crate::ledger::{Allowance, ByState, Offer, Released};
use crate::metrics::Figures;
use crate::model::{Deadline, GpuKind, Name, Partition, Source, State, Subject};

/// `N` is a list of nodes, or makes them one at a time so that a large cluster is never in memory twice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview<N = Vec<NodeView>> {
    pub scheduler: Name,
    /// When the nodes were last read.
    pub polled: Option<Timestamp>,
    /// When the answers were recorded, if they come from a capture.
    pub recorded: Option<Timestamp>,
    pub sources: Vec<SourceView>,
    pub reservations_known: bool,
    /// The subjects that are withheld because this reader has not authenticated.
    pub withheld: Vec<Subject>,
    /// `types`, `visible_types`, `partitions` and `nodes` are `None` while the nodes are not known.
    pub types: Option<Vec<Row>>,
    /// The same as `types`, without what only hidden partitions offer.
    pub visible_types: Option<Vec<Row>>,
    pub partitions: Option<Vec<PartitionView>>,
    pub nodes: Option<N>,
}

impl<N> Overview<N> {
    pub fn is_down(&self, source: Source) -> bool {
        self.sources.iter().any(|view| view.source == source && !view.up)
    }
}

impl<'a> Overview<Nodes<'a>> {
    /// The overview of the whole cluster. Hidden partitions and their nodes are included, and marked.
    pub fn new(figures: &'a Figures) -> Self {
        let nodes = Nodes::new(figures);
        let has_hidden = nodes.as_ref().is_some_and(Nodes::has_hidden_partitions);
        let mut overview = Self::of(figures, nodes);
        overview.visible_types = match has_hidden.then(|| Nodes::new(figures)).flatten() {
            Some(nodes) => Some(rows::sum_up(&nodes.only_visible(), &figures.ledger).0),
            None => overview.types.clone(),
        };
        overview
    }

    /// The overview without hidden partitions, and without the nodes that are only in those.
    pub(super) fn visible(figures: &'a Figures) -> Self {
        Self::of(figures, Nodes::new(figures).map(Nodes::only_visible))
    }

    fn of(figures: &Figures, nodes: Option<Nodes<'a>>) -> Self {
        let (types, partitions) = nodes.as_ref().map(|nodes| rows::sum_up(nodes, &figures.ledger)).unzip();
        let sources: Vec<_> = (figures.health.iter())
            .map(|health| SourceView {
                source: health.source,
                up: health.problem.is_none(),
                hidden: health.is_hidden,
                last_success: health.last_success,
                problem: health.problem.clone(),
                rejected_records: health.rejected_records,
            })
            .collect();
        let overview = Self {
            scheduler: figures.scheduler.into(),
            polled: sources
                .iter()
                .find(|view| view.source == Source::Nodes)
                .and_then(|view| view.last_success),
            recorded: figures.recorded,
            sources,
            reservations_known: figures.ledger.snapshot.reservations.is_some(),
            withheld: Vec::new(),
            types,
            visible_types: None,
            partitions,
            nodes,
        };
        overview.withhold(&figures.withheld)
    }

    pub fn listed(self) -> Overview {
        Overview {
            scheduler: self.scheduler,
            polled: self.polled,
            recorded: self.recorded,
            sources: self.sources,
            reservations_known: self.reservations_known,
            withheld: self.withheld,
            types: self.types,
            visible_types: self.visible_types,
            partitions: self.partitions,
            nodes: self.nodes.map(|nodes| nodes.iter().collect()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceView {
    pub source: Source,
    pub up: bool,
    /// The source is down because the scheduler hides it from the user who asks.
    pub hidden: bool,
    pub last_success: Option<Timestamp>,
    pub problem: Option<String>,
    pub rejected_records: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PartitionView {
    /// `None` gathers the nodes that the scheduler ties to no partition, so that any job may come.
    pub name: Option<Name>,
    #[serde(flatten)]
    pub settings: Partition,
    pub restricted: bool,
    pub forbids_gpus: bool,
    /// How many more GPUs the partition's QOS allows.
    pub headroom: Option<u64>,
    /// What the partition's QOS leaves for a new job. `None` if it has one, and that is not known.
    pub allowance: Option<Allowance>,
    pub types: Vec<Row>,
}

impl std::ops::Deref for PartitionView {
    type Target = Partition;

    fn deref(&self) -> &Partition {
        &self.settings
    }
}

impl PartitionView {
    /// A job that asks for no memory is given all of a node's.
    pub fn gives_whole_memory(&self) -> bool {
        self.whole_memory_by_default && self.memory_per_gpu_mib.is_none()
    }
}

/// The availability of one type over several nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub availability: Availability,
    pub most_free_on_a_node: u64,
    /// What runnable jobs ask for; `None` where that is not known.
    pub waiting: Option<u64>,
    /// Allocated devices that other jobs may preempt; `None` where that is not known.
    pub preemptible: Option<u64>,
    /// The free devices that coming reservations will take, earliest first.
    pub free_until: Vec<Expiring>,
}

/// Free devices that a coming reservation will take.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Expiring {
    #[serde(flatten)]
    pub deadline: Deadline,
    pub free: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeView {
    pub name: Name,
    /// The node's partitions; `None` where jobs of any partition may use it.
    pub partitions: Option<Vec<Name>>,
    /// The node is only in hidden partitions.
    pub hidden: bool,
    /// Why the node takes no job.
    pub unavailable: Option<String>,
    #[serde(flatten)]
    pub offer: Offer,
    pub types: Vec<Availability>,
    pub preemptible: Vec<PreemptibleView>,
    /// Earliest first.
    pub endings: Vec<Ending>,
}

impl NodeView {
    /// How many of `item` a job of this partition `tier` may preempt or, without a tier, how many any job may.
    pub fn preemptible(&self, item: &Item, tier: Option<u64>) -> u64 {
        let open = self.preemptible.iter().filter(|held| tier.is_none_or(|tier| held.tier < Some(tier)));
        open.map(|jobs| jobs.held.count(item)).fold(0, u64::saturating_add)
    }
}

/// What the preemptible jobs of one tier hold of a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PreemptibleView {
    /// The jobs' tier: any job of a higher tier may preempt them. `None` where only jobs with some QOS may.
    pub tier: Option<u64>,
    #[serde(flatten)]
    pub held: HeldView,
}

/// What a node's jobs give back when their time limit is over.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub time: Timestamp,
    #[serde(flatten)]
    pub held: HeldView,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldView {
    pub cpus: u64,
    pub memory_mib: u64,
    pub types: Vec<Count>,
}

impl HeldView {
    pub fn released(&self, item: &Item) -> Released<'static> {
        Released { partition: None, devices: self.count(item), cpus: self.cpus, memory_mib: self.memory_mib }
    }

    pub fn count(&self, item: &Item) -> u64 {
        self.types.iter().find(|count| count.item == *item).map_or(0, |count| count.count)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Count {
    #[serde(flatten)]
    pub item: Item,
    pub count: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Availability {
    #[serde(flatten)]
    pub item: Item,
    pub total: u64,
    #[serde(with = "state_counts")]
    pub states: ByState,
}

impl Availability {
    pub fn new(item: Item, states: ByState) -> Self {
        Self { item, total: states.total(), states }
    }

    pub fn free(&self) -> u64 {
        self.states[State::Free]
    }
}

/// Something that a job can ask for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Item {
    pub gpu_type: Name,
    pub mig_profile: Option<Name>,
    pub unit: Unit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Gpu,
    MigInstance,
    /// A compute slice of a card in MIG mode that belongs to no instance.
    MigSlice,
    Shard,
    Mps,
}

impl Item {
    pub fn device(kind: &GpuKind) -> Self {
        Self {
            gpu_type: kind.gpu_type.clone(),
            mig_profile: kind.mig.as_ref().map(|profile| profile.name().into()),
            unit: if kind.mig.is_some() { Unit::MigInstance } else { Unit::Gpu },
        }
    }

    pub fn is_device(&self) -> bool {
        matches!(self.unit, Unit::Gpu | Unit::MigInstance)
    }

    /// The suffix after the type's name, such as `3g.20gb` or `shard`, where the name alone is not enough.
    pub fn qualifier(&self) -> Option<&str> {
        match self.unit {
            Unit::Gpu | Unit::MigInstance => {
                self.mig_profile.as_deref().filter(|profile| !self.gpu_type.contains(profile))
            }
            Unit::MigSlice => Some("slices"),
            Unit::Shard => Some("shard"),
            Unit::Mps => Some("mps"),
        }
    }
}

/// `a100`, `A100/3g.20gb` or `l40s/shard`.
impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.gpu_type)?;
        self.qualifier().map_or(Ok(()), |qualifier| write!(f, "/{qualifier}"))
    }
}

/// An object with the seven states as its keys.
mod state_counts {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serializer, de};

    use crate::ledger::ByState;
    use crate::model::{Name, State};

    pub fn serialize<S: Serializer>(states: &ByState, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(states.iter())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByState, D::Error> {
        let counts = BTreeMap::<Name, u64>::deserialize(deserializer)?;
        let mut states = ByState::default();
        for state in State::ALL {
            states[state] =
                *counts.get(state.word()).ok_or_else(|| de::Error::missing_field(state.word()))?;
        }
        Ok(states)
    }
}
