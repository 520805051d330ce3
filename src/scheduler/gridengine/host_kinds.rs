//! The kind of device behind each resource on each host.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{GpuKind, Name, shared};

type ByResource = Vec<(Name, GpuKind)>;

#[derive(Debug, Default)]
pub struct HostKinds {
    by_host: HashMap<Name, Arc<ByResource>>,
    distinct: HashSet<Arc<ByResource>>,
}

impl HostKinds {
    pub fn insert(&mut self, host: &Name, kinds: ByResource) {
        self.by_host.insert(host.clone(), shared(&mut self.distinct, kinds));
    }

    pub fn get(&self, host: &str, resource: &str) -> Option<GpuKind> {
        self.by_host.get(host)?.iter().find(|(name, _)| name == resource).map(|(_, kind)| kind.clone())
    }

    pub fn has(&self, resource: &str) -> bool {
        self.distinct.iter().flat_map(|kinds| kinds.iter()).any(|(name, _)| name == resource)
    }

    /// The resource's kind of device, if it is the same on all hosts that have the resource.
    pub fn sole(&self, resource: &str) -> Option<GpuKind> {
        let all = self.distinct.iter().flat_map(|kinds| kinds.iter());
        let mut kinds = all.filter(|(name, _)| name == resource).map(|(_, kind)| kind);
        kinds.next().filter(|&first| kinds.all(|kind| kind == first)).cloned()
    }
}
