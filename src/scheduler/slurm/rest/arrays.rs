//! Job arrays whose list of waiting tasks slurmrestd has cut short, as in `1,4,7,12,1...`.
//!
//! It does that after 64 characters, unless it runs with `SLURM_BITSTR_LEN=0`.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::endpoint::TASKS;
use super::jobs::Job;
use super::reply;
use super::server::Server;
use super::task::Task;
use super::values::Text;
use crate::model::TaskIds;
use crate::scheduler::RecordCounts;
use crate::scheduler::slurm::transport::TakeJob;
use crate::source::SourceError;

/// For more arrays than this, the tasks of all are asked for, which keeps the URL short.
const MAX_NAMED: usize = 100;

#[derive(Default)]
pub struct CutArrays {
    cut: Vec<Job>,
    /// The arrays and tasks that have a record of their own in the queue.
    apart: HashSet<(u64, u64)>,
}

impl CutArrays {
    /// Gives the job back, unless its task list is cut short. Such a job is kept for `finish`.
    pub fn sift(&mut self, job: Job) -> Option<Job> {
        self.apart.extend(job.array_job_id.positive().zip(job.array_task_id.0));
        if !job.array_task_string.contains("...") {
            return Some(job);
        }
        self.cut.push(job);
        None
    }

    pub fn finish(
        self,
        server: &Server,
        counts: &mut RecordCounts,
        take: TakeJob,
    ) -> Result<(), SourceError> {
        let waiting = self.waiting_tasks(server)?;
        for mut job in self.cut {
            let mut tasks = match waiting.get(&array_of(&job)) {
                Some(tasks) => TaskIds::from_iter(tasks.iter().copied()).to_string(),
                None => {
                    let cause = "only its first tasks are listed and counted; start slurmrestd with SLURM_BITSTR_LEN=0";
                    counts.report(format_args!("job {}", job.job_id), cause);
                    let Some((listed, _)) = job.array_task_string.rsplit_once(',') else { continue };
                    listed.to_owned()
                }
            };
            tasks.extend(job.array_max_tasks.positive().map(|throttle| format!("%{throttle}")));
            job.array_task_string = Text(tasks);
            job.give(take).unwrap_or_else(|cause| counts.report(format_args!("job {}", job.job_id), cause));
        }
        Ok(())
    }

    /// The waiting tasks of each array. Empty on servers without `jobs/state`, which came in 24.05 and late 23.11.
    fn waiting_tasks(&self, server: &Server) -> Result<HashMap<u64, BTreeSet<u64>>, SourceError> {
        let mut waiting = HashMap::<_, BTreeSet<_>>::default();
        if self.cut.is_empty() || server.found()?.version < 40 {
            return Ok(waiting);
        }
        let named: Vec<_> = self.cut.iter().map(|job| format!("job_id={}", array_of(job))).collect();
        let query = if named.len() > MAX_NAMED { String::new() } else { format!("?{}", named.join("&")) };
        let waiting_task = |json: &str| {
            let task = reply::record::<Task>(json).ok().filter(|task| task.state.lists("PENDING"))?;
            let (array, index) = task.job_id.split_once('_')?;
            array.parse().ok().zip(index.parse().ok())
        };
        server.get_if_served(&TASKS, &|_| query.clone(), &mut |json| {
            if let Some((array, task)) = waiting_task(json).filter(|task| !self.apart.contains(task)) {
                waiting.entry(array).or_default().insert(task);
            }
        })?;
        Ok(waiting)
    }
}

fn array_of(job: &Job) -> u64 {
    job.array_job_id.positive().unwrap_or(job.job_id)
}
