//! What the rows of a bill cost.
//!
//! Only what an account owes for a calendar month is rounded. Its cents are then shared out among the rows, so
//! items add up to their invoice and months to their year, and a million short jobs are not rounded down to nothing.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::charges::BillRow;
use crate::ledger::period::grouping::Grouping;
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

#[derive(Default)]
pub struct Cost {
    /// Numbers an account's month, until the amount is rounded.
    pub(super) invoice: usize,
    /// In the unit of `CENT`.
    amount: u128,
}

impl Cost {
    /// Adds `other` if it is of the same invoice, and says whether it did.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        if self.invoice == other.invoice {
            self.amount = self.amount.saturating_add(other.amount);
        }
        self.invoice == other.invoice
    }

    pub fn cents(&self) -> u64 {
        (self.amount / CENT).try_into().unwrap_or(u64::MAX)
    }
}

pub struct Costs {
    prices: Vec<Price>,
    pub(super) months: Grouping,
    /// The number of each invoice, by account and start of the month.
    invoices: HashMap<(Name, i64), usize>,
    unpriced: BTreeSet<GpuKind>,
}

impl Costs {
    pub fn new(prices: Vec<Price>, grouping: &Grouping) -> Self {
        let months = Grouping::months(&grouping.zone);
        Self { prices, months, invoices: HashMap::default(), unpriced: BTreeSet::new() }
    }

    /// A MIG instance goes by its type and profile, or else by its profile, and never by the price of its card.
    fn price(&self, kind: &GpuKind) -> Option<u64> {
        let find = |fits: &dyn Fn(&GpuKind) -> bool| self.prices.iter().find(|price| fits(&price.kind));
        let found = find(&|listed| listed == kind)
            .or_else(|| find(&|listed| is_alike(listed, kind)))
            .or_else(|| find(&|listed| listed.gpu_type.eq_ignore_ascii_case(kind.mig_profile())));
        found.map(|price| price.millionths)
    }

    /// The exact cost of a count of one kind, or of nothing, for a time within one month.
    pub(super) fn of(&mut self, run: &Run, used: Option<(&GpuKind, u64)>, during: &Period) -> Cost {
        let (key, next) = ((run.account.clone(), self.months.span(during.start).start), self.invoices.len());
        let hourly = used.map_or(0, |(kind, count)| {
            let price = self.price(kind);
            self.unpriced.extend(price.is_none().then(|| kind.clone()));
            u128::from(price.unwrap_or(0)) * u128::from(count)
        });
        Cost {
            invoice: *self.invoices.entry(key).or_insert(next),
            amount: hourly.saturating_mul(length(during).into()),
        }
    }

    /// Turns the exact costs into whole cents. `rows` are in the order of their invoices and names.
    pub(super) fn round(&self, rows: &mut [BillRow]) -> Result<(), BTreeSet<GpuKind>> {
        if !self.unpriced.is_empty() {
            return Err(self.unpriced.clone());
        }
        for invoice in rows.chunk_by_mut(|a, b| a.cost.invoice == b.cost.invoice) {
            share_out(invoice, 0, owed(invoice).saturating_add(CENT / 2) / CENT);
        }
        Ok(())
    }
}

fn owed(rows: &[BillRow]) -> u128 {
    rows.iter().map(|row| row.cost.amount).fold(0, u128::saturating_add)
}

/// Goes key by key, so that adding a key to a bill splits its rows and moves no cent between them.
fn share_out(rows: &mut [BillRow], key: usize, cents: u128) {
    if let [row] = rows {
        row.cost = Cost { invoice: 0, amount: cents.saturating_mul(CENT) };
        return;
    }
    let is_same_group = |a: &BillRow, b: &BillRow| a.names[key] == b.names[key];
    let left =
        rows.chunk_by(is_same_group).fold(cents, |left, group| left.saturating_sub(owed(group) / CENT));
    // The cents that are left go to the largest fractions, and among equal ones to the first names.
    let rank = |group: &[BillRow], position: u32| (Reverse((owed(group) % CENT) as u32), position);
    let mut ranks = Vec::from_iter(rows.chunk_by(is_same_group).zip(0..).map(|(group, at)| rank(group, at)));
    ranks.sort_unstable();
    let first_rounded_down = usize::try_from(left).ok().and_then(|left| ranks.get(left));
    for (group, position) in rows.chunk_by_mut(is_same_group).zip(0..) {
        let is_rounded_up = first_rounded_down.is_none_or(|&first| rank(group, position) < first);
        share_out(group, key + 1, owed(group) / CENT + u128::from(is_rounded_up));
    }
}
