//! A Slurm reservation.

use jiff::Timestamp;

use super::syntax::tres::Tres;
use super::syntax::{hostlist, list, ranges};
use crate::model::{Extent, Reservation, ReservationKind, ReservedGpus};
use crate::scheduler::BadRecord;

#[derive(Debug, Default)]
pub struct ReservationRow<'a> {
    pub name: &'a str,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub active: bool,
    pub nodes: &'a str,
    /// Flags such as `MAINT`, separated by commas.
    pub flags: &'a str,
    pub tres: &'a str,
    /// Nodes with their cores, such as `0,8-11`. A reservation of whole nodes has none.
    pub cores: Vec<(&'a str, &'a str)>,
}

impl ReservationRow<'_> {
    pub fn to_reservation(&self) -> Result<Reservation, BadRecord> {
        let nodes = hostlist::expand(self.nodes)?;
        let tres = Tres::parse(self.tres)?;
        let typed = tres.typed_gpus.iter().map(|&(name, count)| (Some(name.into()), count));
        let gpus: Vec<_> = (typed.chain([(None, tres.other_gpus())]))
            .filter(|&(_, count)| count > 0)
            .map(|(gpu_type, count)| ReservedGpus { node: None, gpu_type, count, faulty: 0 })
            .collect();
        let mut cores = Vec::new();
        for &(node, ids) in &self.cores {
            let count = super::syntax::given(ids).map_or(Some(0), ranges::count);
            cores.push((node.into(), count.ok_or_else(|| BadRecord::field("the cores", ids))?));
        }
        let extent = match (gpus.is_empty(), cores.is_empty()) {
            (true, true) => Extent::WholeNodes,
            // On 24.11, a reservation of GPUs on several nodes takes all their cores. 22.05 cannot reserve GPUs.
            (false, true) => {
                Extent::Part { gpus, cores: nodes.iter().map(|node| (node.clone(), u64::MAX)).collect() }
            }
            (_, false) => Extent::Part { gpus, cores },
        };
        let is_maintenance = list(self.flags).any(|flag| flag == "MAINT");
        Ok(Reservation {
            name: self.name.into(),
            kind: if is_maintenance { ReservationKind::Maintenance } else { ReservationKind::Other },
            start: self.start,
            end: self.end,
            active: self.active,
            is_always_near: list(self.flags)
                .any(|flag| matches!(flag, "TIME_FLOAT" | "HOURLY" | "DAILY" | "WEEKDAY")),
            nodes,
            extent,
        })
    }
}
