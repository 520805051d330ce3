//! Finds the archives of a log, and puts them in order.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::file::{Digest, LogFile, modified};
use crate::source::SourceError;

const READABLE_ENDINGS: [&str; 8] = ["", ".gz", ".gzip", ".xz", ".zst", ".zstd", ".bz2", ".bzip2"];

/// How the endings of archives that cannot be read here begin.
const FOREIGN_ENDINGS: [&str; 10] =
    [".lz", ".Z", ".zip", ".7z", ".br", ".rar", ".tar", ".tgz", ".txz", ".tbz"];

/// How many of a file's first records are read to find its place among the others.
const FIRST_RECORDS: usize = 100;

/// A file of a log, as its folder shows it.
#[derive(Debug, Clone, PartialEq)]
pub struct Archive {
    pub path: PathBuf,
    pub modified: Timestamp,
    /// The archive is in a format that cannot be read.
    pub is_foreign: bool,
    /// This is the log itself, which comes after all its archives.
    pub is_log: bool,
    /// The 2 of `LOG.2.gz`.
    number: Option<u16>,
    /// These let a comparison of two listings detect a rotation.
    inode: u64,
    length: u64,
}

impl Archive {
    pub fn of_log(path: PathBuf, file: &Metadata) -> Self {
        let (modified, inode, length) = (modified(file), file.ino(), file.len());
        Self { path, modified, is_foreign: false, is_log: true, number: None, inode, length }
    }
}

/// A file, and what its first records say about it.
pub struct Dated {
    pub file: Archive,
    /// Unknown if the file cannot be read. Its error is reported later, when its records are due.
    pub(super) identity: Option<Digest>,
    /// The end times of the first few records.
    pub first_times: Vec<Timestamp>,
    /// Those of the first records that have an end time.
    first_records: HashSet<Digest>,
}

impl Dated {
    /// Gives nothing for a file that has no record, or a foreign format.
    pub fn of(file: &Archive, end_time: EndTime) -> Option<Self> {
        let (identity, first_times, first_records) = Default::default();
        let mut dated = Self { file: file.clone(), identity, first_times, first_records };
        if let Ok(mut file) = (!file.is_foreign).then(|| LogFile::open(&file.path))?.transpose()? {
            dated.identity = Some(file.identity.clone());
            let records = std::iter::from_fn(|| {
                file.advance()
                    .ok()?
                    .then(|| Some((end_time(&file.record.bytes)?, Digest::of(&file.record.bytes))))
            });
            (dated.first_times, dated.first_records) = records.take(FIRST_RECORDS).flatten().unzip();
            dated.first_times.truncate(9);
        }
        Some(dated)
    }

    /// The median of the first times, as a single record may have a wrong time.
    pub(super) fn time(&self) -> Option<Timestamp> {
        let mut times = self.first_times.clone();
        times.sort_unstable();
        times.get(times.len().saturating_sub(1) / 2).copied()
    }

    /// The last end time in this file, unless it overlaps `newer`: then no record can be missing between them.
    pub fn ends_before(&self, newer: &Self, end_time: EndTime) -> Option<Timestamp> {
        let (mut file, mut last) = (LogFile::open(&self.file.path).ok()??, None);
        while file.advance().ok()? {
            if newer.identity == Some(Digest::of(&file.record.bytes)) {
                return None;
            }
            last = end_time(&file.record.bytes).or(last);
        }
        last
    }
}

/// Reads the run's end time from a line of the log.
pub type EndTime = fn(&[u8]) -> Option<Timestamp>;

/// The files named like `LOG.1`, `LOG.2.gz` or `LOG-20260101`, in the order of their names. The archives of a daily log,
/// which is named like `20260102`, are the logs of earlier days.
pub fn archives(log: &Path) -> Result<Vec<Archive>, SourceError> {
    // A log is rotated where it really is, not beside a link to it.
    let log = log.canonicalize().unwrap_or_else(|_| log.to_owned());
    let folder = log.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let log_name = log.file_name().unwrap_or_default().to_string_lossy();
    match split_day(&log_name) {
        Some((today, _)) => list(folder, |name| split_day(name).filter(|&(day, _)| day < today)),
        None => list(folder, |name| name.strip_prefix(&*log_name).and_then(split_suffix)),
    }
}

/// The day of a daily log, as a number like 20260131.
pub fn day_of(path: &Path) -> Option<u32> {
    split_day(path.file_name()?.to_str()?)?.0.parse().ok()
}

/// The daily logs in a folder, oldest first. Fails if there is none.
pub fn daily_logs(folder: &Path) -> Result<Vec<PathBuf>, SourceError> {
    let logs = Vec::from_iter(list(folder, split_day)?.into_iter().map(|log| log.path));
    if logs.is_empty() {
        let cause = format!("the folder {} has no daily log, with a name like 20260131", folder.display());
        return Err(SourceError::unusable(
            cause,
            "name the accounting files, or the folder that they are in",
        ));
    }
    Ok(logs)
}

/// The daily log that is being written, if `path` is such a log or their folder. Any other path stands for itself.
pub fn newest_daily_log(path: &Path) -> Result<PathBuf, SourceError> {
    let path = path.canonicalize().map_err(|cause| SourceError::file(path, cause))?;
    let folder = if path.is_dir() { Some(&*path) } else { path.parent().filter(|_| day_of(&path).is_some()) };
    Ok(folder.map(daily_logs).transpose()?.and_then(|mut logs| logs.pop()).unwrap_or(path))
}

/// The files of a folder whose names `split` divides into a number or date, and an ending.
fn list(folder: &Path, split: impl Fn(&str) -> Option<(&str, &str)>) -> Result<Vec<Archive>, SourceError> {
    let mut found = Vec::new();
    for entry in folder.read_dir().map_err(|cause| SourceError::file(folder, cause))? {
        let entry = entry.map_err(|cause| SourceError::file(folder, cause))?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let Some((number, ending)) = split(&name) else { continue };
        let path = entry.path();
        let file = match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            other => other.map_err(|cause| SourceError::file(&path, cause))?,
        };
        if file.is_file() {
            let archive = Archive {
                is_log: false,
                is_foreign: !READABLE_ENDINGS.contains(&ending),
                // A longer number, or one with a leading zero, is a date.
                number: number
                    .parse()
                    .ok()
                    .filter(|parsed: &u16| *parsed < 1000 && parsed.to_string() == number),
                ..Archive::of_log(path, &file)
            };
            let plain = (!ending.is_empty()).then(|| folder.join(&name[..name.len() - ending.len()]));
            found.push((archive, plain));
        }
    }
    found.sort_by(|(a, _), (b, _)| a.path.cmp(&b.path));
    // While an archive is being compressed, only the uncompressed copy is complete.
    let paths: HashSet<_> = found.iter().map(|(archive, _)| archive.path.clone()).collect();
    found.retain(|(_, plain)| plain.as_ref().is_none_or(|plain| !paths.contains(plain)));
    Ok(found.into_iter().map(|(archive, _)| archive).collect())
}

/// Sorts archives by the times in their records. Only the names of daily logs tell: sites number and date the
/// others in every way.
pub fn oldest_first(archives: &[Archive], end_time: EndTime) -> Vec<Dated> {
    // Where all else is equal, a higher number is older.
    let mut sorted = Vec::from_iter(archives.iter().rev().filter_map(|archive| Dated::of(archive, end_time)));
    sorted.sort_by_cached_key(|dated| {
        (day_of(&dated.file.path), dated.time().unwrap_or(dated.file.modified), dated.file.modified)
    });
    // Times are too rough for files that begin a few records apart. The earlier has the first record of the later.
    let mut placed = Vec::<Dated>::new();
    for dated in sorted {
        let is_later =
            |other: &Dated| other.identity.as_ref().is_some_and(|first| dated.first_records.contains(first));
        placed.insert(placed.iter().position(is_later).unwrap_or(placed.len()), dated);
    }
    placed
}

/// An archive that should lie between two files that follow each other in time, as their numbers show.
pub fn missing_between(older: &Archive, newer: &Archive, all: &[Archive]) -> Option<PathBuf> {
    let (from, numbers) = (older.number?, || all.iter().filter_map(|archive| archive.number));
    // The log follows the lowest number, unless the site counts upwards. A lone high number may be either.
    let counts_down = numbers().min() == Some(from) && (from == 2 || numbers().count() > 1);
    let to = if newer.is_log && counts_down { 0 } else { newer.number? };
    let missing = (from.min(to) + 1..from.max(to)).find(|number| numbers().all(|found| found != *number))?;
    let name = older.path.file_name()?.to_string_lossy();
    let (stem, _) = name.trim_end_matches("bz2").rsplit_once(&from.to_string())?;
    Some(older.path.with_file_name(format!("{stem}{missing}")))
}

/// The `2` and `.gz` of `.2.gz`. Gives nothing unless `suffix`, which follows the log's name, is that of an archive.
fn split_suffix(suffix: &str) -> Option<(&str, &str)> {
    let rest =
        suffix.strip_prefix(['.', '-', '_']).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
    let longest = rest.bytes().take_while(|byte| b"0123456789-_.".contains(byte)).count();
    (1..=longest).map(|length| rest.split_at(length)).find(|(_, ending)| is_known_ending(ending))
}

/// The `20260101` and `.gz` of `20260101.gz`.
fn split_day(name: &str) -> Option<(&str, &str)> {
    let parts = name.split_at_checked(8);
    parts.filter(|(day, ending)| day.bytes().all(|byte| byte.is_ascii_digit()) && is_known_ending(ending))
}

fn is_known_ending(ending: &str) -> bool {
    READABLE_ENDINGS.contains(&ending) || FOREIGN_ENDINGS.iter().any(|known| ending.starts_with(known))
}
