//! What advance reservations hold on each host.

use compact_str::ToCompactString;

use super::jobs::unknown_scope;
use super::pools::SLACK;
use crate::model::{Extent, Name, Reservation, ReservationKind, ReservedGpus};
use crate::scheduler::RecordCounts;
use crate::scheduler::gridengine::answers::qrstat::ListedReservation;
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::resource::ResourceRequest;
use crate::source::SourceError;

pub fn reservations(
    config: &GridEngineConfig,
    listed_reservations: Vec<ListedReservation>,
    counts: &mut RecordCounts,
) -> Result<Vec<Reservation>, SourceError> {
    let mut found = Vec::new();
    for listed in listed_reservations {
        let wanted = config.wanted(listed.request.requests());
        counts.count(
            "a reservation",
            || format!("reservation {}", listed.id),
            wanted.as_ref().map(drop).map_err(Clone::clone),
        );
        found.extend(wanted.ok().map(|wanted| reservation(config, listed, &wanted)).transpose()?);
    }
    Ok(found)
}

fn reservation(
    config: &GridEngineConfig,
    listed: ListedReservation,
    all_wanted: &[ResourceRequest],
) -> Result<Reservation, SourceError> {
    let master = listed.slots.first().map(|(host, _)| host.clone());
    let mut by_host = std::collections::BTreeMap::<Name, u64>::new();
    for (host, slots) in listed.slots {
        let sum = by_host.entry(host).or_default();
        *sum = sum.saturating_add(slots);
    }
    // `E` is a running reservation with a host in error.
    let active = listed.state.contains(['r', 'E']);
    let is_parallel = by_host.len() > 1 || by_host.values().any(|&slots| slots > 1);
    let mut gpus = Vec::new();
    for wanted in all_wanted {
        if active && is_parallel && wanted.resource.scope.is_none() {
            return Err(unknown_scope(format!("reservation {}", listed.id), &wanted.resource.name));
        }
        gpus.extend(by_host.iter().map(|(host, &slots)| ReservedGpus {
            node: Some(host.clone()),
            gpu_type: config.kinds.get(host, &wanted.resource.name).map(|kind| kind.gpu_type),
            count: (wanted.on_host(slots as f64, Some(host) == master.as_ref(), None) - SLACK).ceil() as u64,
            faulty: 0,
        }));
    }
    Ok(Reservation {
        // Use the id. Users choose the names, which may be empty or alike, and jobs and accounting have only the id.
        name: listed.id.to_compact_string(),
        kind: ReservationKind::Other,
        start: listed.start,
        end: listed.end,
        active,
        is_always_near: false,
        nodes: by_host.keys().cloned().collect(),
        extent: if config.is_exclusive(&listed.request) {
            Extent::WholeNodes
        } else {
            Extent::Part { gpus, cores: by_host.into_iter().collect() }
        },
    })
}
