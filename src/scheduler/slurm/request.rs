//! What a job asked for, and from that and its TRES, what it wants or holds.

use super::syntax::gres::{self, Resource};
use super::syntax::tres::Tres;
use super::syntax::{self, features, given, hostlist};
use crate::model::{Ask, GpuCount, GpuKind, MAX_DEVICES, Placement, Request, ShareCount, Size, TypeNames};
use crate::scheduler::BadRecord;

/// Users control the text of the `per_` fields and of `features`.
#[derive(Debug, Default)]
pub struct RequestRow<'a> {
    /// The allocation or, for a job that waits, the request.
    pub tres: &'a str,
    pub per_job: &'a str,
    pub per_node: &'a str,
    pub per_socket: &'a str,
    pub per_task: &'a str,
    /// For a job that waits, Slurm's estimate of how many it will get.
    pub nodes: u64,
    pub max_nodes: Option<u64>,
    pub tasks: Option<u64>,
    pub sockets_per_node: Option<u64>,
    pub exclusive: bool,
    /// A list with commas.
    pub partitions: &'a str,
    pub features: &'a str,
    pub required_nodes: &'a str,
    pub excluded_nodes: &'a str,
    pub reservation: &'a str,
}

type Counts<'a> = Vec<(Resource, &'a str, u64)>;

impl RequestRow<'_> {
    /// `None` for a job that wants no GPU and no share.
    pub fn to_request(&self) -> Result<Option<Request>, BadRecord> {
        let tres = Tres::parse(self.tres)?;
        let nodes = self.least_nodes(&tres);
        let asked = self.asked(nodes);
        let mut gpus: Vec<_> = asked
            .iter()
            .filter(|ask| ask.0 == Resource::Gpu)
            .map(|&(_, name, count)| (name, count))
            .collect();
        // Only the TRES know of `--ntasks-per-gpu`, and of tasks that follow from `--ntasks-per-node`.
        let more = gpus.iter().fold(tres.gpus.unwrap_or(0), |left, &(_, count)| left.saturating_sub(count));
        match &mut gpus[..] {
            [(_, only)] => *only = only.saturating_add(more),
            [] => gpus.extend(tres.typed_gpus.iter().copied().chain([("", tres.other_gpus())])),
            _ => gpus.push(("", more)),
        }
        gpus.retain(|&(_, count)| count > 0);
        check_size(gpus.iter().map(|&(_, count)| count))?;
        let shares: Vec<_> =
            shares(&tres, &asked).into_iter().map(|share| (share.kind, share.count)).collect();
        if gpus.is_empty() && shares.is_empty() {
            return Ok(None);
        }

        let on_each_node =
            gres::parse(self.per_node).filter(|gres| gres.resource == Resource::Gpu && gres.count > 0);
        let types_together = on_each_node.filter(|gres| gpus.len() > 1 && !gres.type_name.is_empty());
        let types_together = types_together.take(MAX_KINDS).map(|gres| gres.type_name.into()).collect();
        let required = hostlist::expand(self.required_nodes)?;
        let ask = |(name, count): (&str, u64)| Ask {
            gpu_type: given(name).map(Into::into),
            size: Size::Any,
            count,
        };
        Ok(Some(Request {
            whole_nodes: (self.exclusive && !gpus.is_empty()).then_some(nodes),
            gpus: gpus.into_iter().map(ask).collect(),
            shares,
            placement: Placement {
                partitions: syntax::names(self.partitions),
                features: given(self.features).and_then(features::parse),
                // A job that names too few nodes takes the others from anywhere.
                only_nodes: (required.len() as u64 >= nodes).then_some(required),
                excluded_nodes: hostlist::expand(self.excluded_nodes)?,
                reservation: given(self.reservation).map(Into::into),
                types_together,
            },
        }))
    }

    /// The TRES say 1 for `-n32`, whatever it needs, and the estimate says 3 for `-N2-4`.
    fn least_nodes(&self, tres: &Tres<'_>) -> u64 {
        // Where no range was given, the most is the estimate itself or, in 26.05, the number of tasks.
        let follows_from_tasks =
            self.max_nodes.is_none_or(|most| most <= self.nodes || Some(most) == self.tasks)
                && self.tasks.is_some_and(|tasks| tasks >= self.nodes);
        let named = tres.nodes.unwrap_or(self.nodes);
        if follows_from_tasks { self.nodes.max(named) } else { named }.max(1)
    }

    /// For the whole job. Each way of asking is a least number, so the largest holds.
    fn asked(&self, nodes: u64) -> Counts<'_> {
        let sockets = nodes.saturating_mul(self.sockets_per_node.unwrap_or(1));
        let tasks = self.tasks.unwrap_or(nodes).max(1);
        let mut asked = Counts::new();
        for (text, times) in
            [(self.per_job, 1), (self.per_node, nodes), (self.per_socket, sockets), (self.per_task, tasks)]
        {
            for gres in gres::parse(text).take(MAX_KINDS) {
                let count = gres.count.saturating_mul(times);
                let same = |ask: &&mut (_, &str, _)| {
                    ask.0 == gres.resource && ask.1.eq_ignore_ascii_case(gres.type_name)
                };
                match asked.iter_mut().find(same) {
                    Some((.., most)) => *most = count.max(*most),
                    None => asked.push((gres.resource, gres.type_name, count)),
                }
            }
        }
        // A number without a type includes those with one.
        for index in 0..asked.len() {
            let (resource, name, count) = asked[index];
            if name.is_empty() {
                let typed = asked.iter().filter(|ask| ask.0 == resource && !ask.1.is_empty());
                asked[index].2 = typed.fold(count, |left, ask| left.saturating_sub(ask.2));
            }
        }
        asked.retain(|ask| ask.2 > 0);
        asked
    }

    /// What a running job holds. Its request stands in for whatever is not accounted.
    pub fn held(
        &self,
        tres: &Tres<'_>,
        names: &TypeNames,
    ) -> Result<(Vec<GpuCount>, Vec<ShareCount>), BadRecord> {
        let asked = self.asked(self.nodes.max(1));
        let unaccounted =
            asked.iter().filter(|ask| ask.0 == Resource::Gpu && tres.gpus_of_type(ask.1).is_none());
        let mut left = if tres.gpus.is_some() { tres.other_gpus() } else { u64::MAX };
        let mut named = tres.typed_gpus.clone();
        for &(_, name, count) in unaccounted.filter(|ask| !ask.1.is_empty() || tres.gpus.is_none()) {
            named.push((name, count.min(left)));
            left -= count.min(left);
        }
        named.extend(tres.gpus.map(|_| ("", left)));
        Ok((gpu_counts(&named, names)?, shares(tres, &asked)))
    }
}

/// No node has this many kinds of device, and the bound keeps a long request cheap.
const MAX_KINDS: usize = 64;

/// A count without a type is of devices that the job's nodes may tell more about.
pub fn gpu_counts(named: &[(&str, u64)], names: &TypeNames) -> Result<Vec<GpuCount>, BadRecord> {
    check_size(named.iter().map(|&(_, count)| count))?;
    let held = |&(name, count): &(&str, u64)| GpuCount {
        kind: if name.is_empty() { GpuKind::unrecorded() } else { names.kind(name) },
        count,
    };
    let mut counts = Vec::with_capacity(1);
    counts.extend(named.iter().filter(|&&(_, count)| count > 0).map(held));
    Ok(counts)
}

pub fn shares(tres: &Tres<'_>, asked: &[(Resource, &str, u64)]) -> Vec<ShareCount> {
    let units = |kind| {
        let asked = asked.iter().filter(|ask| ask.0 == Resource::Share(kind)).map(|ask| ask.2);
        ShareCount {
            kind,
            count: tres.of(Resource::Share(kind)).unwrap_or(asked.fold(0, u64::saturating_add)),
        }
    };
    Resource::SHARES.into_iter().map(units).filter(|share| share.count > 0).collect()
}

fn check_size(counts: impl Iterator<Item = u64>) -> Result<(), BadRecord> {
    if counts.fold(0, u64::saturating_add) > MAX_DEVICES {
        return Err(BadRecord::new(format!("it asks for more than {MAX_DEVICES} GPUs")));
    }
    Ok(())
}
