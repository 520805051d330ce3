//! A cluster at one moment.

use std::sync::Arc;

use super::{Inventory, Pending, Reservation, Run};

/// A part is `None` while it is not known, which is never the same as empty.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    pub inventory: Option<Arc<Inventory>>,
    pub queue: Option<Arc<Queue>>,
    pub reservations: Option<Arc<Vec<Reservation>>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Queue {
    /// Jobs that hold resources, suspended ones too. Those without GPUs are listed as well.
    pub running: Vec<Run>,
    /// Jobs that want no GPU and no share may be left out.
    pub pending: Vec<Pending>,
}
