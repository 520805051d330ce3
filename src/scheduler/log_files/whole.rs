//! Reads whole accounting files, plain or gzipped, into a sink.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::scheduler::{LogParser, RunSink};
use crate::source::{Lines, MAX_LINE_BYTES, SourceError, TimeoutFile, gzip, within};

/// A file that shows no known record among this many is not an accounting file.
const MAX_UNRECOGNISED_LINES: usize = 100;

/// Finds the parser for a file from one of its lines.
pub type Recognise<'a> = &'a dyn Fn(&[u8]) -> Option<Box<dyn LogParser>>;

/// Reads each file in turn; `-` is standard input. A file that cannot be read is rejected, and the rest go on.
pub fn read_files(paths: &[PathBuf], timeout: Duration, recognise: Recognise<'_>, sink: &mut dyn RunSink) {
    let files = paths.to_vec();
    let add_up = move || files.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    let progress = BytesRead { done: Cell::new(0), total: within(timeout, "the files", add_up).unwrap_or(0) };
    for path in paths {
        let read = open(path, timeout)
            .and_then(|file| read_stream(&path.display().to_string(), file, &progress, recognise, sink));
        match read {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => return,
            Err(error) => sink.reject(describe(path, error)),
        }
    }
}

/// Reads records that are in memory, such as those of a capture.
pub fn read_bytes(name: &str, bytes: &[u8], recognise: Recognise<'_>, sink: &mut dyn RunSink) {
    let progress = BytesRead { done: Cell::new(0), total: bytes.len() as u64 };
    if let Err(error) = read_stream(name, bytes, &progress, recognise, sink) {
        sink.reject(describe(Path::new(name), error));
    }
}

fn describe(path: &Path, error: io::Error) -> String {
    match gzip::explain(error) {
        Ok(error) => format!("{}: {error}", path.display()),
        Err(error) => SourceError::file(path, error).to_string(),
    }
}

/// Standard input has no deadline, as what feeds it may be slow for good reason.
fn open(path: &Path, timeout: Duration) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(TimeoutFile::open(path, timeout)?)
    })
}

struct BytesRead {
    done: Cell<u64>,
    total: u64,
}

struct Counting<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.set(self.1.get() + length as u64);
        Ok(length)
    }
}

fn read_stream(
    name: &str,
    stream: impl Read,
    progress: &BytesRead,
    recognise: Recognise<'_>,
    sink: &mut dyn RunSink,
) -> io::Result<ControlFlow<()>> {
    let mut raw = BufReader::with_capacity(1 << 20, Counting(stream, &progress.done));
    let is_gzipped = raw.fill_buf()?.starts_with(gzip::MAGIC);
    let text: Box<dyn BufRead + '_> =
        if is_gzipped { Box::new(gzip::decompress(raw)) } else { Box::new(raw) };

    // A plain file may have any number, but a pipe or a compressed file could go on for ever.
    let max_zeros = if is_gzipped { 0 } else { progress.total }.max(MAX_LINE_BYTES / 2);
    let mut lines = Lines::new(text);
    let mut parser = None;
    let mut unrecognised = Vec::new();
    let mut runs = Vec::new();
    while let Some(line) = lines.skip_zeros(max_zeros).and_then(|_| lines.next_line())? {
        if line.number % 4096 == 0 {
            sink.progress(progress.done.get(), progress.total);
        }
        let bytes = line.bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line.bytes);
        if bytes.trim_ascii().is_empty() || bytes.starts_with(b"#") {
            continue;
        }
        if parser.is_none() {
            parser = recognise(bytes);
        }
        let Some(parser) = &mut parser else {
            unrecognised.push(line.number);
            if unrecognised.len() > MAX_UNRECOGNISED_LINES {
                break;
            }
            continue;
        };
        for number in unrecognised.drain(..) {
            sink.reject(format!("{name}:{number}: not an accounting record"));
        }
        let hint = if line.complete { "" } else { " (the last line has no end, so it may be cut off)" };
        match parser.parse(bytes, &mut runs) {
            Err(cause) => sink.reject(format!("{name}:{}: {cause}{hint}", line.number)),
            Ok(()) if !line.complete && !runs.is_empty() => {
                sink.advise(format!("{name}:{}: read as it is{hint}", line.number))
            }
            Ok(()) => {}
        }
        if runs.drain(..).try_for_each(|run| sink.run(run)).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    if !unrecognised.is_empty() {
        return Err(io::Error::other(SourceError::unusable(
            "no accounting record was recognised",
            "give LSF's lsb.acct, Grid Engine's accounting file or the output of `sacct -P`, as UTF-8 text, plain or gzipped",
        )));
    }
    if let Some(Err(cause)) = parser.as_mut().map(|parser| parser.finish()) {
        sink.reject(format!("{name}: {cause}"));
    }
    let advice = parser.map_or_else(|| vec![format!("{name} has no records")], |parser| parser.advice());
    advice.into_iter().for_each(|advice| sink.advise(advice));
    Ok(ControlFlow::Continue(()))
}
