//! Notes, as runs stream by, which classes each held devices of or waited for.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::capacity::Capacity;
use super::sweep::{Claims, Sweep, Wants};
use super::utilization::Utilization;
use crate::ledger::period::interval::{Period, held, overlap, waited};
use crate::ledger::period::steps::Series;
use crate::model::{GpuCount, GpuKind, Name, NodeCount, Outage, Run};

pub struct StateRecorder {
    period: Period,
    capacity: Capacity,
    claims: Claims,
    wants: Wants,
    /// `places` and `requests` are caches, as a long history has few distinct kinds and partitions.
    places: HashMap<GpuKind, (GpuKind, Vec<usize>)>,
    requests: HashMap<(GpuKind, Name), Series>,
    first_start: Option<i64>,
    has_shares: bool,
}

impl StateRecorder {
    /// Either end of `period` may stay open until `finish`.
    pub fn new(period: Period, capacity: Capacity) -> Self {
        Self {
            period,
            capacity,
            claims: Claims::new(),
            wants: Wants::new(),
            places: HashMap::default(),
            requests: HashMap::default(),
            first_start: None,
            has_shares: false,
        }
    }

    pub fn add(&mut self, run: &Run) {
        let within = |part: Option<Period>| {
            part.map(|part| overlap(&part, &self.period)).filter(|part| !part.is_empty())
        };
        let (held, waited) = (within(held(run)), within(waited(run)));
        if let Some(during) = held {
            self.first_start = Some(self.first_start.map_or(during.start, |first| first.min(during.start)));
            self.has_shares |= !run.shares.is_empty();
            run.gpus.iter().for_each(|gpus| self.hold(run, gpus, &during));
        }
        if let Some(during) = waited {
            let (gpus, partitions) = match &run.wanted {
                Some(wanted) => (&wanted.gpus, &wanted.partitions),
                None => (&run.gpus, &run.partition),
            };
            gpus.iter().for_each(|gpus| self.want(gpus, partitions, &during));
        }
    }

    fn want(&mut self, gpus: &GpuCount, partitions: &Name, during: &Period) {
        let Capacity { classes, steps, .. } = &mut self.capacity;
        let series = *self.requests.entry((gpus.kind.clone(), partitions.clone())).or_insert_with(|| {
            let usable = classes.reached(&classes.satisfying(&gpus.kind), partitions);
            *self.wants.entry(usable).or_insert_with(|| steps.new_series())
        });
        steps.raise(series, during, gpus.count);
    }

    fn hold(&mut self, run: &Run, gpus: &GpuCount, during: &Period) {
        let Capacity { classes, changes, .. } = &self.capacity;
        let (row, mut possible) = (self.places.entry(gpus.kind.clone()))
            .or_insert_with(|| {
                let holding = classes.holding(&gpus.kind);
                (classes.row_for(&gpus.kind, &holding), holding)
            })
            .clone();
        let start = run.start.map_or(during.start, |start| start.as_second());
        let may_be = |&class: &usize| changes.may_be_nameless(&classes.all[class].kind, start - 1);
        if gpus.kind.has_unknown_type() && possible.iter().any(may_be) {
            possible.retain(may_be);
        }
        match self.even_split(run, gpus.count, &possible, during.start) {
            Some(parts) => {
                let each = gpus.count / parts.len() as u64;
                let mut by_class = BTreeMap::<usize, u64>::new();
                for (host, class) in run.hosts.iter().zip(parts) {
                    *by_class.entry(class).or_default() += each;
                    self.outrank_outages(host, class, each, during);
                }
                by_class
                    .into_iter()
                    .for_each(|(class, count)| self.claim(row.clone(), vec![class], count, during));
            }
            None => self.claim(row, self.narrowed(run, possible, during.start), gpus.count, during),
        }
    }

    fn claim(&mut self, row: GpuKind, classes: Vec<usize>, count: u64, during: &Period) {
        let steps = &mut self.capacity.steps;
        let series = *self.claims.entry((row, classes)).or_insert_with(|| steps.new_series());
        steps.raise(series, during, count);
    }

    /// The class on each of the run's nodes, if all can have given the same number. Accounting has only the total.
    fn even_split(&self, run: &Run, count: u64, possible: &[usize], time: i64) -> Option<Vec<usize>> {
        let hosts = run.hosts.len() as u64;
        if run.node_count != NodeCount::Exact(hosts) || count.checked_rem(hosts) != Some(0) {
            return None;
        }
        let only_class = |host| {
            let mut own = self
                .capacity
                .member(host, time)?
                .devices
                .iter()
                .filter(|(class, _)| possible.contains(class));
            own.next()
                .filter(|&&(_, total)| total >= count / hosts && own.next().is_none())
                .map(|&(class, _)| class)
        };
        run.hosts.iter().map(only_class).collect()
    }

    /// The classes of `possible` that are on the run's nodes, or else in its partition.
    fn narrowed(&self, run: &Run, possible: Vec<usize>, time: i64) -> Vec<usize> {
        let (capacity, classes) = (&self.capacity, &self.capacity.classes);
        let on_host = |class: usize, host| {
            let has = |class: &usize| {
                capacity
                    .member(host, time)
                    .is_some_and(|member| member.devices.iter().any(|(own, _)| own == class))
            };
            let was_other = || time < capacity.todays_since(host) || !possible.iter().any(has);
            has(&class) || classes.all[class].partitions.is_none() && was_other()
        };
        let narrowed = if run.node_count == NodeCount::Exact(run.hosts.len() as u64) {
            possible
                .iter()
                .copied()
                .filter(|&class| run.hosts.iter().any(|host| on_host(class, host)))
                .collect()
        } else {
            classes.reached(&possible, &run.partition)
        };
        if narrowed.is_empty() { possible } else { narrowed }
    }

    /// A device that a job holds is allocated, also in a maintenance or on a node that is still waking.
    fn outrank_outages(&mut self, host: &Name, class: usize, count: u64, held: &Period) {
        let outages = self.capacity.member(host, held.start).map_or(&[][..], |member| &member.outages);
        let first = outages.partition_point(|(during, _)| during.end <= held.start);
        let met = outages[first..].iter().take_while(|(during, _)| during.start < held.end);
        for (during, outage) in Vec::from_iter(met.cloned()) {
            let series = match outage {
                Outage::Absent => continue,
                Outage::Unavailable => self.capacity.classes.all[class].unavailable,
                Outage::PoweredDown => self.capacity.classes.all[class].powered_down,
            };
            self.capacity.steps.lower(series, &overlap(&during, held), count);
        }
    }

    /// Some runs are missing before `runs_since`, so a device that none held may not have been idle.
    pub fn finish(self, period: &Period, runs_since: Option<i64>) -> Sweep {
        // Before its record of the nodes begins the cluster did not exist, unless that record was purged.
        let Capacity { recorded_since, purged_before, reservations_purged_before, .. } = self.capacity;
        let recorded_since = recorded_since.filter(|&since| since > period.start);
        let was_purged = recorded_since.is_some_and(|since| {
            self.first_start.is_some_and(|first| first < since) || purged_before >= Some(since)
        });
        let start = recorded_since.filter(|_| !was_purged).unwrap_or(period.start);
        let events_since =
            purged_before.max(recorded_since.filter(|_| was_purged)).filter(|&since| since > start);
        let reservations_since = reservations_purged_before.filter(|&since| since > start);
        let has_shares = self.has_shares;
        let facts = Utilization {
            recorded_since,
            was_purged,
            events_since,
            reservations_since,
            has_shares,
            ..Utilization::default()
        };
        Sweep::new(self.capacity, (self.claims, self.wants), start, facts, runs_since)
    }
}
