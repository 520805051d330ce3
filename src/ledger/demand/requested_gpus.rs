//! How many devices a request counts for, and under which kinds.

use crate::ledger::inventory::{NodeSet, Places, Shape, fits};
use crate::model::{Ask, GpuKind, MigProfile, Name, Request, Sharing, Size};

/// What one task counts for, each part with the kind that it is shown under.
pub fn requested_gpus(request: &Request, nodes: &NodeSet, places: &Places) -> Vec<(GpuKind, Ask)> {
    let asks: Vec<_> = request.gpus.iter().filter(|ask| ask.count > 0).collect();
    let whole =
        (request.needs.sharing == Sharing::Exclusive).then(|| whole_nodes(request, &asks, nodes, places));
    let asks = whole.flatten().unwrap_or_else(|| asks.into_iter().cloned().collect());
    asks.into_iter().map(|ask| (label(&ask, places.kinds_for(&ask, nodes), places), ask)).collect()
}

/// Every device of the smallest nodes that would do.
fn whole_nodes(request: &Request, asks: &[&Ask], nodes: &NodeSet, places: &Places) -> Option<Vec<Ask>> {
    if asks.is_empty() && !(request.shares.is_empty() && places.all_have_gpus(&request.placement)) {
        return None;
    }
    let sum = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
    let asked = sum(&mut asks.iter().map(|ask| ask.count));
    // How many such nodes it takes, if they will do.
    let node_count = |shape: &Shape| {
        let wanted =
            shape.iter().filter(|(kind, _)| asks.is_empty() || asks.iter().any(|ask| fits(ask, kind)));
        let usable = sum(&mut wanted.map(|(_, count)| *count));
        let has_each = asks.iter().all(|ask| shape.iter().any(|(kind, _)| fits(ask, kind)));
        (has_each && usable >= u64::from(request.needs.gpus).max(1))
            .then(|| asked.div_ceil(usable).max(request.needs.nodes.into()))
    };
    let shapes: Vec<_> = places.shapes(nodes).filter_map(|shape| Some((shape, node_count(shape)?))).collect();
    if let [(shape, node_count)] = shapes[..] {
        let every_device = |(kind, count): &(GpuKind, u64)| Ask {
            gpu_type: Some(kind.gpu_type.clone()),
            size: kind.slices().map_or(Size::WholeGpu, Size::MigSlices),
            count: count.saturating_mul(node_count),
        };
        return Some(shape.iter().map(every_device).collect());
    }
    let taken = |&(shape, node_count): &(&Shape, u64)| {
        sum(&mut shape.iter().map(|(_, count)| *count)).saturating_mul(node_count)
    };
    let count = shapes.iter().map(taken).min()?;
    match asks {
        [] => Some(vec![Ask { gpu_type: None, size: Size::Any, count }]),
        // The other kinds on those nodes would pass for the one that it names.
        [only] if shapes.iter().all(|(shape, _)| shape.iter().all(|(kind, _)| fits(only, kind))) => {
            Some(vec![Ask { count, ..(*only).clone() }])
        }
        _ => None,
    }
}

/// The kind that a request is shown under. Only the inventory's names are used, never the user's.
fn label(ask: &Ask, usable: Vec<&GpuKind>, places: &Places) -> GpuKind {
    let names_something = ask.gpu_type.is_some() || matches!(ask.size, Size::MigSlices(_));
    let kinds = if usable.is_empty() && names_something { places.kinds_anywhere(ask) } else { usable };
    let all_share = |same: &dyn Fn(&GpuKind, &GpuKind) -> bool| {
        kinds.first().filter(|first| kinds.iter().all(|kind| same(first, kind)))
    };
    let gpu_type = match (all_share(&|a, b| a.gpu_type == b.gpu_type), &ask.gpu_type) {
        (Some(kind), _) => &kind.gpu_type,
        (None, Some(typed)) => places.types.spelling(typed).map_or(GpuKind::UNKNOWN, Name::as_str),
        (None, None) => GpuKind::ANY,
    };
    let mig = match (all_share(&|a, b| a.mig == b.mig), ask.size) {
        (Some(kind), _) => kind.mig.clone(),
        (None, Size::MigSlices(slices)) => MigProfile::of_size(slices),
        (None, _) => None,
    };
    GpuKind { gpu_type: gpu_type.into(), mig }
}
