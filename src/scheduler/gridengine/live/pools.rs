//! How many devices a host has, when `qhost` and `qstat` show only what is left.

use foldhash::HashMap;

use super::jobs::Jobs;
use super::jobs::unknown_scope;
use crate::model::Name;
use crate::scheduler::gridengine::answers::qhost::{Dominance, ExecHost, Value};
use crate::scheduler::gridengine::answers::qstat::Instance;
use crate::scheduler::gridengine::config::GridEngineConfig;
use crate::scheduler::gridengine::resource::Resource;
use crate::scheduler::gridengine::values;
use crate::source::SourceError;

/// Absorbs the error of adding up fractions.
pub const SLACK: f64 = 1e-4;

/// One resource on one host.
pub struct HostResource {
    pub resource: Resource,
    pub total: f64,
    pub used: f64,
    /// The amount left according to a load sensor, if that is less than the scheduler's own count.
    pub sensed: Option<f64>,
    /// What is left and what jobs use do not add up to the configured total.
    pub disagrees: bool,
}

/// What the listing says of one host.
#[derive(Default)]
pub struct HostUse<'a> {
    instances: Vec<&'a Instance>,
    /// What running jobs use, as queue, resource and amount.
    charges: Vec<(&'a Name, Name, f64)>,
    /// Parallel jobs, each with a resource whose scope, and so whose charge, is not known.
    unsure: Vec<(u64, Name)>,
    pub is_held_exclusively: bool,
}

pub fn by_host<'a>(config: &GridEngineConfig, jobs: &'a Jobs) -> HashMap<&'a Name, HostUse<'a>> {
    let mut hosts = HashMap::<_, HostUse<'_>>::default();
    for instance in &jobs.instances {
        hosts.entry(&instance.host).or_default().instances.push(instance);
    }
    for run in &jobs.running {
        for part in run.parts.iter().filter(|part| config.is_exclusive(&part.request)) {
            hosts.entry(&part.host).or_default().is_held_exclusively = true;
        }
        let is_parallel = run.slots() > 1;
        for (part, resource, amount) in run.charges(config) {
            let host = hosts.entry(&part.host).or_default();
            host.unsure
                .extend((is_parallel && resource.scope.is_none()).then(|| (run.id.0, resource.name.clone())));
            host.charges.push((&part.queue, resource.name, amount));
        }
    }
    hosts
}

impl HostUse<'_> {
    pub fn pools(
        &self,
        config: &GridEngineConfig,
        host: &ExecHost,
    ) -> Result<Vec<HostResource>, SourceError> {
        let shown = host.values.iter().chain(self.instances.iter().flat_map(|instance| &*instance.values));
        let mut resources: Vec<_> = shown.filter_map(|value| config.resource(&value.name)).collect();
        resources.sort_by(|a, b| a.name.cmp(&b.name));
        resources.dedup_by(|a, b| a.name == b.name);
        resources.into_iter().filter_map(|resource| self.pool(config, host, resource).transpose()).collect()
    }

    /// A resource as the listing shows it for one queue of the host.
    pub fn value(&self, queue: &str, name: &str) -> Option<&Value> {
        let instance = self.instances.iter().find(|instance| instance.queue == queue)?;
        instance.values.iter().find(|value| value.name == name)
    }

    pub fn time_limit(&self, queue: &str) -> Option<u64> {
        values::seconds(&self.value(queue, "h_rt")?.text)
    }

    pub fn used(&self, resource: &str, queue: Option<&Name>) -> f64 {
        let charges = self.charges.iter();
        let own = charges
            .filter(|(charged, name, _)| name == resource && queue.is_none_or(|queue| queue == *charged));
        own.map(|(.., amount)| amount).sum()
    }

    /// The amount left in each queue instance for which the listing shows the resource at `level`.
    fn listed(&self, resource: &str, level: Dominance) -> impl Iterator<Item = (&Name, f64)> {
        self.instances.iter().filter_map(move |instance| {
            let value = instance.values.iter().find(|value| value.name == resource)?;
            Some((&instance.queue, left(value, level)?))
        })
    }

    fn pool(
        &self,
        config: &GridEngineConfig,
        host: &ExecHost,
        resource: Resource,
    ) -> Result<Option<HostResource>, SourceError> {
        let name = resource.name.as_str();
        let shown = |level| left(host.value(name)?, level);
        let booked = shown(Dominance::HostConsumable);
        let sensed = shown(Dominance::HostSensor).filter(|_| resource.confirmed);
        let used = self.used(name, None);
        // The listing's figure is from the same moment as its jobs, but may be a sensor's reading labelled as the
        // host's count. So it is used only if `qhost` shows a host count too.
        let listed = self.listed(name, Dominance::HostConsumable).next();
        let implied = booked.zip(listed).map(|(booked, (_, left))| whole_total(left, used, booked < 0.0));

        if let Some(&total) = config.totals.get(&(host.name.clone(), resource.name.clone())) {
            let disagrees = implied.is_some_and(|implied| (implied - total).abs() > SLACK);
            let used = booked.map_or(used, |left| total - left);
            return Ok(Some(HostResource { resource, total, used, sensed, disagrees }));
        }
        // If several queues of a host each have a count, they are taken to offer the same devices.
        let on_queues = self
            .listed(name, Dominance::QueueConsumable)
            .map(|(queue, left)| whole_total(left, self.used(name, Some(queue)), false));
        let total = implied.or(booked.or(sensed).map(|left| left + used)).or(on_queues.reduce(f64::max));
        if let Some((job, _)) = self.unsure.iter().find(|(_, unsure)| total.is_some() && unsure == name) {
            return Err(unknown_scope(format!("job {job}"), name));
        }
        let disagrees = booked.is_some() && (!resource.confirmed || !config.totals.is_empty());
        Ok(total.map(|total| HostResource { resource, total, used, sensed: None, disagrees }))
    }
}

fn left(value: &Value, level: Dominance) -> Option<f64> {
    values::amount(&value.text).filter(|_| value.dominance == level)
}

/// The total, as a whole number. `qstat` cuts the fraction off what is left, so 1.7 is shown as 1 and -0.3 as 0.
fn whole_total(left: f64, used: f64, is_overdrawn: bool) -> f64 {
    if is_overdrawn || left < 0.0 { (left + used + SLACK).floor() } else { (left + used - SLACK).ceil() }
}
