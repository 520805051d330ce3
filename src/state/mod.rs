//! The counters and the accounting cursor, saved together in one write.
//!
//! `state.json` has them all. Where that is large, most polls write only `changes.json`: the cursor, and the series
//! that differ from `state.json`. A series is dropped only by writing `state.json`. Either way, what is on disk is the
//! whole state of one moment.

#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::ledger::usage::Usage;
use crate::scheduler::Cursor;
use crate::source::lock;

const FORMAT: u32 = 1;
const WHOLE: &str = "state.json";
const CHANGES: &str = "changes.json";

/// The most bytes of `changes.json` that a poll in which no run ended may write.
const MAX_QUIET_BYTES: usize = 60_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    format: u32,
    /// `None` until accounting has been read.
    pub cursor: Option<Cursor>,
    /// The cursor stands before a stretch of records that cannot be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_blocked: bool,
    /// The runs that ended from this time on are counted. Unknown in a state that began before it was recorded.
    #[serde(default)]
    pub began: Option<Timestamp>,
    /// The runs that ended before this are counted.
    #[serde(default)]
    pub position: Option<Timestamp>,
    pub usage: Usage,
}

impl Default for Totals {
    fn default() -> Self {
        Self {
            format: FORMAT,
            cursor: None,
            is_blocked: false,
            began: None,
            position: None,
            usage: Usage::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("cannot use {}: {cause}; free some space there, or set --state-dir to a folder that this user can write", path.display())]
    Io { path: PathBuf, cause: io::Error },

    #[error("writing {} does not end; check its mount, or set --state-dir to a local disk", .0.display())]
    Stuck(PathBuf),

    #[error("another exporter is using {}; stop it, or give this one its own --state-dir", .0.display())]
    Locked(PathBuf),

    #[error(
        "{} is damaged ({cause}), and has been left as it is; move it away, and the counters start again from 0",
        path.display()
    )]
    Damaged { path: PathBuf, cause: serde_json::Error },

    #[error(
        "{} has format {format}, this version reads up to {FORMAT}, and the file has been left as it is; run the newer hpc-gpu-exporter that wrote it",
        path.display()
    )]
    Newer { path: PathBuf, format: u32 },
}

#[derive(Serialize, Deserialize)]
struct Changes {
    /// The checksum of the `state.json` that these changes apply to. They are void once that file is replaced.
    checksum: u32,
    totals: Totals,
}

/// What a large `state.json` holds.
struct Base {
    checksum: u32,
    usage: Usage,
}

/// One cluster's state folder, which stays locked until the `Store` is dropped.
pub struct Store {
    folder: PathBuf,
    lock: File,
    base: Mutex<Option<Base>>,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StateError {
    |cause| StateError::Io { path: path.to_owned(), cause }
}

impl Store {
    pub fn open(state_dir: &Path, scheduler: &str, cluster: &str) -> Result<(Self, Totals), StateError> {
        let folder = folder(state_dir, scheduler, cluster);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let lock_path = folder.join("lock");
        let lock = File::options().create(true).append(true).open(&lock_path).map_err(at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StateError::Locked(folder)),
            Err(TryLockError::Error(cause)) => return Err(at(&lock_path)(cause)),
        }
        let (totals, base) = load(&folder)?;
        Ok((Self { folder, lock, base: Mutex::new(base) }, totals))
    }

    /// Reads the saved totals. Takes no lock and writes nothing, so it works beside a running exporter.
    pub fn read(state_dir: &Path, scheduler: &str, cluster: &str) -> Result<Totals, StateError> {
        load(&folder(state_dir, scheduler, cluster)).map(|(totals, _)| totals)
    }

    /// As `read`, for each cluster that has a state.
    pub fn read_all(state_dir: &Path) -> Result<Vec<Totals>, StateError> {
        let folders = fs::read_dir(state_dir).map_err(at(state_dir))?.flatten().map(|entry| entry.path());
        folders.filter(|path| path.is_dir()).map(|folder| load(&folder).map(|(totals, _)| totals)).collect()
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(WHOLE)
    }

    /// After a crash at any moment, the folder holds either the old totals or the new.
    pub fn save(&self, totals: &Totals, has_new_runs: bool) -> Result<(), StateError> {
        let mut base = lock(&self.base);
        if let Some(Base { checksum, usage }) = &*base {
            let mut changes = Changes { checksum: *checksum, totals: totals.clone() };
            let has_all_series = changes.totals.usage.keep_changes(usage);
            let bytes = json(&changes).map_err(at(&self.folder))?;
            // A poll with new runs gets half the limit, to leave room for what later polls without runs add.
            if has_all_series
                && bytes.len() <= if has_new_runs { MAX_QUIET_BYTES / 2 } else { MAX_QUIET_BYTES }
            {
                return self.replace(CHANGES, &bytes);
            }
        }
        // A write that fails may still have replaced the file.
        *base = None;
        let bytes = json(totals).map_err(at(&self.folder))?;
        self.replace(WHOLE, &bytes)?;
        _ = fs::remove_file(self.folder.join(CHANGES));
        *base = Base::of(&bytes, totals);
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), StateError> {
        // A fixed name, so that crashes leave at most one such file behind.
        let (draft, path) = (self.folder.join("state.json.new"), self.folder.join(name));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(at(&path))
    }
}

impl Drop for Store {
    /// Unlocks explicitly. Closing is not enough while a command that is being started has a copy of the descriptor.
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

impl Base {
    fn of(bytes: &[u8], totals: &Totals) -> Option<Self> {
        (bytes.len() > MAX_QUIET_BYTES).then(|| {
            let mut checksum = flate2::Crc::new();
            checksum.update(bytes);
            Self { checksum: checksum.sum(), usage: totals.usage.clone() }
        })
    }
}

fn json(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

fn load(folder: &Path) -> Result<(Totals, Option<Base>), StateError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let read = |name| match fs::read(folder.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).map_err(at(&folder.join(name))),
    };
    let damaged = |name| move |cause| StateError::Damaged { path: folder.join(name), cause };
    let Some(bytes) = read(WHOLE)? else { return Ok((Totals::default(), None)) };
    let Version { format } = serde_json::from_slice(&bytes).map_err(damaged(WHOLE))?;
    if format > FORMAT {
        return Err(StateError::Newer { path: folder.join(WHOLE), format });
    }
    let mut totals: Totals = serde_json::from_slice(&bytes).map_err(damaged(WHOLE))?;
    let base = Base::of(&bytes, &totals);
    if let (Some(base), Some(bytes)) = (&base, read(CHANGES)?) {
        // Without the changes the counters would fall, so the error names `state.json` as the file to move away.
        let changes: Changes = serde_json::from_slice(&bytes).map_err(|cause| {
            damaged(WHOLE)(serde::de::Error::custom(format!("in its {CHANGES}: {cause}")))
        })?;
        if changes.checksum == base.checksum {
            totals.usage.apply(&changes.totals.usage);
            totals = Totals { usage: totals.usage, ..changes.totals };
        }
    }
    Ok((totals, base))
}

/// A cluster's state folder. The name is escaped so that names stay distinct and cannot leave `state_dir`.
fn folder(state_dir: &Path, scheduler: &str, cluster: &str) -> PathBuf {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    state_dir.join(format!("{scheduler}-{}", utf8_percent_encode(cluster, ESCAPED)))
}
