//! What each account, user, job, type or month used within a period.

use std::ops::AddAssign;

use super::costs::{self, Cost, Costs, Tariff};
use super::rates::Per;
use crate::ledger::period::grouping::Grouping;
use crate::ledger::period::interval::{Period, held, length, overlap};
use crate::model::{GpuKind, Name, Run, ShareKind};

const FIRST_MERGE_AT: usize = 1 << 8;

/// Each field is a count times seconds, in a unit of its own, so fields are never added to one another.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Charges {
    pub gpu: u64,
    pub mig_slice: u64,
    /// The same use as `mig_slice`, whatever the size of an instance.
    pub mig_instance: u64,
    /// The time of devices that may have been whole GPUs or MIG instances.
    pub unknown_size: u64,
    pub shard: u64,
    pub mps: u64,
    /// `None` unless a run has a billing weight.
    pub billing: Option<u64>,
}

impl AddAssign for Charges {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            gpu: self.gpu.saturating_add(more.gpu),
            mig_slice: self.mig_slice.saturating_add(more.mig_slice),
            mig_instance: self.mig_instance.saturating_add(more.mig_instance),
            unknown_size: self.unknown_size.saturating_add(more.unknown_size),
            shard: self.shard.saturating_add(more.shard),
            mps: self.mps.saturating_add(more.mps),
            billing: self.billing.into_iter().chain(more.billing).reduce(u64::saturating_add),
        };
    }
}

/// A bill by job has millions of these, so they are kept in one list and never copied.
pub struct BillRow {
    /// The value of each key, which is empty where a run has none.
    pub names: Box<[Name]>,
    pub charges: Charges,
    pub cost: Cost,
}

pub struct Bill {
    period: Period,
    pub grouping: Grouping,
    /// Until `finish`, several rows may have the same names.
    pub rows: Vec<BillRow>,
    merged_length: usize,
    pub runs_without_billing: u64,
    pub costs: Option<Costs>,
}

impl BillRow {
    fn order(&self) -> (u32, &[Name], Option<u32>) {
        (self.cost.invoice, &self.names, self.cost.rule)
    }

    /// Adds `other` if it belongs to the same row and invoice, and says whether it did.
    fn absorb(&mut self, other: &Self) -> bool {
        let is_same = self.names == other.names && self.cost.absorb(&other.cost);
        if is_same {
            self.charges += other.charges;
        }
        is_same
    }
}

impl Bill {
    pub fn new(period: Period, grouping: Grouping, costs: Option<Costs>) -> Self {
        Self { period, grouping, rows: Vec::new(), merged_length: 0, runs_without_billing: 0, costs }
    }

    pub fn add(&mut self, run: &Run) {
        let Some(held) = held(run).filter(|_| run.uses_gpus()) else { return };
        let mut rest = overlap(&held, &self.period);
        self.runs_without_billing += u64::from(run.billing.is_none() && !rest.is_empty());
        let shares = run.shares.iter().map(|shares| GpuKind::whole(shares.kind.word()));
        let kinds = Vec::from_iter(run.gpus.iter().map(|gpus| gpus.kind.clone()).chain(shares));
        while !rest.is_empty() {
            let mut part = overlap(&rest, &self.grouping.span(rest.start));
            let tariff = self.costs.as_mut().map(|costs| costs.tariff(run, &kinds, &mut part));
            self.add_part(run, &part, tariff.as_ref());
            rest.start = part.end;
        }
        if self.rows.len() >= FIRST_MERGE_AT.max(2 * self.merged_length) {
            self.merge();
        }
    }

    /// Leaves one row for each invoice, value of the keys and rule, in that order.
    fn merge(&mut self) {
        self.rows.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        self.rows.dedup_by(|later, kept| kept.absorb(later));
        self.merged_length = self.rows.len();
    }

    /// Leaves one row for each value of the keys, and in a bill by job for each rule.
    pub fn finish(&mut self) {
        self.merge();
        if self.costs.is_some() {
            costs::round(&mut self.rows);
            self.merge();
        }
    }

    fn add_part(&mut self, run: &Run, part: &Period, tariff: Option<&Tariff>) {
        let seconds = length(part);
        // The devices come in the order of the tariff's rules.
        let mut rules = tariff.iter().flat_map(|tariff| &tariff.rules);
        let mut charge = |kind: Option<&GpuKind>, charges: Charges, per: Per, count: u64| {
            let cost = self.costs.as_ref().zip(tariff).map(|(costs, tariff)| {
                let rule = rules.next().map_or_else(|| tariff.only_rule(), |&rule| rule);
                costs.of(tariff, rule, per, count)
            });
            let names = self.grouping.names(run, kind, part.start).into();
            let row = BillRow { names, charges, cost: cost.unwrap_or_default() };
            if !self.rows.last_mut().is_some_and(|last| last.absorb(&row)) {
                self.rows.push(row);
            }
        };
        let none = Charges { billing: run.billing.map(|_| 0), ..Charges::default() };
        for gpus in &run.gpus {
            let amount = gpus.count.saturating_mul(seconds);
            let charges = match gpus.kind.slices() {
                None => Charges { gpu: amount, ..none },
                Some(_) if gpus.kind.has_unknown_size() => Charges { unknown_size: amount, ..none },
                Some(slices) => {
                    Charges { mig_slice: amount.saturating_mul(slices.into()), mig_instance: amount, ..none }
                }
            };
            charge(Some(&gpus.kind), charges, Per::Device, gpus.count);
        }
        for shares in &run.shares {
            let amount = shares.count.saturating_mul(seconds);
            let charges = match shares.kind {
                ShareKind::Shard => Charges { shard: amount, ..none },
                ShareKind::Mps => Charges { mps: amount, ..none },
            };
            charge(None, charges, Per::Device, shares.count);
        }
        // The weight is of the whole job, and cannot be split between types.
        if let Some(weight) = run.billing {
            let only_kind = run.gpus.first().filter(|_| run.gpus.len() == 1).map(|gpus| &gpus.kind);
            charge(
                only_kind,
                Charges { billing: Some(weight.saturating_mul(seconds)), ..none },
                Per::Billing,
                weight,
            );
        }
    }

    pub fn total(&self) -> Charges {
        let mut total = Charges::default();
        self.rows.iter().for_each(|row| total += row.charges);
        total
    }
}
