//! Matches a whole queue. A long one has few different jobs, so each set of alike jobs is judged once.

use std::rc::Rc;

use foldhash::HashMap;

use super::candidate::{Candidate, WaitCause};
use super::matcher::{JobRoute, Matcher};
use super::node_causes::NodeCauses;
use crate::ledger::inventory::NodeSet;
use crate::model::{Cause, DeviceSize, Memory, Name, NodeNeeds, Placement, ShareKind};

/// The parts of a request that decide which nodes, devices and room a job finds.
#[derive(PartialEq, Eq, Hash)]
struct View<'a> {
    partition: Option<&'a Name>,
    kinds: Vec<(Option<&'a Name>, DeviceSize)>,
    shares: Option<(ShareKind, u64)>,
    in_reservation: bool,
}

/// What a job needs of a node. Jobs with the same `View` and `Question` get the same answer from each node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Question {
    needs: NodeNeeds,
    /// The job's plan and the first node that its user holds, if those change how some node is judged.
    own: Option<(Option<usize>, Option<usize>)>,
}

/// Key for jobs of one `View` that differ only in the amount of memory. More memory never gives a better cause.
#[derive(PartialEq, Eq, Hash)]
struct Group<'a> {
    question: Question,
    placement: &'a Placement,
    gpus: u64,
    is_put_off: bool,
}

/// Judges the nodes for each `Question` of one `View`, and caches the results.
struct Answers<'a> {
    matcher: &'a Matcher,
    /// The nodes that the view has.
    nodes: NodeSet,
    /// The nodes, grouped by equal state so that each state is judged once. A large cluster has many alike.
    alike_nodes: Vec<(Candidate, Vec<NodeSet>)>,
    by_question: HashMap<Question, Rc<NodeCauses>>,
    /// Results keyed by the causes of `alike_nodes`, which are the same for many questions.
    by_causes: HashMap<Vec<(WaitCause, Cause)>, Rc<NodeCauses>>,
}

impl<'a> Answers<'a> {
    fn new(matcher: &'a Matcher, route: &JobRoute<'_>, only_idle: bool) -> Self {
        let (request, mut by_first) = (&route.job.request, HashMap::<_, NodeSet>::default());
        let mut nodes = NodeSet::default();
        for position in matcher.selector.nodes_in(route.partition_name, &request.gpus).iter() {
            if !only_idle || matcher.has_idle.contains(position) {
                by_first.entry(matcher.first_alike[position]).or_default().push(position);
                nodes.push(position);
            }
        }
        // Nodes that differ only in what this view does not see are alike too.
        let mut alike = HashMap::<_, Vec<NodeSet>>::default();
        for (first, positions) in by_first {
            let mut candidate = matcher.candidate_for_any(request, first);
            // With no idle device, only the node's size bears on the cause.
            if !matcher.has_idle.contains(first) {
                candidate.offer.room = candidate.offer.room.empty();
            }
            alike.entry(candidate).or_default().push(positions);
        }
        Self {
            matcher,
            nodes,
            alike_nodes: Vec::from_iter(alike),
            by_question: HashMap::default(),
            by_causes: HashMap::default(),
        }
    }

    fn node_causes(&mut self, route: &JobRoute<'_>) -> &NodeCauses {
        let question = self.matcher.question(route);
        self.by_question.entry(question).or_insert_with(|| {
            let causes = self.alike_nodes.iter().map(|(node, _)| route.judge(node)).collect();
            let shared = self.by_causes.entry(causes).or_insert_with_key(|causes| {
                let mut all = NodeCauses::default();
                for (&causes, (_, nodes)) in causes.iter().zip(&self.alike_nodes) {
                    nodes.iter().for_each(|nodes| all.add(self.matcher, causes, nodes));
                }
                Rc::new(all)
            });
            match question.own {
                Some(_) => Rc::new(NodeCauses::clone(shared).with_own_nodes(self.matcher, route)),
                None => Rc::clone(shared),
            }
        })
    }
}

impl Matcher {
    /// For each route, what keeps its job from starting in its partition.
    pub fn job_causes(&self, routes: &[JobRoute<'_>]) -> Vec<WaitCause> {
        let mut causes = vec![WaitCause::UNKNOWN; routes.len()];
        self.each_group(routes, false, |answers, mut members| {
            members.sort_unstable_by_key(|&index| routes[index].needs.memory);
            let usable = self.nodes_of(&routes[members[0]]).intersection(&answers.nodes);
            let mut judge =
                |index: usize| answers.node_causes(&routes[index]).job_cause(self, &routes[index], &usable);
            let mut rest = &members[..];
            while let Some((&first, others)) = rest.split_first() {
                let cause = judge(first);
                let (same, further) = rest.split_at(1 + others.partition_point(|&next| judge(next) == cause));
                same.iter().for_each(|&index| causes[index] = cause);
                rest = further;
            }
        });
        causes
    }

    /// Each node with idle devices that some of the jobs may use, with each cause that keeps one of them off it.
    /// A job is left out if another is alike but needs less memory.
    pub fn idle_causes(&self, routes: &[JobRoute<'_>]) -> Vec<(usize, Cause)> {
        let mut reached = Cause::ALL.map(|_| self.no_node());
        self.each_group(routes, true, |answers, members| {
            let least = members.iter().map(|&index| &routes[index]).min_by_key(|route| route.needs.memory);
            let Some(route) = least.filter(|_| !answers.alike_nodes.is_empty()) else { return };
            let usable = self.nodes_of(route).intersection(&answers.nodes);
            let nodes = answers.node_causes(route);
            let job_cause = nodes.job_cause(self, route, &usable);
            for (node_cause, lack, nodes) in nodes.iter() {
                // A node that has room does not start a job that lacks its other nodes.
                let cause = match (node_cause, job_cause) {
                    (WaitCause::Fit(_), WaitCause::Fit(most)) => lack.min(most.max(Cause::Fragmented)),
                    (WaitCause::Fit(_), _) => lack.min(Cause::Fragmented),
                    _ => lack.min(Cause::Unknown),
                };
                usable.add_among_to(nodes, &mut reached[cause as usize]);
            }
        });
        let each = Cause::ALL.into_iter().zip(&reached);
        each.flat_map(|(cause, nodes)| nodes.ones().map(move |position| (position, cause))).collect()
    }

    /// Sorts the routes into `Group`s, and calls `visit` with the indices of each group's routes.
    fn each_group(
        &self,
        routes: &[JobRoute<'_>],
        only_idle: bool,
        mut visit: impl FnMut(&mut Answers<'_>, Vec<usize>),
    ) {
        let mut views = HashMap::<View<'_>, HashMap<Group<'_>, Vec<usize>>>::default();
        for (index, route) in routes.iter().enumerate() {
            let request = &*route.job.request;
            let view = View {
                partition: route.partition_name,
                kinds: request.gpus.iter().map(|ask| (ask.gpu_type.as_ref(), ask.size)).collect(),
                shares: request.shares_per_node(),
                in_reservation: !request.placement.reservations.is_empty(),
            };
            let mut question = self.question(route);
            // Group across amounts only for these forms of memory. With the others, more can give a better cause.
            if let Some(Memory::PerNode(size) | Memory::PerCpu(size) | Memory::PerGpu(size)) =
                &mut question.needs.memory
            {
                *size = 0;
            }
            let group = Group {
                question,
                placement: &request.placement,
                gpus: request.gpu_count(),
                is_put_off: route.is_put_off,
            };
            views.entry(view).or_default().entry(group).or_default().push(index);
        }
        for groups in views.into_values() {
            let mut answers = None;
            for members in groups.into_values() {
                visit(
                    answers.get_or_insert_with(|| Answers::new(self, &routes[members[0]], only_idle)),
                    members,
                );
            }
        }
    }

    fn question(&self, route: &JobRoute<'_>) -> Question {
        // Round the time limit up to the next deadline: all limits between two deadlines get the same answer.
        let seconds = route.needs.seconds.map(|seconds| {
            let next = self.seconds_to_deadlines.range(seconds..).next();
            next.copied().unwrap_or(NodeNeeds::UNLIMITED)
        });
        // A job's own nodes are seldom judged otherwise for it. If they are not, treat the job like any other.
        let differ = self.own_nodes(route.job).any(|position| {
            route.judge(&self.candidate(route.job, position))
                != route.judge(&self.candidate_for_any(&route.job.request, position))
        });
        Question {
            needs: NodeNeeds { seconds, ..route.needs },
            own: differ.then(|| (route.job.plan, self.owned_nodes(route.job).first().copied())),
        }
    }
}
