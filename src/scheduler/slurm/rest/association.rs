//! A record of `/slurmdb/…/associations`, which ties an account to its parent.

use serde::{Deserialize, Serialize};

use super::values::Text;

#[derive(Serialize, Deserialize)]
pub struct Association {
    pub account: Text,
    #[serde(default)]
    pub parent_account: Text,
}
