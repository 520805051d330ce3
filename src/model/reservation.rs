//! Advance reservations.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Name, ReservationKind};

#[derive(Debug, Clone, PartialEq)]
pub struct Reservation {
    pub name: Name,
    pub kind: ReservationKind,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// Whether the reservation is in force. `start` and `end` do not settle that: a floating one never starts.
    pub active: bool,
    /// The reservation floats or repeats daily, so its start is always near.
    pub is_always_near: bool,
    pub nodes: Vec<Name>,
    pub extent: Extent,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Extent {
    WholeNodes,
    Part {
        gpus: Vec<ReservedGpus>,
        /// Cores held on each node; a core is `Node::cpu_step` CPUs.
        cores: Vec<(Name, u64)>,
    },
}

/// Devices that a reservation holds, those in use by its own jobs included.
#[derive(Debug, Clone, PartialEq)]
pub struct ReservedGpus {
    /// `None` where the scheduler does not say how they are split over the reservation's nodes.
    pub node: Option<Name>,
    pub gpu_type: Option<Name>,
    pub count: u64,
    /// Those of `count` that are known to be among the node's `Devices::faulty`.
    pub faulty: u64,
}

/// When a node's next reservation starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Deadline {
    pub time: Timestamp,
    pub kind: ReservationKind,
}
