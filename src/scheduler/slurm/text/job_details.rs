//! The GPUs of some jobs, from `squeue --json`. In `scontrol`'s text, a comment could forge another job's record.

use compact_str::ToCompactString;
use serde::{Deserialize, Serialize};

use super::anonymize::Anonymizer;
use crate::scheduler::slurm::aliases::hosts;
use crate::scheduler::slurm::rest::values::{Number, Texts};
use crate::scheduler::slurm::transport::JobDetail;
use crate::source::SourceError;

/// An older `squeue --json` ignores `--jobs` and prints the whole queue, which can take gigabytes.
const FIRST_THAT_FILTERS: [u32; 3] = [24, 5, 1];

#[derive(Serialize, Deserialize)]
struct Answer {
    jobs: Vec<Job>,
}

#[derive(Serialize, Deserialize)]
struct Job {
    job_id: u64,
    start_time: Number,
    nodes: String,
    gres_detail: Texts,
}

/// Reads `slurm 24.11.5`, or `slurm-wlm 25.05.0-0rc1`.
fn release(version: &str) -> Option<[u32; 3]> {
    let mut numbers = version.strip_prefix("slurm")?.split_whitespace().last()?.split(['.', '-']);
    let mut next = || numbers.next()?.parse().ok();
    Some([next()?, next()?, next()?])
}

pub fn filters_json(version: &str) -> bool {
    release(version) >= Some(FIRST_THAT_FILTERS)
}

/// Reads `{"jobs": [{"job_id": 2, "nodes": "n[1-2]", "gres_detail": ["gpu:2(IDX:1-2)", "gpu:2(IDX:0-1)"], …}]}`.
pub fn parse(text: &str) -> Result<Vec<JobDetail>, SourceError> {
    let Answer { jobs } = serde_json::from_str(text).map_err(|cause| {
        SourceError::unusable(
            format!("cannot read squeue's JSON: {cause}"),
            "check that `squeue --json` works",
        )
    })?;
    let detail = |job: Job| JobDetail {
        raw_id: job.job_id.to_compact_string(),
        start: job.start_time.time(),
        node_list: job.nodes,
        gres_detail: job.gres_detail.0,
    };
    Ok(jobs.into_iter().map(detail).collect())
}

fn rewrite(text: &str, change: impl FnMut(&mut Job)) -> String {
    let Ok(mut answer) = serde_json::from_str::<Answer>(text) else { return String::new() };
    answer.jobs.iter_mut().for_each(change);
    serde_json::json!(answer).to_string() + "\n"
}

/// Keeps only the fields that are read, dropping each job's command line, folders and comment.
pub fn redact(text: &str) -> String {
    rewrite(text, |_| {})
}

pub fn anonymize(names: &mut Anonymizer, text: &str) -> String {
    rewrite(text, |job| job.nodes = hosts(&job.nodes, &mut names.aliases))
}

pub fn anonymize_version(_: &mut Anonymizer, text: &str) -> String {
    release(text)
        .map_or_else(String::new, |[year, month, patch]| format!("slurm {year}.{month:02}.{patch}\n"))
}
