//! What the cluster says of itself: `lsid`, `lsf.conf` and `bparams`.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::Name;

pub const MANAGE_MIG: &str = "LSF_MANAGE_MIG";
pub const PER_TASK: &str = "RESOURCE_RESERVE_PER_TASK";
/// The name of `PER_TASK` before LSF 9.1.3.
pub const PER_SLOT: &str = "RESOURCE_RESERVE_PER_SLOT";
pub const SECRECY: &str = "SECURE_JOB_INFO_LEVEL";

/// The limit on a value's length. Settings that refer to one another could otherwise grow without bound.
const MAX_VALUE_BYTES: usize = 4096;

#[derive(Debug, PartialEq)]
pub struct Identity {
    pub cluster: Name,
    pub version: Option<Name>,
}

/// Reads `IBM Spectrum LSF Standard 10.1.0.14, Apr 20 2023` and `My cluster name is alpha`.
pub fn identity(text: &str) -> Option<Identity> {
    let cluster = text.lines().find_map(|line| line.strip_prefix("My cluster name is "))?.trim().into();
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    let version = text.lines().find_map(|line| line.split_once("LSF")?.1.split([' ', ',']).find(is_version));
    Some(Identity { cluster, version: version.map(Name::from) })
}

#[derive(Debug, Default)]
pub struct Parameters(HashMap<String, String>);

impl Parameters {
    /// Reads `LSB_SHAREDIR="${LSF_TOP}/work"  # comment` or `SECURE_JOB_INFO_LEVEL = 0`.
    pub fn parse(text: &str) -> Self {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{?([A-Za-z0-9_]+)\}?").expect("the pattern is a constant"));
        let mut settings = Self::default();
        for line in text.lines() {
            let Some((key, value)) = line.split('#').next().and_then(|line| line.split_once('=')) else {
                continue;
            };
            let value = value.trim().trim_matches(['"', '\'']);
            if value.len() > MAX_VALUE_BYTES {
                continue;
            }
            let known = |found: &Captures<'_>| settings.get(&found[1]).unwrap_or(&found[0]).to_owned();
            let value = VARIABLE.replace_all(value, known).into_owned();
            if value.len() <= MAX_VALUE_BYTES {
                settings.0.insert(key.trim().to_owned(), value);
            }
        }
        settings
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("y"))
    }

    /// `SECURE_JOB_INFO_LEVEL`, unless it is 0. From 1 on, an ordinary user cannot see the GPUs of other groups' jobs.
    pub fn secrecy_level(&self) -> Option<&str> {
        self.get(SECRECY).filter(|level| !matches!(*level, "" | "0"))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Only these settings, in a form that `parse` reads.
    pub fn excerpt(&self, keys: &[&str]) -> String {
        keys.iter().filter_map(|key| Some(format!("{key}={}\n", self.get(key)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_may_have_quotes_comments_and_variables() {
        let text = "LSF_TOP=/lsf\r\n#LSF_MANAGE_MIG=Y\r\nLSB_SHAREDIR=\"${LSF_TOP}/work\" # shared\r\n";
        let settings = Parameters::parse(text);
        assert_eq!(
            (settings.get("LSB_SHAREDIR"), settings.is_on("LSF_MANAGE_MIG")),
            (Some("/lsf/work"), false)
        );
    }
}
