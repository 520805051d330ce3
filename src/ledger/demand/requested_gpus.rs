//! How many devices a request counts for, and under which kinds.

use crate::ledger::inventory::{NodeSelector, NodeSet, NodeShape, fits};
use crate::model::{DeviceSize, GpuKind, GpuRequest, MigProfile, Name, Request, Sharing};

/// The GPUs that one task counts as demand, each request with the kind that it is shown under.
pub fn requested_gpus(
    request: &Request,
    nodes: &NodeSet,
    selector: &NodeSelector,
) -> Vec<(GpuKind, GpuRequest)> {
    let asks: Vec<_> = request.gpus.iter().filter(|ask| ask.count > 0).collect();
    let whole =
        (request.needs.sharing == Sharing::Exclusive).then(|| whole_nodes(request, &asks, nodes, selector));
    let asks = whole.flatten().unwrap_or_else(|| asks.into_iter().cloned().collect());
    asks.into_iter().map(|ask| (label(&ask, selector.kinds_for(&ask, nodes), selector), ask)).collect()
}

/// The demand of an exclusive job: every device of the smallest nodes that would satisfy it.
fn whole_nodes(
    request: &Request,
    asks: &[&GpuRequest],
    nodes: &NodeSet,
    selector: &NodeSelector,
) -> Option<Vec<GpuRequest>> {
    if asks.is_empty() && !(request.shares.is_empty() && selector.all_have_gpus(&request.placement)) {
        return None;
    }
    let sum = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
    let asked = sum(&mut asks.iter().map(|ask| ask.count));
    // How many nodes of this shape the job needs; `None` if the shape cannot satisfy it.
    let node_count = |shape: &NodeShape| {
        let wanted =
            shape.iter().filter(|(kind, _)| asks.is_empty() || asks.iter().any(|ask| fits(ask, kind)));
        let usable = sum(&mut wanted.map(|(_, count)| *count));
        let has_each = asks.iter().all(|ask| shape.iter().any(|(kind, _)| fits(ask, kind)));
        (has_each && usable >= u64::from(request.needs.gpus).max(1))
            .then(|| asked.div_ceil(usable).max(request.needs.nodes.into()))
    };
    let shapes: Vec<_> =
        selector.shapes(nodes).filter_map(|shape| Some((shape, node_count(shape)?))).collect();
    if let [(shape, node_count)] = shapes[..] {
        let every_device = |(kind, count): &(GpuKind, u64)| GpuRequest {
            gpu_type: Some(kind.gpu_type.clone()),
            size: kind.slices().map_or(DeviceSize::WholeGpu, DeviceSize::MigSlices),
            count: count.saturating_mul(node_count),
        };
        return Some(shape.iter().map(every_device).collect());
    }
    let taken = |&(shape, node_count): &(&NodeShape, u64)| {
        sum(&mut shape.iter().map(|(_, count)| *count)).saturating_mul(node_count)
    };
    let count = shapes.iter().map(taken).min()?;
    match asks {
        [] => Some(vec![GpuRequest { gpu_type: None, size: DeviceSize::Any, count }]),
        // Only if the request accepts every kind on those nodes, or other kinds would count as the one it names.
        [only] if shapes.iter().all(|(shape, _)| shape.iter().all(|(kind, _)| fits(only, kind))) => {
            Some(vec![GpuRequest { count, ..(*only).clone() }])
        }
        _ => None,
    }
}

/// The kind that a request is shown under. Only the inventory's names are used, never the user's.
fn label(ask: &GpuRequest, usable: Vec<&GpuKind>, selector: &NodeSelector) -> GpuKind {
    let names_something = ask.gpu_type.is_some() || matches!(ask.size, DeviceSize::MigSlices(_));
    let kinds = if usable.is_empty() && names_something { selector.kinds_anywhere(ask) } else { usable };
    let all_share = |same: &dyn Fn(&GpuKind, &GpuKind) -> bool| {
        kinds.first().filter(|first| kinds.iter().all(|kind| same(first, kind)))
    };
    let gpu_type = match (all_share(&|a, b| a.gpu_type == b.gpu_type), &ask.gpu_type) {
        (Some(kind), _) => &kind.gpu_type,
        (None, Some(typed)) => selector.lookup.spelling(typed).map_or(GpuKind::UNKNOWN, Name::as_str),
        (None, None) => GpuKind::ANY,
    };
    let mig = match (all_share(&|a, b| a.mig == b.mig), ask.size) {
        (Some(kind), _) => kind.mig.clone(),
        (None, DeviceSize::MigSlices(slices)) => MigProfile::of_size(slices),
        (None, _) => None,
    };
    GpuKind { gpu_type: gpu_type.into(), mig }
}
