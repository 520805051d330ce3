//! Reads `--rates` and `--price` into rules.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context as _, anyhow, bail, ensure};
use jiff::ZonedDateTime;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use super::by_type::{self, ForType};
use crate::cli::dates::When;
use crate::ledger::period::{ALWAYS, Per, Rule};
use crate::model::{Field, Name, TypeNames};

const FIELDS: [Field; 6] =
    [Field::Cluster, Field::Account, Field::Partition, Field::Qos, Field::Reservation, Field::Outcome];
const EXAMPLE: &str = "a card is `rates:`, and under it lines such as `- { type: h100, price: 4.50 }`";

/// The values stay untyped, as a key with no value must not pass for one that is left out.
type Entry = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    rates: Vec<Spanned<Entry>>,
}

/// Reads `rates: [{ qos: scavenger, price: 0 }]`. The text of each rule begins with its line.
pub fn parse(yaml: &str, types: &TypeNames, now: &ZonedDateTime) -> anyhow::Result<Vec<Rule>> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        // With these, names such as `no`, `007` and `1_2` stay as they are written.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
    };
    let file: File = serde_saphyr::from_str_with_options(yaml, options)
        .map_err(|error| anyhow!("{}; {EXAMPLE}", error.render_with_formatter(&UserMessageFormatter)))?;
    ensure!(!file.rates.is_empty(), "it has no rule; {EXAMPLE}");
    file.rates.iter().map(|entry| rule(entry, types, now)).collect()
}

pub fn of_prices(prices: &[ForType], types: &TypeNames) -> anyhow::Result<Vec<Rule>> {
    let mut seen = BTreeSet::new();
    let rule = |ForType { gpu_type, amount }: &ForType| {
        ensure!(seen.insert(gpu_type.to_lowercase()), "--price has {gpu_type} twice; give it once");
        let kinds = vec![by_type::priced_kind(gpu_type, types)?];
        Ok(Rule { kinds, millionths: *amount, ..any_use(format!("{gpu_type}={}", *amount as f64 / 1e6)) })
    };
    prices.iter().map(rule).collect()
}

fn any_use(text: String) -> Rule {
    let (kinds, names, millionths, has_matched, has_priced) = Default::default();
    Rule { text, kinds, names, during: ALWAYS, per: Per::Device, millionths, has_matched, has_priced }
}

fn rule(entry: &Spanned<Entry>, types: &TypeNames, now: &ZonedDateTime) -> anyhow::Result<Rule> {
    let line = entry.referenced.line();
    let mut rule = any_use(format!("line {line}:"));
    let mut settings = Vec::from_iter(&entry.value);
    settings.sort_by_key(|(_, value)| (value.referenced.line(), value.referenced.column()));
    for (key, value) in settings {
        let line = value.referenced.line();
        set(&mut rule, key, &value.value, types, now).with_context(|| format!("line {line}"))?;
    }
    ensure!(entry.value.contains_key("price"), "line {line}: the rule has no price; give 0 for free use");
    ensure!(!rule.during.is_empty(), "line {line}: `from` is not before `until`; correct one of them");
    Ok(rule)
}

fn set(
    rule: &mut Rule,
    key: &str,
    value: &Value,
    types: &TypeNames,
    now: &ZonedDateTime,
) -> anyhow::Result<()> {
    let one = || match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.as_f64().unwrap_or_default().to_string()),
        _ => Err(anyhow!("`{key}` needs one value")),
    };
    let time = || {
        let when: When = one()?.parse().map_err(|help| anyhow!("`{key}` is no date; {help}"))?;
        anyhow::Ok(when.resolve(now)?.as_second())
    };
    match (key, FIELDS.into_iter().find(|field| field.word() == key)) {
        (_, Some(field)) => rule.names.push((field, names(key, value)?)),
        ("type", _) => {
            let names = names(key, value)?;
            rule.kinds =
                names.iter().map(|name| by_type::priced_kind(name, types)).collect::<Result<_, _>>()?;
        }
        ("from", _) => rule.during.start = time()?,
        ("until", _) => rule.during.end = time()?,
        ("per", _) => {
            rule.per = match one()?.as_str() {
                "device" => Per::Device,
                "billing" => Per::Billing,
                other => bail!("`per` is {other:?}; write billing, or leave it out to price each device"),
            }
        }
        ("price", _) => {
            rule.millionths = by_type::millionths(&one()?).context(
                "`price` is no price; write a number with a point and up to six decimals, as in 1.50",
            )?;
        }
        // Between braces, YAML reads `price: 4,50` as a price of 4 and a key 50.
        _ if key.parse::<u64>().is_ok() => bail!("a comma stands before {key}; write a price like 1200.50"),
        _ => bail!(
            "{key:?} is no key of a rule; write `key: value` with type, {}, from, until, per or price",
            FIELDS.map(Field::word).join(", ")
        ),
    }
    rule.text += &format!(" {key}={}", one().or_else(|_| names(key, value).map(|names| names.join(",")))?);
    Ok(())
}

fn names(key: &str, value: &Value) -> anyhow::Result<Vec<Name>> {
    let name = |value: &Value| match value {
        Value::String(text) if !text.trim().is_empty() && !text.contains(',') => Some(text.trim().into()),
        Value::Number(number) if number.is_u64() => Some(number.to_string().into()),
        _ => None,
    };
    let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let names = listed.iter().map(name).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty());
    names.with_context(|| {
        format!("`{key}` needs a name, or a list such as [a, b]; put a name like \"1.10\" in quotes")
    })
}
