//! Whether the token's user sees everything.
//!
//! Records that `PrivateData` hides are simply absent. Only v0.0.45 shows the controller's setting, and no version
//! shows slurmdbd's. So an answer counts only if its user is known to be exempt, or `--slurm.rest-sees-all` says so.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::caller::User;
use super::config::Hidden;
use super::endpoint::USER;
use super::server::Server;
use crate::scheduler::slurm::privacy::hidden;
use crate::source::{SourceError, lock};

const TRUST_FOR: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Records {
    Jobs,
    Reservations,
    Runs,
}

#[derive(Default)]
pub struct Access(Mutex<Known>);

#[derive(Default, Clone)]
struct Known {
    privacy: Option<Hidden>,
    /// Who was last found to be an operator, and when.
    operator: Option<(String, Instant)>,
    /// The queue was empty while jobs ran.
    misses_jobs: bool,
}

impl Access {
    pub fn set_privacy(&self, privacy: Option<Hidden>) {
        lock(&self.0).privacy = privacy;
    }

    pub fn misses_jobs(&self) -> bool {
        lock(&self.0).misses_jobs
    }

    pub fn set_misses_jobs(&self, misses_jobs: bool) {
        lock(&self.0).misses_jobs = misses_jobs;
    }

    pub fn require(&self, server: &Server, records: Records) -> Result<(), SourceError> {
        self.check(server, records, TRUST_FOR)
    }

    /// Like `require`, but uncached. An empty answer may be the first since the user ceased to be an operator.
    pub fn require_afresh(&self, server: &Server, records: Records) -> Result<(), SourceError> {
        self.check(server, records, Duration::ZERO)
    }

    fn check(&self, server: &Server, records: Records, trust_for: Duration) -> Result<(), SourceError> {
        let Known { privacy, operator, misses_jobs } = lock(&self.0).clone();
        let hides_jobs = privacy.as_ref().map(|privacy| privacy.jobs);
        let (what, file, is_private) = match records {
            Records::Jobs => ("jobs", "slurm.conf", if misses_jobs { Some(true) } else { hides_jobs }),
            Records::Reservations => {
                ("reservations", "slurm.conf", privacy.as_ref().map(|privacy| privacy.reservations))
            }
            Records::Runs => ("finished jobs", "slurmdbd.conf", None),
        };
        // If `--slurm.rest-sees-all` proves wrong for the controller's jobs, it is not trusted for anything else.
        let is_vouched_for = server.caller().sees_all && !misses_jobs && hides_jobs != Some(true);
        if is_private.map_or(is_vouched_for, |is_private| !is_private) {
            return Ok(());
        }

        let user = server.user()?.ok_or_else(|| {
            SourceError::unusable("the token does not name its user", "name the user with --slurm.rest-user")
        })?;
        let checked = operator.filter(|(name, _)| *name == user).map(|(_, at)| at);
        if user == "root"
            || privacy.is_some_and(|privacy| privacy.slurm_user == user)
            || checked.is_some_and(|at| at.elapsed() < trust_for)
        {
            return Ok(());
        }
        let is_operator = match is_operator(server, &user) {
            // An outage of slurmdbd must not hide the queue, and nobody's level changes during one.
            Err(_) if checked.is_some() && records != Records::Runs => true,
            found => found?,
        };
        lock(&self.0).operator = is_operator.then(|| (user.clone(), Instant::now()));
        let refusal = match (is_operator, is_private) {
            (true, _) => return Ok(()),
            (false, Some(_)) => hidden(&format!("other users' {what}"), file),
            (false, None) => SourceError::hidden(
                format!(
                    "slurmrestd does not tell whether PrivateData in {file} hides other users' {what} from {user:?}"
                ),
                "make that user an operator (sacctmgr add user NAME Account=ACCOUNT AdminLevel=Operator), or give --slurm.rest-sees-all if PrivateData is set nowhere",
            ),
        };
        if records == Records::Reservations {
            Err(refusal)
        } else {
            server.context.limit_to_own_jobs(refusal)
        }
    }
}

fn is_operator(server: &Server, name: &str) -> Result<bool, SourceError> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let users: Vec<User> = server.all(&USER, &|_| utf8_percent_encode(name, ESCAPED).to_string())?;
    // slurmdbd keeps names in lower case.
    Ok(users.iter().filter(|user| user.name.eq_ignore_ascii_case(name)).any(|user| {
        user.administrator_level.lists("Operator") || user.administrator_level.lists("Administrator")
    }))
}
