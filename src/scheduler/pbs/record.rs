//! A job, queue, node or other object of PBS with its attributes, and the text in which the commands print them.

use std::io::BufRead;

use crate::model::Name;
use crate::scheduler::BadRecord;
use crate::source::{Lines, MAX_LINE_BYTES, SourceError, lossy};

#[derive(Debug, Clone, Default)]
pub struct Record {
    /// Empty if the record's first line is missing.
    pub name: Name,
    /// All keys and values, so that a long queue needs no allocation for each.
    text: String,
    /// Where each key and each value ends in `text`.
    ends: Vec<(usize, usize)>,
}

impl Record {
    pub fn named(self, name: Name) -> Self {
        Self { name, ..self }
    }

    pub fn push(&mut self, key: &str, value: &str) {
        self.text.extend([key, value]);
        self.ends.push((self.text.len() - value.len(), self.text.len()));
    }

    /// The keys and values in order. The key of a limit repeats.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.ends.iter().scan(0, |start, &(middle, end)| {
            Some((&self.text[std::mem::replace(start, end)..middle], &self.text[middle..end]))
        })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(own, value)| (own == key).then_some(value))
    }

    /// The resources of an attribute, such as `ncpus` for `default_chunk.`.
    pub fn under<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }

    pub fn require(&self, key: &str) -> Result<&str, BadRecord> {
        self.get(key).ok_or_else(|| BadRecord::new(format!("it has no {key}")))
    }

    /// `None` if the attribute is not set, and an error if `read` does not understand it.
    pub fn parse<T>(&self, key: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, BadRecord> {
        self.get(key).map(|value| read(value).ok_or_else(|| BadRecord::field(key, value))).transpose()
    }

    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }
}

/// How a command prints its records: a heading with the name, a line for each attribute, and a blank line.
pub struct Layout {
    pub program: &'static str,
    pub heading: &'static str,
    /// Whether to read an attribute. No other is ever kept, logged or saved.
    pub keeps: fn(&str) -> bool,
}

impl Layout {
    /// Reads `Job Id: 20.pbs01`, and then lines like `    queue = gpu`. A line that begins with a tab continues the last.
    pub fn read(&self, output: &mut dyn BufRead, mut take: impl FnMut(&Record)) -> Result<(), SourceError> {
        let (mut lines, mut record) = (Lines::new(output), Record::default());
        let (mut is_open, mut is_kept, mut has_heading, mut has_text) = (false, false, false, false);
        while let Some(line) = lines.next_line()? {
            let line = lossy(line.bytes);
            let name = line.strip_prefix(self.heading);
            if is_open && (line.is_empty() || name.is_some()) {
                take(&record);
                record.name.clear();
                record.text.clear();
                record.ends.clear();
                (is_open, is_kept) = (false, false);
            }
            has_text |= !line.is_empty();
            if let Some(name) = name {
                (record.name, is_open, has_heading) = (name.trim().into(), true, true);
            } else if let Some(rest) = line.strip_prefix('\t') {
                if let Some((_, end)) = record.ends.last_mut().filter(|_| is_kept) {
                    record.text.push_str(rest);
                    *end = record.text.len();
                }
            } else {
                let attribute = attribute(&line);
                is_open |= attribute.is_some();
                is_kept = attribute
                    .filter(|(key, _)| (self.keeps)(key))
                    .map(|(key, value)| record.push(key, value))
                    .is_some();
            }
            if record.text.len() as u64 > 4 * MAX_LINE_BYTES {
                return Err(SourceError::TooLarge {
                    what: format!("a record of {}", self.program),
                    limit: 4 * MAX_LINE_BYTES,
                });
            }
        }
        // The text is not quoted, as it may hold users' variables.
        if has_text && !has_heading {
            let cause =
                format!("the output of {} has no line that begins with {:?}", self.program, self.heading);
            return Err(SourceError::unusable(cause, "check that this is PBS's own command, and no wrapper"));
        }
        if is_open { Err(SourceError::CutOff { what: self.program.to_owned() }) } else { Ok(()) }
    }

    /// Prints an answer again, with only the attributes that are kept, and as `change` makes them. A broken answer stays so.
    pub fn rewrite(&self, answer: &str, mut change: impl FnMut(&Record) -> Record) -> String {
        let mut text = String::new();
        let read = self.read(&mut answer.as_bytes(), |record| {
            let record = change(record);
            text.extend([self.heading, &record.name, "\n"]);
            record.iter().for_each(|(key, value)| text.extend(["    ", key, " = ", value, "\n"]));
            text.push('\n');
        });
        if read.is_err() { text + self.heading } else { text }
    }
}

fn attribute(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.trim_ascii_start().split_once(' ')?;
    let is_key = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    let value = rest.strip_prefix('=').filter(|_| is_key)?;
    Some((key, value.strip_prefix(' ').unwrap_or(value)))
}
