//! Reads whole accounting files, plain or compressed, into a sink.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::scheduler::{LogParser, RunSink};
use crate::source::{LogRecord, RecordReader, SourceError, TimeoutFile, compression, decode_stream, within};

/// A file with no known record in its first this many lines is not an accounting file.
const MAX_UNRECOGNISED_LINES: usize = 100;

/// How much of one endless line is skipped before a pipe is given up. A plain file is read to its end.
const MAX_SKIPPED_BYTES: u64 = 256 << 20;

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
    match error.downcast::<SourceError>() {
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
    let (format, raw) =
        compression::detect(BufReader::with_capacity(1 << 20, Counting(stream, &progress.done)))?;
    let plain: Box<dyn Read + '_> = match format {
        Some(format) => Box::new(compression::decompress(format, raw)?),
        None => Box::new(raw),
    };
    let text = BufReader::with_capacity(1 << 16, decode_stream(plain));
    let mut reader = RecordReader::new(text, progress.total.max(MAX_SKIPPED_BYTES));
    let mut record = LogRecord::default();
    let mut parser = None;
    let mut unrecognised = Vec::new();
    let mut runs = Vec::new();
    while reader.read(&mut record)? {
        let number = record.line.unwrap_or_default();
        if number % 4096 == 0 {
            sink.progress(progress.done.get(), progress.total);
        }
        let bytes = match record.content() {
            Ok(bytes) => bytes,
            Err(cause) => {
                sink.reject(format!("{name}:{number}: {cause}"));
                continue;
            }
        };
        if parser.is_none() {
            parser = recognise(bytes);
        }
        let Some(parser) = &mut parser else {
            unrecognised.push(number);
            if unrecognised.len() > MAX_UNRECOGNISED_LINES {
                break;
            }
            continue;
        };
        for number in unrecognised.drain(..) {
            sink.reject(format!("{name}:{number}: not an accounting record"));
        }
        let hint = if reader.is_cut_off() { " (the last line has no end, so it may be cut off)" } else { "" };
        match parser.parse(bytes, &mut runs) {
            Err(cause) => sink.reject(format!("{name}:{number}: {cause}{hint}")),
            Ok(()) if reader.is_cut_off() && !runs.is_empty() => {
                sink.advise(format!("{name}:{number}: read as it is{hint}"))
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
            "give LSF's lsb.acct, Grid Engine's accounting file or the output of `sacct -P`, as UTF-8 text, plain or compressed with gzip, xz, zstd or bzip2",
        )));
    }
    if let Some(Err(cause)) = parser.as_mut().map(|parser| parser.finish()) {
        sink.reject(format!("{name}: {cause}"));
    }
    let advice = parser.map_or_else(|| vec![format!("{name} has no records")], |parser| parser.advice());
    advice.into_iter().for_each(|advice| sink.advise(advice));
    Ok(ControlFlow::Continue(()))
}
