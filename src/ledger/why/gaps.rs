//! The gaps that touch one waiting job.

use std::collections::BTreeSet;

use super::change::Change;
use super::nodes::NodeReport;
use crate::ledger::fit::{Matcher, WaitCause};
use crate::model::{Gap, GapKind, Name, Pending, Snapshot, Unmodelled};

/// Why the job is not known to fit the nodes that seem to have room or, with a `change`, why that is not certain.
pub fn gaps(
    job: &Pending,
    nodes: &[NodeReport<'_>],
    change: Option<&Change<'_>>,
    matcher: &Matcher,
    snapshot: &Snapshot,
) -> Vec<Gap> {
    let with_room = || nodes.iter().filter(|node| node.cause == WaitCause::UNKNOWN);
    let (limit, settings): (Option<&Name>, BTreeSet<&Unmodelled>) = match change {
        Some(change) => (change.limit_in_doubt.as_ref(), change.settings_in_doubt.iter().collect()),
        None => (
            with_room()
                .find_map(|node| matcher.limit_usage.doubt(job, node.route.partition, &node.route.needs)),
            with_room().flat_map(NodeReport::settings_in_doubt).collect(),
        ),
    };
    let gap = |gap, detail: &str, effect| Gap { gap, detail: detail.into(), effect, remedy: None };
    let mut gaps = Vec::from_iter(job.request.unmodelled.map(|what| {
        gap(
            GapKind::Setting,
            what,
            format!("It asks for {what}, and it is not known whether it can have that."),
        )
    }));
    gaps.extend(limit.map(|name| {
        gap(GapKind::Limits, name, format!("It is not known whether the limit {name} lets it start."))
    }));
    gaps.extend(settings.into_iter().map(Unmodelled::gap));
    if snapshot.limits.as_ref().is_none_or(|limits| limits.partial) {
        gaps.extend(snapshot.gaps.iter().filter(|gap| gap.gap == GapKind::Limits).cloned());
    }
    gaps
}
