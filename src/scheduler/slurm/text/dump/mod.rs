//! A file that someone saved from `sacct -P`, with its header and any choice of columns.
//!
//! `sacct` escapes neither its delimiter nor a newline in free text. Such a row is read if it can be read in only
//! one way.

mod header;
mod row;

use std::borrow::Cow;

use super::values;
use crate::model::{GpuKind, Run};
use crate::scheduler::{BadRecord, Context, LogParser, RecordResult};
use crate::source::{MAX_LINE_BYTES, lossy};
use header::{FREE_TEXT, Header};
use row::{Row, RowReader};

/// How many ways of dividing one row are tried.
const MAX_READINGS: usize = 1000;

pub struct Dump {
    reader: RowReader,
    /// `None` after a header that cannot be used.
    header: Option<Header>,
    /// Nothing has been read yet.
    is_new: bool,
    /// The beginning of a row that a newline in free text has split.
    unfinished: String,
    met: Met,
}

#[derive(Default)]
struct Met {
    started_runs: bool,
    gpus: bool,
    unknown_types: bool,
    running: bool,
    another_zone: bool,
}

impl Dump {
    pub fn recognise(line: &[u8], context: &Context) -> Option<Self> {
        let (line, host) = (lossy(line), &context.backend);
        (Header::parse(&line).is_some() || header::other_form(&line).is_some()).then(|| Self {
            reader: RowReader { names: context.type_names.clone(), zone: host.time_zone(), now: host.now() },
            header: None,
            is_new: true,
            unfinished: String::new(),
            met: Met::default(),
        })
    }

    fn read(&self, header: &Header, fields: &[Cow<'_, str>]) -> Result<Option<Row>, BadRecord> {
        let misfit = |why| {
            BadRecord::new(format!(
                "it has {} fields, and the header {}{why}",
                fields.len(),
                header.columns.len()
            ))
        };
        let surplus = fields.len().checked_sub(header.columns.len()).ok_or_else(|| misfit(""))?;
        if surplus == 0 {
            return self.reader.read(header, fields);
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
            let stretches = header.is_free_text(column) && !header.is_free_text(column + 1);
            let longer = |(taken, left): (Vec<_>, usize)| {
                let taken = [taken, vec![fields[column + surplus - left].clone()]].concat();
                (0..=if stretches { left } else { 0 }).map(move |more| (taken.clone(), left - more))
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
        let mut rows: Vec<_> =
            whole.filter_map(|(fields, _)| self.reader.read(header, fields).ok()).collect();
        rows.dedup();
        match (rows.pop(), rows.is_empty() && self.reader.read(header, &last).is_err()) {
            (Some(row), true) => Ok(row),
            (Some(_), false) => Err(misfit(
                ", so it can be read in several ways; leave free text such as JobName out of the file",
            )),
            (None, _) => Err(misfit("")),
        }
    }

    fn add(&mut self, row: Option<Row>, runs: &mut Vec<Run>) {
        let Some(Row { mut run, is_from_another_zone }) = row else { return };
        // A file has no nodes to tell the types from, and most clusters have no MIG.
        for gpus in run.gpus.iter_mut().filter(|gpus| gpus.kind == GpuKind::unrecorded()) {
            gpus.kind = GpuKind::whole(GpuKind::UNKNOWN);
            self.met.unknown_types = true;
        }
        self.met.started_runs |= run.start.is_some();
        self.met.gpus |= run.uses_gpus();
        self.met.running |= run.uses_gpus() && run.start.is_some() && run.end.is_none();
        self.met.another_zone |= is_from_another_zone;
        runs.push(run);
    }
}

impl LogParser for Dump {
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> RecordResult {
        let (line, is_new) = (lossy(line), std::mem::take(&mut self.is_new));
        if let Some(read) =
            Header::parse(&line).or_else(|| header::other_form(&line).filter(|_| is_new).map(Err))
        {
            self.header = None;
            self.header = Some(read?);
            return self.finish();
        }
        let Some(header) = &self.header else { return Ok(()) };
        let fields = header.split(&line);
        let alone = self.read(header, &fields);
        if alone.is_ok() || fields.iter().all(|field| field.is_empty()) && self.unfinished.is_empty() {
            self.add(alone.unwrap_or_default(), runs);
            return self.finish();
        }
        let joined = format!("{}{line}", self.unfinished);
        let (fields, last_column) =
            (header.split(&joined), header.columns.iter().rposition(|name| !name.is_empty()));
        let begins_a_row =
            fields[0].starts_with(|letter: char| letter.is_ascii_digit()) && !fields[0].contains(' ');
        if !begins_a_row
            && header.is_free_text(last_column.unwrap_or(0))
            && fields.len() < header.columns.len()
        {
            // The line continues the free text in the previous row's last column.
            return Ok(());
        }
        let may_go_on = (0..fields.len()).any(|column| header.is_free_text(column))
            && (joined.len() as u64) < MAX_LINE_BYTES >> 8;
        let read = self.read(header, &fields);
        if read.is_err() && may_go_on && fields.len() < header.columns.len() {
            self.unfinished = joined + " ";
            return Ok(());
        }
        self.unfinished.clear();
        read.map(|row| self.add(row, runs))
    }

    fn finish(&mut self) -> RecordResult {
        let stump = std::mem::take(&mut self.unfinished);
        if stump.is_empty() {
            Ok(())
        } else {
            Err(BadRecord::field("the row before, which is cut off,", &stump))
        }
    }

    fn advice(&self) -> Vec<String> {
        let Met { started_runs, gpus, unknown_types, running, another_zone } = self.met;
        let advice = [
            (
                unknown_types,
                "GPUs whose type Slurm did not record are counted as whole GPUs; without a file, the nodes tell their types",
            ),
            (
                running,
                "some jobs were still running when the file was saved; they count for their Elapsed time, unless another file has their end",
            ),
            (
                another_zone,
                "the file seems to be from another time zone: Elapsed is counted, but the times may be off; set TZ to the zone in which it was saved",
            ),
            (
                started_runs && !gpus,
                "no job of a file has a GPU; check that AccountingStorageTRES has gres/gpu, give --slurm.gres if the GRES has another name, and under select/linear add ReqTRES to sacct's --format",
            ),
        ];
        let forgeable = FREE_TEXT[..7]
            .iter()
            .find(|name| self.header.iter().any(|header| header.position(name).is_some()));
        let forgeable = forgeable.map(|name| {
            format!(
                "users can forge rows through the column {name}; leave it out of a file that you bill from"
            )
        });
        advice
            .into_iter()
            .filter(|&(applies, _)| applies)
            .map(|(_, text)| text.to_owned())
            .chain(forgeable)
            .collect()
    }
}
