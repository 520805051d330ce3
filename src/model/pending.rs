//! Jobs that wait, and what they ask for.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Name, Reason, ShareKind};

/// A waiting job, or those tasks of an array that wait for one reason.
#[derive(Debug, Clone, PartialEq)]
pub struct Pending {
    pub user: Name,
    pub account: Name,
    pub reason: Reason,
    pub tasks: u64,
    pub eligible: Option<Timestamp>,
    /// Shared, because a long queue has few distinct requests.
    pub request: Arc<Request>,
}

/// The least that one task can start with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub gpus: Vec<Ask>,
    pub shares: Vec<(ShareKind, u64)>,
    /// For an exclusive job, the number of nodes whose every GPU it will take.
    pub whole_nodes: Option<u64>,
    pub placement: Placement,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Ask {
    /// As the user typed it. The ledger checks it against the inventory before it becomes a label.
    pub gpu_type: Option<Name>,
    pub size: Size,
    /// For the whole task, over all its nodes.
    pub count: u64,
}

/// Which devices of a type satisfy a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Size {
    Any,
    WholeGpu,
    MigSlices(u8),
}

/// What narrows the nodes that a job may use. The default allows every node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    /// Empty for any partition. Only names that the inventory has become labels.
    pub partitions: Vec<Name>,
    pub features: Option<Features>,
    pub only_nodes: Option<Vec<Name>>,
    pub excluded_nodes: Vec<Name>,
    pub reservation: Option<Name>,
    /// For a job that wants several types side by side on each node. As the user typed them.
    pub types_together: Vec<Name>,
}

/// A condition on a node's features.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Features {
    Has(Name),
    All(Vec<Features>),
    Either(Vec<Features>),
}
