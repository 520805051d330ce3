//! The output folder. Until a backfill has succeeded, its files are named as incomplete, so that the next may replace them.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use jiff::Timestamp;
use jiff::fmt::strtime;

const INCOMPLETE_NAME: &str = "%Y-%m-%dT%H.incomplete.om";

pub struct Folder {
    path: PathBuf,
    /// Held so that a backfill that still runs is not taken for one that failed.
    _lock: File,
}

/// The files that a failed backfill left in a folder. Fails if the folder holds anything else.
pub fn leftovers(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in path.read_dir().into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name();
        ensure!(
            entry.file_type()?.is_file() && strtime::parse(INCOMPLETE_NAME, name.as_encoded_bytes()).is_ok(),
            "{} is not empty, as it has {name:?}; name a new folder",
            path.display()
        );
        files.push(entry.path());
    }
    Ok(files)
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(path)?;
        let lock = File::open(path)?;
        // Other errors come from file systems without locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another backfill is writing to {}; wait for it, or name another folder", path.display());
        }
        let folder = Self { path: path.to_owned(), _lock: lock };
        folder.clear()?;
        Ok(folder)
    }

    pub fn clear(&self) -> anyhow::Result<()> {
        Ok(leftovers(&self.path)?.into_iter().try_for_each(fs::remove_file)?)
    }

    /// The file for the block that begins at `start`.
    pub fn file(&self, start: Timestamp) -> PathBuf {
        self.path.join(start.strftime(INCOMPLETE_NAME).to_string())
    }
}

/// Gives a file its final name, under which no backfill replaces it.
pub fn complete(file: &mut PathBuf) -> io::Result<()> {
    let incomplete = std::mem::replace(file, file.with_extension("").with_extension("om"));
    fs::rename(incomplete, file)
}
