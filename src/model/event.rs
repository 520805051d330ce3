//! What happened to a cluster's capacity in the past.

use jiff::Timestamp;

use super::{GpuCount, Name};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CapacityHistory {
    /// Changes to the set of nodes, oldest first. Each is valid until the next.
    pub memberships: Vec<Membership>,
    /// Outages of nodes, which may overlap.
    pub events: Vec<NodeEvent>,
    /// When the scheduler itself was down, and started no job.
    pub stoppages: Vec<(Timestamp, Option<Timestamp>)>,
    /// Events that ended before this may have been purged.
    pub purged_before: Option<Timestamp>,
    /// The same for maintenance reservations.
    pub reservations_purged_before: Option<Timestamp>,
    /// What could not be read, with the remedy.
    pub gaps: Vec<String>,
}

/// A change in the cluster's set of nodes. The first `Membership` lists every node as joined.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Membership {
    pub start: Timestamp,
    pub joined: Vec<Name>,
    pub left: Vec<Name>,
    /// The GPUs of the whole cluster; empty if the scheduler did not count them. An unrecorded type is `unknown`.
    /// Every type that accounting names is listed, also with a count of 0.
    pub gpus: Vec<GpuCount>,
}

/// A stretch of time in which some nodes could take no job.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeEvent {
    pub nodes: Vec<Name>,
    pub outage: Outage,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// The GPUs that each node had then. `None` for an event that does not record them.
    pub gpus: Option<Vec<GpuCount>>,
}

/// Why nodes could take no job. Where events overlap, the variant that is listed first wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    /// The nodes were not yet added, or already removed, so they do not count as capacity.
    Absent,
    Unavailable,
    PoweredDown,
}
