//! `--capacity` and `--price`, which give a figure for each type.

use anyhow::ensure;

use crate::model::{GpuCount, GpuKind, MAX_DEVICES, MigProfile, Name, TypeNames};

#[derive(Debug, Clone)]
pub struct ForType {
    pub gpu_type: Name,
    pub amount: u64,
}

fn kind(name: &str, names: &TypeNames) -> GpuKind {
    match name.split_once('/') {
        Some((gpu_type, profile)) => GpuKind { gpu_type: gpu_type.into(), mig: MigProfile::within(profile) },
        None => names.kind(name),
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

/// Reads `1.50` in millionths, as a binary fraction would not add up to the cent.
pub fn millionths(price: &str) -> Option<u64> {
    let (whole, decimals) = price.trim().split_once('.').unwrap_or((price.trim(), ""));
    let is_plain = decimals.len() <= 6 && whole.len() + decimals.len() > 0;
    format!("0{whole}{decimals:0<6}").parse().ok().filter(|_| is_plain)
}

pub fn price(text: &str) -> Result<ForType, &'static str> {
    let read = || {
        let (gpu_type, price) = text.rsplit_once('=').filter(|(gpu_type, _)| !gpu_type.trim().is_empty())?;
        Some(ForType { gpu_type: gpu_type.trim().into(), amount: millionths(price)? })
    };
    read()
        .ok_or("write a type and its price for an hour, with a point and up to six decimals, as in a100=1.50")
}

pub fn declared(counts: &[ForType], names: &TypeNames) -> Vec<GpuCount> {
    counts.iter().map(|count| GpuCount { kind: kind(&count.gpu_type, names), count: count.amount }).collect()
}

pub fn priced_kind(name: &str, names: &TypeNames) -> anyhow::Result<GpuKind> {
    let kind = kind(name, names);
    ensure!(
        kind.mig.is_some() || !name.contains('/'),
        "{name} has no MIG profile after its /; write one like A100/3g"
    );
    Ok(kind)
}
