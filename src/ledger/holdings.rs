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
            let mut held = types.settle(run);
            // A type may have come from the job's request, which a user typed.
            for gpus in held.iter_mut().filter(|gpus| !gpus.kind.has_unknown_type()) {
                if types.spelling(&gpus.kind.gpu_type).is_none() {
                    gpus.kind = GpuKind::unrecorded();
                }
            }
            held.sort_by(|a, b| a.kind.cmp(&b.kind));
            held.dedup_by(|later, kept| {
                let same = later.kind == kept.kind;
                kept.count = kept.count.saturating_add(if same { later.count } else { 0 });
                same
            });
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
