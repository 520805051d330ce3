//! Reads the files that make up a configuration, and can tell later whether they have changed.

use std::io;
use std::path::{Path, PathBuf};

use crate::source::read_small_file;

/// Changes are found by content, as a copy may keep its time and a Kubernetes secret changes by a symbolic link.
#[derive(Default)]
pub struct Files {
    seen: Vec<(PathBuf, Option<String>)>,
}

impl Files {
    pub fn read(&mut self, path: &Path) -> io::Result<String> {
        let content = read_small_file(path);
        self.seen.push((path.into(), content.as_ref().ok().cloned()));
        content
    }

    pub fn have_changed(&self) -> bool {
        self.seen.iter().any(|(path, content)| read_small_file(path).ok() != *content)
    }
}
