//! `qstat -j -xml`: the few facts about a job that the listing lacks.

use std::io::BufRead;
use std::mem::take;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::job::Job;
use super::xml;
use crate::model::{Name, shared};
use crate::scheduler::gridengine::resource::Scope;
use crate::scheduler::gridengine::values;
use crate::source::SourceError;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct JobDetails {
    pub project: Name,
    pub reservation: Option<Name>,
    /// The earliest start, from `qsub -a`.
    pub not_before: Option<Timestamp>,
    /// The array's throttle, from `qsub -tc`.
    pub most_running_tasks: Option<u64>,
    /// The job asks the scheduler to keep resources for it, with `qsub -R y`.
    pub reserves: bool,
}

#[derive(Debug, Default)]
pub struct Details {
    pub jobs: Vec<Job<JobDetails>>,
    /// The scope of each requested resource. Without `qconf`, this is the only way to learn it.
    pub scopes: HashMap<Name, Scope>,
}

/// Reads `<JB_job_number>40</JB_job_number><JB_ar>0</JB_ar>…`. Univa has no element around each
/// job, so a job is taken to begin at its number.
pub fn parse(input: &mut dyn BufRead) -> Result<Details, SourceError> {
    let (mut details, mut resource) = (Details::default(), Name::default());
    let (mut known, mut number, mut submit, mut job) =
        (HashSet::default(), None, None, JobDetails::default());
    xml::read(input, "qstat", &["detailed_job_info", "unknown_jobs"], |element| {
        let (name, text) = (element.name(), element.text);
        if name == "JB_job_number" || element.ancestors.is_empty() {
            let (submit, fields) = (submit.take(), shared(&mut known, take(&mut job)));
            details.jobs.extend(number.map(|number| Job { number, submit, fields }));
            number = text.parse().ok();
        }
        let positive = || text.parse::<u64>().ok().filter(|&number| number > 0);
        match name {
            "JB_project" => job.project = text.into(),
            "JB_ar" => job.reservation = positive().map(|_| text.into()),
            "JB_submission_time" => submit = values::time(name, text).ok().flatten(),
            "JB_execution_time" => job.not_before = values::time(name, text).ok().flatten(),
            "JB_ja_task_concurrency" => job.most_running_tasks = positive(),
            "JB_reserve" => job.reserves = values::amount(text) == Some(1.0),
            "CE_name" => resource = text.into(),
            "CE_consumable" => {
                let scope = [("1", Scope::Slot), ("2", Scope::Job), ("3", Scope::Host)]
                    .into_iter()
                    .find_map(|(code, scope)| (code == text).then_some(scope));
                details.scopes.extend(scope.map(|scope| (resource.clone(), scope)));
            }
            _ => {}
        }
    })?;
    Ok(details)
}
