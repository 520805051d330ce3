//! What happened to a cluster's capacity in the past.

use jiff::Timestamp;

use super::{GpuCount, Name};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CapacityHistory {
    /// The oldest first. Each holds until the next.
    pub memberships: Vec<Membership>,
    /// They may overlap.
    pub events: Vec<NodeEvent>,
    /// When the scheduler itself was down, and started no job.
    pub stoppages: Vec<(Timestamp, Option<Timestamp>)>,
    /// Events that ended before this may have been purged.
    pub purged_before: Option<Timestamp>,
    /// What could not be read, with the remedy.
    pub gaps: Vec<String>,
}

/// A change in what the cluster is made of. The first names every node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Membership {
    pub start: Timestamp,
    pub joined: Vec<Name>,
    pub left: Vec<Name>,
    /// Of all its nodes; empty where the scheduler did not count them. Those of no recorded type are `unknown`.
    pub gpus: Vec<GpuCount>,
}

/// A stretch of time in which some nodes could take no job.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeEvent {
    pub nodes: Vec<Name>,
    pub outage: Outage,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// What each node had, if that was recorded. It serves for the nodes that have gone since.
    pub gpus: Vec<GpuCount>,
}

/// Where events overlap, the first of these counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    /// Not there yet, or not any more, so no part of the capacity.
    Absent,
    Unavailable,
    PoweredDown,
}
