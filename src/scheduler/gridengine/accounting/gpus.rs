//! The GPUs of a finished run: its request, multiplied as the resource's scope says.

use super::category;
use super::record::Record;
use crate::model::{GpuKind, MAX_DEVICES, Name, NodeCount, Run};
use crate::scheduler::BadRecord;
use crate::scheduler::gridengine::config::{GridEngineConfig, too_many};
use crate::scheduler::gridengine::environment::{Environment, SlavesOnMaster};
use crate::scheduler::gridengine::observations::Spread;
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::resource::{Resource, ResourceRequest, RunGpus, Scope};

/// The missing fact that makes a run's GPU count only a lower bound.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The scope of this resource.
    Scope(Name),
    /// The settings of this parallel environment.
    Environment(Name),
    /// The number of nodes, which no setting would tell.
    Nodes,
}

pub struct Evidence<'a> {
    pub config: &'a GridEngineConfig,
    pub record: &'a Record<'a>,
    pub environment: Environment,
    /// The run's hosts and slots, if a poll saw it running.
    pub spread: Option<Spread>,
}

impl Evidence<'_> {
    /// Fills in the GPUs of a run whose nodes are set. GPUs whose doubt `hides` accepts get the unrecorded kind.
    pub fn add_gpus(
        &self,
        run: &mut Run,
        hides: impl Fn(&Doubt) -> bool,
    ) -> Result<Option<Doubt>, BadRecord> {
        let (config, record) = (self.config, self.record);
        let mut all_wanted = config.wanted(category::requests(&record.category))?;
        for resource in
            config.defaults().filter(|resource| config.kinds.get(&record.hostname, &resource.name).is_some())
        {
            if all_wanted.iter().all(|wanted| wanted.resource.name != resource.name) {
                all_wanted.push(ResourceRequest::by_default(resource));
            }
        }
        let (mut held, mut first_doubt) = (RunGpus::default(), None);
        let slaves = self.environment.slaves_on_master;
        let nodes = match run.node_count {
            NodeCount::Exact(nodes) | NodeCount::AtLeast(nodes) => nodes,
            NodeCount::Unknown => 1,
        };
        for wanted in all_wanted.iter().filter(|wanted| wanted.amounts != [0.0; 3]) {
            let doubt = self.doubt(wanted, run);
            let total = wanted.total(record.slots.max(1), nodes, slaves);
            match &self.spread {
                _ if doubt.as_ref().is_some_and(&hides) => held.add(GpuKind::unrecorded(), total),
                Some(spread) => spread.iter().for_each(|(host, slots)| {
                    let amount = wanted.on_host(*slots as f64, *host == record.hostname, slaves);
                    held.add(self.kind(&wanted.resource, Some(std::slice::from_ref(host))), amount);
                }),
                None => held.add(self.kind(&wanted.resource, charged_hosts(wanted, run)), total),
            }
            first_doubt = first_doubt.or(doubt);
        }
        if held.sum() > MAX_DEVICES as f64 {
            return Err(too_many());
        }
        held.write_to(run);
        Ok(first_doubt)
    }

    fn doubt(&self, wanted: &ResourceRequest, run: &Run) -> Option<Doubt> {
        let slaves = self.environment.slaves_on_master;
        let environment = || Doubt::Environment(self.record.granted_pe.as_ref().into());
        let needs_nodes = wanted.resource.scope == Some(Scope::Host)
            || (wanted.is_for_slaves() && slaves == Some(SlavesOnMaster::None));
        match wanted.resource.scope {
            _ if self.record.slots <= 1 || run.start.is_none() => None,
            None => Some(Doubt::Scope(wanted.resource.name.clone())),
            _ if needs_nodes && !matches!(run.node_count, NodeCount::Exact(_)) => {
                Some(if self.environment.rule.is_none() { environment() } else { Doubt::Nodes })
            }
            _ => (wanted.is_for_slaves() && slaves.is_none()).then_some(Doubt::Nodes),
        }
    }

    /// The kind of the run's GPUs. The model that the job asked for outranks what its hosts have today.
    fn kind(&self, resource: &Resource, hosts: Option<&[Name]>) -> GpuKind {
        let config = self.config;
        let asked = category::requests(&self.record.category).find(|(_, name, value)| {
            self.record.start_time > 0 && config.is_type_resource(name) && Pattern::is_literal(value)
        });
        if let Some((.., model)) = asked {
            return config.kind_of_model(resource, model);
        }
        let mut kinds = hosts.unwrap_or_default().iter().map(|host| config.kinds.get(host, &resource.name));
        let common = kinds.next().flatten().filter(|first| kinds.all(|kind| kind.as_ref() == Some(first)));
        // If the run's host has been retired, today's hosts say nothing about its GPUs.
        let is_current = config.kinds.get(&self.record.hostname, &resource.name).is_some();
        let known = common.or_else(|| config.kinds.sole(&resource.name).filter(|_| is_current));
        known.unwrap_or_else(|| resource.kind_without_host())
    }
}

/// The hosts that the request is charged on, or `None` unless all are known.
fn charged_hosts<'a>(wanted: &ResourceRequest, run: &'a Run) -> Option<&'a [Name]> {
    if wanted.resource.scope == Some(Scope::Job) {
        return run.hosts.get(..1);
    }
    (run.node_count == NodeCount::Exact(run.hosts.len() as u64)).then_some(&run.hosts)
}
