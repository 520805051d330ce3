//! The configuration of slurmctld and slurmdbd, and whether it lets this user see everything.

use crate::scheduler::slurm::config::SlurmConfig;
use crate::scheduler::slurm::partition::{Defaults, Preemption};
use crate::scheduler::slurm::privacy::PrivateData;
use crate::scheduler::slurm::syntax::{given, gres, list};
use crate::scheduler::slurm::transport::DatabaseConfig;
use crate::source::SourceError;

/// The settings that are read.
pub const KEYS: [&str; 31] = [
    "AccountingStorageEnforce",
    "AccountingStorageTRES",
    "AccountingStorageType",
    "ClusterName",
    "DefMemPerCPU",
    "DefMemPerNode",
    "JobAcctGatherFrequency",
    "JobAcctGatherParams",
    "JobAcctGatherType",
    "JobDefaults",
    "Licenses",
    "MaxMemPerCPU",
    "MaxMemPerNode",
    "MCSParameters",
    "PreemptExemptTime",
    "PreemptMode",
    "PreemptParameters",
    "PreemptType",
    "PriorityFlags",
    "PrivateData",
    "PurgeEventAfter",
    "PurgeJobAfter",
    "PurgeResvAfter",
    "PurgeStepAfter",
    "SchedulerParameters",
    "SelectType",
    "SelectTypeParameters",
    "SLURM_VERSION",
    "SLURMDBD_VERSION",
    "SlurmUser",
    "TopologyPlugin",
];
pub const DATABASE_SECTION: &str = "SlurmDBD configuration:";

/// Reads `PrivateData             = jobs,usage`.
pub fn setting(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
}

struct ConfigText<'a>(&'a str);

impl<'a> ConfigText<'a> {
    fn get(&self, wanted: &str) -> Option<&'a str> {
        self.0.lines().filter_map(setting).find(|&(key, _)| key == wanted).map(|(_, value)| value)
    }

    /// Fails if the setting is missing, so that it is not mistaken for one that is off.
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
}

/// Reads `uid=1002(monitor) gid=1002(monitor)`.
pub fn own_user(identity: &str) -> Option<(&str, &str)> {
    identity.strip_prefix("uid=")?.split_once(") gid=")?.0.split_once('(')
}

pub fn is_operator(admin_level: &str) -> bool {
    matches!(admin_level.trim(), "Operator" | "Administrator")
}

/// `sees_everything` is given `SlurmUser`, and asked only where `PrivateData` hides something.
pub fn config(text: &str, sees_everything: impl FnOnce(&str) -> bool) -> Result<SlurmConfig, SourceError> {
    let settings = ConfigText(text);
    let words = settings.require("PrivateData", "scontrol")?;
    let has_database = settings.get("AccountingStorageType").is_some_and(|name| name.contains("slurmdbd"));
    let private = ["jobs", "reservations"].map(|what| settings.lists("PrivateData", what));
    let sees_everything =
        private.contains(&true) && sees_everything(settings.get("SlurmUser").unwrap_or_default());
    let allocates = settings.get("SelectTypeParameters").unwrap_or_default().to_ascii_uppercase();
    let preemption = settings.get("PreemptType").zip(settings.get("PreemptMode"));
    Ok(SlurmConfig {
        cluster: settings.require("ClusterName", "scontrol")?.into(),
        version: given(settings.require("SLURM_VERSION", "scontrol")?).map(Into::into),
        settings: KEYS.into_iter().filter_map(|key| Some((key, settings.get(key)?.to_owned()))).collect(),
        defaults: Defaults::new(|key| settings.get(key)),
        allocates_memory: allocates.contains("MEMORY"),
        preemption: preemption.and_then(|(plugin, mode)| Preemption::new(plugin, mode)),
        enforces_limits: Some(settings.lists("AccountingStorageEnforce", "limits")),
        has_database,
        is_cons_tres: settings.lists("SelectType", "select/cons_tres"),
        accounts_gpus: settings.get("AccountingStorageTRES").is_some_and(gres::lists_gpus),
        records_no_jobs: settings.lists("AccountingStorageEnforce", "nojobs"),
        checks_accounts: settings.lists("AccountingStorageEnforce", "associations"),
        private_data: PrivateData::Words(words.into()),
        database_private_data: None,
        hides_jobs: private[0] && !sees_everything,
        hides_reservations: private[1] && !sees_everything,
    })
}

/// From 26.05 on, `sacctmgr show config` prints slurm.conf's `PrivateData` in the place of slurmdbd's.
pub fn copies_private_data(text: &str) -> bool {
    let (client, database) = text.split_once(DATABASE_SECTION).unwrap_or_default();
    let (client, database) = (ConfigText(client), ConfigText(database));
    client.get("SLURM_VERSION") >= Some("26.05") && client.get("PrivateData") == database.get("PrivateData")
}

pub fn database(
    text: &str,
    sees_everything: impl Fn(&str) -> Result<bool, SourceError>,
) -> Result<DatabaseConfig, SourceError> {
    let settings = ConfigText(text.split_once(DATABASE_SECTION).unwrap_or_default().1);
    let words = settings.require("PrivateData", "sacctmgr")?;
    let slurm_user = settings.get("SlurmUser").unwrap_or_default();
    let private = ["jobs", "accounts"].map(|what| settings.lists("PrivateData", what));
    let hides = private.contains(&true) && !sees_everything(slurm_user)?;
    let is_exempt = copies_private_data(text).then(|| sees_everything(slurm_user));
    Ok(DatabaseConfig {
        private_data: match is_exempt {
            // For an ordinary user the copied setting is safe to use, as slurmdbd itself withholds what it hides.
            None | Some(Ok(false)) => PrivateData::Words(words.into()),
            Some(_) => PrivateData::NotShownBy("sacctmgr from 26.05 on"),
        },
        may_hide_runs: matches!(is_exempt, Some(Ok(false))),
        hides_runs: hides && private[0],
        hides_accounts: hides && private[1],
        hides_associations: is_exempt.is_none()
            && settings.lists("PrivateData", "users")
            && !sees_everything(slurm_user).unwrap_or(false),
        purge_jobs_after: Some(settings.get("PurgeJobAfter").unwrap_or_default().into()),
        purge_steps_after: settings.get("PurgeStepAfter").map(Into::into),
        purge_events_after: settings.get("PurgeEventAfter").map(Into::into),
        purge_reservations_after: settings.get("PurgeResvAfter").map(Into::into),
        // slurmdbd is never older than its clients.
        purges_by_start: (settings.get("SLURMDBD_VERSION").or(ConfigText(text).get("SLURM_VERSION")))
            .is_some_and(|version| version < "23"),
    })
}
