//! A file whose every read has a timeout. Reading the whole file may take any time.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{SourceError, within};

/// A pipe from the shell, such as `<(xzcat lsb.acct.xz)`, has its writer from the start.
const WAIT_FOR_A_WRITER: Duration = Duration::from_secs(2);

pub struct TimeoutFile {
    file: Arc<File>,
    timeout: Duration,
}

impl TimeoutFile {
    pub fn open(path: &Path, timeout: Duration) -> io::Result<Self> {
        let (one, other) = (path.to_owned(), path.to_owned());
        let is_pipe = within(timeout, "the file", move || one.metadata())??.file_type().is_fifo();
        let wait = if is_pipe { timeout.min(WAIT_FOR_A_WRITER) } else { timeout };
        let unused =
            || SourceError::unusable("nothing writes to this pipe", "start its writer, or give a file");
        let opened = within(wait, "the file", move || File::open(other));
        Ok(Self { file: Arc::new(opened.map_err(|hung| if is_pipe { unused() } else { hung })??), timeout })
    }
}

/// Each read starts a thread, so the caller's buffer should be large.
impl Read for TimeoutFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (file, mut chunk) = (Arc::clone(&self.file), vec![0; buffer.len()]);
        let (length, chunk) = within(self.timeout, "the file", move || ((&*file).read(&mut chunk), chunk))?;
        (&chunk[..length?]).read(buffer)
    }
}
