//! Matches a whole queue. A long one has few different jobs, so each set of alike jobs is judged once.

use foldhash::HashMap;

use super::candidate::WaitCause;
use super::matcher::{Matcher, Route};
use super::node_causes::{AlikeNodes, NodeCauses};
use crate::ledger::inventory::{NodeSet, SparseNodeSet};
use crate::model::{Cause, Memory, Name, Needs, Placement, ShareKind, Size};

/// Jobs with the same view find the same nodes, devices and room.
#[derive(PartialEq, Eq, Hash)]
struct View<'a> {
    partition: Option<&'a Name>,
    kinds: Vec<(Option<&'a Name>, Size)>,
    shares: Option<(ShareKind, u64)>,
    in_reservation: bool,
}

/// Jobs with the same view and question get the same answer from each node, if they ask for as much memory.
#[derive(PartialEq, Eq, Hash)]
struct Question {
    needs: Needs,
    own_plan: Option<usize>,
}

/// By where they may run and how many GPUs they need in all, the indices of routes with one view and question.
type Placements<'a> = HashMap<(&'a Placement, u64), Vec<usize>>;

/// Routes that differ only in the amount of memory. The more a job needs, the less far it gets.
struct Group<'g, 'a> {
    matcher: &'a Matcher,
    routes: &'g [Route<'a>],
    /// Indices of `routes`, with the least memory first.
    members: &'g [usize],
    usable: SparseNodeSet,
    nodes: &'g AlikeNodes,
    /// Shared by the groups that differ only in their placement.
    by_memory: &'g mut HashMap<Option<Memory>, NodeCauses>,
}

impl Group<'_, '_> {
    fn judge(&mut self, index: usize) -> (WaitCause, &NodeCauses, &SparseNodeSet) {
        let route = &self.routes[index];
        let causes = self.by_memory.entry(route.needs.memory);
        let causes = causes.or_insert_with(|| NodeCauses::new(self.matcher, route, self.nodes));
        (causes.job_cause(self.matcher, route, &self.usable), causes, &self.usable)
    }
}

impl Matcher {
    /// What keeps each job from starting in that partition.
    pub fn job_causes(&self, routes: &[Route<'_>]) -> Vec<WaitCause> {
        let mut causes = vec![WaitCause::UNKNOWN; routes.len()];
        self.each_group(routes, &self.places.every_node(), |group| {
            let mut rest = group.members;
            while let Some((&first, others)) = rest.split_first() {
                let cause = group.judge(first).0;
                let (same, further) =
                    rest.split_at(1 + others.partition_point(|&next| group.judge(next).0 == cause));
                same.iter().for_each(|&index| causes[index] = cause);
                rest = further;
            }
        });
        causes
    }

    /// Each node with idle devices that some of the jobs may use, with each cause that keeps one of them off it.
    /// A job is left out if one that is alike, but needs less memory, is there.
    pub fn idle_causes(&self, routes: &[Route<'_>]) -> Vec<(usize, Cause)> {
        let mut reached = Cause::ALL.map(|_| self.places.no_node());
        self.each_group(routes, &self.has_idle, |group| {
            let (job_cause, nodes, usable) = group.judge(group.members[0]);
            for (node_cause, lack, nodes) in nodes.iter() {
                // A node that has room does not start a job that lacks its other nodes.
                let cause = match (node_cause, job_cause) {
                    (WaitCause::Fit(_), WaitCause::Fit(most)) => lack.min(most.max(Cause::Fragmented)),
                    (WaitCause::Fit(_), _) => lack.min(Cause::Fragmented),
                    _ => lack,
                };
                usable.add_intersection_to(nodes, &mut reached[cause as usize]);
            }
        });
        let each = Cause::ALL.into_iter().zip(&reached);
        each.flat_map(|(cause, nodes)| nodes.ones().map(move |position| (position, cause))).collect()
    }

    /// Only the nodes `among` are looked at.
    fn each_group<'a>(
        &'a self,
        routes: &[Route<'a>],
        among: &NodeSet,
        mut visit: impl FnMut(&mut Group<'_, 'a>),
    ) {
        for (view, questions) in self.sort_into_groups(routes) {
            let mut nodes = None;
            for placements in questions.into_values() {
                let mut by_memory = HashMap::default();
                for mut members in placements.into_values() {
                    members.sort_unstable_by_key(|&index| routes[index].needs.memory);
                    let route = &routes[members[0]];
                    let nodes = nodes.get_or_insert_with(|| {
                        let mut nodes = self.places.nodes_in(view.partition, &route.job.request.gpus);
                        nodes.intersect_with(among);
                        AlikeNodes::new(self, &route.job.request, &nodes)
                    });
                    let usable = SparseNodeSet::from(&self.nodes_of(route));
                    visit(&mut Group {
                        matcher: self,
                        routes,
                        members: &members,
                        usable,
                        nodes,
                        by_memory: &mut by_memory,
                    });
                }
            }
        }
    }

    fn sort_into_groups<'a>(
        &self,
        routes: &[Route<'a>],
    ) -> HashMap<View<'a>, HashMap<Question, Placements<'a>>> {
        let mut groups = HashMap::<_, HashMap<_, Placements<'a>>>::default();
        for (index, route) in routes.iter().enumerate() {
            let request = &*route.job.request;
            let view = View {
                partition: route.partition_name,
                kinds: request.gpus.iter().map(|ask| (ask.gpu_type.as_ref(), ask.size)).collect(),
                shares: request.shares_per_node(),
                in_reservation: !request.placement.reservations.is_empty(),
            };
            let placements = groups.entry(view).or_default().entry(self.question(route)).or_default();
            placements.entry((&request.placement, request.gpu_count())).or_default().push(index);
        }
        groups
    }

    fn question(&self, route: &Route<'_>) -> Question {
        let memory = route.needs.memory.map(|memory| match memory {
            Memory::PerNode(_) => Memory::PerNode(0),
            Memory::PerCpu(_) => Memory::PerCpu(0),
            Memory::PerGpu(_) => Memory::PerGpu(0),
            // With these, a job that asks for more can get further.
            Memory::PerNodeOrCpu(_) | Memory::PerNodeOrDefault { .. } | Memory::WholeNode => memory,
        });
        // Time limits that end between the same two deadlines come to the same.
        let seconds = route.needs.seconds.map(|seconds| {
            let next = self.seconds_to_deadlines.range(seconds..).next();
            next.copied().unwrap_or(Needs::UNLIMITED)
        });
        // A planned job mostly waits for something else on its nodes, and is then like any other.
        let plan_matters = self.planned_nodes(route.job).any(|position| {
            route.judge(&self.candidate(route.job, position))
                != route.judge(&self.candidate_without_plan(&route.job.request, position))
        });
        Question {
            needs: Needs { memory, seconds, ..route.needs },
            own_plan: route.job.plan.filter(|_| plan_matters),
        }
    }
}
