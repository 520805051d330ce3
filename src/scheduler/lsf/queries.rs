//! The questions put to LSF.

use super::anonymize;
use crate::scheduler::{Aliases, log_files};
use crate::source::Empty::{Failure, NoRecords, Says};
use crate::source::query::queries;
use crate::source::{Environment, SourceError};

const LSF: &Environment = &Environment {
    unset: &[
        "LSB_BJOBS_FORMAT",
        "LSB_BHOSTS_FORMAT",
        "LSB_BQUEUES_FORMAT",
        "LSF_LSHOSTS_FORMAT",
        "LSB_DEFAULTPROJECT",
    ],
    // Without this, a command waits almost for ever for a master that is down.
    set: &[("LSB_NTRIES", "2")],
    remedy: "check that LSF is up, and that the exporter has the environment of profile.lsf",
};

queries! { Aliases, LSF;
    GPUS = ("bhosts-gpu", "bhosts -gpu -w", Failure, anonymize::gpu_table), explain: no_gpus;
    STATUS = ("bhosts-status", "bhosts -X -o", Failure, anonymize::records),
        explain: |said| unknown_field("bhosts", said);
    JOBS = ("bjobs", "bjobs -u all -X -o", Says(&["No unfinished job found"]), anonymize::records),
        explain: |said| unknown_field("bjobs", said);
    CARDS = ("lshosts-gpu", "lshosts -gpu -w", Failure, anonymize::gpu_table);
    INSTANCES = ("lshosts-mig", "lshosts -gpu -mig -w", Failure, anonymize::gpu_table);
    QUEUES = ("bqueues", "bqueues -o", Failure, anonymize::records);
    QUEUE_SETTINGS = ("bqueues-long", "bqueues -l", Failure, anonymize::queue_settings);
    LIMITS = ("blimits", "blimits -c", NoRecords, anonymize::limits);
    GUARANTEES = ("bresources", "bresources -g -l", NoRecords, anonymize::guarantees);
    GROUPS = ("bmgroup", "bmgroup -r -w", NoRecords, anonymize::groups);
    RESERVATIONS = ("brsvs", "brsvs -w", Says(&["No reservation"]), anonymize::reservations);
    PARAMETERS = ("bparams", "bparams -a", NoRecords, anonymize::parameters);
    /// `lsid` names the cluster even while the master is down.
    IDENTITY = ("lsid", "lsid", Failure, anonymize::identity), may_fail: true;
    CONFIGURATION = ("lsf-conf", "", NoRecords, anonymize::parameters);
    LOG = (log_files::QUERY, "", NoRecords, anonymize::log);
}

fn no_gpus(said: &str) -> Option<SourceError> {
    let remedy = "wait for LSF to learn of the GPUs, and check that lsf.conf has LSF_GPU_AUTOCONFIG=Y";
    said.contains("GPU information")
        .then(|| SourceError::unusable(format!("bhosts says {:?}", said.trim()), remedy))
}

fn unknown_field(program: &str, said: &str) -> Option<SourceError> {
    let line = said.lines().find(|line| line.contains("valid field"))?;
    let remedy = format!("leave that field out of --lsf.{program}-fields");
    Some(SourceError::unusable(format!("{program} does not know a field ({line:?})"), remedy))
}
