//! The records of `/slurmdb/…/qos` and `/slurmdb/…/associations`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::{Number, Text};
use crate::scheduler::RecordResult;
use crate::scheduler::slurm::limits::{AssociationRow, LimitRows, LimitsBuilder, QosRow};

#[derive(Serialize, Deserialize)]
pub struct Qos {
    pub name: Text,
    flags: Text,
    pub preempt: Preempt,
    limits: QosLimits,
    #[serde(default)]
    usage_factor: Tree,
}

#[derive(Serialize, Deserialize)]
pub struct Preempt {
    pub list: Text,
    mode: Text,
    #[serde(default)]
    exempt_time: Tree,
}

#[derive(Serialize, Deserialize)]
struct QosLimits {
    max: Tree,
    #[serde(default)]
    min: Tree,
    #[serde(default)]
    factor: Tree,
}

#[derive(Serialize, Deserialize)]
pub struct Association {
    pub account: Text,
    #[serde(default)]
    pub user: Text,
    #[serde(default)]
    pub partition: Text,
    #[serde(default)]
    pub parent_account: Text,
    #[serde(default)]
    max: Tree,
}

/// A JSON tree of limits, up to four deep. The only names in it are those of TRES.
#[derive(Default, Serialize, Deserialize)]
struct Tree(Value);

impl Tree {
    /// `paths` has `sacctmgr`'s name for each limit, and its place in the tree.
    fn rows(&self, paths: &[(&'static str, &str)]) -> LimitRows {
        let value = |name: &str, path| match name.contains("TRES") {
            true => self.tres(path),
            false => self.number(path).map(|number| number.to_string()).unwrap_or_default(),
        };
        paths.iter().map(|&(name, path)| (name, value(name, path))).collect()
    }

    /// Reads `1.5` or `{"set": true, "infinite": false, "number": 1.5}`. Some versions print Slurm's `NO_VAL`.
    fn factor(&self) -> Option<f64> {
        let is_set = self.0["set"] != false && self.0["infinite"] != true;
        self.0.as_f64().or(self.0["number"].as_f64()).filter(|factor| is_set && (0.0..4e9).contains(factor))
    }

    fn number(&self, path: &str) -> Option<u64> {
        let number = Number::try_from(self.0.pointer(path)?.clone()).ok()?;
        // A limit can be 0.
        number.positive().or(number.0.filter(|&most| most == 0))
    }

    /// Writes `[{"type": "gres", "name": "gpu", "count": 4}]` as `gres/gpu=4`.
    fn tres(&self, path: &str) -> String {
        let item = |tres: &Value| {
            let (kind, count) = (tres["type"].as_str()?, tres["count"].as_u64()?);
            Some(match tres["name"].as_str().unwrap_or_default() {
                "" => format!("{kind}={count}"),
                name => format!("{kind}/{name}={count}"),
            })
        };
        let items = self.0.pointer(path).and_then(Value::as_array).into_iter().flatten();
        items.filter_map(item).collect::<Vec<_>>().join(",")
    }
}

impl Qos {
    pub fn give(&self, builder: &mut LimitsBuilder<'_>) -> RecordResult {
        let mut limits = self.limits.max.rows(&[
            ("GrpTRES", "/tres/total"),
            ("GrpJobs", "/active_jobs/count"),
            ("MaxTRESPerAccount", "/tres/per/account"),
            ("MaxJobsPerAccount", "/jobs/active_jobs/per/account"),
            ("MaxTRESPerUser", "/tres/per/user"),
            ("MaxJobsPerUser", "/jobs/active_jobs/per/user"),
            ("MaxTRES", "/tres/per/job"),
            ("MaxTRESPerNode", "/tres/per/node"),
            ("GrpWall", "/wall_clock/per/qos"),
            ("MaxWall", "/wall_clock/per/job"),
            ("GrpTRESMins", "/tres/minutes/total"),
            ("GrpTRESRunMins", "/tres/minutes/per/qos"),
            ("MaxTRESMins", "/tres/minutes/per/job"),
            ("MaxTRESRunMinsPerAccount", "/tres/minutes/per/account"),
            ("MaxTRESRunMinsPerUser", "/tres/minutes/per/user"),
            ("GrpSubmitJobs", "/jobs/count"),
            ("MaxSubmitJobsPerAccount", "/jobs/per/account"),
            ("MaxSubmitJobsPerUser", "/jobs/per/user"),
        ]);
        limits.extend(self.limits.min.rows(&[("MinTRES", "/tres/per/job")]));
        builder.add_qos(&QosRow {
            name: &self.name,
            flags: &self.flags,
            preempts: &self.preempt.list,
            preempt_mode: &self.preempt.mode,
            exempt_seconds: self.preempt.exempt_time.number(""),
            limit_factor: self.limits.factor.factor(),
            usage_factor: self.usage_factor.factor(),
            limits,
        })
    }
}

impl Association {
    pub fn give(&self, builder: &mut LimitsBuilder<'_>) -> RecordResult {
        builder.add_association(&AssociationRow {
            account: &self.account,
            user: &self.user,
            partition: &self.partition,
            parent: &self.parent_account,
            limits: self.max.rows(&[
                ("GrpTRES", "/tres/total"),
                ("GrpJobs", "/jobs/per/count"),
                ("MaxJobs", "/jobs/active"),
                ("MaxTRES", "/tres/per/job"),
                ("MaxTRESPerNode", "/tres/per/node"),
                ("GrpWall", "/per/account/wall_clock"),
                ("MaxWall", "/jobs/per/wall_clock"),
                ("GrpTRESMins", "/tres/group/minutes"),
                ("GrpTRESRunMins", "/tres/group/active"),
                ("MaxTRESMins", "/tres/minutes/per/job"),
            ]),
        })
    }
}
