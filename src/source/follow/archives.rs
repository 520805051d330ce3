//! Finds the archives of a log, and puts them in order.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::file::{LogFile, modified};
use crate::source::SourceError;

const READABLE_ENDINGS: [&str; 8] = ["", ".gz", ".gzip", ".xz", ".zst", ".zstd", ".bz2", ".bzip2"];

/// How the endings of archives that cannot be read here begin.
const FOREIGN_ENDINGS: [&str; 10] =
    [".lz", ".Z", ".zip", ".7z", ".br", ".rar", ".tar", ".tgz", ".txz", ".tbz"];

const MAX_RECORDS_WITHOUT_A_TIME: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Archive {
    pub path: PathBuf,
    pub modified: Timestamp,
    /// The archive is in a format that cannot be read.
    pub(super) foreign: bool,
    /// Lets a comparison of two listings detect a rotation.
    inode: u64,
}

/// Reads the run's end time from a line of the log.
pub type EndTime = fn(&[u8]) -> Option<Timestamp>;

/// The files named like `LOG.1`, `LOG.2.gz` or `LOG-20260101`, in the order of their names.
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
        let Some(ending) = name.strip_prefix(&*log_name).and_then(ending_of_archive) else { continue };
        let path = entry.path();
        let file = match path.metadata() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
            other => other.map_err(|cause| SourceError::file(&path, cause))?,
        };
        if file.is_file() {
            let foreign = !READABLE_ENDINGS.contains(&ending);
            let plain = (!ending.is_empty()).then(|| folder.join(&name[..name.len() - ending.len()]));
            found.push((Archive { path, modified: modified(&file), foreign, inode: file.ino() }, plain));
        }
    }
    found.sort_by(|(a, _), (b, _)| a.path.cmp(&b.path));
    // While an archive is being compressed, only the uncompressed copy is complete.
    let paths: HashSet<_> = found.iter().map(|(archive, _)| archive.path.clone()).collect();
    found.retain(|(_, plain)| plain.as_ref().is_none_or(|plain| !paths.contains(plain)));
    Ok(found.into_iter().map(|(archive, _)| archive).collect())
}

/// Sorts archives by the times in their records. Names do not tell: sites number and date them in every way.
pub fn oldest_first(archives: &[Archive], end_time: EndTime) -> Vec<&Archive> {
    // Where all else is equal, a higher number is older.
    let mut sorted = Vec::from_iter(archives.iter().rev());
    sorted.sort_by_cached_key(|archive| {
        // The median, as a single record may have a wrong time.
        let times = first_times(&archive.path, end_time);
        (*times.get(times.len().saturating_sub(1) / 2).unwrap_or(&archive.modified), archive.modified)
    });
    sorted
}

/// The end times of a file's first few records, sorted.
/// A file that cannot be read gives none. Its error is reported later, when its records are due.
pub fn first_times(path: &Path, end_time: EndTime) -> Vec<Timestamp> {
    let Ok(Some(mut file)) = LogFile::open(path) else { return Vec::new() };
    let times = std::iter::from_fn(|| file.advance().ok()?.then(|| end_time(&file.record.bytes)));
    let mut times = Vec::from_iter(times.take(MAX_RECORDS_WITHOUT_A_TIME).flatten().take(9));
    times.sort_unstable();
    times
}

/// The `.gz` of `.2.gz`. Gives nothing unless `suffix`, which follows the log's name, is that of an archive.
fn ending_of_archive(suffix: &str) -> Option<&str> {
    let numbered = suffix.strip_prefix(['.', '-', '_'])?.strip_prefix(|c: char| c.is_ascii_digit())?;
    let is_known = |ending: &str| {
        READABLE_ENDINGS.contains(&ending) || FOREIGN_ENDINGS.iter().any(|known| ending.starts_with(known))
    };
    let number_length = numbered.bytes().take_while(|byte| b"0123456789-_.".contains(byte)).count();
    (0..=number_length).map(|start| &numbered[start..]).find(|ending| is_known(ending))
}
