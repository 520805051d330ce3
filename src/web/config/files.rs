//! Reads the files that make up a configuration, and can tell later whether they have changed.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::source::decode_text;

/// A bundle of all public CAs is a twentieth of this size.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Changes are found by content, as a copy may keep its time and a Kubernetes secret changes by a symbolic link.
#[derive(Default)]
pub struct Files {
    seen: Vec<(PathBuf, Option<String>)>,
}

impl Files {
    pub fn read(&mut self, path: &Path) -> io::Result<String> {
        let content = read(path);
        self.seen.push((path.into(), content.as_ref().ok().cloned()));
        content
    }

    pub fn have_changed(&self) -> bool {
        self.seen.iter().any(|(path, content)| read(path).ok() != *content)
    }
}

fn read(path: &Path) -> io::Result<String> {
    let mut content = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is longer than the limit of {MAX_FILE_BYTES} bytes")));
    }
    Ok(decode_text(&content).into_owned())
}
