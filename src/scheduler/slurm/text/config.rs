//! The configuration of slurmctld and slurmdbd, and whether it lets this user see everything.

use super::{ask, query};
use crate::scheduler::slurm::partition::Defaults;
use crate::scheduler::slurm::syntax::{given, list};
use crate::scheduler::slurm::transport::Site;
use crate::source::{Exit, Host, SourceError};

/// The settings that are read.
pub const KEYS: [&str; 10] = [
    "AccountingStorageEnforce",
    "AccountingStorageTRES",
    "AccountingStorageType",
    "ClusterName",
    "DefMemPerCPU",
    "JobDefaults",
    "PrivateData",
    "SelectTypeParameters",
    "SLURM_VERSION",
    "SlurmUser",
];
pub const DATABASE_SECTION: &str = "SlurmDBD configuration:";

/// Reads `PrivateData             = jobs,usage`.
pub fn setting(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
}

struct Settings<'a>(&'a str);

impl Settings<'_> {
    fn get(&self, wanted: &str) -> Option<&str> {
        self.0.lines().filter_map(setting).find(|&(key, _)| key == wanted).map(|(_, value)| value)
    }

    /// A setting that is missing must not pass for one that is off.
    fn require(&self, key: &str, program: &str) -> Result<&str, SourceError> {
        self.get(key).ok_or_else(|| {
            SourceError::unusable(
                format!("`{program} show config` does not print {key}"),
                "check that no wrapper shortens or changes its output",
            )
        })
    }

    fn lists(&self, key: &str, item: &str) -> bool {
        list(self.get(key).unwrap_or_default()).any(|listed| listed == item)
    }

    fn lets_see_everything(&self, host: &Host) -> Result<bool, SourceError> {
        let uid = own_uid(host)?;
        let is_own = |user: &str| user.ends_with(&format!("({uid})"));
        if uid == "0" || self.get("SlurmUser").is_some_and(is_own) {
            return Ok(true);
        }
        // The controller's list goes by uid, and answers while slurmdbd is down.
        let users =
            ask(host, &query("users", "scontrol", &["--local", "-o", "show", "assoc_mgr", "flags=users"]))?;
        Ok(own_record(&users, &uid).is_some_and(|line| {
            line.contains("AdminLevel=Operator") || line.contains("AdminLevel=Administrator")
        }))
    }
}

/// Finds `UserName=monitor(1002) DefAccount=ops AdminLevel=Operator`.
pub fn own_record<'a>(users: &'a str, uid: &str) -> Option<&'a str> {
    users.lines().find(|line| line.starts_with("UserName=") && line.contains(&format!("({uid}) ")))
}

pub fn own_uid(host: &Host) -> Result<String, SourceError> {
    if let Some(capture) = host.replayed() {
        return Ok(String::from_utf8_lossy(capture.answer("uid")?.0).trim().to_owned());
    }
    let uid = rustix::process::geteuid().as_raw().to_string();
    host.keep("uid", format!("{uid}\n").into_bytes(), Exit::SUCCESS);
    Ok(uid)
}

pub fn site(host: &Host) -> Result<Site, SourceError> {
    let text = ask(host, &query("config", "scontrol", &["--local", "show", "config"]))?;
    let settings = Settings(&text);
    settings.require("PrivateData", "scontrol")?;
    let has_database = settings.get("AccountingStorageType").is_some_and(|name| name.contains("slurmdbd"));
    let private = ["jobs", "reservations"].map(|what| settings.lists("PrivateData", what));
    let sees_everything = private == [false; 2]
        || match settings.lets_see_everything(host) {
            // Without a database there are no operators, and no list of users.
            Err(SourceError::Failed { .. }) if !has_database => false,
            sees => sees?,
        };
    let memory_per_cpu = settings.get("DefMemPerCPU").and_then(|memory| memory.parse().ok());
    Ok(Site {
        cluster: settings.require("ClusterName", "scontrol")?.into(),
        version: given(settings.require("SLURM_VERSION", "scontrol")?).map(Into::into),
        defaults: Defaults::new(settings.get("JobDefaults").unwrap_or_default(), memory_per_cpu),
        allocates_memory: settings
            .get("SelectTypeParameters")
            .is_some_and(|value| value.to_ascii_uppercase().contains("MEMORY")),
        has_database,
        accounts_gpus: settings.lists("AccountingStorageTRES", "gres/gpu"),
        checks_accounts: settings.lists("AccountingStorageEnforce", "associations"),
        hides_jobs: private[0] && !sees_everything,
        hides_reservations: private[1] && !sees_everything,
    })
}

pub fn hides_runs(host: &Host) -> Result<bool, SourceError> {
    let text = ask(host, &query("database-config", "sacctmgr", &["show", "config"]))?;
    let settings = Settings(text.split_once(DATABASE_SECTION).map_or("", |(_, section)| section));
    settings.require("PrivateData", "sacctmgr")?;
    Ok(settings.lists("PrivateData", "jobs") && !settings.lets_see_everything(host)?)
}
