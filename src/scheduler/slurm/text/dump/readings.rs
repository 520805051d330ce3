//! Finds the one way to read a row that has too many fields.
//!
//! `sacct` escapes its delimiter neither in free text nor in lists.

use std::borrow::Cow;

use super::header::Header;
use super::row::{Line, RowReader};
use crate::scheduler::BadRecord;
use crate::scheduler::slurm::text::values;

/// How many ways of dividing one row are tried.
const MAX_READINGS: usize = 1000;

pub fn read<'a>(reader: &RowReader, header: &Header, fields: &[Cow<'a, str>]) -> Result<Line, BadRecord> {
    let misfit = |why| {
        BadRecord::new(format!(
            "it has {} fields, and the header {}{why}",
            fields.len(),
            header.columns.len()
        ))
    };
    let surplus = fields.len().checked_sub(header.columns.len()).ok_or_else(|| misfit(""))?;
    if surplus == 0 {
        return reader.read(header, fields);
    }
    // A whole row may follow a cut-off one on the same line, whose last field then runs into its job id.
    let mut last = fields[surplus..].to_vec();
    last[0] = last[0]
        .trim_start_matches(|letter: char| !letter.is_ascii_digit())
        .rsplit(|letter: char| !letter.is_ascii_digit())
        .next()
        .unwrap_or_default()
        .to_owned()
        .into();
    let mut readings = vec![(Vec::new(), surplus)];
    for column in 0..header.columns.len() {
        // Of adjacent free-text columns, only the last takes surplus fields.
        // None is read, so the split is irrelevant.
        let is_list = header.has_delimiter_inside(column);
        let stretches = is_list || header.is_free_text(column) && !header.is_free_text(column + 1);
        let longer = |(taken, left): (Vec<Cow<'a, str>>, usize)| {
            let first = column + surplus - left;
            (0..=if stretches { left } else { 0 }).map(move |more| {
                let field = if is_list {
                    fields[first..=first + more].join(",").into()
                } else {
                    fields[first].clone()
                };
                ([taken.clone(), vec![field]].concat(), left - more)
            })
        };
        readings = readings.into_iter().flat_map(longer).take(MAX_READINGS).collect();
        if readings.len() == MAX_READINGS {
            return Err(misfit(""));
        }
    }
    // Require a readable `Elapsed` here, as `RowReader::read` would ignore a bad one.
    let has_elapsed = |fields: &[Cow<'_, str>]| {
        header.position("Elapsed").is_none_or(|at| values::seconds(&fields[at]).is_some())
    };
    let whole = readings.iter().filter(|(fields, left)| *left == 0 && has_elapsed(fields));
    let mut rows: Vec<_> = whole.filter_map(|(fields, _)| reader.read(header, fields).ok()).collect();
    // Only a job that has not started can have several partitions.
    let has_partitions = |line: &Line| line.row.as_ref().is_some_and(|row| row.has_partitions);
    rows.retain(|line| !has_partitions(line) || line.row.as_ref().is_some_and(|row| row.run.start.is_none()));
    rows.dedup();
    let is_only = rows.len() == 1 && (has_partitions(&rows[0]) || reader.read(header, &last).is_err());
    match (rows.pop(), is_only) {
        (Some(row), true) => Ok(row),
        (Some(_), false) => Err(misfit(
            ", so it can be read in several ways; leave free text such as JobName out of the file",
        )),
        (None, _) => Err(misfit("")),
    }
}
