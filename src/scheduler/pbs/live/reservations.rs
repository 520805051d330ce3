//! Reads `pbs_rstat -f`, and finds what each reservation holds.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::hosts::Hosts;
use super::jobs::Jobs;
use crate::model::{Extent, Name, Reservation, ReservationKind, ReservedGpus};
use crate::scheduler::BadRecord;
use crate::scheduler::pbs::record::{Layout, Record};
use crate::scheduler::pbs::values::{self, Amounts};

pub const RESERVATIONS: Layout = Layout {
    program: "pbs_rstat",
    heading: "Resv ID: ",
    keeps: |key| {
        matches!(key, "reserve_state" | "reserve_start" | "reserve_end" | "reserve_rrule" | "resv_nodes")
    },
};

pub struct ListedReservation {
    /// The reservation without its nodes. A standing one shows only its next occurrence.
    reservation: Reservation,
    on_vnodes: Vec<(Name, Amounts)>,
}

impl ListedReservation {
    /// `None` for a reservation that has no nodes yet, or none any more.
    pub fn new(record: &Record, gpus: &str, now: Timestamp) -> Result<Option<Self>, BadRecord> {
        let (name, state) = (values::without_server(&record.name), record.require("reserve_state")?);
        if !values::is_reservation(name) {
            return Err(BadRecord::field("the id", &record.name));
        }
        let (start, end) =
            (record.parse("reserve_start", values::time)?, record.parse("reserve_end", values::time)?);
        let active = match state {
            "RESV_RUNNING" => true,
            "RESV_CONFIRMED" => false,
            "RESV_NONE" | "RESV_UNCONFIRMED" | "RESV_FINISHED" | "RESV_DELETED" => return Ok(None),
            // One that is degraded, in conflict or being altered may or may not have begun.
            _ => start <= Some(now) && end.is_none_or(|end| now < end),
        };
        let rule = record.get("reserve_rrule").unwrap_or_default();
        let reservation = Reservation {
            name: name.into(),
            kind: if name.starts_with('M') { ReservationKind::Maintenance } else { ReservationKind::Other },
            start,
            end,
            active,
            is_always_near: ["FREQ=DAILY", "FREQ=HOURLY"].iter().any(|often| rule.contains(often)),
            nodes: Vec::new(),
            extent: Extent::WholeNodes,
        };
        let on_vnodes = record.parse("resv_nodes", |list| values::on_vnodes(list, gpus))?;
        Ok(on_vnodes.map(|on_vnodes| Self { reservation, on_vnodes }))
    }

    /// What PBS has assigned to the reservation now, by the vnode's position.
    pub fn assigned<'a>(&'a self, hosts: &'a Hosts) -> impl Iterator<Item = (usize, Amounts)> {
        self.vnodes(hosts).filter(|_| self.reservation.active)
    }

    /// `pbs_rstat` does not escape users' text, so a vnode counts only if it names the reservation too.
    fn vnodes<'a>(&'a self, hosts: &'a Hosts) -> impl Iterator<Item = (usize, Amounts)> {
        let known =
            self.on_vnodes.iter().filter_map(|(name, amounts)| Some((hosts.position(name)?, *amounts)));
        known.filter(|&(at, _)| hosts.vnodes[at].reservations.contains(&self.reservation.name))
    }

    /// `uncounted` gives what the ledger cannot see a reservation's jobs use of a vnode, as they are not known.
    pub fn to_model(
        &self,
        hosts: Option<&Hosts>,
        jobs: Option<&Jobs>,
        uncounted: impl Fn(usize) -> Amounts,
    ) -> Reservation {
        let mut reservation = self.reservation.clone();
        let Some(hosts) = hosts else { return reservation };
        let mut held = BTreeMap::<usize, Amounts>::new();
        for (at, amounts) in self.vnodes(hosts) {
            let sum = held.entry(at).or_default();
            *sum = sum.plus(amounts);
            if hosts.vnodes[at].is_reserved && reservation.active {
                sum.gpus = hosts.vnodes[at].total.gpus;
            }
        }
        reservation.nodes = held.keys().map(|&at| hosts.vnodes[at].host.clone()).collect();
        reservation.nodes.dedup();
        let mut of_hosts =
            reservation.nodes.iter().filter_map(|name| hosts.host(name)).flat_map(|host| host.vnodes.clone());
        let is_whole = of_hosts.all(|at| {
            hosts.vnodes[at].total.gpus == 0 || hosts.vnodes[at].is_reserved && held.contains_key(&at)
        });
        if reservation.kind == ReservationKind::Other && !is_whole {
            let (mut gpus, mut cores) = (Vec::new(), BTreeMap::<Name, u64>::new());
            for (at, amounts) in held {
                let (vnode, amounts) = (&hosts.vnodes[at], amounts.minus(uncounted(at)));
                let (node, gpu_type) =
                    (Some(vnode.host.clone()), Some(hosts.roles[at].kind.gpu_type.clone()));
                let is_faulty = hosts.host(&vnode.host).is_some_and(|host| host.condition != vnode.condition);
                let used = jobs.map(|jobs| jobs.held(&vnode.name, |queue| queue == reservation.name));
                let faulty = if is_faulty { amounts.minus(used.unwrap_or_default()).gpus } else { 0 };
                gpus.push(ReservedGpus { node, gpu_type, count: amounts.gpus, faulty });
                let cpus = cores.entry(vnode.host.clone()).or_default();
                *cpus = cpus.saturating_add(amounts.cpus);
            }
            reservation.extent = Extent::Part { gpus, cores: Vec::from_iter(cores) };
        }
        reservation
    }
}
