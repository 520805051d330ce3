//! What the rows of a bill cost.
//!
//! Only what an account owes for a calendar month is rounded. Its cents are then shared out among the rows, so
//! items add up to their invoice and months to their year, and a million short jobs are not rounded down to nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::period::grouping::{Grouping, Key, Unit};
use crate::ledger::period::interval::{Period, length};
use crate::ledger::period::kind_matching::is_alike;
use crate::model::{GpuKind, Name, Run};

/// A price is in millionths of the currency for an hour, and is multiplied by seconds.
const CENT: u128 = 10_000 * 3600;

pub struct Price {
    /// Shards and MPS are priced as the types `shard` and `mps`.
    pub kind: GpuKind,
    pub millionths: u64,
}

pub struct Costs {
    prices: Vec<Price>,
    months: Grouping,
    /// The exact amounts, by account and start of the month, and then by row.
    owed: BTreeMap<(Name, i64), BTreeMap<Vec<Name>, u128>>,
    unpriced: BTreeSet<GpuKind>,
}

impl Costs {
    pub fn new(prices: Vec<Price>, grouping: &Grouping) -> Self {
        let months = Grouping { keys: vec![Key::Time(Unit::Month)], zone: grouping.zone.clone() };
        Self { prices, months, owed: BTreeMap::new(), unpriced: BTreeSet::new() }
    }

    /// A MIG instance goes by its type and profile, or else by its profile, and never by the price of its card.
    fn price(&self, kind: &GpuKind) -> Option<u64> {
        let find = |fits: &dyn Fn(&GpuKind) -> bool| self.prices.iter().find(|price| fits(&price.kind));
        let found = find(&|listed| listed == kind)
            .or_else(|| find(&|listed| is_alike(listed, kind)))
            .or_else(|| find(&|listed| listed.gpu_type.eq_ignore_ascii_case(kind.mig_profile())));
        found.map(|price| price.millionths)
    }

    pub(super) fn add(&mut self, run: &Run, row: &[Name], kind: &GpuKind, count: u64, during: &Period) {
        let Some(price) = self.price(kind) else {
            self.unpriced.insert(kind.clone());
            return;
        };
        for part in self.months.parts(during.clone()) {
            let invoice = self.owed.entry((run.account.clone(), self.months.span(part.start).start));
            let owed = invoice.or_default().entry(row.to_vec()).or_default();
            let amount = (u128::from(price) * u128::from(count)).saturating_mul(length(&part).into());
            *owed = owed.saturating_add(amount);
        }
    }

    /// The cost of each row in cents. The error has the kinds that were used and have no price.
    pub fn cents(self) -> Result<BTreeMap<Vec<Name>, u64>, BTreeSet<GpuKind>> {
        if !self.unpriced.is_empty() {
            return Err(self.unpriced);
        }
        let mut cents = BTreeMap::new();
        for invoice in self.owed.into_values() {
            let rows = Vec::from_iter(invoice);
            share_out(&rows, 0, owed(&rows).saturating_add(CENT / 2) / CENT, &mut cents);
        }
        Ok(cents)
    }
}

fn owed(rows: &[(Vec<Name>, u128)]) -> u128 {
    rows.iter().map(|&(_, owed)| owed).fold(0, u128::saturating_add)
}

/// Goes key by key, so that adding a key to a bill splits its rows and moves no cent between them.
fn share_out(rows: &[(Vec<Name>, u128)], key: usize, amount: u128, cents: &mut BTreeMap<Vec<Name>, u64>) {
    if let [(row, _)] = rows {
        return crate::ledger::arithmetic::add(cents, row.clone(), amount.try_into().unwrap_or(u64::MAX));
    }
    let groups = rows.chunk_by(|(a, _), (b, _)| a[key] == b[key]);
    let mut groups = Vec::from_iter(groups.map(|group| (group, owed(group))));
    let rounded_up = groups.iter().fold(amount, |left, (_, owed)| left.saturating_sub(owed / CENT));
    groups.sort_by_key(|(_, owed)| Reverse(owed % CENT));
    for (rank, (group, owed)) in (0..).zip(groups) {
        share_out(group, key + 1, owed / CENT + u128::from(rank < rounded_up), cents);
    }
}
