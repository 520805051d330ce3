//! The requests of the waiting jobs, each read once. Few change from one reading of the queue to the next.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::Request;
use crate::scheduler::{BadRecord, QueueSize};

#[derive(Default)]
pub struct RequestCache(HashMap<Box<str>, Entry>);

struct Entry {
    /// `None` for a job that is left out.
    request: Option<Arc<Request>>,
    /// The current reading of the queue has this request.
    is_seen: bool,
}

impl RequestCache {
    /// The request for `key`, parsed by `read` if it is new. Each request adds to `size` once in a reading.
    pub fn get(
        &mut self,
        key: &str,
        size: &mut QueueSize,
        read: impl FnOnce() -> Result<Option<Request>, BadRecord>,
    ) -> Result<Option<Arc<Request>>, BadRecord> {
        let entry = match self.0.get_mut(key) {
            Some(entry) => entry,
            None => {
                self.0.entry(key.into()).or_insert(Entry { request: read()?.map(Arc::new), is_seen: false })
            }
        };
        if !std::mem::replace(&mut entry.is_seen, true) {
            let named =
                entry.request.iter().map(|request| &request.placement).flat_map(|placement| {
                    placement.only_nodes.iter().flatten().chain(&placement.excluded_nodes)
                });
            size.add(1 + named.count());
        }
        Ok(entry.request.clone())
    }

    /// Forgets the requests that have left the queue.
    pub fn end_reading(&mut self) {
        self.0.retain(|_, entry| std::mem::take(&mut entry.is_seen));
    }
}
