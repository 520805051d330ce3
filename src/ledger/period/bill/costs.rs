//! What the rows of a bill cost.
//!
//! Only what an account owes for a calendar month is rounded. Its cents are then shared out among the rows, so
//! items add up to their invoice and months to their year, and a million short jobs are not rounded down to nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::charges::BillRow;
use super::rates::{Per, RateCard, Rule};
use crate::ledger::period::grouping::{Grouping, Key};
use crate::ledger::period::interval::{Period, length};
use crate::model::{Field, GpuKind, Name, Run};

/// A price is in millionths of the currency for an hour, and is multiplied by seconds.
const CENT: u128 = 10_000 * 3600;

#[derive(Default)]
pub struct Cost {
    /// Numbers an account's month, until the amount is rounded.
    pub(super) invoice: u32,
    /// The index of the rule, in a bill by job.
    pub rule: Option<u32>,
    /// In the unit of `CENT`.
    amount: u128,
}

impl Cost {
    /// Adds `other` if it is of the same invoice and rule, and says whether it did.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let is_same = (self.invoice, self.rule) == (other.invoice, other.rule);
        if is_same {
            self.amount = self.amount.saturating_add(other.amount);
        }
        is_same
    }

    pub fn cents(&self) -> u64 {
        (self.amount / CENT).try_into().unwrap_or(u64::MAX)
    }
}

/// Use that the card does not price. A bill with any is not printed.
#[derive(Default)]
pub struct Unpriced {
    /// The kinds that no rule matches, each with a run and a moment as an example.
    pub kinds: BTreeMap<GpuKind, (Run, i64)>,
    /// A job and the rule that prices its billing weight, although it has none, or other rules price other devices.
    pub without_own_weight: Option<(Name, usize)>,
    /// A job, and a rule that may match it by a field that its file lacks.
    pub undecided: Option<(Name, usize, Field)>,
}

pub struct Costs {
    pub card: RateCard,
    /// Each row is of one rule.
    pub is_by_rule: bool,
    pub unpriced: Option<Unpriced>,
    /// Some run that was priced has no outcome yet.
    pub has_unfinished_runs: bool,
    months: Grouping,
    /// The number of each invoice, by account and start of the month.
    invoices: HashMap<(Name, i64), u32>,
}

/// What prices a run for a time in which neither the month nor a price changes.
pub(super) struct Tariff {
    invoice: u32,
    seconds: u64,
    /// The rule of each of the run's kinds.
    pub rules: Vec<Option<usize>>,
}

impl Tariff {
    /// The rule for the billing weight, which cannot be split between rules.
    pub fn only_rule(&self) -> Option<usize> {
        self.rules.first()?.filter(|&first| self.rules.iter().all(|&rule| rule == Some(first)))
    }
}

impl Costs {
    pub fn new(card: RateCard, grouping: &Grouping) -> Self {
        let (months, is_by_rule) = (Grouping::months(&grouping.zone), grouping.keys.contains(&Key::Job));
        Self {
            card,
            is_by_rule,
            unpriced: None,
            has_unfinished_runs: false,
            months,
            invoices: HashMap::default(),
        }
    }

    /// The tariff of a run's `kinds` from the start of `part`, which is cut to the time for which that holds.
    pub(super) fn tariff(&mut self, run: &Run, kinds: &[GpuKind], part: &mut Period) -> Tariff {
        let (month, next) = (self.months.span(part.start), self.invoices.len() as u32);
        part.end = part.end.min(month.end).min(self.card.next_border(part.start));
        self.has_unfinished_runs |= run.outcome.is_none();
        let tariff = Tariff {
            invoice: *self.invoices.entry((run.account.clone(), month.start)).or_insert(next),
            seconds: length(part),
            rules: kinds.iter().map(|kind| self.card.find(run, kind, part.start)).collect(),
        };
        for (kind, &index) in kinds.iter().zip(&tariff.rules) {
            let Some(index) = index else {
                let kinds = &mut self.unpriced.get_or_insert_default().kinds;
                kinds.entry(kind.clone()).or_insert_with(|| (run.clone(), part.start));
                continue;
            };
            let Rule { per, millionths, ref names, .. } = self.card.rules[index];
            if let Some(&(field, _)) = names.iter().find(|(field, _)| run.known_name(*field).is_none()) {
                self.unpriced.get_or_insert_default().undecided.get_or_insert((run.full_id(), index, field));
            }
            if per == Per::Billing && millionths > 0 && tariff.only_rule().and(run.billing).is_none() {
                self.unpriced
                    .get_or_insert_default()
                    .without_own_weight
                    .get_or_insert((run.full_id(), index));
            }
        }
        tariff
    }

    /// The exact cost of a count of devices, or of a billing weight. A rule prices only one of the two.
    pub(super) fn of(&self, tariff: &Tariff, index: Option<usize>, per: Per, count: u64) -> Cost {
        let rule = index.map(|index| &self.card.rules[index]).filter(|rule| rule.per == per);
        let hourly = u128::from(rule.map_or(0, |rule| rule.millionths)) * u128::from(count);
        Cost {
            invoice: tariff.invoice,
            rule: index.filter(|_| self.is_by_rule).map(|index| index as u32),
            amount: hourly.saturating_mul(tariff.seconds.into()),
        }
    }
}

/// Turns the exact costs into whole cents. `rows` are in the order of their invoices, names and rules.
pub(super) fn round(rows: &mut [BillRow]) {
    for invoice in rows.chunk_by_mut(|a, b| a.cost.invoice == b.cost.invoice) {
        share_out(invoice, 0, owed(invoice).saturating_add(CENT / 2) / CENT);
    }
}

fn owed(rows: &[BillRow]) -> u128 {
    rows.iter().map(|row| row.cost.amount).fold(0, u128::saturating_add)
}

/// Goes key by key, so that adding a key to a bill splits its rows and moves no cent between them.
fn share_out(rows: &mut [BillRow], key: usize, cents: u128) {
    if let [row] = rows {
        row.cost = Cost { invoice: 0, amount: cents.saturating_mul(CENT), ..row.cost };
        return;
    }
    // After the last key, each row is of another rule.
    let is_same_group = |a: &BillRow, b: &BillRow| key < a.names.len() && a.names[key] == b.names[key];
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
