//! The jobs that the controller knows, against which a reading of the database is checked.
//!
//! The database alone does not show that a record never got its end, that a running job has no open record, or that
//! records are hidden.

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::job::JobRow;
use super::run::RunRow;
use crate::model::{Affects, Name, Run};

/// slurmdbd has a job within seconds of its start, unless the controller has a backlog for it.
pub const TIME_TO_RECORD: SignedDuration = SignedDuration::from_secs(30);

struct Job {
    user: Name,
    account: Name,
    /// Of the job's latest run.
    submit: Option<Timestamp>,
    /// `None` while the job waits.
    start: Option<Timestamp>,
    /// The job runs, and no open record of it has been read.
    lacks_record: bool,
}

#[derive(Default)]
pub struct KnownJobs {
    /// By each job's own id.
    jobs: HashMap<u64, Job>,
    /// The database has what happened before this.
    recorded_before: Timestamp,
    /// No job is hidden or unreadable, so one that is not listed is over.
    pub is_whole: bool,
    /// The exporter's user, if slurmdbd may hide the runs of all others.
    own_user: Option<Name>,
    /// The accounts in which a run of another user has been read.
    shown_accounts: HashSet<Name>,
}

impl KnownJobs {
    pub fn new(now: Timestamp, own_user: Option<Name>) -> Self {
        Self { recorded_before: now.checked_sub(TIME_TO_RECORD).unwrap_or(now), own_user, ..Self::default() }
    }

    pub fn add(&mut self, row: &JobRow<'_>) {
        let Ok(id) = row.raw_id.parse().or_else(|_| row.id.parse()) else { return };
        let job = Job {
            user: row.user.into(),
            account: row.account.to_ascii_lowercase().into(),
            submit: row.submit,
            start: row.start.filter(|_| row.state != "PENDING"),
            lacks_record: matches!(row.state, "RUNNING" | "SUSPENDED" | "STOPPED"),
        };
        self.jobs.insert(id, job);
    }

    /// Notes that a record has been read, and gives its run a doubt if it only seems to go on.
    pub fn check(&mut self, row: &RunRow<'_>, run: &mut Run) {
        if self.own_user.as_ref().is_some_and(|own| *own != run.user) {
            self.shown_accounts.insert(run.account.clone());
        }
        if run.end.is_some() {
            return;
        }
        let is_recorded = |time: Option<Timestamp>| time.is_some_and(|time| time < self.recorded_before);
        let is_under_way = self.jobs.get_mut(&row.job_id()).is_some_and(|job| {
            job.lacks_record = false;
            // A later submission is that of a requeue.
            job.submit <= row.submit || !is_recorded(job.submit)
        });
        if !is_under_way && self.is_whole && is_recorded(run.start) {
            run.doubt(
                Affects::GpuTime,
                "runaway",
                "Some runs have no end in Slurm's database, although the controller no longer runs them. They count \
                up to the present.",
                "Close them with `sacctmgr show runawayjobs`.",
            );
        }
    }

    /// The running jobs that started before `until`, and of which no open record has been read.
    pub fn without_record(&self, until: Timestamp) -> Vec<u64> {
        let lacks = |job: &Job| job.lacks_record && job.start.is_some_and(|start| start < until);
        self.jobs.iter().filter(|(_, job)| lacks(job)).map(|(&id, _)| id).collect()
    }

    /// The present run of a job `without_record`, from its latest record. `None` if the job has just ended.
    pub fn present_run(&self, id: u64, latest: Run, now: Timestamp) -> Option<Run> {
        let Some(end) = latest.end else { return Some(latest) };
        // Slurm has written the run of a job that was resized and requeued into the record of the run before.
        let start = self.jobs.get(&id)?.start.filter(|&start| end < start && start < self.recorded_before)?;
        let (seconds, doubts) =
            (super::run::seconds_between(start, now), super::run::doubt_of_shared_record(&latest));
        Some(Run {
            start: Some(start),
            end: None,
            outcome: None,
            seconds,
            continuation: true,
            doubts,
            ..latest
        })
    }

    pub fn has_shown_other_users(&self) -> bool {
        !self.shown_accounts.is_empty()
    }

    /// Another user's job that the database must have, of an account that has not been shown, as a coordinator sees the
    /// runs of some accounts. While nothing has been shown, a job that the database only may have will do.
    pub fn job_to_look_for(&self) -> Option<u64> {
        let own = self.own_user.as_ref()?;
        let is_recorded = |job: &Job| job.start.is_some_and(|start| start < self.recorded_before);
        let jobs = self.jobs.iter().filter(|(_, job)| {
            job.user != *own
                && !self.shown_accounts.contains(&job.account)
                && (is_recorded(job) || !self.has_shown_other_users())
        });
        jobs.max_by_key(|&(id, job)| (is_recorded(job), job.start, id)).map(|(&id, _)| id)
    }
}

#[test]
fn probe_is_a_recorded_job_of_another_user_in_an_account_that_was_not_shown() {
    let at = |second| Timestamp::from_second(second).ok();
    let mut known = KnownJobs::new(at(1000).unwrap(), Some("alice".into()));
    for (id, user, account, start) in [
        (1, "bob", "chem", 100),
        (2, "carol", "physics", 200),
        (3, "alice", "arts", 300),
        (4, "dave", "arts", 990),
    ] {
        let job = Job {
            user: user.into(),
            account: account.into(),
            submit: None,
            start: at(start),
            lacks_record: false,
        };
        known.jobs.insert(id, job);
    }
    let mut show = |user: &str, account: &str| {
        known.check(
            &RunRow::default(),
            &mut Run { user: user.into(), account: account.into(), ..Run::default() },
        );
        (known.job_to_look_for(), known.has_shown_other_users())
    };
    assert_eq!(show("alice", "physics"), (Some(2), false));
    assert_eq!(show("erin", "physics"), (Some(1), true));
    assert_eq!(show("erin", "chem"), (None, true));
}
