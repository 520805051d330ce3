//! Checks a rate card against the site and its runs, so that no misspelt name changes a bill in silence.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context as _, anyhow, bail, ensure};
use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::by_type::ForType;
use super::rate_card;
use super::sheet::{kind_name, local_time};
use crate::history::KnownNames;
use crate::ledger::period::{Period, RateCard, Rule, Unpriced};
use crate::model::{Field, GpuKind, Name, Run, TypeNames, has_name};
use crate::source::read_small_file;

/// What people put into `--price` by mistake.
const NO_TYPES: [Field; 3] = [Field::Partition, Field::Qos, Field::Account];

/// Reads the card, which needs no scheduler.
pub fn read(
    path: Option<&Path>,
    prices: &[ForType],
    types: &TypeNames,
    now: &ZonedDateTime,
) -> anyhow::Result<Option<RateCard>> {
    let Some(path) = path else {
        let rules = rate_card::of_prices(prices, types)?;
        return Ok((!rules.is_empty()).then(|| RateCard::new(rules, false)));
    };
    let rules = || rate_card::parse(&read_small_file(path)?, types, now);
    Ok(Some(RateCard::new(rules().with_context(|| format!("cannot use {}", path.display()))?, true)))
}

pub struct CardCheck {
    /// For each rule, whether it has a name that the scheduler could not confirm.
    is_unconfirmed: Vec<bool>,
}

impl CardCheck {
    /// Refuses a name that the scheduler does not have, and then adds the sub-accounts to the rules.
    pub fn before_runs(card: &mut RateCard, names: &mut KnownNames<'_>, now: i64) -> anyhow::Result<Self> {
        let mut is_unconfirmed = Vec::new();
        if !card.is_ordered {
            NO_TYPES.into_iter().for_each(|field| names.watch(field));
            return Ok(Self { is_unconfirmed });
        }
        let known =
            BTreeMap::from_iter(card.fields().iter().map(|&field| (field, names.of_scheduler(field))));
        let cluster = names.history.and_then(|history| history.cluster_name().ok());
        for rule in &mut card.rules {
            let is_elsewhere = cluster.as_ref().is_some_and(|own| !rule.allows(Field::Cluster, own));
            let is_confirmed = confirm(rule, &known, names, is_elsewhere, rule.during.end <= now)
                .with_context(|| format!("the rule on {}", rule.text))?;
            is_unconfirmed.push(!is_confirmed && !is_elsewhere);
            for (field, listed) in &mut rule.names {
                let all = listed.iter().map(|name| names.with_sub_accounts(*field, name));
                *listed = all.collect::<anyhow::Result<Vec<_>>>()?.concat();
            }
        }
        Ok(Self { is_unconfirmed })
    }

    /// Gives the notes on the card, or refuses it.
    pub fn after_runs(
        &self,
        card: &RateCard,
        names: &KnownNames<'_>,
        period: &Period,
    ) -> anyhow::Result<Vec<String>> {
        if !card.is_ordered {
            let unknown = card.rules.iter().flat_map(|rule| &rule.kinds).filter(|kind| !names.has_kind(kind));
            return unknown.map(|kind| note_on_unknown_type(&kind.gpu_type, names)).collect();
        }
        let is_current = |rule: &Rule| rule.during.start < period.end && period.start < rule.during.end;
        let mut notes = Vec::new();
        for (rule, &is_unconfirmed) in card.rules.iter().zip(&self.is_unconfirmed) {
            if rule.has_matched && !rule.has_priced {
                notes.push(format!("Earlier rules took all that matched the rule on {}.", rule.text));
            } else if !rule.has_matched && is_unconfirmed && (names.history.is_none() || is_current(rule)) {
                notes.push(format!("Nothing matched the rule on {}.", rule.text));
            }
        }
        if card.fields().contains(&Field::Account) && names.history.is_none() {
            notes
                .push("A rule covers a Slurm account's sub-accounts only with --scheduler slurm.".to_owned());
        }
        Ok(notes)
    }
}

/// Whether the scheduler has all the rule's names. One that it lacks is an error, unless the rule no longer applies here.
fn confirm(
    rule: &Rule,
    known: &BTreeMap<Field, Option<Vec<Name>>>,
    names: &KnownNames<'_>,
    is_elsewhere: bool,
    has_ended: bool,
) -> anyhow::Result<bool> {
    let lacks = |word: &str, name: &str| {
        anyhow!(
            "the scheduler has no {word} {name:?}; correct it or, if it is gone, end the rule with `until`"
        )
    };
    let is_in_force = !is_elsewhere && !has_ended;
    for (field, listed) in &rule.names {
        let Some(known) = &known[field] else { continue };
        match (field, listed.iter().find(|name| !has_name(known, name))) {
            (Field::Outcome, Some(name)) => {
                bail!("{name:?} is no outcome; write one of {}", known.join(", "))
            }
            (_, Some(name)) if is_in_force || *field == Field::Cluster && !has_ended => {
                return Err(lacks(field.word(), name));
            }
            _ => {}
        }
    }
    if !is_in_force || names.inventory.is_none() {
        return Ok(false);
    }
    match rule.kinds.iter().find(|kind| !names.has_kind(kind)) {
        Some(kind) => Err(lacks("type", &kind.gpu_type)),
        None => Ok(rule.names.iter().all(|(field, _)| known[field].is_some())),
    }
}

/// This waits for the runs, as a partition may have the name of a type that only they show.
fn note_on_unknown_type(name: &str, names: &KnownNames<'_>) -> anyhow::Result<String> {
    for field in NO_TYPES {
        let (word, is_one) = (field.word(), has_name(names.in_runs(field), name));
        ensure!(
            !is_one && !names.of_scheduler(field).is_some_and(|known| has_name(&known, name)),
            "--price takes types of GPU, and {name} is the name of a{} {word}; give --rates a card with the rule `- {{ {word}: {name}, price: … }}`",
            if field == Field::Account { "n" } else { "" }
        );
    }
    Ok(format!("--price names {name:?}, which is no known type, so that price applies to nothing."))
}

pub fn refusal(unpriced: &Unpriced, card: &RateCard, zone: &TimeZone) -> anyhow::Error {
    if let Some((job, rule, field)) = &unpriced.undecided {
        return anyhow!(
            "the rule on {} may match job {job}, but its file does not tell the {1}; save a sacct file with the column {1}",
            card.rules[*rule].text,
            field.word()
        );
    }
    if let Some((job, rule)) = &unpriced.without_own_weight {
        return anyhow!(
            "the rule on {} prices the billing weight of job {job}, which has none, or has other devices that another \
            rule prices; put a rule for such jobs before it. Slurm does not record a weight of 0",
            card.rules[*rule].text
        );
    }
    let name = |kind: &GpuKind| {
        if kind.mig.is_some() { kind.mig_profile() } else { &kind.gpu_type }.escape_debug().to_string()
    };
    let names = Vec::from_iter(unpriced.kinds.keys().map(name).collect::<BTreeSet<_>>());
    let hint = match names.iter().any(|name| name == GpuKind::UNKNOWN) {
        true => {
            ". The type of the unknown devices was not recorded; on Slurm, add every type to AccountingStorageTRES"
        }
        false => "",
    };
    if !card.is_ordered {
        return anyhow!(
            "jobs used {}, which --price lacks; add a price for each, as in {}=1.50, or 0 if it is free{hint}",
            names.join(", "),
            names[0]
        );
    }
    let example = |(kind, (run, second)): (&GpuKind, &(Run, i64))| {
        let fields = card.fields().iter().map(|&field| format!(", {} {:?}", field.word(), run.name(field)));
        let (job, time) = (run.full_id(), local_time(*second, zone));
        format!("{} in job {job} at {time}{}", kind_name(kind).escape_debug(), String::from_iter(fields))
    };
    anyhow!(
        "no rule of --rates matches {}. Add a rule for each, as in `- {{ type: {}, price: 1.50 }}`, with 0 if it is free{hint}",
        Vec::from_iter(unpriced.kinds.iter().map(example)).join("; "),
        names[0]
    )
}
