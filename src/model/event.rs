//! What happened to a cluster's capacity in the past.

use jiff::Timestamp;

use super::{Condition, Name};

/// A stretch of time in which a node could take no job.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeEvent {
    pub node: Name,
    pub condition: Condition,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CapacityHistory {
    pub events: Vec<NodeEvent>,
}
