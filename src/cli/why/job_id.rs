//! A job or a task of an array, as users of each scheduler type it.

use crate::ledger::Wait;
use crate::model::{Name, Run};
use crate::scheduler::Drivers;

#[derive(Debug, Clone, PartialEq)]
pub struct JobId {
    pub id: Name,
    task: Option<u64>,
}

impl JobId {
    /// Parses an id in the form of any scheduler. A range of tasks stands for its first.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let of_a_scheduler = || Drivers::default().all().iter().find_map(|driver| driver.parse_job_id(text));
        let parsed = text.parse().ok().map(|id| (id, None)).or_else(of_a_scheduler);
        let (id, task) = parsed.ok_or("write a job id such as 1234, or a task such as 1234_7")?;
        Ok(Self { id: id.to_string().into(), task })
    }

    pub fn names_wait(&self, wait: &Wait<'_>) -> bool {
        let has = |task| wait.tasks.as_ref().is_some_and(|tasks| tasks.contains(task));
        wait.detail.id == self.id && self.task.is_none_or(has)
    }

    pub fn names_run(&self, run: &Run) -> bool {
        match self.task {
            Some(task) => run.job_id == self.id && run.task == Some(task),
            // A task that has started has an id of its own too, which its output files and scripts show.
            None => run.job_id == self.id || run.live.raw_id == self.id,
        }
    }
}

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.id, self.task.map(|task| format!("_{task}")).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::JobId;

    #[test]
    fn job_is_read_as_each_scheduler_prints_it() {
        let read = |text| JobId::parse(text).map(|job| job.to_string()).ok();
        for task in ["12_7", "12[7]", "12.7", "12_[7-9%2]", "12[7].pbs01.example.org"] {
            assert_eq!(read(task).as_deref(), Some("12_7"), "{task}");
        }
        assert_eq!([read("12"), read("12+1")], [Some("12".into()), Some("13".into())]);
        assert_eq!(["12.pbs01", "12[]", "12[].pbs01"].map(read), [0; 3].map(|_| Some("12".into())));
        assert_eq!(["", "train", "12_", "12_x", "1+18446744073709551615"].map(read), [const { None }; 5]);
    }
}
