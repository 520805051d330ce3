//! The questions put to PBS. Any user may ask them.

use super::anonymize::{self, Anonymizer};
use crate::scheduler::log_files;
use crate::source::Empty::{Failure, NoRecords};
use crate::source::Environment;
use crate::source::query::queries;

const PBS: &Environment = &Environment {
    unset: &[],
    // Ask for UTC: times are printed without a zone, so local ones are ambiguous when summer time ends.
    set: &[("TZ", "UTC")],
    remedy: "check that the server is up, and that no wrapper changes its output",
};

queries! { Anonymizer, PBS;
    /// Without `-v`, the vnodes of a host are merged, and lose their own states.
    NODES = ("pbsnodes", "pbsnodes -av -F json", Failure, Anonymizer::nodes);
    /// Read as text, as one job's variable can make the JSON invalid. `-w` escapes newlines, and `-t` adds subjobs.
    JOBS = ("qstat", "qstat -f -t -w", NoRecords, Anonymizer::jobs), redact: Some(anonymize::redact_jobs);
    QUEUES = ("qstat-queues", "qstat -Qf -w", Failure, Anonymizer::queues);
    SERVER = ("qstat-server", "qstat -Bf -w", Failure, Anonymizer::server);
    RESERVATIONS = ("pbs-rstat", "pbs_rstat -f", NoRecords, Anonymizer::reservations),
        redact: Some(anonymize::redact_reservations);
    LOG = (log_files::QUERY, "", NoRecords, Anonymizer::log);
}
