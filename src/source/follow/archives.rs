//! Finds the archives of a log, and puts them in order.

use std::cmp::Reverse;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::source::SourceError;

/// Endings of archives that cannot be unpacked here.
const FOREIGN_ENDINGS: [&str; 5] = [".bz2", ".xz", ".zst", ".lz4", ".Z"];

#[derive(Debug, Clone, PartialEq)]
pub struct Archive {
    pub path: PathBuf,
    pub modified: Timestamp,
    /// Neither plain nor gzipped.
    pub(super) foreign: bool,
    /// Shows a rotation between two listings.
    inode: u64,
}

/// Sorts the newest first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    Number(u16),
    Date(Reverse<String>),
}

/// The files named like `LOG.1`, `LOG.2.gz` or `LOG-20260101`, newest first.
pub fn archives(log: &Path) -> Result<Vec<Archive>, SourceError> {
    // A log is rotated where it really is, not beside a link to it.
    let log = log.canonicalize().unwrap_or_else(|_| log.to_owned());
    let folder = log.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let log_name = log.file_name().unwrap_or_default().to_string_lossy();
    let mut found = Vec::new();
    for entry in folder.read_dir().map_err(|cause| SourceError::file(folder, cause))? {
        let entry = entry.map_err(|cause| SourceError::file(folder, cause))?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        let Some(age) = name.strip_prefix(&*log_name).and_then(age) else { continue };
        let path = entry.path();
        let file = match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            other => other.map_err(|cause| SourceError::file(&path, cause))?,
        };
        if file.is_file() {
            let foreign = FOREIGN_ENDINGS.iter().any(|ending| name.ends_with(ending));
            found.push((age, Archive { path, modified: modified(&file), foreign, inode: file.ino() }));
        }
    }
    found.sort_by(|(a_age, a), (b_age, b)| (a_age, &a.path).cmp(&(b_age, &b.path)));
    // While an archive is being packed, only the plain one is whole.
    found.dedup_by(|(_, packed), (_, plain)| packed.path.with_extension("") == plain.path);
    if let [(Age::Number(_), _), .., (Age::Date(_), _)] = found[..] {
        found.sort_by_key(|(_, archive)| Reverse(archive.modified));
    }
    Ok(found.into_iter().map(|(_, archive)| archive).collect())
}

pub(super) fn modified(file: &std::fs::Metadata) -> Timestamp {
    file.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

fn age(suffix: &str) -> Option<Age> {
    let suffix = suffix.strip_prefix(['.', '-', '_'])?;
    let mark = FOREIGN_ENDINGS.iter().chain(&[".gz"]).find_map(|ending| suffix.strip_suffix(ending));
    let mark = mark.unwrap_or(suffix);
    let is_numeric = mark.starts_with(|c: char| c.is_ascii_digit())
        && mark.chars().all(|c| c.is_ascii_digit() || "-_.".contains(c));
    is_numeric.then(|| mark.parse().map_or_else(|_| Age::Date(Reverse(mark.to_owned())), Age::Number))
}
