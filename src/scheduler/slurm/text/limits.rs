//! QOS and associations, from `sacctmgr -P show`.

use std::io::BufRead;

use super::values::number;
use crate::model::Scope;
use crate::scheduler::slurm::limits::{AssociationRow, LimitsBuilder, QosRow};
use crate::scheduler::slurm::syntax::{given, list};
use crate::scheduler::{BadRecord, RecordResult};
use crate::source::{Lines, SourceError, lossy};

pub const QOS_FIELDS: [&str; 12] = [
    "Name",
    "Flags",
    "Preempt",
    "PreemptMode",
    "GrpTRES",
    "GrpJobs",
    "MaxTRESPA",
    "MaxJobsPA",
    "MaxTRESPU",
    "MaxJobsPU",
    "MaxTRES",
    "MaxTRESPerNode",
];
pub const ASSOCIATION_FIELDS: [&str; 9] = [
    "Account",
    "User",
    "Partition",
    "ParentName",
    "GrpTRES",
    "GrpJobs",
    "MaxJobs",
    "MaxTRES",
    "MaxTRESPerNode",
];

/// Reads `high|DenyOnLimit|low,spot|cluster|gres/gpu=40||||gres/gpu:a100=4,mem=500G|3||`.
pub fn qos(output: &mut dyn BufRead, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
    each(output, |[name, flags, preempts, preempt_mode, limits @ ..]: [&str; QOS_FIELDS.len()]| {
        let [total, total_jobs, account, account_jobs, user, user_jobs, job, node] = limits;
        builder.add_qos(&QosRow {
            name,
            overrides_partition: list(flags).any(|flag| flag == "OverPartQOS"),
            preempts,
            preempt_mode,
            limits: &[
                (Scope::Total, total, jobs(total_jobs)?),
                (Scope::EachAccount, account, jobs(account_jobs)?),
                (Scope::EachUser, user, jobs(user_jobs)?),
                (Scope::EachJob, job, None),
                (Scope::EachNodeOfAJob, node, None),
            ],
        })
    })
}

/// Reads `physics|||root|gres/gpu=100||77||` and `physics|alice|||||77||`.
pub fn associations(output: &mut dyn BufRead, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
    each(output, |[account, user, partition, parent, limits @ ..]: [&str; ASSOCIATION_FIELDS.len()]| {
        let [total, total_jobs, user_jobs, job, node] = limits;
        builder.add_association(&AssociationRow {
            account,
            user,
            partition,
            parent,
            limits: &[
                (Scope::Total, total, jobs(total_jobs)?),
                (Scope::EachUser, "", jobs(user_jobs)?),
                (Scope::EachJob, job, None),
                (Scope::EachNodeOfAJob, node, None),
            ],
        })
    })
}

fn jobs(text: &str) -> Result<Option<u64>, BadRecord> {
    given(text).map(|text| number("a number of jobs", text)).transpose()
}

/// One limit can lift another, so a line that cannot be read spoils them all.
fn each<const FIELDS: usize>(
    output: &mut dyn BufRead,
    mut take: impl FnMut([&str; FIELDS]) -> RecordResult,
) -> Result<(), SourceError> {
    let mut lines = Lines::new(output);
    while let Some(line) = lines.next_line()? {
        if !line.complete {
            return Err(SourceError::CutOff { what: "sacctmgr".to_owned() });
        }
        let text = lossy(line.bytes);
        let fields =
            Vec::from_iter(text.split('|')).try_into().map_err(|_| BadRecord::field("the limits", &text));
        fields.and_then(&mut take).map_err(|cause| {
            SourceError::unusable(
                format!("line {} from sacctmgr: {cause}", line.number),
                "check that no wrapper changes its output, or report it with the output of `capture`",
            )
        })?;
    }
    Ok(())
}
