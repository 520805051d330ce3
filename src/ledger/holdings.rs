//! What running jobs hold, by owner.

use std::collections::BTreeMap;

use super::{Types, add};
use crate::model::{GpuCount, GpuKind, Name, Run};

#[derive(Debug, Default)]
pub struct Holdings {
    /// With their types settled, in the order of the running jobs.
    pub by_job: Vec<Vec<GpuCount>>,
    pub by_qos: BTreeMap<(Name, GpuKind), u64>,
    pub by_account: BTreeMap<(Name, GpuKind), u64>,
    pub by_user: BTreeMap<(Name, GpuKind), u64>,
}

impl Holdings {
    pub fn new(running: &[Run], types: &Types<'_>) -> Self {
        let mut holdings = Self::default();
        for run in running {
            let held = types.settle(run);
            for GpuCount { kind, count } in &held {
                add(&mut holdings.by_account, (run.account.clone(), kind.clone()), *count);
                add(&mut holdings.by_user, (run.user.clone(), kind.clone()), *count);
                if let Some(qos) = &run.qos {
                    add(&mut holdings.by_qos, (qos.clone(), kind.clone()), *count);
                }
            }
            holdings.by_job.push(held);
        }
        holdings
    }
}
