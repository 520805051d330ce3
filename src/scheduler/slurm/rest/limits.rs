//! The records of `/slurmdb/…/qos` and `/slurmdb/…/associations`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::{Number, Text};
use crate::model::Scope;
use crate::scheduler::RecordResult;
use crate::scheduler::slurm::limits::{AssociationRow, LimitsBuilder, QosRow};

#[derive(Serialize, Deserialize)]
pub struct Qos {
    pub name: Text,
    flags: Text,
    pub preempt: Preempt,
    limits: QosLimits,
}

#[derive(Serialize, Deserialize)]
pub struct Preempt {
    pub list: Text,
    mode: Text,
}

#[derive(Serialize, Deserialize)]
struct QosLimits {
    max: Tree,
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
    fn jobs(&self, path: &str) -> Option<u64> {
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
        let max = &self.limits.max;
        builder.add_qos(&QosRow {
            name: &self.name,
            overrides_partition: self.flags.lists("OVERRIDE_PARTITION_QOS"),
            preempts: &self.preempt.list,
            preempt_mode: &self.preempt.mode,
            limits: &[
                (Scope::Total, &max.tres("/tres/total"), max.jobs("/active_jobs/count")),
                (
                    Scope::EachAccount,
                    &max.tres("/tres/per/account"),
                    max.jobs("/jobs/active_jobs/per/account"),
                ),
                (Scope::EachUser, &max.tres("/tres/per/user"), max.jobs("/jobs/active_jobs/per/user")),
                (Scope::EachJob, &max.tres("/tres/per/job"), None),
                (Scope::EachNodeOfAJob, &max.tres("/tres/per/node"), None),
            ],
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
            limits: &[
                (Scope::Total, &self.max.tres("/tres/total"), self.max.jobs("/jobs/per/count")),
                (Scope::EachUser, "", self.max.jobs("/jobs/active")),
                (Scope::EachJob, &self.max.tres("/tres/per/job"), None),
                (Scope::EachNodeOfAJob, &self.max.tres("/tres/per/node"), None),
            ],
        })
    }
}
