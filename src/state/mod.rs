//! The counters and the accounting cursor, saved together in one write.

#[cfg(test)]
mod tests;

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::ledger::Usage;
use crate::scheduler::Cursor;

const FORMAT: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    format: u32,
    /// `None` until accounting has been read.
    pub cursor: Option<Cursor>,
    /// The cursor stands before a stretch of records that cannot be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_blocked: bool,
    pub usage: Usage,
}

impl Default for Totals {
    fn default() -> Self {
        Self { format: FORMAT, cursor: None, is_blocked: false, usage: Usage::default() }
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
        "{} is damaged ({cause}), and has been left as it is; restore it from a backup, or move it away and count again with --accounting.since",
        path.display()
    )]
    Damaged { path: PathBuf, cause: serde_json::Error },

    #[error(
        "{} has format {format}, this version reads up to {FORMAT}, and the file has been left as it is; run the newer hpc-gpu-exporter that wrote it",
        path.display()
    )]
    Newer { path: PathBuf, format: u32 },
}

/// One cluster's state file, locked for as long as this lives.
pub struct Store {
    folder: PathBuf,
    _lock: File,
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StateError {
    |cause| StateError::Io { path: path.to_owned(), cause }
}

impl Store {
    pub fn open(state_dir: &Path, scheduler: &str, cluster: &str) -> Result<(Self, Totals), StateError> {
        let folder = state_dir.join(format!("{scheduler}-{}", file_name(cluster)));
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let lock_path = folder.join("lock");
        let lock = File::options().create(true).append(true).open(&lock_path).map_err(at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StateError::Locked(folder)),
            Err(TryLockError::Error(cause)) => return Err(at(&lock_path)(cause)),
        }
        let store = Self { folder, _lock: lock };
        let totals = store.load()?;
        Ok((store, totals))
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("state.json")
    }

    fn load(&self) -> Result<Totals, StateError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let path = self.path();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Totals::default()),
            bytes => bytes.map_err(at(&path))?,
        };
        let damaged = |cause| StateError::Damaged { path: self.path(), cause };
        let Version { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(StateError::Newer { path, format });
        }
        serde_json::from_slice(&bytes).map_err(damaged)
    }

    /// After a crash at any moment, the file holds either the old totals or the new.
    pub fn save(&self, totals: &Totals) -> Result<(), StateError> {
        // A fixed name, so that crashes leave at most one such file behind.
        let draft = self.folder.join("state.json.new");
        let write = || {
            let mut file = BufWriter::new(File::create(&draft)?);
            serde_json::to_writer(&mut file, totals)?;
            file.write_all(b"\n")?;
            file.into_inner()?.sync_all()?;
            fs::rename(&draft, self.path())?;
            File::open(&self.folder)?.sync_all()
        };
        write().map_err(at(&self.path()))
    }
}

/// Different names stay different, and none can leave the state directory.
fn file_name(cluster: &str) -> String {
    let safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    cluster
        .bytes()
        .map(|byte| if safe(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
