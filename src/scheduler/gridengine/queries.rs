//! The questions put to Grid Engine.

use super::anonymize::{self, Anonymizer};
use crate::scheduler::log_files;
use crate::source::Empty::{self, Failure, NoRecords, Says};
use crate::source::Environment;
use crate::source::query::queries;

const GRID_ENGINE: &Environment = &Environment {
    unset: &["SGE_DEBUG_LEVEL", "SGE_ND"],
    // Ask for UTC: times are printed without a zone, so local ones are ambiguous when summer time ends.
    set: &[("TZ", "UTC0"), ("SGE_SINGLE_LINE", "1")],
    remedy: "check that the master is up, and that no wrapper changes its output",
};

/// Only administrative hosts may run `qconf`. Elsewhere, its refusal counts as an empty answer.
const DENIED: Empty = Says(&[
    "denied",
    "no parallel environment defined",
    "no host group list defined",
    "No resource quota set found",
]);

queries! { Anonymizer, GRID_ENGINE;
    HOSTS = ("qhost", "qhost -F -q -xml", Failure, Anonymizer::xml);
    /// The users and states are spelled out, as a site's `sge_qstat` file can narrow them.
    JOBS = ("qstat", "qstat -u * -s prs -f -F", Failure, Anonymizer::xml);
    MASTERS = ("qstat-masters", "qstat -u * -s rs -xml", Failure, Anonymizer::xml);
    /// The details hold users' environments, and so their secrets.
    DETAILS = ("qstat-details", "qstat -j", Failure, Anonymizer::xml),
        may_fail: true, redact: Some(anonymize::bare_details);
    RESERVATIONS = ("qrstat", "qrstat -u * -xml", Failure, Anonymizer::xml);
    RESERVATION_DETAILS = ("qrstat-details", "qrstat -xml -ar", Failure, Anonymizer::xml), may_fail: true;
    COMPLEXES = ("qconf-complexes", "qconf -sc", DENIED, anonymize::complexes);
    TOTALS = ("qconf-hosts", "qconf", DENIED, Anonymizer::settings), may_fail: true;
    ENVIRONMENT_NAMES = ("qconf-pe-names", "qconf -spl", DENIED, anonymize::environment_names);
    ENVIRONMENTS = ("qconf-pes", "qconf", DENIED, anonymize::environments), may_fail: true;
    QUEUES = ("qconf-queues", "qconf", DENIED, Anonymizer::settings), may_fail: true;
    SCHEDULER = ("qconf-scheduler", "qconf -ssconf", DENIED, anonymize::scheduler);
    QUOTAS = ("qconf-quotas", "qconf -srqs", DENIED, Anonymizer::quotas);
    GROUP_NAMES = ("qconf-group-names", "qconf -shgrpl", DENIED, anonymize::group_names);
    GROUPS = ("qconf-groups", "qconf", DENIED, anonymize::group_names);
    VERSION = ("version", "qstat -help", Failure, anonymize::version), may_fail: true;
    LOG = (log_files::QUERY, "", NoRecords, Anonymizer::log);
}
