//! Accounting records from `sacct`, and from `sdiag` whether more are on their way.

use std::io::BufRead;

use super::records;
use super::values::{number, time, time_argument};
use crate::scheduler::slurm::run::{RunRow, run_index};
use crate::scheduler::slurm::steps::StepRow;
use crate::scheduler::slurm::transport::{Backlog, TakeRun, TakeStep, Window};
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

/// Captures hold the fields in this order.
pub const FIELDS: [&str; 17] = [
    "DBIndex",
    "JobID",
    "JobIDRaw",
    "User",
    "Account",
    "Partition",
    "QOS",
    "Reservation",
    "State",
    "Reason",
    "Submit",
    "Eligible",
    "Start",
    "End",
    "NodeList",
    "AllocTRES",
    "ReqTRES",
];

pub const STEP_FIELDS: [&str; 5] = ["JobIDRaw", "Start", "End", "NodeList", "TRESUsageInTot"];

/// These states select on the indexed end time. Asking for suspended jobs would scan the whole job table.
const END_STATES: &str = "--state=CD,CA,F,TO,NF,PR,BF,DL,OOM,RQ,RS";

pub fn selecting(window: Window) -> Vec<String> {
    let times = [
        format!("--starttime={}", time_argument(window.from)),
        format!("--endtime={}", time_argument(window.to)),
    ];
    times.into_iter().chain((!window.overlapping).then(|| END_STATES.to_owned())).collect()
}

/// Reads `171695|4_1|12|alice|physics|gpu|normal||COMPLETED|…`, with the separator in place of `|`.
pub fn runs(
    output: &mut dyn BufRead,
    separator: &str,
    counts: &mut RecordCounts,
    take: TakeRun,
) -> Result<(), SourceError> {
    records::each(output, "sacct", separator, |fields| {
        counts.count(
            "sacct",
            || format!("job {}", fields[1].escape_debug()),
            row(fields).and_then(|row| take(&row)),
        );
    })
}

fn row(fields: [&str; FIELDS.len()]) -> Result<RunRow<'_>, BadRecord> {
    let [_, id, raw_id, user, account, partition, qos, reservation, state, reason, rest @ ..] = fields;
    let [submit, eligible, start, end, node_list, allocated_tres, requested_tres] = rest;
    let submit = time(submit)?;
    Ok(RunRow {
        index: run_index(number("JobIDRaw", raw_id)?, submit),
        // A component of a heterogeneous job, `22+1`, goes by its own id, as it does in the queue.
        id: if id.contains('_') { id } else { raw_id },
        user,
        account,
        partition,
        qos,
        reservation,
        state,
        reason,
        submit,
        eligible: time(eligible)?,
        start: time(start)?,
        end: time(end)?,
        node_list,
        allocated_tres,
        requested_tres,
    })
}

/// Reads `12.batch|1798701646|1798701652|n1|cpu=00:00:00,gres/gpumem=3145728000,gres/gpuutil=90`, and skips the jobs.
pub fn steps(
    output: &mut dyn BufRead,
    separator: &str,
    counts: &mut RecordCounts,
    take: TakeStep,
) -> Result<(), SourceError> {
    records::each(output, "sacct", separator, |[full_id, start, end, node_list, usage]| {
        let Some((job, id)) = full_id.split_once('.') else { return };
        let mut give = || {
            let (job, start, end) = (number("JobIDRaw", job)?, time(start)?, time(end)?);
            let (id, node_list, usage) = (id.into(), node_list.into(), usage.into());
            take(&StepRow { job, id, start, end, node_list, usage, is_total: true });
            Ok(())
        };
        counts.count("sacct", || format!("step {}", full_id.escape_debug()), give());
    })
}

/// Reads `sdiag output at Fri Dec 25 17:00:00 2026 (1798218000)` and `DBD Agent queue size: 0`.
pub fn backlog(report: &str) -> Result<Backlog, SourceError> {
    let after = |beginning: &str| report.lines().find_map(|line| line.strip_prefix(beginning)).map(str::trim);
    let read = || {
        let (_, clock) = after("sdiag output at")?.strip_suffix(')')?.rsplit_once('(')?;
        Some(Backlog { clock: time(clock).ok()??, records: after("DBD Agent queue size:")?.parse().ok()? })
    };
    read().ok_or_else(|| {
        SourceError::unusable(
            "sdiag gave no time or no size of the DBD agent's queue",
            "use sdiag from Slurm 22.05 or later, with no wrapper that changes its output",
        )
    })
}
