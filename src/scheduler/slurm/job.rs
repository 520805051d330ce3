//! Slurm's queue: the jobs that run, and those that wait.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::reason;
use super::request::RequestRow;
use super::syntax::ranges::Tasks;
use super::syntax::tres::Tres;
use super::syntax::{given, hostlist};
use super::transport::Taken;
use crate::model::{Name, NodeCount, Pending, Queue, Reason, Request, Run, TypeNames};
use crate::scheduler::BadRecord;

#[derive(Debug, Default)]
pub struct JobRow<'a> {
    /// For a task of an array, the array's.
    pub id: &'a str,
    /// One task, or a list such as `0-18:3%4`.
    pub array_tasks: &'a str,
    pub state: &'a str,
    pub reason: &'a str,
    pub user: &'a str,
    pub account: &'a str,
    pub qos: &'a str,
    pub submit: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub node_list: &'a str,
    pub request: RequestRow<'a>,
    /// Equal only for rows whose `request` is, so that a long queue's few requests are read once.
    pub request_key: &'a str,
}

pub struct Jobs {
    pub queue: Arc<Queue>,
    /// Where those running jobs are that have every GPU of their nodes, without the TRES saying so.
    pub exclusive: Vec<usize>,
}

pub struct QueueBuilder<'a> {
    names: &'a TypeNames,
    now: Timestamp,
    queue: Queue,
    exclusive: Vec<usize>,
    requests: HashMap<Box<str>, Option<Arc<Request>>>,
    /// By array, the tasks that use up its throttle.
    under_way: HashMap<Name, u64>,
    /// They wait until the array's other rows are in.
    throttled: Vec<(Name, u64, Pending)>,
}

impl<'a> QueueBuilder<'a> {
    pub fn new(names: &'a TypeNames, now: Timestamp) -> Self {
        Self {
            names,
            now,
            queue: Queue::default(),
            exclusive: Vec::new(),
            requests: HashMap::default(),
            under_way: HashMap::default(),
            throttled: Vec::new(),
        }
    }

    pub fn add(&mut self, row: &JobRow<'_>) -> Taken {
        match row.state {
            "PENDING" | "REQUEUED" | "REQUEUE_FED" | "EXPEDITING" => {
                self.add_pending(row, reason::classify(row.reason))
            }
            "REQUEUE_HOLD" | "RESV_DEL_HOLD" | "SPECIAL_EXIT" => self.add_pending(row, Reason::Held),
            "RUNNING" | "SUSPENDED" | "CONFIGURING" | "STOPPED" | "SIGNALING" | "RESIZING" => {
                self.add_running(row)
            }
            // A completing job has given its GPUs back, although its nodes take no other job yet.
            "COMPLETING" | "STAGE_OUT" | "REVOKED" => Ok(()),
            state if super::run::outcome(state).is_some() => Ok(()),
            state => Err(BadRecord::field("the state", state)),
        }
    }

    fn add_running(&mut self, row: &JobRow<'_>) -> Taken {
        let tres = Tres::parse(row.request.tres)?;
        let (gpus, shares) = row.request.held(&tres, self.names)?;
        let hosts = hostlist::expand(row.node_list)?;
        let task = given(row.array_tasks).and_then(|task| task.parse().ok());
        if task.is_some() {
            *self.under_way.entry(row.id.into()).or_default() += 1;
        }
        if row.request.exclusive && tres.gpus.is_none() {
            self.exclusive.push(self.queue.running.len());
        }
        self.queue.running.push(Run {
            job_id: row.id.into(),
            task,
            user: row.user.into(),
            account: given(row.account).unwrap_or_default().into(),
            partition: row.request.partitions.into(),
            qos: given(row.qos).map(Into::into),
            reservation: given(row.request.reservation).map(Into::into),
            submit: row.submit,
            eligible: row.eligible,
            start: row.start,
            seconds: row.start.map_or(0, |start| super::run::seconds_between(start, self.now)),
            node_count: NodeCount::Exact(hosts.len() as u64),
            hosts,
            cpus: tres.cpus,
            billing: tres.billing,
            gpus,
            shares,
            ..Run::default()
        });
        Ok(())
    }

    fn add_pending(&mut self, row: &JobRow<'_>, reason: Reason) -> Taken {
        let request = match self.requests.get(row.request_key) {
            Some(request) => request.clone(),
            None => {
                let request = row.request.to_request()?.map(Arc::new);
                self.requests.insert(row.request_key.into(), request.clone());
                request
            }
        };
        let Some(request) = request else { return Ok(()) };
        let array = given(row.array_tasks)
            .map(|tasks| Tasks::parse(tasks).ok_or_else(|| BadRecord::field("the array's tasks", tasks)))
            .transpose()?;
        let job = Pending {
            user: row.user.into(),
            account: given(row.account).unwrap_or_default().into(),
            reason,
            tasks: array.map_or(1, |tasks| tasks.count),
            eligible: row.eligible,
            request,
        };
        match array.filter(|_| reason.is_runnable()) {
            Some(Tasks { throttle: Some(throttle), .. }) => {
                self.throttled.push((row.id.into(), throttle, job))
            }
            Some(Tasks { count, .. }) => {
                *self.under_way.entry(row.id.into()).or_default() += count;
                self.push(job);
            }
            None => self.push(job),
        }
        Ok(())
    }

    /// Jobs that differ only in their times become one entry, as users submit thousands alike.
    fn push(&mut self, job: Pending) {
        match self.queue.pending.last_mut() {
            Some(last)
                if Arc::ptr_eq(&last.request, &job.request)
                    && (&last.user, &last.account, last.reason) == (&job.user, &job.account, job.reason) =>
            {
                last.tasks += job.tasks;
                last.eligible = last.eligible.into_iter().chain(job.eligible).min();
            }
            _ if job.tasks > 0 => self.queue.pending.push(job),
            _ => {}
        }
    }

    /// `label` gives what an account is shown as.
    pub fn finish(mut self, label: impl Fn(&mut Name)) -> Jobs {
        for (array, throttle, job) in std::mem::take(&mut self.throttled) {
            let under_way = self.under_way.entry(array).or_default();
            let runnable = job.tasks.min(throttle.saturating_sub(*under_way));
            *under_way += runnable;
            self.push(Pending { tasks: job.tasks - runnable, reason: Reason::Limit, ..job.clone() });
            self.push(Pending { tasks: runnable, ..job });
        }
        self.queue.running.iter_mut().for_each(|run| label(&mut run.account));
        self.queue.pending.iter_mut().for_each(|job| label(&mut job.account));
        Jobs { queue: Arc::new(self.queue), exclusive: self.exclusive }
    }
}
