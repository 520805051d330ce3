//! The questions put to Slurm's commands.

use super::anonymize::{self, Anonymizer};
use super::{events, job_details, limits, sacct, squeue};
use crate::scheduler::slurm::privacy::hidden;
use crate::source::Empty::{self, Failure, NoRecords, Says};
use crate::source::query::queries;
use crate::source::{Environment, SourceError};

const SLURM: &Environment = &Environment {
    // These variables filter the output silently, even with --all. `sacct` ignores SLURM_CLUSTERS, so an option replaces it.
    unset: &["SQUEUE_", "SINFO_", "SACCT_", "SCONTROL_", "SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML"],
    // Without `SLURM_BITSTR_LEN=0`, a long list of array tasks ends in dots.
    set: &[("SLURM_TIME_FORMAT", "%s"), ("SLURM_BITSTR_LEN", "0")],
    remedy: "check that no wrapper changes its output",
};

const NONE: Empty =
    Says(&["No nodes in the system", "No partitions in the system", "No reservations in the system"]);

queries! { Anonymizer, SLURM;
    CONFIG = ("config", "scontrol --local show config", Failure, anonymize::config), explain: unknown_cluster;
    NODES = ("nodes", "scontrol --local -a -d -o show nodes", NONE, Anonymizer::records), explain: denied;
    PARTITIONS = ("partitions", "scontrol --local -a -o show partitions", NONE, Anonymizer::records), explain: denied;
    RESERVATIONS = ("reservations", "scontrol --local -a -o show reservations", NONE, Anonymizer::records);
    JOBS = ("jobs", "squeue --local -a -h -S i -O", NoRecords, |names, text| names.columns(text, squeue::FIELDS)),
        explain: squeue::unknown_field;
    /// This query and `JOB_DETAILS` serve --collector.jobs. The commands may be older than the controller.
    SQUEUE_VERSION = ("squeue-version", "squeue --version", Failure, job_details::anonymize_version);
    JOB_DETAILS = ("job-details", "squeue --local -a --json", Says(&["Invalid job id"]), job_details::anonymize),
        redact: Some(job_details::redact);
    /// Only `jobs --running` runs this query. Captures never have it.
    JOB = ("job", "scontrol --local -a -d show job", Failure, |_, _| String::new());
    /// `id` has its full path, as it is not in --bin-dir. It asks the name service, which may be LDAP.
    IDENTITY = ("identity", "/usr/bin/id", Failure, anonymize::identity);
    ADMIN_LEVEL = ("admin-level", "sacctmgr -n -P show user", NoRecords, anonymize::admin_level);
    DATABASE_CONFIG = ("database-config", "sacctmgr show config", Failure, anonymize::config);
    ACCOUNTS = ("accounts", "sacctmgr -n -P show account WithDeleted format=Account", NoRecords, Anonymizer::accounts);
    ACCOUNT_PARENTS = ("account-parents", "sacctmgr -n -P show association WithDeleted format=Account,ParentName", NoRecords,
        Anonymizer::accounts);
    QOS = ("qos", "sacctmgr -n -P show qos", NoRecords, |names, text| names.piped(text, &limits::QOS_FIELDS));
    ASSOCIATIONS = ("associations", "sacctmgr -n -P show associations", NoRecords,
        |names, text| names.piped(text, &limits::ASSOCIATION_FIELDS));
    /// Only `why` and `jobs --pending` run this query. Captures never have it.
    PAST_USE = ("past-use", "scontrol --local -o show assoc_mgr flags=assoc,qos", Failure, |_, _| String::new());
    /// The backlog matters only to a live reading, so captures lack it.
    BACKLOG = ("backlog", "sdiag", Failure, |_, _| String::new());
    /// Without -D, the earlier runs of a requeued job are missing.
    RUNS = ("runs", "sacct --local -a -n -p -X -D --noconvert", NoRecords, |names, text| names.columns(text, sacct::FIELDS));
    STEPS = ("steps", "sacct --local -a -n -p -D --noconvert", NoRecords, |names, text| names.columns(text, sacct::STEP_FIELDS));
    /// This query and the next only check a report's names. Captures never have them.
    CLUSTERS = ("clusters", "sacctmgr -n -P show cluster format=Cluster", Failure, |_, _| String::new());
    RESERVATION_NAMES = ("reservation-names", "sacctmgr -n -P show reservation format=Name", NoRecords, |_, _| String::new());
    EVENTS = ("events", "sacctmgr -n -P show event", NoRecords, |names, text| names.piped(text, &events::EVENT_FIELDS));
    PAST_RESERVATIONS = ("past-reservations", "sacctmgr -n -P show reservation", NoRecords,
        |names, text| names.piped(text, &events::RESERVATION_FIELDS));
}

fn denied(said: &str) -> Option<SourceError> {
    said.contains("Access/permission denied").then(|| hidden("the nodes or partitions", "slurm.conf"))
}

/// Reads `scontrol: error: No cluster 'smal' known by database.`
fn unknown_cluster(said: &str) -> Option<SourceError> {
    let (name, _) = said.split_once("No cluster '")?.1.split_once("' known by database")?;
    Some(SourceError::unusable(
        format!("Slurm has no cluster {name:?}"),
        "give --slurm.cluster or SLURM_CLUSTERS a name that `sacctmgr show cluster` lists",
    ))
}
