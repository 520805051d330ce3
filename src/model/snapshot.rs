//! A cluster at one moment.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{Gap, Inventory, Limits, Name, Pending, Reservation, Run};

/// A part is `None` while it is not known, which is never the same as empty.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub inventory: Option<Arc<Inventory>>,
    pub queue: Option<Arc<Queue>>,
    pub reservations: Option<Arc<Vec<Reservation>>>,
    pub limits: Option<Arc<Limits>>,
    pub gaps: Vec<Gap>,
    /// Some records could not be read, or other users' jobs are hidden.
    pub partial: bool,
    /// When the parts were put together, or recorded.
    pub time: Timestamp,
}

impl Snapshot {
    /// The reservations, or an empty slice if they are not known.
    pub fn known_reservations(&self) -> &[Reservation] {
        self.reservations.as_deref().map_or(&[], Vec::as_slice)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Queue {
    /// Jobs that hold resources, suspended ones too. Those without GPUs are listed as well.
    pub running: Vec<Run>,
    /// Jobs that would get no GPU and no share may be left out.
    pub pending: Vec<Pending>,
    pub plans: Vec<Plan>,
    /// By partition, the start of the first plan on nodes that the scheduler does not name.
    pub hidden_plans: HashMap<Name, Timestamp>,
    /// The partitions whose planned nodes may have an earlier plan than `plans` says.
    pub incomplete_plans: HashSet<Name>,
    /// The scheduler is known to have stopped its cycles, so `Pending::is_put_off` is out of date.
    pub scheduler_stopped: bool,
    /// When the queue was read. Without this, time limits cannot be compared with reservations and plans.
    pub time: Option<Timestamp>,
}

/// Nodes that the scheduler keeps for a waiting job.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub job: Name,
    /// The job's planned start. Other jobs on these nodes must end by then, so as not to delay it.
    pub start: Timestamp,
    pub nodes: Vec<Name>,
}
