//! When two spellings, as of a user and of accounting, name the same kind of device.

use crate::model::GpuKind;

/// Whether two kinds differ only in letter case, or in that one MIG profile is only a size.
pub fn is_alike(a: &GpuKind, b: &GpuKind) -> bool {
    a.gpu_type.eq_ignore_ascii_case(&b.gpu_type) && same_size(a, b)
}

/// How loosely a rate card's type names a kind, if it does. A MIG instance never goes by the type of its card.
pub fn looseness(listed: &GpuKind, kind: &GpuKind) -> Option<usize> {
    let is_its_profile = listed.gpu_type.eq_ignore_ascii_case(kind.mig_profile());
    [listed == kind, is_alike(listed, kind), is_its_profile].iter().position(|&fits| fits)
}

pub fn same_size(a: &GpuKind, b: &GpuKind) -> bool {
    let vague = [a, b].iter().any(|kind| kind.mig.as_ref().is_some_and(|profile| profile.is_only_a_size()));
    a.mig == b.mig || vague && a.slices() == b.slices()
}
