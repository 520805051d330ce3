//! Kinds of device, and how a MIG profile is read from a type's name.

use std::sync::LazyLock;

use compact_str::format_compact;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Name;

/// No real job or node comes near this many devices, so a larger count is a bad record.
pub const MAX_DEVICES: u64 = 1_000_000;

/// The compute slices of the largest card that can be cut up.
pub const MAX_SLICES: u8 = 7;

/// A type of GPU, or of MIG instance.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GpuKind {
    pub gpu_type: Name,
    #[serde(rename = "mig_profile")]
    pub mig: Option<MigProfile>,
}

impl GpuKind {
    /// The type of a device that the scheduler has no name for.
    pub const UNTYPED: &'static str = "untyped";
    /// The type of a request that several types would satisfy.
    pub const ANY: &'static str = "any";
    /// The type of a request that no node has, or of a run whose type was not recorded.
    pub const UNKNOWN: &'static str = "unknown";

    pub fn whole(gpu_type: &str) -> Self {
        Self { gpu_type: gpu_type.into(), mig: None }
    }

    /// A device of which nothing was recorded, not even whether it is a whole GPU.
    pub fn unrecorded() -> Self {
        Self { gpu_type: Self::UNKNOWN.into(), mig: Some(MigProfile::unknown()) }
    }

    pub fn has_unknown_size(&self) -> bool {
        self.slices() == Some(0)
    }

    pub fn has_unknown_type(&self) -> bool {
        self.gpu_type == Self::UNKNOWN
    }

    /// The profile's name, which is empty for a whole GPU.
    pub fn mig_profile(&self) -> &str {
        self.mig.as_ref().map_or("", MigProfile::name)
    }

    pub fn slices(&self) -> Option<u8> {
        self.mig.as_ref().map(MigProfile::slices)
    }
}

/// NVIDIA's name for a MIG instance (`3g.20gb`), or only its size (`3g`).
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "Name", try_from = "Name")]
pub struct MigProfile {
    slices: u8,
    name: Name,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a MIG profile; write one like 3g.20gb or 3g")]
pub struct NotAProfile(Name);

impl MigProfile {
    fn unknown() -> Self {
        Self { slices: 0, name: GpuKind::UNKNOWN.into() }
    }

    /// The profile of an instance whose memory is unknown.
    pub fn of_size(slices: u8) -> Option<Self> {
        matches!(slices, 1..=4 | MAX_SLICES).then(|| Self { slices, name: format_compact!("{slices}g") })
    }

    /// Finds the profile in `nvidia_a100_3g.20gb`, `a100-1g-5gb`, `1g.10gb+me` or `a100_3g`.
    pub fn within(type_name: &str) -> Option<Self> {
        static PROFILE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"(?i-u)(?:^|[_. -]|mig)(?:(?<compute>[1-7])c[._-])?(?<size>[1-47])g",
                r"(?:[._-]?(?<memory>[0-9]{1,3})(?:gb?)?(?<extra>\+me(?:\.all)?|-me|\+gfx)?)?(?:$|[_.+ -])",
            ))
            .expect("the pattern is a constant")
        });
        // This is asked for every node and job, and few names have a g at all.
        let found = PROFILE.captures(Some(type_name).filter(|name| name.contains(['g', 'G']))?)?;
        let size = &found["size"];
        let mut name = format_compact!("{size}g");
        if let Some(memory) = found.name("memory") {
            name += &format_compact!(".{}gb", memory.as_str());
            name += &found.name("extra").map_or("", |extra| extra.as_str()).to_ascii_lowercase();
        }
        // A compute instance such as 1c.3g.20gb has only its own share of the slices.
        let slices = found.name("compute").map_or(size, |compute| compute.as_str());
        if found.name("compute").is_some() {
            name = format_compact!("{slices}c.{name}");
        }
        Some(Self { slices: slices.parse().ok()?, name })
    }

    /// The unknown profile for a name such as `gpu-mig` or `a100mig`, so that such an instance never counts as a card.
    fn unsized_within(type_name: &str) -> Option<Self> {
        // `mig` has to be a word of its own, or be joined to a model or to `gpu`. `a100-no-mig` is a whole card.
        static MIG: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"(?i-u)(?:^|[_. -]|[0-9](?:gb?|s|nvl|pcie|sxm)?|gpu)(?<negation>no[nt]?[_. -]?)?",
                r"migs?(?:$|[_. +0-9-]|gpu|[a-z][0-9])",
            ))
            .expect("the pattern is a constant")
        });
        let found = MIG.captures(Some(type_name).filter(|name| name.contains(['g', 'G']))?)?;
        found.name("negation").is_none().then(Self::unknown)
    }

    pub fn slices(&self) -> u8 {
        self.slices
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_only_a_size(&self) -> bool {
        !self.name.contains('.')
    }
}

impl From<MigProfile> for Name {
    fn from(profile: MigProfile) -> Self {
        profile.name
    }
}

impl TryFrom<Name> for MigProfile {
    type Error = NotAProfile;

    fn try_from(name: Name) -> Result<Self, NotAProfile> {
        if name == GpuKind::UNKNOWN {
            return Ok(Self::unknown());
        }
        Self::within(&name).ok_or(NotAProfile(name))
    }
}

/// Turns the scheduler's type names into kinds, with the site's `--mig-type` settings.
#[derive(Debug, Clone, Default)]
pub struct TypeNames {
    pub mig_types: Vec<(Name, MigProfile)>,
}

impl TypeNames {
    /// An empty name is an untyped GPU.
    pub fn kind(&self, type_name: &str) -> GpuKind {
        let gpu_type = if type_name.is_empty() { GpuKind::UNTYPED } else { type_name };
        let declared = self.mig_types.iter().find(|(name, _)| name.eq_ignore_ascii_case(gpu_type));
        let mig = match declared {
            Some((_, profile)) => Some(profile.clone()),
            None => MigProfile::within(gpu_type).or_else(|| MigProfile::unsized_within(gpu_type)),
        };
        GpuKind { gpu_type: gpu_type.into(), mig }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn profile_is_read_from_its_usual_spellings() {
        for (type_name, profile, slices) in [
            ("1g.10gb", "1g.10gb", 1),
            ("nvidia_a100_3g.20gb", "3g.20gb", 3),
            ("nvidia_h100_80gb_hbm3_2g.20gb", "2g.20gb", 2),
            ("A100-1G-5GB", "1g.5gb", 1),
            ("a100_4g20gb", "4g.20gb", 4),
            ("a100_mig3g", "3g", 3),
            ("1g.10gb+me", "1g.10gb+me", 1),
            ("a100_1c.3g.20gb", "1c.3g.20gb", 1),
        ] {
            let found = MigProfile::within(type_name).expect(type_name);
            assert_eq!((found.name(), found.slices()), (profile, slices), "{type_name}");
            assert_eq!(MigProfile::within(profile), Some(found), "{profile} reads back");
        }
    }

    #[test]
    fn every_profile_that_can_be_made_reads_back_from_a_state_file() {
        let profiles: Vec<_> = (0..=u8::MAX).filter_map(MigProfile::of_size).collect();
        assert_eq!(profiles.iter().map(MigProfile::slices).collect::<Vec<_>>(), [1, 2, 3, 4, 7]);
        for profile in profiles.into_iter().chain([MigProfile::unknown()]) {
            assert_eq!(MigProfile::try_from(Name::from(profile.clone())).unwrap(), profile);
        }
    }

    #[test]
    fn memory_size_in_a_model_name_is_not_a_profile() {
        for name in
            ["a100-sxm4-40gb", "a100_80g", "v100-32g", "gtx1060_6gb", "a10g", "t4g", "gtx1060_6g", "p2000-5g"]
        {
            assert_eq!(MigProfile::within(name), None, "{name}");
        }
    }

    #[test]
    fn name_that_says_mig_and_no_size_is_no_whole_gpu() {
        let kind = |name| TypeNames::default().kind(name);
        for name in
            ["a100mig", "gpu-mig", "MIG", "mig_a100", "migA100", "h100_80gbMIG", "gpumig", "a100-mig2"]
        {
            assert!(kind(name).has_unknown_size(), "{name}");
        }
        for name in ["amigo", "migrate", "a100_mighty", "amig", "a100-nomig", "a100_no_mig", "non-mig-a100"] {
            assert_eq!(kind(name), GpuKind::whole(name));
        }
    }

    #[test]
    fn declared_profile_covers_a_name_that_hides_it() {
        let profile = MigProfile::within("1g.5gb").unwrap();
        let names = TypeNames { mig_types: vec![("small".into(), profile)] };
        assert_eq!(names.kind("Small").mig_profile(), "1g.5gb");
        assert_eq!(names.kind(""), GpuKind::whole("untyped"));
    }
}
