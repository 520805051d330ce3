//! A record of `/slurm/…/reservations`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::values::{Number, Text};
use crate::scheduler::slurm::reservation::ReservationRow;
use crate::scheduler::slurm::syntax::hostlist;
use crate::scheduler::slurm::transport::RecordResult;

#[derive(Serialize, Deserialize)]
pub struct Reservation {
    pub name: String,
    start_time: Number,
    end_time: Number,
    pub node_list: Text,
    flags: Text,
    tres: Text,
    #[serde(default)]
    pub core_specializations: Vec<Cores>,
    /// v0.0.38 has no `core_specializations`, only the number of partly held nodes and the total of cores.
    #[serde(default)]
    core_spec_cnt: Number,
    #[serde(default)]
    core_count: Number,
}

#[derive(Serialize, Deserialize)]
pub struct Cores {
    pub node: Text,
    core: Text,
}

impl Reservation {
    pub fn give(
        mut self,
        now: Timestamp,
        take: &mut dyn FnMut(&ReservationRow<'_>) -> RecordResult,
    ) -> RecordResult {
        if let (Some(_), Some(cores)) = (self.core_spec_cnt.positive(), self.core_count.positive()) {
            let nodes = hostlist::expand(&self.node_list)?;
            let each = cores.div_ceil(nodes.len().max(1) as u64);
            let estimate = |node: &str| Cores { node: Text(node.into()), core: Text(format!("1-{each}")) };
            self.core_specializations = nodes.iter().map(|node| estimate(node)).collect();
        }
        let (start, end) = (self.start_time.time(), self.end_time.time());
        take(&ReservationRow {
            name: &self.name,
            start,
            end,
            // Decided as `scontrol` does, by the client's clock.
            active: start.is_none_or(|start| start <= now)
                && end.is_none_or(|end| end.as_second() >= now.as_second()),
            nodes: &self.node_list,
            flags: &self.flags,
            tres: &self.tres,
            cores: self.core_specializations.iter().map(|cores| (&*cores.node, &*cores.core)).collect(),
        })
    }
}
