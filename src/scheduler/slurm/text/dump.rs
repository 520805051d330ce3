//! A file that someone saved from `sacct -P`, with its header and any choice of columns.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::values;
use crate::model::{GpuKind, Run, TypeNames};
use crate::scheduler::slurm::run::RunRow;
use crate::scheduler::{BadRecord, Context, LogParser};

const REQUIRED: [&str; 4] = ["State", "Start", "End", "AllocTRES"];
/// With a newline in one of these, a user can add a row of any content.
const USERS_TEXT: [&str; 7] =
    ["JobName", "Comment", "WorkDir", "SubmitLine", "Constraints", "Extra", "WCKey"];

pub struct Dump {
    names: TypeNames,
    zone: TimeZone,
    now: Timestamp,
    delimiter: char,
    /// `sacct` itself never quotes, so there a `"` is a user's text.
    may_be_quoted: bool,
    /// Empty after a header that lacks what is needed.
    columns: Vec<String>,
    met_unknown_types: bool,
}

/// `sacct`'s own, and those of its `--delimiter` and of spreadsheets.
const DELIMITERS: [char; 4] = ['|', '\t', ';', ','];

/// The delimiter, if the line is a header.
fn header_delimiter(line: &str) -> Option<char> {
    let delimiter = DELIMITERS.into_iter().find(|&delimiter| line.contains(delimiter))?;
    let mut names = line.split(delimiter).map(|name| name.trim_matches([' ', '"']));
    let is_id = |name: &str| ["JobID", "JobIDRaw"].iter().any(|id| id.eq_ignore_ascii_case(name));
    (names.clone().all(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic())) && names.any(is_id))
        .then_some(delimiter)
}

impl Dump {
    pub fn recognise(line: &[u8], context: &Context) -> Option<Self> {
        header_delimiter(&String::from_utf8_lossy(line)).map(|delimiter| Self {
            delimiter,
            may_be_quoted: false,
            names: context.type_names.clone(),
            zone: context.host.time_zone(),
            now: context.host.now(),
            columns: Vec::new(),
            met_unknown_types: false,
        })
    }

    fn split<'a>(&self, line: &'a str) -> Vec<Cow<'a, str>> {
        if !(self.may_be_quoted && line.contains('"')) {
            return line.split(self.delimiter).map(|field| field.trim().into()).collect();
        }
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.delimiter as u8)
            .has_headers(false)
            .from_reader(line.as_bytes());
        let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
        record.iter().map(|field| field.trim().to_owned().into()).collect()
    }

    fn read_header(&mut self, line: &str, delimiter: char) -> Result<(), BadRecord> {
        (self.delimiter, self.may_be_quoted) = (delimiter, delimiter != '|' || line.contains('"'));
        self.columns = self.split(line).into_iter().map(Cow::into_owned).collect();
        let missing: Vec<_> = REQUIRED.into_iter().filter(|name| !self.has(name)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.columns.clear();
        Err(BadRecord::new(format!(
            "the header lacks {}; save it again with that in sacct's --format",
            missing.join(" and ")
        )))
    }

    fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.eq_ignore_ascii_case(name))
    }

    /// Both readings of a local time, which differ in the hour that autumn repeats.
    fn times(&self, text: &str) -> Result<Option<[Timestamp; 2]>, BadRecord> {
        let local = |time: DateTime| {
            let ambiguous = self.zone.to_ambiguous_timestamp(time);
            Some([ambiguous.earlier().ok()?, ambiguous.later().ok()?])
        };
        let with_offset = text.parse().ok().map(|time| [time; 2]);
        match with_offset.or_else(|| text.contains(':').then(|| text.parse().ok().and_then(local))?) {
            Some(both) => Ok(Some(both)),
            None => match values::time(text) {
                Ok(time) => Ok(time.map(|time| [time; 2])),
                Err(cause) => Err(BadRecord::new(format!("{cause}; write it as 2026-03-01T14:00:00"))),
            },
        }
    }

    fn read_run(&self, fields: &[Cow<'_, str>]) -> Result<Option<Run>, BadRecord> {
        let field = |name: &str| {
            self.columns
                .iter()
                .position(|column| column.eq_ignore_ascii_case(name))
                .map(|index| &*fields[index])
        };
        let text = |name: &str| field(name).unwrap_or_default();
        let id = field("JobID").filter(|id| !id.contains('+')).or(field("JobIDRaw")).unwrap_or(text("JobID"));
        if !id.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(BadRecord::field("the job's id", id));
        }
        // A step's GPUs are its job's.
        if id.split('[').next().is_some_and(|id| id.contains('.')) {
            return Ok(None);
        }

        let (mut start, mut end) = (self.times(text("Start"))?, self.times(text("End"))?);
        if let (Some(starts), Some(ends)) = (start, end) {
            let elapsed = field("ElapsedRaw").or(field("Elapsed")).and_then(values::seconds).unwrap_or(0);
            let held = elapsed.saturating_add(field("Suspended").and_then(values::seconds).unwrap_or(0));
            let readings = starts.into_iter().flat_map(|start| ends.map(|end| (start, end)));
            let misfit = |(start, end): &(Timestamp, Timestamp)| {
                (end < start, (end.as_second() - start.as_second()).unsigned_abs().abs_diff(held))
            };
            (start, end) = readings.min_by_key(misfit).map(|(start, end)| ([start; 2], [end; 2])).unzip();
        }
        let earlier = |both: Option<[Timestamp; 2]>| both.map(|[earlier, _]| earlier);
        let row = RunRow {
            index: 0,
            id,
            user: text("User"),
            account: text("Account"),
            partition: text("Partition"),
            qos: text("QOS"),
            reservation: text("Reservation"),
            state: text("State"),
            reason: text("Reason"),
            submit: earlier(self.times(text("Submit"))?),
            eligible: earlier(self.times(text("Eligible"))?),
            start: earlier(start),
            end: earlier(end),
            node_list: text("NodeList"),
            allocated_tres: text("AllocTRES"),
            requested_tres: text("ReqTRES"),
        };
        row.to_run(&self.names, self.now).map(Some)
    }
}

impl LogParser for Dump {
    fn parse(&mut self, line: &[u8], runs: &mut Vec<Run>) -> Result<(), BadRecord> {
        let line = String::from_utf8_lossy(line);
        if let Some(delimiter) = header_delimiter(&line) {
            return self.read_header(&line, delimiter);
        }
        let fields = self.split(&line);
        if self.columns.is_empty() || fields.iter().all(|field| field.is_empty()) {
            return Ok(());
        }
        if fields.len() != self.columns.len() {
            return Err(BadRecord::new(format!(
                "it has {} fields, and the header {}",
                fields.len(),
                self.columns.len()
            )));
        }
        let Some(mut run) = self.read_run(&fields)? else { return Ok(()) };
        // A file has no nodes to tell the types from, and most clusters have no MIG.
        for gpus in run.gpus.iter_mut().filter(|gpus| gpus.kind.has_unknown_size()) {
            gpus.kind = GpuKind::whole(GpuKind::UNKNOWN);
            self.met_unknown_types = true;
        }
        runs.push(run);
        Ok(())
    }

    fn advice(&self) -> Vec<String> {
        let types = self.met_unknown_types.then(|| {
            "GPUs whose type Slurm did not record are counted as whole GPUs; without a file, the nodes tell their types".to_owned()
        });
        let forgeable = USERS_TEXT.into_iter().find(|name| self.has(name)).map(|name| {
            format!(
                "users can forge rows through the column {name}; leave it out of a file that you bill from"
            )
        });
        types.into_iter().chain(forgeable).collect()
    }
}
