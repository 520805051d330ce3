//! What slurmdbd remembers of the nodes: when they came and went, were down, and were in maintenance.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::values::{number, time};

use crate::model::{CapacityHistory, GpuCount, Membership, Name, NodeEvent, Outage, TypeNames};
use crate::scheduler::slurm::run::gpus_in;
use crate::scheduler::slurm::syntax::tres::Tres;
use crate::scheduler::slurm::syntax::{hostlist, list};
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

/// Captures hold the fields in this order. None is free text, so `|` is a safe separator.
pub const EVENT_FIELDS: [&str; 6] = ["NodeName", "TimeStart", "TimeEnd", "StateRaw", "TRES", "ClusterNodes"];
pub const RESERVATION_FIELDS: [&str; 4] = ["TimeStart", "TimeEnd", "Flags", "NodeNames"];

/// Node state bits, from `slurm.h`. The state names that `sacctmgr` would print show only some of the flags.
const BASE_STATE: u64 = 0xf;
const DOWN: u64 = 1;
const FUTURE: u64 = 6;
const DRAIN: u64 = 1 << 9;
const POWERED_DOWN: u64 = 1 << 12;
const FAIL: u64 = 1 << 13;
const POWERING_DOWN: u64 = 1 << 18;

pub fn capacity(
    events: &str,
    reservations: Result<String, SourceError>,
    names: &TypeNames,
) -> CapacityHistory {
    let (mut history, mut counts) = (CapacityHistory::default(), RecordCounts::default());
    read_events(events, names, &mut history, &mut counts);
    match reservations {
        Ok(reservations) => read_maintenance(&reservations, &mut history, &mut counts),
        Err(error) => history.gaps.push(error.to_string()),
    }
    if let Some(example) = counts.examples.first() {
        history.gaps.push(format!("{} of Slurm's records cannot be read ({example})", counts.rejected.len()));
    }
    history
}

fn fields<const COUNT: usize>(line: &str) -> Result<[&str; COUNT], BadRecord> {
    Vec::from_iter(line.split('|')).try_into().map_err(|_| BadRecord::field("the fields", line))
}

fn times(start: &str, end: &str) -> Result<(Timestamp, Option<Timestamp>), BadRecord> {
    Ok((time(start)?.ok_or_else(|| BadRecord::field("the start", start))?, time(end)?))
}

fn gpus(tres: &str, names: &TypeNames) -> Result<Vec<GpuCount>, BadRecord> {
    let tres = Tres::parse(tres)?;
    // Without `gres/gpu`, the typed counts may be only some of the GPUs, so none is given.
    if tres.gpus.unwrap_or(0) == 0 {
        return Ok(Vec::new());
    }
    let absent = tres.typed_gpus.iter().filter(|&&(_, count)| count == 0);
    let absent = absent.map(|&(name, count)| GpuCount { kind: names.kind(name), count });
    Ok(gpus_in(&tres, names)?.into_iter().chain(absent).collect())
}

/// Reads `down1|1798229941|Unknown|1|cpu=16,gres/gpu=4|`, and `|1798229930|Unknown|0|gres/gpu=163|gpu[1-40]`
/// for the cluster.
fn read_events(text: &str, names: &TypeNames, history: &mut CapacityHistory, counts: &mut RecordCounts) {
    let mut registrations = Vec::new();
    for line in text.lines() {
        let mut read = || {
            let [node, start, end, state, tres, cluster_nodes] = fields(line)?;
            let (start, end) = times(start, end)?;
            let state = if state.is_empty() { 0 } else { number("the state", state)? };
            match (node, state) {
                ("", 0) => registrations.push((start, gpus(tres, names)?, cluster_nodes)),
                ("", _) => history.stoppages.push((start, end)),
                _ => {
                    let gpus = Some(gpus(tres, names)?).filter(|_| !tres.is_empty());
                    history.events.push(NodeEvent {
                        nodes: vec![node.into()],
                        outage: outage(state),
                        start,
                        end,
                        gpus,
                    });
                }
            }
            Ok::<_, BadRecord>(())
        };
        read().unwrap_or_else(|cause| counts.report("an event", cause));
    }

    registrations.sort_by_key(|&(start, ..)| start);
    let mut members = BTreeSet::<Name>::new();
    for (start, gpus, cluster_nodes) in registrations {
        match hostlist::expand(cluster_nodes).map(BTreeSet::from_iter) {
            Ok(nodes) if nodes.is_empty() => {}
            Ok(nodes) => {
                let joined = nodes.difference(&members).cloned().collect();
                history.memberships.push(Membership {
                    start,
                    joined,
                    left: members.difference(&nodes).cloned().collect(),
                    gpus,
                });
                members = nodes;
            }
            Err(cause) => counts.report("an event", cause),
        }
    }
}

/// As in the live metrics, a node that is both broken and switched off is unavailable.
fn outage(state: u64) -> Outage {
    match state & BASE_STATE {
        FUTURE => Outage::Absent,
        base if base != DOWN
            && state & (DRAIN | FAIL) == 0
            && state & (POWERED_DOWN | POWERING_DOWN) != 0 =>
        {
            Outage::PoweredDown
        }
        _ => Outage::Unavailable,
    }
}

/// Reads `1798229941|1798265941|MAINT,SPEC_NODES|gpu[1-4]`.
fn read_maintenance(text: &str, history: &mut CapacityHistory, counts: &mut RecordCounts) {
    for line in text.lines() {
        let mut read = || {
            let [start, end, flags, nodes] = fields(line)?;
            if list(flags).any(|flag| flag == "MAINT") {
                let ((start, end), nodes) = (times(start, end)?, hostlist::expand(nodes)?);
                history.events.push(NodeEvent { nodes, outage: Outage::Unavailable, start, end, gpus: None });
            }
            Ok::<_, BadRecord>(())
        };
        read().unwrap_or_else(|cause| counts.report("a reservation", cause));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(events: &str, reservations: &str) -> (CapacityHistory, usize) {
        let (mut history, mut counts) = (CapacityHistory::default(), RecordCounts::default());
        read_events(events, &TypeNames::default(), &mut history, &mut counts);
        read_maintenance(reservations, &mut history, &mut counts);
        (history, counts.rejected.len())
    }

    #[test]
    fn registrations_become_changes_of_the_nodes_in_the_order_of_time() {
        let events = "|20|Unknown|0|cpu=8,gres/gpu=9|n[2-3]\n|10|20|0|cpu=8,gres/gpu:a100=4,gres/gpu:h200=0,gres/gpu=6|n[1-2]\n|15|16|1|cpu=8|";
        let (history, _) = read(events, "");
        let changes = history
            .memberships
            .iter()
            .map(|membership| (membership.joined.join(","), membership.left.join(",")));
        assert_eq!(Vec::from_iter(changes), [("n1,n2".into(), "".into()), ("n3".into(), "n1".into())]);
        let counted =
            history.memberships[0].gpus.iter().map(|gpus| (gpus.kind.gpu_type.as_str(), gpus.count));
        assert_eq!(Vec::from_iter(counted), [("a100", 4), ("unknown", 2), ("h200", 0)]);
        assert_eq!(history.stoppages, [(Timestamp::constant(15, 0), Some(Timestamp::constant(16, 0)))]);
    }

    #[test]
    fn broken_node_is_unavailable_even_when_it_is_switched_off() {
        use Outage::*;
        // Down, drained, asleep, asleep in the cloud, down and asleep, drained and asleep, future.
        let found = [1, 514, 4098, 4226, 4097, 4610, 6].map(outage);
        assert_eq!(
            found,
            [Unavailable, Unavailable, PoweredDown, PoweredDown, Unavailable, Unavailable, Absent]
        );
    }

    #[test]
    fn only_maintenance_counts_and_a_bad_line_spoils_no_other() {
        let (history, rejected) =
            read("n1|soon|Unknown|1||\nn1|5", "1|2|SPEC_NODES|n1\n3|4|MAINT,IGNORE_JOBS|n[1-2]\n");
        assert_eq!((history.events.len(), history.events[0].nodes.len(), rejected), (1, 2, 2));
    }
}
