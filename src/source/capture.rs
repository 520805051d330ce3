//! A scheduler's raw answers, saved in a folder: `capture.json` and a text file for each query.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Backend, Exit, SourceError, decode_text};

const FORMAT: u32 = 1;
const MANIFEST: &str = "capture.json";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Capture {
    format: u32,
    pub scheduler: String,
    pub clock: Timestamp,
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub time_zone: TimeZone,
    pub separator: String,
    answers: BTreeMap<String, Recorded>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Recorded {
    #[serde(flatten)]
    exit: Exit,
    #[serde(skip)]
    stdout: Cow<'static, [u8]>,
}

impl Capture {
    pub(super) fn starting_now(separator: String) -> Self {
        let clock = Timestamp::now();
        let zone = Backend::local_zone();
        // A zone without a name, such as a copied /etc/localtime, is saved as its present offset.
        let time_zone =
            if zone.iana_name().is_some() { zone } else { TimeZone::fixed(zone.to_offset(clock)) };
        Self {
            format: FORMAT,
            scheduler: String::new(),
            clock,
            time_zone,
            separator,
            answers: BTreeMap::new(),
        }
    }

    pub fn open(folder: &Path) -> Result<Self, SourceError> {
        Self::from_files(|name| {
            let path = folder.join(name);
            fs::read(&path).map(Cow::Owned).map_err(|cause| SourceError::file(path, cause))
        })
    }

    pub fn from_files(
        read: impl Fn(&str) -> Result<Cow<'static, [u8]>, SourceError>,
    ) -> Result<Self, SourceError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let damaged = |cause: &dyn std::fmt::Display| {
            SourceError::unusable(format!("{MANIFEST} is damaged: {cause}"), "record the capture again")
        };
        let bytes = read(MANIFEST)?;
        let manifest = decode_text(&bytes);
        let Version { format } = serde_json::from_str(&manifest).map_err(|cause| damaged(&cause))?;
        if format > FORMAT {
            let cause = format!("the capture has format {format}, and this version reads up to {FORMAT}");
            return Err(SourceError::unusable(cause, "use a newer hpc-gpu-exporter"));
        }
        let mut capture: Self = serde_json::from_str(&manifest).map_err(|cause| damaged(&cause))?;
        if capture.separator.is_empty() {
            return Err(damaged(&"the separator is empty"));
        }
        for (name, recorded) in &mut capture.answers {
            if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
                return Err(damaged(&format!("{name:?} is not the name of a query")));
            }
            recorded.stdout = read(&format!("{name}.txt"))?;
        }
        Ok(capture)
    }

    pub fn save(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for (name, recorded) in &self.answers {
            fs::write(folder.join(format!("{name}.txt")), &recorded.stdout)?;
        }
        fs::write(folder.join(MANIFEST), serde_json::to_string_pretty(self)? + "\n")
    }

    pub fn answer(&self, name: &str) -> Result<(&[u8], &Exit), SourceError> {
        let recorded =
            self.answers.get(name).ok_or_else(|| SourceError::NotRecorded { query: name.to_owned() })?;
        Ok((&recorded.stdout, &recorded.exit))
    }

    pub fn answer_count(&self) -> usize {
        self.answers.len()
    }

    pub fn without_answers(&self) -> Self {
        Self { answers: BTreeMap::new(), ..self.clone() }
    }

    pub fn insert(&mut self, name: &str, stdout: Vec<u8>, exit: Exit) {
        self.answers.insert(name.to_owned(), Recorded { exit, stdout: stdout.into() });
    }
}
