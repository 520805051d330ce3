//! The questions put to LSF, and the ways in which they fail.

use super::live::json::{self, Envelope};
use super::live::table::{self, Row};
use crate::scheduler::{BadRecord, Rejects};
use crate::source::{Exit, Host, Query, SourceError};

pub const GPUS: &str = "bhosts-gpu";
pub const STATUS: &str = "bhosts-status";
pub const JOBS: &str = "bjobs";
pub const CARDS: &str = "lshosts-gpu";
pub const INSTANCES: &str = "lshosts-mig";
pub const QUEUES: &str = "bqueues";
pub const GROUPS: &str = "bmgroup";
pub const RESERVATIONS: &str = "brsvs";
pub const PARAMETERS: &str = "bparams";
pub const IDENTITY: &str = "lsid";
/// Not a command: the part of `lsf.conf` that a capture keeps.
pub const CONFIGURATION: &str = "lsf-conf";

pub const NO_JOBS: &str = "No unfinished job found";
pub const NO_RESERVATIONS: &str = "No reservation";

pub fn query(name: &'static str, program: &'static str, args: &[&str]) -> Query {
    Query {
        name,
        program,
        args: args.iter().map(|arg| (*arg).to_owned()).collect(),
        unset: &[
            "LSB_BJOBS_FORMAT",
            "LSB_BHOSTS_FORMAT",
            "LSB_BQUEUES_FORMAT",
            "LSF_LSHOSTS_FORMAT",
            "LSB_DEFAULTPROJECT",
        ],
        // Otherwise a command waits for a master that is down almost for ever.
        set: &[("LSB_NTRIES", "2")],
    }
}

/// Hands each record of a `-json` answer to `take`. `none` is what the command says when it has no records.
pub fn records(
    host: &Host,
    query: &Query,
    none: Option<&str>,
    rejects: &mut Rejects,
    mut take: impl FnMut(&str) -> Result<(), BadRecord>,
) -> Result<(), SourceError> {
    let mut is_empty = true;
    let take = |record: &str| {
        is_empty = false;
        take(record)
    };
    let (envelope, exit) =
        host.stream(query, |output| json::read_records(query.program, output, rejects, take))?;
    // With no records, the exit status depends on LSB_BJOBS_CONSISTENT_EXIT_CODE.
    let says_none =
        |exit: &Exit| exit.status.is_some() && none.is_some_and(|none| exit.stderr.contains(none));
    let notice = match envelope {
        Ok(Envelope::Missing(notice)) => notice,
        Ok(Envelope::Read) if is_empty && says_none(&exit) => return Ok(()),
        _ => return exit.require_success(query.program).and(envelope.map(drop)),
    };
    let exit = Exit { stderr: notice + &exit.stderr, ..exit };
    if says_none(&exit) {
        return Ok(());
    }
    if exit.stderr.contains("field") && matches!(query.name, JOBS | STATUS) {
        let program = query.program;
        let remedy = format!("leave that field out of --lsf.{program}-fields");
        return Err(SourceError::unusable(format!("{program} does not know a field ({exit})"), remedy));
    }
    Err(no_answer(query, &exit))
}

pub fn rows(
    host: &Host,
    query: &Query,
    rejects: &mut Rejects,
    take: impl FnMut(&Row<'_>) -> Result<(), BadRecord>,
) -> Result<(), SourceError> {
    let answer = host.ask(query)?;
    if !table::read_rows(query.program, &mut &answer.stdout[..], rejects, take)? {
        return Err(unexpected(query, &answer.stdout, answer.exit));
    }
    answer.exit.require_success(query.program)
}

pub fn text(host: &Host, query: &Query) -> Result<String, SourceError> {
    let answer = host.ask(query)?;
    answer.exit.require_success(query.program)?;
    Ok(String::from_utf8_lossy(&answer.stdout).into_owned())
}

/// LSF complains on either stream.
pub fn unexpected(query: &Query, stdout: &[u8], exit: Exit) -> SourceError {
    let beginning = String::from_utf8_lossy(&stdout[..stdout.len().min(500)]);
    no_answer(query, &Exit { stderr: format!("{beginning} {}", exit.stderr), ..exit })
}

/// An overloaded master has been seen to answer with nothing and exit status 0, which is not zero jobs.
fn no_answer(query: &Query, exit: &Exit) -> SourceError {
    let remedy = match exit.stderr.contains("GPU information") {
        true => "wait for LSF to learn of the GPUs, and check that lsf.conf has LSF_GPU_AUTOCONFIG=Y",
        false => "check that LSF is up, and that the exporter has the environment of profile.lsf",
    };
    SourceError::unusable(format!("{} gave no data ({exit})", query.program), remedy)
}
