//! What the queue tells of a running job, and no accounting record does.

use jiff::Timestamp;

use super::Name;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunningDetail {
    /// The id that a prolog sees. Empty where it is not known.
    pub raw_id: Name,
    pub suspended: bool,
    /// When its time limit is over.
    pub ends_by: Option<Timestamp>,
    /// A node is left out where the job's count on it is not known.
    pub holdings: Vec<Holding>,
}

/// Devices that one job has on one node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Holding {
    pub node: Name,
    pub count: u64,
    /// The scheduler's, one for each device.
    pub indices: Option<Vec<u32>>,
    /// The job has only a part of each, such as shards.
    pub in_part: bool,
}
