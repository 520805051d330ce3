//! `qstat -f -F -r -xml`: the jobs, and what was left in each queue instance at the same moment.

use std::io::BufRead;
use std::mem::take;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::job::Job;
use super::qhost::{Dominance, Value};
use super::xml::{self, Element};
use crate::model::{Name, TaskIds, shared};
use crate::scheduler::gridengine::observations::RunId;
use crate::scheduler::gridengine::resource::Role;
use crate::scheduler::gridengine::values;
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

/// What a job asks for. Jobs share these, because a long queue has few distinct requests.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct JobRequest {
    /// The hard requests, each with its role, resource name and value.
    pub requests: Vec<(Role, Name, Name)>,
    /// Patterns such as `gpu.q`, `*@gpu01` or `gpu.q@@group`.
    pub queues: Vec<Name>,
    /// The granted parallel environment or, while the job waits, a pattern.
    pub environment: Option<Name>,
    /// The lower end of a parallel job's range of slots.
    pub least_slots: Option<u64>,
}

impl JobRequest {
    pub fn requests(&self) -> impl Iterator<Item = (Role, &str, &str)> {
        self.requests.iter().map(|(role, name, value)| (*role, name.as_str(), value.as_str()))
    }

    pub fn asked(&self, resource: &str) -> Option<&str> {
        self.requests().find(|(_, name, _)| *name == resource).map(|(.., value)| value)
    }

    pub fn seconds(&self) -> Option<u64> {
        values::seconds(self.asked("h_rt")?)
    }
}

/// A waiting job's tasks in one state, or a running job's slots in one queue instance.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Row {
    pub user: Name,
    /// Listed only with `-ext`.
    pub department: Option<Name>,
    /// Letters such as `r`, `hqw` or `Eqw`.
    pub state: Name,
    pub start: Option<Timestamp>,
    pub slots: u64,
    pub task: Option<u64>,
    /// `None` for a job that is no array.
    pub tasks: Option<TaskIds>,
    pub predecessors: Vec<Name>,
    pub request: Arc<JobRequest>,
}

#[derive(Debug, Default)]
pub struct Instance {
    pub queue: Name,
    pub host: Name,
    pub has_reservations: bool,
    pub values: Arc<Vec<Value>>,
}

#[derive(Debug, Default)]
pub struct Listing {
    pub instances: Vec<Instance>,
    /// The running jobs' rows, each with the index of its queue instance in `instances`.
    pub running: Vec<(usize, Job<Row>)>,
    pub pending: Vec<Job<Row>>,
    pub counts: RecordCounts,
}

#[derive(Default)]
struct RowBuilder {
    job: Option<u64>,
    submit: Option<Timestamp>,
    slots: Option<u64>,
    row: Row,
    request: JobRequest,
    fault: Option<BadRecord>,
}

impl RowBuilder {
    fn take_field(&mut self, element: &Element<'_>) -> Result<(), BadRecord> {
        let (name, text) = (element.name(), element.text);
        let mut request = |role| self.request.requests.push((role, element.attribute("name"), text.into()));
        match name {
            "hard_request" | "def_hard_request" | "global_hard_request" => request(Role::All),
            "master_hard_request" => request(Role::Master),
            "slave_hard_request" => request(Role::Slave),
            "JB_job_number" => self.job = Some(values::number(name, text)?),
            "JB_owner" => self.row.user = text.into(),
            "JB_department" => self.row.department = Some(text.into()),
            "state" => self.row.state = text.into(),
            "JB_submission_time" | "JAT_submission_time" => self.submit = values::time(name, text)?,
            "JAT_start_time" => self.row.start = values::time(name, text)?,
            "slots" => self.slots = Some(values::number(name, text)?),
            "tasks" => (self.row.task, self.row.tasks) = (text.parse().ok(), Some(values::tasks(text)?)),
            "predecessor_jobs" | "ad_predecessor_jobs" => self.row.predecessors.push(text.into()),
            "hard_req_queue" => self.request.queues.push(text.into()),
            "granted_pe" => self.request.environment = Some(element.attribute("name")),
            "requested_pe" => {
                self.request.environment.get_or_insert_with(|| element.attribute("name"));
                let lower_ends = text.split(',').map(|range| range.split('-').next()?.parse().ok());
                self.request.least_slots = lower_ends.min().flatten();
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self) -> Result<(u64, Row), BadRecord> {
        self.fault.map_or(Ok(()), Err)?;
        let (job, slots) = self.job.zip(self.slots).ok_or(BadRecord::new("it has no number or no slots"))?;
        let request = Arc::new(self.request);
        Ok((job, Row { slots, request, ..self.row }))
    }
}

/// Reads `<job_list state="running"><JB_job_number>29</JB_job_number>…`. `keeps` is given each row and whether it is
/// running; false leaves the row out, and an error rejects it.
pub fn parse(
    input: &mut dyn BufRead,
    mut keeps: impl FnMut(&Row, bool) -> Result<bool, BadRecord>,
) -> Result<Listing, SourceError> {
    let (mut listing, mut instance, mut builder) =
        (Listing::default(), Instance::default(), RowBuilder::default());
    let (mut requests, mut rows, mut value_lists, mut values) = <(_, _, _, Vec<_>)>::default();
    xml::read(input, "qstat", &["job_info"], |element| match (element.parent(), element.name()) {
        ("job_list", _) => {
            if let Err(fault) = builder.take_field(element) {
                builder.fault = Some(fault);
            }
        }
        (parent, "job_list") => {
            let (job, submit, is_running) = (builder.job, builder.submit, parent == "Queue-List");
            let taken = take(&mut builder).finish().and_then(|(number, row)| {
                let job = keeps(&row, is_running)?.then(|| {
                    let row = Row { request: shared(&mut requests, row.request), ..row };
                    Job { number, submit, fields: shared(&mut rows, row) }
                });
                match job {
                    Some(job) if is_running => listing.running.push((listing.instances.len(), job)),
                    job => listing.pending.extend(job),
                }
                Ok(())
            });
            listing.counts.count("a job", || job.map_or("a job".into(), |job| format!("job {job}")), taken);
        }
        ("Queue-List", "name") => (instance.queue, instance.host) = split_instance(element.text),
        ("Queue-List", "slots_resv") => instance.has_reservations = element.text != "0",
        ("Queue-List", "resource") => values.push(Value {
            name: element.attribute("name"),
            dominance: Dominance::parse(&element.attribute("type")),
            text: element.text.into(),
        }),
        (_, "Queue-List") => {
            instance.values = shared(&mut value_lists, take(&mut values));
            listing.instances.push(take(&mut instance));
        }
        _ => {}
    })?;
    Ok(listing)
}

/// Splits `gpu.q@gpu01` into its queue and its host.
pub fn split_instance(instance: &str) -> (Name, Name) {
    let (queue, host) = instance.split_once('@').unwrap_or((instance, ""));
    (queue.into(), host.into())
}

/// Reads each running job's `<queue_name>` from `qstat -xml`, which is its master's queue and host.
pub fn masters(input: &mut dyn BufRead) -> Result<HashMap<RunId, (Name, Name)>, SourceError> {
    let mut found = HashMap::default();
    let (mut job, mut task, mut instance) = (None, None, None);
    xml::read(input, "qstat", &["job_info"], |element| match element.name() {
        "JB_job_number" => job = element.text.parse().ok(),
        "tasks" => task = element.text.parse().ok(),
        "queue_name" => instance = Some(split_instance(element.text)),
        "job_list" => {
            let task = task.take();
            found.extend(job.take().map(|job| (job, task)).zip(instance.take()));
        }
        _ => {}
    })?;
    Ok(found)
}
