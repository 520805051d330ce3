//! The user and API version with which slurmrestd is asked. A capture needs them to replay to the same figures.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::values::Text;

/// The last number of `v0.0.45`.
pub type Version = u8;

pub const VERSIONS: RangeInclusive<Version> = 38..=45;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    pub version: Version,
    pub user: Option<String>,
    pub sees_all: bool,
    pub cluster: Option<String>,
}

/// The caller, as slurmdbd knows it.
#[derive(Serialize, Deserialize)]
pub struct User {
    pub name: Text,
    pub administrator_level: Text,
}
