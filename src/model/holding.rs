//! Details of a running job that only the queue shows, not the accounting records.

use jiff::Timestamp;

use super::Name;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunningDetail {
    /// The id that a prolog sees. Empty where it is not known.
    pub raw_id: Name,
    pub suspended: bool,
    /// When the job reaches its time limit.
    pub ends_by: Option<Timestamp>,
    /// The job's devices on each node. A node is left out if the count on it is not known.
    pub holdings: Vec<Holding>,
}

/// Devices that one job has on one node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Holding {
    pub node: Name,
    pub count: u64,
    /// The scheduler's index of each device.
    pub indices: Option<Vec<u32>>,
    /// The job has only a part of each device, such as shards.
    pub in_part: bool,
}
