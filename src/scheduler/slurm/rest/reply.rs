//! Takes a reply apart as it arrives, so that only one record is ever in memory.
//!
//! Records are cut out before they are parsed. Slurm passes on the bytes that users typed, and one job
//! whose name is not UTF-8 would otherwise spoil the whole queue.

use std::io::BufRead;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::values::{Number, Text};
use crate::scheduler::BadRecord;
use crate::source::SourceError;

/// The limit is this high because a running job lists each of its cores.
const MAX_RECORD_BYTES: usize = 256 << 20;

/// All of a reply but its records.
#[derive(Debug, Default)]
pub struct Envelope {
    pub errors: Vec<Fault>,
    pub meta: Meta,
    /// The reply has the records' key, even if its list is empty.
    pub has_records: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub error: Text,
    pub description: Text,
    pub source: Text,
    pub error_number: Number,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    #[serde(alias = "Slurm")]
    pub slurm: Release,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    pub release: Text,
    /// The cluster's name, from v0.0.40 on.
    pub cluster: Text,
}

pub fn record<T: DeserializeOwned>(json: &str) -> Result<T, BadRecord> {
    serde_json::from_str(json).map_err(|cause| BadRecord::new(cause.to_string()))
}

/// Reads `{"nodes": [{…}, {…}], "meta": {…}, "errors": []}`. What `key` holds may also be one record.
///
/// The errors can come last, so what `each` was given counts only if there are none.
pub fn read(input: &mut dyn BufRead, key: &str, each: &mut dyn FnMut(&str)) -> Result<Envelope, SourceError> {
    let mut json = Splitter { input, piece: Vec::new() };
    let mut envelope = Envelope::default();
    if !json.skip(b'{')? {
        return Err(malformed());
    }
    loop {
        json.until(b":")?;
        let name: String = json.parse()?;
        // API v0.0.38 writes `QOS`.
        let is_list = name.eq_ignore_ascii_case(key) && json.skip(b'[')?;
        let mut more = is_list && !json.skip(b']')?;
        while more {
            more = json.until(b",]")? == b',';
            each(&String::from_utf8_lossy(&json.piece));
        }
        let end = json.until(b",}")?;
        match name.as_str() {
            "errors" => envelope.errors = json.parse()?,
            "meta" => envelope.meta = json.parse()?,
            _ if is_list => envelope.has_records = true,
            _ if name == key && json.piece.starts_with(b"{") => {
                envelope.has_records = true;
                each(&String::from_utf8_lossy(&json.piece));
            }
            _ => {}
        }
        if end == b'}' {
            return Ok(envelope);
        }
    }
}

fn malformed() -> SourceError {
    SourceError::unusable(
        "the reply is not slurmrestd's JSON",
        "check --slurm.rest-url, and that no proxy answers in its place",
    )
}

struct Splitter<'a> {
    input: &'a mut dyn BufRead,
    piece: Vec<u8>,
}

impl Splitter<'_> {
    fn available(input: &mut dyn BufRead) -> Result<&[u8], SourceError> {
        match input.fill_buf()? {
            [] => Err(SourceError::CutOff { what: "slurmrestd".to_owned() }),
            bytes => Ok(bytes),
        }
    }

    /// Skips white space, and then `wanted` if that is next. Says whether it was.
    fn skip(&mut self, wanted: u8) -> Result<bool, SourceError> {
        loop {
            let next = Self::available(self.input)?[0];
            if next == wanted || next.is_ascii_whitespace() {
                self.input.consume(1);
            }
            if !next.is_ascii_whitespace() {
                return Ok(next == wanted);
            }
        }
    }

    /// Takes one value into `piece`, without its indentation, and gives the one of `ends` that follows it.
    fn until(&mut self, ends: &[u8]) -> Result<u8, SourceError> {
        self.piece.clear();
        let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
        while self.piece.len() <= MAX_RECORD_BYTES {
            let bytes = Self::available(self.input)?;
            for (index, &byte) in bytes.iter().enumerate() {
                match byte {
                    _ if escaped => escaped = false,
                    b'\\' if in_string => escaped = true,
                    b'"' => in_string = !in_string,
                    _ if in_string => {}
                    _ if byte.is_ascii_whitespace() => continue,
                    _ if depth == 0 && ends.contains(&byte) => {
                        self.input.consume(index + 1);
                        return Ok(byte);
                    }
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth = depth.checked_sub(1).ok_or_else(malformed)?,
                    _ => {}
                }
                self.piece.push(byte);
            }
            let length = bytes.len();
            self.input.consume(length);
        }
        Err(SourceError::TooLarge {
            what: "a record of slurmrestd".to_owned(),
            limit: MAX_RECORD_BYTES as u64,
        })
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, SourceError> {
        serde_json::from_str(&String::from_utf8_lossy(&self.piece)).map_err(|_| malformed())
    }
}
