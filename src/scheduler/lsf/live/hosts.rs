//! `bhosts`: the GPUs of each host, and whether it takes jobs.

use serde::Deserialize;

use super::json;
use super::table::{ByCard, Row};
use crate::model::{Condition, Name, Node, Stranded};
use crate::scheduler::BadRecord;

pub type Cards = ByCard<Card>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Card {
    pub model: Name,
    /// The number of running and suspended jobs on the card; `None` on a host that has stopped reporting.
    pub holders: Option<u64>,
    /// The number of waiting jobs that the card is reserved for.
    pub reservers: u64,
}

impl Card {
    /// Reads `gpu01  0  TeslaT4  564M  0M  1  1  0  0`.
    pub fn parse(row: &Row<'_>) -> Result<Self, BadRecord> {
        Ok(Self {
            model: row.cell("MODEL").ok_or_else(|| BadRecord::new("there is no MODEL column"))?.into(),
            holders: Some(u64::from(row.number("RUN")?) + u64::from(row.number("SUSP")?)),
            reservers: row.number("RSV")?.into(),
        })
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub struct Status {
    pub host_name: Name,
    pub status: Name,
    #[serde(default)]
    max: Name,
    #[serde(default)]
    njobs: Name,
    #[serde(default)]
    rsv: Name,
}

impl Status {
    /// Reads `{"HOST_NAME":"gpu01","STATUS":"ok","MAX":"64","NJOBS":"8","RSV":"0"}`.
    pub fn parse(record: &str) -> Result<Self, BadRecord> {
        json::parse(record)
    }

    /// `None` where the host has no limit.
    pub fn slots(&self) -> Option<u64> {
        self.max.parse().ok()
    }

    /// The free slots, including those only reserved for a waiting job.
    fn slots_left(&self) -> Option<u64> {
        let taken = self.njobs.parse::<u64>().ok()?.saturating_sub(self.rsv.parse().unwrap_or(0));
        Some(self.slots()?.saturating_sub(taken))
    }

    /// Whether the host is full only because its last slots are reserved for a waiting job.
    pub fn is_full_of_plans(&self) -> bool {
        self.status == "closed_Full"
            && self.slots_left() > Some(0)
            && self.rsv.parse().is_ok_and(|n: u64| n > 0)
    }

    /// The host as a node. An unknown status counts as unavailable, so that nothing is wrongly called free.
    pub fn node(&self) -> Node {
        let closed = |cause, words| (Condition::Up, Some(cause), words);
        let (condition, closed, reason) = match self.status.as_str() {
            "ok" => (Condition::Up, None, ""),
            "closed_Full" if self.is_full_of_plans() => (Condition::Up, None, ""),
            "closed_Full" => closed(Stranded::Cpus, "all its job slots are taken"),
            "closed_Excl" | "closed_Cu_excl" => closed(Stranded::Exclusive, "held by an exclusive job"),
            "closed_Busy" => closed(Stranded::Other, "load beyond a threshold"),
            "closed_Wind" => closed(Stranded::Other, "outside its dispatch window"),
            "closed_Power" => (Condition::PoweredDown, None, ""),
            _ => (Condition::Unavailable, None, ""),
        };
        Node {
            name: self.host_name.clone(),
            host: Some(self.host_name.clone()),
            condition,
            closed,
            scheduler_reason: reason.into(),
            scheduler_state: self.status.clone(),
            // Preempted jobs are among NJOBS, but leave their slots to others.
            cpus_left: self.slots_left().map(|left| left.max(u64::from(self.status == "ok"))),
            ..Node::default()
        }
    }
}
