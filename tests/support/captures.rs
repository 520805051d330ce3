//! Copies of captures, which a test may change.

use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use tempfile::TempDir;

use super::{in_repository, read};

/// Unpacks the files that are gzipped.
pub fn copy_capture(capture: impl AsRef<Path>) -> TempDir {
    let folder = TempDir::new().unwrap();
    for path in in_repository("").join(capture).read_dir().unwrap().map(|file| file.unwrap().path()) {
        if path.extension().is_some_and(|ending| ending == "gz") {
            let mut bytes = Vec::new();
            GzDecoder::new(fs::File::open(&path).unwrap()).read_to_end(&mut bytes).unwrap();
            fs::write(folder.path().join(path.file_stem().unwrap()), bytes).unwrap();
        } else {
            fs::copy(&path, folder.path().join(path.file_name().unwrap())).unwrap();
        }
    }
    folder
}

pub fn edit(folder: &TempDir, file: &str, change: impl FnOnce(String) -> String) {
    let path = folder.path().join(file);
    fs::write(&path, change(read(&path))).unwrap();
}

/// Replaces the last `PrivateData` of an answer, which in sacctmgr's is slurmdbd's.
pub fn set_private_data(folder: &TempDir, file: &str, words: &str) {
    edit(folder, file, |text| {
        let (before, rest) = text.rsplit_once("PrivateData").unwrap();
        format!("{before}PrivateData = {words}\n{}", rest.split_once('\n').unwrap().1)
    });
}

pub fn replay_flag(folder: &TempDir) -> String {
    format!("--replay={}", folder.path().display())
}
