//! A record of `/slurm/…/jobs/state`, which has one for each task of an array.

use serde::{Deserialize, Serialize};

use super::values::Text;

#[derive(Serialize, Deserialize)]
pub struct Task {
    /// Such as `62_364`.
    pub job_id: String,
    pub state: Text,
}
