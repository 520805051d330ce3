//! The GPUs of a finished run: its request, multiplied as the resource's scope says.

use std::sync::Arc;

use super::record::Record;
use super::{category, doubts};
use crate::model::{Doubt, GpuKind, MAX_DEVICES, Name, NodeCount, Run};
use crate::scheduler::BadRecord;
use crate::scheduler::gridengine::config::{GridEngineConfig, too_many};
use crate::scheduler::gridengine::environment::{Environment, SlavesOnMaster};
use crate::scheduler::gridengine::observations::Spread;
use crate::scheduler::gridengine::pattern::Pattern;
use crate::scheduler::gridengine::resource::{self, Resource, ResourceRequest, RunGpus, Scope};

pub struct Evidence<'a> {
    pub config: &'a GridEngineConfig,
    pub record: &'a Record<'a>,
    pub environment: Environment,
    /// The run's hosts and slots, if a poll saw it running.
    pub spread: Option<Spread>,
}

impl Evidence<'_> {
    /// Fills in the GPUs of a run whose nodes are set, and the doubts about them.
    pub fn add_gpus(&self, run: &mut Run) -> Result<(), BadRecord> {
        let (config, record) = (self.config, self.record);
        let mut all_wanted = config.wanted(category::requests(&record.category))?;
        for resource in
            config.defaults().filter(|resource| config.kinds.get(&record.hostname, &resource.name).is_some())
        {
            if all_wanted.iter().all(|wanted| wanted.resource.name != resource.name) {
                all_wanted.push(ResourceRequest::by_default(resource));
            }
        }
        let (mut held, mut found) = (RunGpus::default(), Vec::new());
        let slaves = self.environment.slaves_on_master;
        let nodes = match run.node_count {
            NodeCount::Exact(nodes) | NodeCount::AtLeast(nodes) => nodes,
            NodeCount::Unknown => 1,
        };
        for wanted in all_wanted.iter().filter(|wanted| wanted.amounts != [0.0; 3]) {
            let resource = &wanted.resource;
            let asked = self.asked_kind(resource);
            let kind = |hosts| asked.clone().unwrap_or_else(|| self.kind_today(resource, hosts));
            if let Some(spread) = &self.spread {
                for (host, slots) in spread.iter() {
                    let amount = wanted.on_host(*slots as f64, *host == record.hostname, slaves);
                    held.add(kind(Some(std::slice::from_ref(host))), amount);
                }
            } else {
                let kind = kind(charged_hosts(wanted, run));
                let is_of_hosts =
                    !kind.has_unknown_type() && kind != config.kind_of_model(resource, resource.own_type());
                found.extend((asked.is_none() && is_of_hosts).then(Doubt::typed_by_todays_nodes));
                held.add(kind, wanted.total(record.slots.max(1), nodes, self.environment));
            }
            if wanted.is_guess {
                found.push(doubts::several_readings());
            } else if !resource.confirmed && resource::names_only_a_model(&resource.name) {
                found.push(doubts::counted_by_name(&resource.name));
            }
            found.extend(self.doubt_of_total(wanted, run));
        }
        if held.sum() > MAX_DEVICES as f64 {
            return Err(too_many());
        }
        held.write_to(run);
        // A run that never started held nothing, whatever it asked for.
        for doubt in found {
            if run.start.is_some() && !run.doubts.contains(&doubt) {
                run.doubts.push(doubt);
            }
        }
        Ok(())
    }

    /// The missing fact that leaves open what the request is multiplied by.
    fn doubt_of_total(&self, wanted: &ResourceRequest, run: &Run) -> Option<Arc<Doubt>> {
        let Environment { rule, slaves_on_master: slaves, .. } = self.environment;
        let needs_nodes = wanted.resource.scope == Some(Scope::Host)
            || (wanted.is_for_slaves() && slaves == Some(SlavesOnMaster::None));
        match wanted.resource.scope {
            _ if self.record.slots <= 1 => None,
            None => Some(doubts::scope(&wanted.resource.name)),
            _ if needs_nodes && !matches!(run.node_count, NodeCount::Exact(_)) => {
                Some(if rule.is_none() { doubts::rule(&self.record.granted_pe) } else { doubts::nodes() })
            }
            _ => (wanted.is_for_slaves() && slaves.is_none()).then(doubts::slaves),
        }
    }

    /// The model that the job asked for, which outranks what its hosts have today.
    fn asked_kind(&self, resource: &Resource) -> Option<GpuKind> {
        let config = self.config;
        let asked = category::requests(&self.record.category).find(|(_, name, value)| {
            self.record.start_time > 0 && config.is_type_resource(name) && Pattern::is_literal(value)
        });
        // Hosts that have the resource may call its model otherwise.
        let name = Some(resource.own_type())
            .filter(|name| !name.is_empty() && !config.kinds.has(name) && resource::names_a_model(name));
        Some(config.kind_of_model(resource, asked.map(|(.., model)| model).or(name)?))
    }

    fn kind_today(&self, resource: &Resource, hosts: Option<&[Name]>) -> GpuKind {
        let config = self.config;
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
