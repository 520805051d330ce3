//! A file that someone saved from `sacct -P`, with its header and any choice of columns.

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
    /// Empty after a header that lacks what is needed.
    columns: Vec<String>,
    met_unknown_types: bool,
}

fn is_header(line: &str) -> bool {
    let names = || line.split('|');
    names().count() > 1
        && names().all(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic()))
        && names().any(|name| matches!(name, "JobID" | "JobIDRaw"))
}

impl Dump {
    pub fn recognise(line: &[u8], context: &Context) -> Option<Self> {
        is_header(String::from_utf8_lossy(line).trim()).then(|| Self {
            names: context.type_names.clone(),
            zone: context.host.time_zone(),
            now: context.host.now(),
            columns: Vec::new(),
            met_unknown_types: false,
        })
    }

    fn read_header(&mut self, line: &str) -> Result<(), BadRecord> {
        self.columns = line.split('|').map(str::to_owned).collect();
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
        self.columns.iter().any(|column| column == name)
    }

    /// Both readings of a local time, which differ in the hour that autumn repeats.
    fn times(&self, text: &str) -> Result<Option<[Timestamp; 2]>, BadRecord> {
        let local = |time: DateTime| {
            let ambiguous = self.zone.to_ambiguous_timestamp(time);
            Some([ambiguous.earlier().ok()?, ambiguous.later().ok()?])
        };
        match text.contains('T').then(|| text.parse().ok().and_then(local)).flatten() {
            Some(both) => Ok(Some(both)),
            None => Ok(values::time(text)?.map(|time| [time; 2])),
        }
    }

    fn read_run(&self, fields: &[&str]) -> Result<Option<Run>, BadRecord> {
        let field =
            |name: &str| self.columns.iter().position(|column| column == name).map(|index| fields[index]);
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
        let line = line.trim();
        if is_header(line) {
            return self.read_header(line);
        }
        if self.columns.is_empty() {
            return Ok(());
        }
        let fields: Vec<_> = line.split('|').collect();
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
