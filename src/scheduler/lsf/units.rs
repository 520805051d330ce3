//! What the number in a GPU request means at one site.

use std::cell::LazyCell;
use std::num::NonZeroU64;
use std::sync::Arc;

use super::LsfOptions;
use super::config::LsfConfig;

pub struct Units {
    /// Whether a number without `/task`, `/host` or `/job` is for each task, if a flag says so.
    pub per_task: Option<bool>,
    /// The same by `bparams`, which is asked only for a request whose count depends on it.
    pub reserves_per_task: LazyCell<Option<bool>, Box<dyn FnOnce() -> Option<bool>>>,
    pub shared_per_gpu: Option<NonZeroU64>,
}

impl Units {
    pub fn new(options: &LsfOptions, config: &Arc<LsfConfig>) -> Self {
        let config = Arc::clone(config);
        Self {
            per_task: (options.gpus_per_task || options.gpus_per_host).then_some(options.gpus_per_task),
            reserves_per_task: LazyCell::new(Box::new(move || config.reserves_per_task())),
            shared_per_gpu: options.shared_per_gpu,
        }
    }

    /// Whether a bare number is for each task, or else for each host. `None` if that is not known.
    pub fn is_per_task(&self, is_of_elim: bool) -> Option<bool> {
        // Sites that reserve memory for each task still reserve an elim's GPUs for each host, through `lsb.resources`.
        self.per_task.or_else(|| self.reserves_per_task.filter(|per_task| !(*per_task && is_of_elim)))
    }
}
