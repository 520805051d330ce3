//! `qhost -F -q -xml`: what is left on each host, and the state of its queues.

use std::io::BufRead;
use std::mem::take;
use std::sync::Arc;

use foldhash::HashSet;

use super::xml;
use crate::model::{Name, shared};
use crate::source::SourceError;

/// The level, such as host or queue, that a value comes from. Grid Engine shows only the level with the least left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Dominance {
    HostConsumable,
    HostFixed,
    HostSensor,
    QueueConsumable,
    ClusterConsumable,
    Other,
}

impl Dominance {
    pub fn parse(code: &str) -> Self {
        match code {
            "hc" => Self::HostConsumable,
            "hf" | "hv" => Self::HostFixed,
            "hl" | "hL" => Self::HostSensor,
            "qc" => Self::QueueConsumable,
            "gc" => Self::ClusterConsumable,
            _ => Self::Other,
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub name: Name,
    pub dominance: Dominance,
    pub text: Name,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct HostQueue {
    pub name: Name,
    /// Letters such as `d` or `au`; empty while the queue takes jobs.
    pub state: Name,
    pub slots: Option<u64>,
    pub slots_used: u64,
    /// Slots held by advance reservations, future ones included.
    pub slots_reserved: u64,
}

/// Queue states in which a host is only too busy.
const TOO_BUSY: [(char, &str); 3] =
    [('a', "load alarm"), ('A', "suspend alarm"), ('S', "suspended for another queue")];

/// Queue states in which a host is out of service.
const OUT_OF_SERVICE: [(char, &str); 8] = [
    ('u', "unreachable"),
    ('E', "error"),
    ('d', "disabled"),
    ('D', "disabled by calendar"),
    ('s', "suspended"),
    ('C', "suspended by calendar"),
    ('c', "configuration ambiguous"),
    ('o', "orphaned"),
];

impl HostQueue {
    pub fn outage(&self) -> Option<&'static str> {
        OUT_OF_SERVICE.into_iter().find_map(|(letter, cause)| self.state.contains(letter).then_some(cause))
    }

    pub fn overload(&self) -> Option<&'static str> {
        TOO_BUSY.into_iter().find_map(|(letter, cause)| self.state.contains(letter).then_some(cause))
    }

    pub fn is_in_service(&self) -> bool {
        self.outage().is_none()
    }
}

#[derive(Debug, Default)]
pub struct ExecHost {
    pub name: Name,
    pub values: Arc<Vec<Value>>,
    pub queues: Arc<Vec<HostQueue>>,
}

impl ExecHost {
    pub fn value(&self, name: &str) -> Option<&Value> {
        self.values.iter().find(|value| value.name == name)
    }
}

#[derive(Debug, Default)]
pub struct Hosts {
    pub hosts: Vec<ExecHost>,
    /// The consumables of the pseudo-host `global`.
    pub cluster_pools: Vec<Name>,
}

/// Reads `<resourcevalue name='gpu' dominance='hc'>3.000000</resourcevalue>`. Of the many load
/// values, only those that `keeps_sensor` chooses are kept.
pub fn parse(input: &mut dyn BufRead, keeps_sensor: impl Fn(&str) -> bool) -> Result<Hosts, SourceError> {
    let (mut found, mut queue, mut values, mut queues) =
        (Hosts::default(), HostQueue::default(), Vec::new(), Vec::new());
    let (mut names, mut value_lists, mut queue_lists) = <(HashSet<_>, _, _)>::default();
    xml::read(input, "qhost", &["qhost"], |element| match element.name() {
        "resourcevalue" => {
            let (name, dominance) =
                (element.attribute("name"), Dominance::parse(&element.attribute("dominance")));
            if dominance != Dominance::HostSensor || keeps_sensor(&name) {
                values.push(Value { name, dominance, text: element.text.into() });
            }
        }
        "queuevalue" => match element.attribute("name").as_str() {
            "state_string" => queue.state = element.text.into(),
            "slots" => queue.slots = element.text.parse().ok(),
            "slots_used" => queue.slots_used = element.text.parse().unwrap_or(0),
            "slots_resv" => queue.slots_reserved = element.text.parse().unwrap_or(0),
            _ => {}
        },
        "queue" => queues.push(HostQueue { name: element.attribute("name"), ..take(&mut queue) }),
        "host" => {
            let host = ExecHost {
                name: element.attribute("name"),
                values: shared(&mut value_lists, take(&mut values)),
                queues: shared(&mut queue_lists, take(&mut queues)),
            };
            if host.name == "global" {
                let pools =
                    host.values.iter().filter(|value| value.dominance == Dominance::ClusterConsumable);
                found.cluster_pools.extend(pools.map(|value| value.name.clone()));
            } else if names.insert(host.name.clone()) {
                found.hosts.push(host);
            }
        }
        _ => {}
    })?;
    Ok(found)
}
