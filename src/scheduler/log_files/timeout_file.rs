//! Reads a file on a thread of its own, so that one that hangs can be given up on.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use super::timeout::within;
use crate::source::SourceError;

const CHUNK_BYTES: usize = 1 << 18;

/// A pipe from the shell, such as `<(xzcat lsb.acct.xz)`, has its writer from the start.
const WAIT_FOR_A_WRITER: Duration = Duration::from_secs(2);

pub struct TimeoutFile {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    timeout: Duration,
}

impl TimeoutFile {
    /// `timeout` is for each read, as a long file may take any time.
    pub fn open(path: &Path, timeout: Duration) -> io::Result<Self> {
        let (one, other) = (path.to_owned(), path.to_owned());
        let kind = within(timeout, move || one.metadata()).ok_or_else(|| hung(timeout))??.file_type();
        let open = move || File::open(other);
        let mut file = if kind.is_fifo() {
            let unused =
                SourceError::unusable("nothing writes to this pipe", "start its writer, or give a file");
            within(timeout.min(WAIT_FOR_A_WRITER), open).ok_or(io::Error::other(unused))??
        } else {
            within(timeout, open).ok_or_else(|| hung(timeout))??
        };
        let (sender, chunks) = sync_channel(2);
        std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let chunk = match file.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                let is_last = !chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
                if sender.send(chunk).is_err() || is_last {
                    return;
                }
            }
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), timeout })
    }
}

impl Read for TimeoutFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self.chunks.recv_timeout(self.timeout) {
                Ok(chunk) => self.chunk = Cursor::new(chunk?),
                Err(RecvTimeoutError::Timeout) => return Err(hung(self.timeout)),
                Err(RecvTimeoutError::Disconnected) => {}
            }
        }
        self.chunk.read(buffer)
    }
}

fn hung(timeout: Duration) -> io::Error {
    io::Error::other(SourceError::Hung { what: "the file".to_owned(), timeout })
}
