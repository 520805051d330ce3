//! Turns the answers about a cluster's present state into the model.

mod details;
mod jobs;
mod nodes;
mod pending;
mod placement;
mod pools;
mod queues;
mod quotas;
mod reservations;

pub use details::DetailCache;
pub use jobs::Jobs;
pub use nodes::Nodes;
pub use pending::unknown_states;
pub use quotas::Quota;
pub use reservations::reservations;

use crate::model::{Queue, Reservation};
use crate::scheduler::Context;

pub fn queue(jobs: &Jobs, nodes: &Nodes, reservations: &[Reservation], context: &Context) -> Queue {
    Queue {
        running: jobs
            .running
            .iter()
            .map(|running| jobs.run(running, &nodes.kinds, context.wants_holdings))
            .collect(),
        pending: pending::pending(jobs, nodes, reservations, context),
        time: Some(jobs.now),
        ..Queue::default()
    }
}
