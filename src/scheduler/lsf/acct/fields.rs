//! Splits a line of `lsb.acct` into fields, without copying them.

use std::borrow::Cow;

use crate::model::Name;
use crate::scheduler::BadRecord;

/// The limit on a list's length. The largest jobs have a few hundred thousand slots.
const MAX_ENTRIES: u64 = 1_000_000;

/// Reads `"JOB_FINISH" "10.1" 1750000600 "echo ""hi""" hostA`.
pub struct Fields<'a> {
    rest: &'a [u8],
}

/// A field without its outer quotes. Some strings have none, so quotes say nothing about a field's type.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Field<'a>(pub &'a [u8]);

impl<'a> Field<'a> {
    pub fn text(self) -> Cow<'a, str> {
        match str::from_utf8(self.0) {
            Ok(text) if !self.0.contains(&b'"') => text.into(),
            _ => String::from_utf8_lossy(self.0).replace("\"\"", "\"").into(),
        }
    }

    pub fn name(self) -> Name {
        self.text().into()
    }

    pub fn number(self) -> Option<i64> {
        let (sign, digits) = self.0.strip_prefix(b"-").map_or((1, self.0), |digits| (-1, digits));
        let add =
            |sum: i64, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
        digits.iter().try_fold(0, add).filter(|_| !digits.is_empty()).map(|number| sign * number)
    }
}

impl<'a> Fields<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        Self { rest: line.trim_ascii() }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether the next field has quotes.
    pub fn at_quote(&self) -> bool {
        self.rest.starts_with(b"\"")
    }

    #[inline]
    pub fn field(&mut self, name: &str) -> Result<Field<'a>, BadRecord> {
        self.split().ok_or_else(|| ends_early(name))
    }

    #[inline]
    fn split(&mut self) -> Option<Field<'a>> {
        let (field, rest) = match self.rest {
            [] => return None,
            [b'"', b'"', b' ', rest @ ..] => (&[][..], rest),
            [b'"', quoted @ ..] => {
                let mut end = memchr::memchr(b'"', quoted)?;
                while quoted.get(end + 1) == Some(&b'"') {
                    end += 2 + memchr::memchr(b'"', &quoted[end + 2..])?;
                }
                (&quoted[..end], &quoted[end + 1..])
            }
            bare => bare.split_at(bare.iter().position(|byte| *byte == b' ').unwrap_or(bare.len())),
        };
        self.rest = rest.trim_ascii_start();
        Some(Field(field))
    }

    pub fn all(mut self) -> impl Iterator<Item = Field<'a>> {
        std::iter::from_fn(move || self.split())
    }

    /// Skips `count` fields. `name` is the field that an error names.
    pub fn skip(&mut self, count: u64, name: &str) -> Result<(), BadRecord> {
        (0..count).try_for_each(|_| self.split().map(drop)).ok_or_else(|| ends_early(name))
    }

    pub fn number(&mut self, name: &str) -> Result<i64, BadRecord> {
        let field = self.field(name)?;
        field.number().ok_or_else(|| BadRecord::field(name, &field.text()))
    }

    /// Reads the number of entries that follow. Fails if the rest of the line has no room for that many.
    pub fn count(&mut self, name: &str) -> Result<u64, BadRecord> {
        let field = self.field(name)?;
        let count = field.number().map(i128::from).or_else(|| field.text().parse().ok());
        let count = count.ok_or_else(|| BadRecord::field(name, &field.text()))?;
        match u64::try_from(count) {
            Ok(count) if count <= MAX_ENTRIES.min(self.rest.len() as u64) => Ok(count),
            Ok(1..=MAX_ENTRIES) => Err(ends_early(name)),
            _ => Err(BadRecord::new(format!(
                "{name} announces {count} entries, and the limit is {MAX_ENTRIES}"
            ))),
        }
    }

    /// Reads a count, and gives the text of that many entries.
    pub fn list(&mut self, name: &str) -> Result<&'a [u8], BadRecord> {
        let (count, start) = (self.count(name)?, self.rest);
        self.skip(count, name)?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    /// Skips a count, and `width` fields for each entry that it announces.
    pub fn skip_list(&mut self, width: u64, name: &str) -> Result<(), BadRecord> {
        let count = self.count(name)?;
        self.skip(count * width, name)
    }
}

#[cold]
fn ends_early(name: &str) -> BadRecord {
    BadRecord::new(format!("the record is cut off before the end of {name}"))
}
