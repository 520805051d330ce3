//! Which cards are in MIG mode (`lshosts`), and what becomes of their slices.

use std::sync::Arc;

use super::hosts::Card;
use super::table::{ByCard, Row};
use crate::model::{Devices, GpuKind, MAX_SLICES, MigProfile, Name, UncutSlices};
use crate::scheduler::BadRecord;

pub type Layout = ByCard<Listed>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Listed {
    pub model: Name,
    pub in_mig_mode: bool,
    /// `None` until `lshosts -mig` has answered.
    pub instances: Option<Vec<MigProfile>>,
}

impl Listed {
    /// Reads `mig01  1  NVIDIAA100_PCIE_40GB  535.104.05  8.0  0  Nvidia  Y`.
    pub fn parse(row: &Row<'_>) -> Self {
        let model = row.cell("gpu_model").unwrap_or(GpuKind::UNTYPED).into();
        let in_mig_mode = row.cell("mig").is_some_and(|cell| cell.eq_ignore_ascii_case("y"));
        Self { model, in_mig_mode, instances: None }
    }
}

/// Reads `mig01  1  NVIDIAA100_PCIE_40GB  535.104.05  8.0  0  Nvidia  0  2  0  3g.20gb`.
pub fn add_instance(layout: &mut Layout, row: &Row<'_>) -> Result<(), BadRecord> {
    let index = row.gpu_index()?;
    let name = row.cell("inst_name").ok_or_else(|| BadRecord::new("there is no inst_name column"))?;
    let profile =
        (name != "-").then(|| MigProfile::within(name).ok_or_else(|| BadRecord::field("inst_name", name)));
    let profile = profile.transpose()?;
    if let Some(card) = layout.get_mut(row.host).and_then(|cards| Arc::make_mut(cards).get_mut(&index)) {
        card.instances.get_or_insert_default().extend(profile);
    }
    Ok(())
}

/// Whether a job's `2c.4g` is the inventory's `2c.4g.20gb`.
pub fn same_size(a: &MigProfile, b: &MigProfile) -> bool {
    let size = |profile: &MigProfile| profile.name().split('g').next().map(Name::from);
    size(a) == size(b)
}

/// How a card is divided into MIG instances.
pub enum Cutting<'a> {
    /// `LSF_MANAGE_MIG=Y`: an instance lasts no longer than a job needs it.
    OnDemand,
    Fixed(&'a [MigProfile]),
    Unknown,
}

/// The devices of one card in MIG mode, on which jobs hold `claims`.
pub fn divide(
    card: &Card,
    cutting: &Cutting<'_>,
    claims: &[&MigProfile],
) -> (Vec<Devices>, Option<UncutSlices>) {
    // A job holds part of the card, but which part is unknown, so the card is left out.
    if claims.is_empty() && card.holders.is_some_and(|holders| holders > 0) {
        return (Vec::new(), None);
    }
    let device = |profile: &MigProfile, allocated| {
        Devices::new(GpuKind { gpu_type: card.model.clone(), mig: Some(profile.clone()) }, 1, allocated)
    };
    let fixed = if let Cutting::Fixed(instances) = cutting { *instances } else { &[] };
    let mut devices: Vec<_> = fixed.iter().map(|profile| device(profile, 0)).collect();
    let mut uncut = slices_of(&card.model).saturating_sub(fixed.iter().map(|p| u64::from(p.slices())).sum());
    for claim in claims {
        let alike = devices.iter_mut().filter(|device| device.kind.mig.iter().any(|p| same_size(p, claim)));
        let slices = u64::from(claim.slices());
        match alike.min_by_key(|device| device.allocated) {
            Some(idle) if idle.allocated == 0 => idle.allocated = 1,
            Some(shared) if !fixed.is_empty() || uncut < slices => shared.extra_claims += 1,
            _ => {
                uncut = uncut.saturating_sub(slices);
                devices.push(device(claim, 1));
            }
        }
    }
    let idle = devices.iter_mut().filter(|device| device.allocated == 0);
    idle.take(card.reservers as usize).for_each(|device| device.planned = 1);
    let cut_on_demand = matches!(cutting, Cutting::OnDemand);
    let rest = UncutSlices { gpu_type: card.model.clone(), slices: uncut, cut_on_demand };
    (devices, (!matches!(cutting, Cutting::Unknown)).then_some(rest))
}

fn slices_of(model: &str) -> u64 {
    let is_a30 = model.split_once("A30").is_some_and(|(_, rest)| !rest.starts_with('0'));
    match model {
        _ if model.contains("RTXPRO5000") => 2,
        _ if model.contains("RTXPRO6000") || is_a30 => 4,
        _ => MAX_SLICES.into(),
    }
}
