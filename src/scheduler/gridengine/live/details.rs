//! Keeps the jobs' details between polls. They are costly to ask for, and only `qalter` changes them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::scheduler::gridengine::answers::details::JobDetails;
use crate::scheduler::gridengine::answers::job::Job;
use crate::scheduler::gridengine::client::Client;
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::source::SourceError;

const KEEP_FOR: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub struct DetailCache {
    /// Sorted by job number.
    jobs: Arc<Vec<Job<JobDetails>>>,
    /// When the details of all jobs were last read.
    read_at: Option<Instant>,
    no_details: Job<JobDetails>,
}

fn find(jobs: &[Job<JobDetails>], number: u64) -> Option<&Job<JobDetails>> {
    jobs.binary_search_by_key(&number, |job| job.number).ok().map(|position| &jobs[position])
}

impl DetailCache {
    /// A job's details. They are empty for a job that ended before they could be read.
    pub fn get(&self, number: u64) -> &Job<JobDetails> {
        find(&self.jobs, number).unwrap_or(&self.no_details)
    }

    /// Reads the missing or expired details of the jobs in `numbers`. If it reads any, it forgets all other jobs.
    pub fn update(
        &mut self,
        client: &Client,
        config: &GridEngineConfig,
        mut numbers: Vec<u64>,
    ) -> Result<(), SourceError> {
        numbers.sort_unstable();
        numbers.dedup();
        let read_at = self.read_at.filter(|at| at.elapsed() <= KEEP_FOR);
        let is_due = |&number: &u64| read_at.is_none() || find(&self.jobs, number).is_none();
        let due: Vec<_> = numbers.iter().copied().filter(is_due).collect();
        if due.is_empty() || client.options.no_job_details {
            return Ok(());
        }
        let mut details = client.details(&due).map_err(|error| {
            SourceError::unusable(format!("qstat -j: {error}"), "or set --gridengine.no-job-details")
        })?;
        config.observations.note_scopes(details.scopes);
        details.jobs.sort_unstable_by_key(|job| job.number);
        let latest = |number| find(&details.jobs, number).or_else(|| find(&self.jobs, number)).cloned();
        self.jobs = Arc::new(numbers.into_iter().filter_map(latest).collect());
        self.read_at = read_at.or(Some(Instant::now()));
        Ok(())
    }
}
