//! What each account, user, partition, QOS or type used within a period.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::{Period, held, length, overlap};
use crate::model::{GpuKind, Name, Run, ShareKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Account,
    User,
    Partition,
    Qos,
    GpuType,
    MigProfile,
}

/// Each is a count times seconds. No two are of the same unit, so they are never added together.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Charges {
    pub gpu: u64,
    pub mig_slice: u64,
    /// Of devices that may have been whole GPUs or MIG instances.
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
            unknown_size: self.unknown_size.saturating_add(more.unknown_size),
            shard: self.shard.saturating_add(more.shard),
            mps: self.mps.saturating_add(more.mps),
            billing: self.billing.into_iter().chain(more.billing).reduce(u64::saturating_add),
        };
    }
}

pub struct Bill {
    period: Period,
    pub keys: Vec<Key>,
    /// By the value of each key, which is empty where a run has none.
    pub rows: BTreeMap<Vec<Name>, Charges>,
    pub runs_without_billing: u64,
}

impl Bill {
    pub fn new(period: Period, keys: Vec<Key>) -> Self {
        Self { period, keys, rows: BTreeMap::new(), runs_without_billing: 0 }
    }

    pub fn add(&mut self, run: &Run) {
        let seconds = held(run).map_or(0, |held| length(&overlap(&held, &self.period)));
        if seconds == 0 || !run.uses_gpus() {
            return;
        }
        let none = Charges { billing: run.billing.map(|_| 0), ..Charges::default() };
        for gpus in &run.gpus {
            let amount = gpus.count.saturating_mul(seconds);
            let charges = match gpus.kind.slices() {
                None => Charges { gpu: amount, ..none },
                Some(_) if gpus.kind.has_unknown_size() => Charges { unknown_size: amount, ..none },
                Some(slices) => Charges { mig_slice: amount.saturating_mul(slices.into()), ..none },
            };
            self.charge(run, Some(&gpus.kind), charges);
        }
        for shares in &run.shares {
            let amount = shares.count.saturating_mul(seconds);
            let charges = match shares.kind {
                ShareKind::Shard => Charges { shard: amount, ..none },
                ShareKind::Mps => Charges { mps: amount, ..none },
            };
            self.charge(run, None, charges);
        }
        match run.billing {
            // The weight is of the whole job, and cannot be split between types.
            Some(weight) => {
                let only_kind = run.gpus.first().filter(|_| run.gpus.len() == 1).map(|gpus| &gpus.kind);
                self.charge(
                    run,
                    only_kind,
                    Charges { billing: Some(weight.saturating_mul(seconds)), ..none },
                );
            }
            None => self.runs_without_billing += 1,
        }
    }

    fn charge(&mut self, run: &Run, kind: Option<&GpuKind>, charges: Charges) {
        let value = |key: &Key| match key {
            Key::Account => run.account.as_str(),
            Key::User => &run.user,
            Key::Partition => &run.partition,
            Key::Qos => run.qos.as_deref().unwrap_or_default(),
            Key::GpuType => kind.map_or("", |kind| &kind.gpu_type),
            Key::MigProfile => kind.map_or("", GpuKind::mig_profile),
        };
        *self.rows.entry(self.keys.iter().map(|key| value(key).into()).collect()).or_default() += charges;
    }

    pub fn total(&self) -> Charges {
        let mut total = Charges::default();
        self.rows.values().for_each(|&charges| total += charges);
        total
    }
}
