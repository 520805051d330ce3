//! Reads the accounting log, in which a run begins with `S`, may change with `u`, `c`, `z` and `r`, and ends with `E` or `R`.

mod line;
mod open_runs;
mod run;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use line::{Fields, Line, is_record, record_time, without_alterations};

use super::live::Hosts;
use super::options::PbsOptions;
use super::values::{self, JobId};
use crate::model::{Affects, Name, Run};
use crate::scheduler::{BadRecord, Context, LogParser, RecordResult};
use crate::source::lossy;
use line::JobFields;
use open_runs::{Change, NoStart, Nodes, OpenRun, OpenRuns};
use run::RunMaker;

/// How many lines may follow the beginning of a broken record, before its end is taken to be lost.
const MAX_HELD_LINES: usize = 100;

pub struct Parser {
    maker: RunMaker,
    memory: Memory,
    /// The lines that are being read may be part of a user's account.
    is_suspicious: bool,
}

/// It is saved with the cursor, so fields may only be added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    /// The resource that counted the GPUs.
    resource: Name,
    open: OpenRuns,
    /// The beginning of a record that has a line break, and the lines since. They may only look like records.
    held: Vec<String>,
    /// The last record ends in free text, which may go on in further lines.
    is_in_text: bool,
}

impl Parser {
    pub fn new(
        options: &PbsOptions,
        context: &Context,
        hosts: Option<Arc<Hosts>>,
        takes_requested_types: bool,
    ) -> Self {
        let (type_names, now) = (context.type_names.clone(), context.backend.now());
        Self {
            maker: RunMaker { options: options.clone(), type_names, hosts, takes_requested_types, now },
            memory: Memory { resource: options.gpus().into(), ..Memory::default() },
            is_suspicious: false,
        }
    }

    fn read(&mut self, line: &Line<'_>, runs: &mut Vec<Run>) -> RecordResult {
        if !self.is_suspicious {
            self.memory.open.note_line(line.local_time);
        }
        self.memory.is_in_text = matches!(line.kind, 'a' | 'A');
        if line.has_another_record() {
            return Err(BadRecord::new(
                "the line has the beginning of a second record, so neither is counted",
            ));
        }
        if !"SsucEeRzrDT".contains(line.kind) {
            return Ok(());
        }
        let id = JobId::parse(line.id).ok_or_else(|| BadRecord::field("the job id", line.id))?;
        // An array has an `S` and an `E` of its own, beside those of its subjobs.
        if id.is_array {
            return Ok(());
        }
        let job = line.has_job().then(|| line.job()?.ok_or(BadRecord::new("the record is cut off")));
        let read = job.transpose().and_then(|job| match job {
            Some(job) if line.kind == 'S' => self.start(line, &job),
            Some(job) if line.ends_run() => self.end(id, line, &job, runs),
            job => {
                self.change(line, job.as_ref());
                Ok(())
            }
        });
        read.map_err(|cause| cause.of(format_args!("job {}", line.id.escape_debug())))
    }

    fn start(&mut self, line: &Line<'_>, job: &JobFields<'_>) -> RecordResult {
        let (open, gpus) = (&mut self.memory.open, self.maker.options.gpus());
        let Some(start) = job.middle.time("start")?.map(|start| start.as_second()) else { return Ok(()) };
        open.note_zone(line.local_time, start);
        open.note_start(start);
        let has_gpus = has_gpus(job, gpus);
        let has_unasked_gpus = !has_gpus
            && job.resources.get(&format!("resource_assigned.{gpus}")).is_some_and(|count| count != "0");
        let requeued = open.runs.remove(line.id).and_then(|last| last.requeued).filter(|&time| time <= start);
        if has_gpus || has_unasked_gpus {
            open.runs
                .insert(line.id.into(), OpenRun { start, requeued, has_unasked_gpus, ..OpenRun::default() });
        }
        Ok(())
    }

    fn change(&mut self, line: &Line<'_>, job: Option<&JobFields<'_>>) {
        let (open, gpus) = (&mut self.memory.open, self.maker.options.gpus());
        // A site that releases only some resources on suspension lists them.
        let keeps_gpus = || {
            let released = Fields(line.text).get("resources_released");
            released.is_some_and(|list| {
                !values::chunks(list).any(|(_, mut own)| own.any(|(name, _)| name == gpus))
            })
        };
        let run = open.runs.get_mut(line.id);
        match (line.kind, job, run) {
            ('D', _, Some(run)) => run.is_deleted = !run.has_ended,
            // A job that restarts from a checkpoint has no `S`.
            ('T', ..) => open.forget_what_was_read(),
            ('z', ..) if !keeps_gpus() => open.change(line.id, line.local_time, Change::Suspended),
            ('r', _, Some(run)) if run.changes.iter().any(|(_, change)| *change == Change::Suspended) => {
                open.change(line.id, line.local_time, Change::Resumed)
            }
            ('u', Some(job), Some(run)) => _ = run.first_nodes.get_or_insert_with(|| Nodes::of(job)),
            // An `e` has the last nodes, which are news only if the `c` was not read.
            ('c' | 's', Some(job), _) | ('e', Some(job), None) => {
                open.change(line.id, line.local_time, Change::Nodes(Nodes::of(job)))
            }
            _ => {}
        }
    }

    fn end(&mut self, id: JobId, line: &Line<'_>, job: &JobFields<'_>, runs: &mut Vec<Run>) -> RecordResult {
        let open = &mut self.memory.open;
        let [start, end] = [job.middle.time("start")?, job.ending.time("end")?]
            .map(|time| time.map(|time| time.as_second()));
        let is_own = |run: &OpenRun| Some(run.start) == start || run.start == 0;
        let known = open.runs.get(line.id).filter(|run| is_own(run));
        // A job that is deleted while it is being requeued can have both an `R` and an `E`.
        if known.is_some_and(|run| run.has_ended) {
            return Ok(());
        }
        let unseen = start
            .filter(|_| known.is_none_or(|run| run.start == 0) && has_gpus(job, self.maker.options.gpus()));
        let no_start = unseen.map(|start| open.why_no_start(start));
        if no_start.as_ref().is_some_and(|cause| *cause == NoStart::NeverWritten || self.is_suspicious) {
            return Err(BadRecord::new(
                "its run has no S record, so this one may be repeated or forged, and is not counted",
            ));
        }
        end.into_iter().for_each(|end| open.note_zone(line.local_time, end));
        let earlier = open.runs.remove(line.id).filter(is_own).unwrap_or_default();
        let mut parts = self.maker.parts(id, job, line.kind == 'R', &earlier)?;
        if no_start == Some(NoStart::OnAMissingDay) {
            let effect = "Some runs started on a day whose log was not read, so the runs that ended on that day are missing.";
            parts[0].doubt(Affects::GpuTime, "truncated", effect, "Restore that day's log.");
        }
        if let (Some(start), 'R', true) = (start, line.kind, parts[0].uses_gpus()) {
            open.runs.insert(
                line.id.into(),
                OpenRun { start, requeued: end, has_ended: true, ..OpenRun::default() },
            );
        }
        runs.append(&mut parts);
        Ok(())
    }
}

fn has_gpus(job: &JobFields<'_>, gpus: &str) -> bool {
    let chunks = values::chunks(job.middle.get("exec_vnode").unwrap_or_default());
    chunks.flat_map(|(_, resources)| resources).any(|(name, count)| name == gpus && count != "0")
}

impl LogParser for Parser {
    fn parse(&mut self, bytes: &[u8], runs: &mut Vec<Run>) -> RecordResult {
        let text = lossy(bytes);
        // After a whole record, a broken one is more likely a new record than a part of the held one.
        let mut held = self.memory.held.iter().filter_map(|text| Line::parse(text));
        match (Line::parse(&text), self.memory.held.first()) {
            (Some(line), first)
                if line.is_broken()
                    && (first.is_none() || held.any(|line| line.has_job() && !line.is_broken())) =>
            {
                let earlier = self.flush(runs);
                self.memory.held.push(text.into_owned());
                earlier
            }
            (Some(line), None) => self.read(&line, runs),
            (None, None) if self.memory.is_in_text && !text.contains(" ctime=") => Ok(()),
            (None, None) => Err(BadRecord::new("not an accounting record")),
            (line, Some(beginning)) => {
                // The lines between the beginning and the end are the user's text, whatever they look like.
                let joined = line.is_none().then(|| format!("{beginning} {text}"));
                if let Some(line) = joined.as_deref().and_then(Line::parse).filter(|line| !line.is_broken()) {
                    self.memory.held.clear();
                    return self.read(&line, runs);
                }
                self.memory.held.push(text.into_owned());
                if self.memory.held.len() > MAX_HELD_LINES { self.flush(runs) } else { Ok(()) }
            }
        }
    }

    fn flush(&mut self, runs: &mut Vec<Run>) -> RecordResult {
        self.memory.open.forget_old_runs();
        let held = std::mem::take(&mut self.memory.held);
        let mut lines = held.iter().filter_map(|text| Line::parse(text));
        let Some(broken) = lines.next() else { return Ok(()) };
        self.is_suspicious = true;
        let refused = lines.filter(|line| self.read(line, runs).is_err()).count();
        self.is_suspicious = false;
        let more = if refused > 0 {
            format!(", nor are {refused} of the lines after it, which may be forged")
        } else {
            String::new()
        };
        Err(BadRecord::new(format!(
            "the {} record of job {} is cut off, or has a line break in its account or project, and is not counted{more}",
            broken.kind,
            broken.id.escape_debug(),
        )))
    }

    fn memory(&self) -> Option<String> {
        serde_json::to_string(&self.memory).ok()
    }

    fn resume(&mut self, memory: &str) -> RecordResult {
        let resource = std::mem::take(&mut self.memory.resource);
        self.memory = serde_json::from_str(memory).map_err(|cause| BadRecord::new(cause.to_string()))?;
        if std::mem::replace(&mut self.memory.resource, resource) != self.maker.options.gpus() {
            self.memory.open.forget_what_was_read();
        }
        Ok(())
    }
}
