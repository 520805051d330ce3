//! The steps in a record of `/slurmdb/…/jobs`.

use serde::{Deserialize, Serialize};

use super::runs::{Resource, tres};
use super::values::{Number, Text};
use crate::scheduler::slurm::steps::StepRow;
use crate::scheduler::slurm::transport::{RecordResult, TakeStep};

#[derive(Serialize, Deserialize)]
pub struct JobSteps {
    job_id: u64,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    step: Id,
    time: Times,
    pub nodes: Nodes,
    tres: Resources,
}

#[derive(Serialize, Deserialize)]
struct Id {
    /// Such as `3.batch`.
    id: Text,
}

#[derive(Serialize, Deserialize)]
struct Times {
    start: Number,
    end: Number,
}

#[derive(Serialize, Deserialize)]
pub struct Nodes {
    pub range: Text,
}

#[derive(Serialize, Deserialize)]
struct Resources {
    /// Despite its name, this is what `sacct` calls `TRESUsageIn`.
    requested: Usage,
}

#[derive(Serialize, Deserialize)]
struct Usage {
    total: Vec<Resource>,
}

impl JobSteps {
    pub fn give(&self, take: TakeStep) -> RecordResult {
        for Step { step, time, nodes, tres: Resources { requested } } in &self.steps {
            take(&StepRow {
                job: self.job_id,
                id: step.id.rsplit('.').next().unwrap_or_default().into(),
                start: time.start.time(),
                end: time.end.time(),
                node_list: (*nodes.range).into(),
                usage: tres(&requested.total)?,
                is_total: true,
            });
        }
        Ok(())
    }
}
