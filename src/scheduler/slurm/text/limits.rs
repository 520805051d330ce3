//! QOS and associations, from `sacctmgr -P show`.

use std::io::BufRead;

use super::scontrol;
use super::values::seconds;
use crate::model::{AssociationKey, Resource};
use crate::scheduler::slurm::limits::{AssociationRow, LimitRows, LimitsBuilder, QosRow};
use crate::scheduler::slurm::syntax::tres::Tres;
use crate::scheduler::slurm::syntax::{given, list};
use crate::scheduler::{BadRecord, RecordResult};
use crate::source::{Lines, SourceError, lossy};

/// Captures hold the fields in this order, so a new field goes at the end.
pub const QOS_FIELDS: [&str; 26] = [
    "Name",
    "Flags",
    "Preempt",
    "PreemptMode",
    "GrpTRES",
    "GrpJobs",
    "MaxTRESPerAccount",
    "MaxJobsPerAccount",
    "MaxTRESPerUser",
    "MaxJobsPerUser",
    "MaxTRES",
    "MaxTRESPerNode",
    "MinTRES",
    "GrpWall",
    "MaxWall",
    "GrpTRESMins",
    "GrpTRESRunMins",
    "MaxTRESMins",
    "MaxTRESRunMinsPerAccount",
    "MaxTRESRunMinsPerUser",
    "GrpSubmitJobs",
    "MaxSubmitJobsPerAccount",
    "MaxSubmitJobsPerUser",
    "LimitFactor",
    "UsageFactor",
    "PreemptExemptTime",
];
pub const ASSOCIATION_FIELDS: [&str; 14] = [
    "Account",
    "User",
    "Partition",
    "ParentName",
    "GrpTRES",
    "GrpJobs",
    "MaxJobs",
    "MaxTRES",
    "MaxTRESPerNode",
    "GrpWall",
    "MaxWall",
    "GrpTRESMins",
    "GrpTRESRunMins",
    "MaxTRESMins",
];

/// Reads `high|DenyOnLimit|low,spot|cluster|gres/gpu=40||||gres/gpu:a100=4,mem=500G|3|||||2-00:00:00|…|1.000000|`.
pub fn qos(output: &mut dyn BufRead, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
    each(output, |fields: [&str; QOS_FIELDS.len()]| {
        let [name, flags, preempts, preempt_mode, limits @ .., limit_factor, usage_factor, exempt_time] =
            fields;
        let factor =
            |text| given(text).map(|text| text.parse().map_err(|_| BadRecord::field("a factor", text)));
        builder.add_qos(&QosRow {
            name,
            flags,
            preempts,
            preempt_mode,
            exempt_seconds: seconds(exempt_time),
            limit_factor: factor(limit_factor).transpose()?,
            usage_factor: factor(usage_factor).transpose()?,
            limits: rows(&QOS_FIELDS[4..], &limits),
        })
    })
}

/// Reads `physics|||root|gres/gpu=100||77|||||gres/gpu=60000||` and `physics|alice|||||77|||||||`.
pub fn associations(output: &mut dyn BufRead, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
    each(output, |[account, user, partition, parent, limits @ ..]: [&str; ASSOCIATION_FIELDS.len()]| {
        let limits = rows(&ASSOCIATION_FIELDS[4..], &limits);
        builder.add_association(&AssociationRow { account, user, partition, parent, limits })
    })
}

/// Reads `QOS=high(4) … GrpWall=N(1.50) GrpTRESMins=cpu=N(12),gres/gpu=600(598) …`. The line of an association begins
/// `ClusterName=lab Account=physics UserName=alice(1001) Partition=`.
pub fn past_use(output: &mut dyn BufRead, builder: &mut LimitsBuilder<'_>) -> Result<(), SourceError> {
    fn used(text: &str) -> Option<u64> {
        text.split(['(', '.', ')']).nth(1)?.parse().ok()
    }
    let mut lines = Lines::new(output);
    while let Some(line) = lines.next_line()? {
        let text = lossy(line.bytes);
        let get = |key| scontrol::pairs(&text).find(|&(own, _)| own == key).map_or("", |(_, value)| value);
        let name = |key| get(key).split('(').next().unwrap_or_default();
        let items = list(get("GrpTRESMins"))
            .filter_map(|item| Some(format!("{}={}", item.split_once('=')?.0, used(item)?)));
        let mut minutes =
            Tres::parse(&Vec::from_iter(items).join(",")).map(|tres| tres.amounts()).unwrap_or_default();
        minutes.extend(used(get("GrpWall")).map(|wall| (Resource::Jobs, wall)));
        let association = AssociationKey::new(name("Account"), name("UserName"), name("Partition"));
        builder.add_past_use(name("QOS"), &association, &minutes);
    }
    Ok(())
}

fn rows(names: &[&'static str], values: &[&str]) -> LimitRows {
    let row = |(&name, &value): (&&'static str, &&str)| {
        let minutes = seconds(value).filter(|_| name.ends_with("Wall")).map(|seconds| seconds / 60);
        (name, minutes.map_or_else(|| value.to_owned(), |minutes| minutes.to_string()))
    };
    names.iter().zip(values).map(row).collect()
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
