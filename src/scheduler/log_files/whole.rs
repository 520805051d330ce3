//! Reads whole accounting files, plain or compressed, into a sink.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::distinct::DistinctRuns;
use crate::model::Run;
use crate::scheduler::{Drivers, LogParser, RunSink};
use crate::source::follow::{daily_logs, day_of};
use crate::source::{LogRecord, RecordReader, SourceError, TimeoutFile, compression, decode_stream, within};

/// A file with no known record in its first this many lines is not an accounting file.
const MAX_UNRECOGNISED_LINES: usize = 100;

/// How much of one endless line is skipped before a pipe is given up. A plain file is read to its end.
const MAX_SKIPPED_BYTES: u64 = 256 << 20;

/// Finds the parser for a file from one of its lines.
pub type Recognise<'a> = &'a dyn Fn(&[u8]) -> Option<Box<dyn LogParser>>;

/// Reads each file in turn; `-` is standard input, and a folder stands for its daily logs. A file that cannot be read is
/// rejected, and the rest go on. A run that several records show is given once.
pub fn read_files(paths: &[PathBuf], timeout: Duration, recognise: Recognise<'_>, sink: &mut dyn RunSink) {
    let named = paths.to_vec();
    let (paths, sizes) = within(timeout, "the files", move || with_sizes(named))
        .unwrap_or_else(|_| (paths.to_vec(), Vec::new()));
    let done = Cell::new(0);
    let mut reading = Reading::new(sink, &done, sizes.iter().flatten().sum());
    let mut read_twice = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        let mut file =
            FileState { is_pipe: sizes.get(index).is_none_or(Option::is_none), ..FileState::default() };
        match open(path, timeout).and_then(|stream| reading.first(path, stream, recognise, &mut file)) {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => return,
            Err(error) => reading.sink.reject(describe(path, error)),
        }
        read_twice.extend(
            file.parser.filter(|parser| parser.reads_twice()).map(|parser| (path, parser, file.copy)),
        );
    }
    done.set(0);
    for (path, mut parser, copy) in read_twice {
        parser.restart();
        let stream = copy.map_or_else(|| open(path, timeout), rewound);
        // The first reading has reported what is wrong with the file. `finish` tells if this one has read less.
        if let Ok(ControlFlow::Break(())) = stream.and_then(|stream| reading.second(stream, &mut *parser)) {
            return;
        }
        reading.finish(path, &mut *parser);
    }
    if reading.repeats > 0 {
        let repeats = reading.repeats;
        reading
            .sink
            .advise(format!("dropped {repeats} record(s) of runs that the files list more than once"));
    }
}

/// The files that `paths` name, and the size of each that is no pipe.
fn with_sizes(paths: Vec<PathBuf>) -> (Vec<PathBuf>, Vec<Option<u64>>) {
    let mut files =
        Vec::from_iter(paths.into_iter().flat_map(|path| daily_logs(&path).unwrap_or_else(|_| vec![path])));
    // A run's records may be in the logs of several days.
    files.sort_by_key(|path| day_of(path));
    let sized = files.into_iter().map(|path| {
        let size = path
            .metadata()
            .ok()
            .filter(|file| file.is_file() && path != Path::new("-"))
            .map(|file| file.len());
        (path, size)
    });
    sized.unzip()
}

/// Reads the records of a log that are in memory, such as those of a capture.
pub fn read_bytes(name: &str, bytes: &[u8], recognise: Recognise<'_>, sink: &mut dyn RunSink) {
    let (path, done) = (Path::new(name), Cell::new(0));
    let mut reading = Reading::new(sink, &done, bytes.len() as u64);
    if let Err(error) = reading.first(path, bytes, recognise, &mut FileState::default()) {
        sink.reject(describe(path, error));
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

fn rewound(copy: BufWriter<File>) -> io::Result<Box<dyn Read>> {
    let mut file = copy.into_inner()?;
    file.rewind()?;
    Ok(Box::new(file))
}

struct Counting<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.set(self.1.get() + length as u64);
        Ok(length)
    }
}

/// What the first reading of a file leaves for the second, even if it fails.
#[derive(Default)]
struct FileState {
    is_pipe: bool,
    parser: Option<Box<dyn LogParser>>,
    /// The records of a pipe, in a temporary file that has no name.
    copy: Option<BufWriter<File>>,
}

impl FileState {
    fn keep(&mut self, record: &[u8]) -> io::Result<()> {
        let copy = match &mut self.copy {
            Some(copy) => copy,
            None => self.copy.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        copy.write_all(record).and_then(|()| copy.write_all(b"\n"))
    }
}

struct Reading<'a> {
    sink: &'a mut dyn RunSink,
    bytes_done: &'a Cell<u64>,
    bytes_total: u64,
    distinct: DistinctRuns,
    repeats: u64,
    /// What the last parser has left for that of the next file.
    memory: Option<String>,
}

impl<'a> Reading<'a> {
    fn new(sink: &'a mut dyn RunSink, bytes_done: &'a Cell<u64>, bytes_total: u64) -> Self {
        Self { sink, bytes_done, bytes_total, distinct: DistinctRuns::default(), repeats: 0, memory: None }
    }

    fn records<R: Read + 'a>(&self, stream: R) -> io::Result<RecordReader<impl BufRead + use<'a, R>>> {
        let (format, raw) =
            compression::detect(BufReader::with_capacity(1 << 20, Counting(stream, self.bytes_done)))?;
        let plain: Box<dyn Read + 'a> = match format {
            Some(format) => Box::new(compression::decompress(format, raw)?),
            None => Box::new(raw),
        };
        let text = BufReader::with_capacity(1 << 16, decode_stream(plain));
        Ok(RecordReader::new(text, self.bytes_total.max(MAX_SKIPPED_BYTES)))
    }

    fn show_progress(&mut self, record: &LogRecord) {
        if record.line.unwrap_or_default().is_multiple_of(4096) {
            self.sink.progress(self.bytes_done.get(), self.bytes_total);
        }
    }

    fn first(
        &mut self,
        path: &Path,
        stream: impl Read + 'a,
        recognise: Recognise<'_>,
        file: &mut FileState,
    ) -> io::Result<ControlFlow<()>> {
        let (name, mut reader) = (path.display(), self.records(stream)?);
        let (mut record, mut unrecognised, mut runs) = (LogRecord::default(), Vec::new(), Vec::<Run>::new());
        while reader.read(&mut record)? {
            self.show_progress(&record);
            let number = record.line.unwrap_or_default();
            let bytes = match record.content() {
                Ok(bytes) => bytes,
                Err(cause) => {
                    self.sink.reject(format!("{name}:{number}: {cause}"));
                    continue;
                }
            };
            if file.parser.is_none() {
                file.parser = recognise(bytes);
                // A parser can always read what the same release remembers.
                _ = file
                    .parser
                    .as_mut()
                    .zip(self.memory.as_ref())
                    .map(|(parser, memory)| parser.resume(memory));
            }
            let Some(parser) = &mut file.parser else {
                unrecognised.push(number);
                if unrecognised.len() > MAX_UNRECOGNISED_LINES {
                    break;
                }
                continue;
            };
            for number in unrecognised.drain(..) {
                self.sink.reject(format!("{name}:{number}: not an accounting record"));
            }
            let hint =
                if reader.is_cut_off() { " (the last line has no end, so it may be cut off)" } else { "" };
            match parser.parse(bytes, &mut runs) {
                Err(cause) => self.sink.reject(format!("{name}:{number}: {cause}{hint}")),
                Ok(()) if reader.is_cut_off() && (!runs.is_empty() || parser.reads_twice()) => {
                    self.sink.advise(format!("{name}:{number}: read as it is{hint}"))
                }
                Ok(()) => {}
            }
            if parser.reads_twice() && file.is_pipe {
                file.keep(bytes).map_err(|cause| {
                    let cause =
                        format!("it has to be read twice, and no temporary copy can be made ({cause})");
                    io::Error::other(SourceError::unusable(cause, "save it as a file, or set TMPDIR"))
                })?;
            }
            if self.give_new(&mut runs).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if !unrecognised.is_empty() {
            let files =
                Vec::from_iter(Drivers::default().all().iter().map(|driver| driver.terms().accounting_files));
            return Err(io::Error::other(SourceError::unusable(
                "no accounting record was recognised",
                format!(
                    "give {}, as UTF-8 text, plain or compressed with gzip, xz, zstd or bzip2",
                    files.join(" or ")
                ),
            )));
        }
        match &mut file.parser {
            Some(parser) => {
                parser.flush(&mut runs).unwrap_or_else(|cause| self.sink.reject(format!("{name}: {cause}")));
                self.memory = parser.memory().or(self.memory.take());
                self.finish(path, &mut **parser);
            }
            None => self.sink.advise(format!("{name} has no records")),
        }
        Ok(self.give_new(&mut runs))
    }

    fn give_new(&mut self, runs: &mut Vec<Run>) -> ControlFlow<()> {
        for run in runs.drain(..) {
            if self.distinct.is_new(&run) {
                self.sink.run(run)?;
            } else {
                self.repeats += 1;
            }
        }
        ControlFlow::Continue(())
    }

    fn second(&mut self, stream: impl Read + 'a, parser: &mut dyn LogParser) -> io::Result<ControlFlow<()>> {
        let (mut reader, mut record, mut runs) = (self.records(stream)?, LogRecord::default(), Vec::new());
        while reader.read(&mut record)? {
            self.show_progress(&record);
            _ = record.content().map(|bytes| parser.parse(bytes, &mut runs));
            if runs.drain(..).try_for_each(|run| self.sink.run(run)).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn finish(&mut self, path: &Path, parser: &mut dyn LogParser) {
        if let Err(cause) = parser.finish() {
            self.sink.reject(format!("{}: {cause}", path.display()));
        }
        self.repeats += parser.repeats();
        parser.advice().into_iter().for_each(|advice| self.sink.advise(advice));
    }
}
