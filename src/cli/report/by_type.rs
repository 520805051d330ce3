//! `--capacity` and `--price`, which give a figure for each type.

use std::collections::BTreeSet;

use anyhow::{anyhow, ensure};

use crate::ledger::period::Price;
use crate::model::{GpuCount, GpuKind, MAX_DEVICES, MigProfile, Name, TypeNames};

#[derive(Debug, Clone)]
pub struct ForType {
    pub gpu_type: Name,
    pub amount: u64,
}

impl ForType {
    fn kind(&self, names: &TypeNames) -> GpuKind {
        match self.gpu_type.split_once('/') {
            Some((gpu_type, profile)) => {
                GpuKind { gpu_type: gpu_type.into(), mig: MigProfile::within(profile) }
            }
            None => names.kind(&self.gpu_type),
        }
    }
}

pub fn count(text: &str) -> Result<ForType, &'static str> {
    let (gpu_type, count) = text.rsplit_once(['=', ':']).unwrap_or((GpuKind::ANY, text));
    let count =
        count.trim().parse().ok().filter(|&count| count <= MAX_DEVICES && !gpu_type.trim().is_empty());
    Ok(ForType {
        gpu_type: gpu_type.trim().into(),
        amount: count.ok_or("write a type and a count of up to a million, as in a100=64")?,
    })
}

/// Reads `a100=1.50` in millionths, as a binary fraction would not add up to the cent.
pub fn price(text: &str) -> Result<ForType, &'static str> {
    let read = || {
        let (gpu_type, price) = text.rsplit_once('=').filter(|(gpu_type, _)| !gpu_type.trim().is_empty())?;
        let (whole, decimals) = price.trim().split_once('.').unwrap_or((price.trim(), ""));
        let is_plain = decimals.len() <= 6 && whole.len() + decimals.len() > 0;
        let amount = format!("0{whole}{decimals:0<6}").parse().ok().filter(|_| is_plain)?;
        Some(ForType { gpu_type: gpu_type.trim().into(), amount })
    };
    read()
        .ok_or("write a type and its price for an hour, with a point and up to six decimals, as in a100=1.50")
}

pub fn declared(counts: &[ForType], names: &TypeNames) -> Vec<GpuCount> {
    counts.iter().map(|count| GpuCount { kind: count.kind(names), count: count.amount }).collect()
}

pub fn prices(prices: &[ForType], names: &TypeNames) -> anyhow::Result<Vec<Price>> {
    let mut seen = BTreeSet::new();
    let checked = |price: &ForType| {
        let (name, kind) = (&price.gpu_type, price.kind(names));
        ensure!(seen.insert(name.to_lowercase()), "--price has {name} twice; give it once");
        ensure!(
            kind.mig.is_some() || !name.contains('/'),
            "{name} has no MIG profile after its /; write one like A100/3g"
        );
        Ok(Price { kind, millionths: price.amount })
    };
    prices.iter().map(checked).collect()
}

pub fn lacking_prices(kinds: &BTreeSet<GpuKind>) -> anyhow::Error {
    let name = |kind: &GpuKind| {
        if kind.mig.is_some() { kind.mig_profile() } else { &kind.gpu_type }.escape_debug().to_string()
    };
    let names = Vec::from_iter(kinds.iter().map(name).collect::<BTreeSet<_>>());
    let hint = match names.iter().any(|name| name == GpuKind::UNKNOWN) {
        true => {
            ". The type of the unknown devices was not recorded; on Slurm, add every type to AccountingStorageTRES"
        }
        false => "",
    };
    anyhow!(
        "jobs used {}, which --price lacks; add a price for each, as in {}=1.50, or 0 if it is free{hint}",
        names.join(", "),
        names[0]
    )
}
