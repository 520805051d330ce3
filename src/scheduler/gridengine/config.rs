//! How one cluster is set up, as far as the flags, `qconf` and `qhost` tell.

use std::num::NonZeroU64;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::answers::qconf::{Complex, Totals};
use super::answers::qhost::{Dominance, ExecHost, Hosts};
use super::answers::qstat::JobRequest;
use super::environment::Environment;
use super::host_kinds::HostKinds;
use super::live::Quota;
use super::observations::Observations;
use super::options::GridEngineOptions;
use super::policy::Policy;
use super::resource::{self, Resource, ResourceRequest, Role, TYPE_NAMES};
use super::values;
use crate::model::{GpuKind, MAX_DEVICES, Name, TypeNames};
use crate::scheduler::BadRecord;

/// The resources through which sites hand out memory.
pub const MEMORY_NAMES: [&str; 5] = ["h_vmem", "mem_free", "m_mem_free", "virtual_free", "h_data"];

/// A larger amount, as in `a100=80`, is more likely a size or a version than a count of GPUs.
const MOST_ON_A_HOST: f64 = 16.0;

#[derive(Debug)]
pub struct GridEngineConfig {
    /// The resources known to count GPUs.
    pub resources: Vec<Resource>,
    /// The resources known not to count GPUs. `None` if the flags name the GPU resources, so that no other counts.
    others: Option<HashSet<Name>>,
    /// The consumables that count neither GPUs nor slots.
    pub other_consumables: Vec<Complex>,
    pub policy: Policy,
    /// The rules of each resource quota set.
    pub quotas: Vec<Vec<Quota>>,
    type_resource: Option<Name>,
    type_names: TypeNames,
    /// The kinds of device that the hosts have today.
    pub kinds: HostKinds,
    pub totals: Totals,
    pub environments: HashMap<Name, Environment>,
    pub slots_per_node: Option<NonZeroU64>,
    pub version: Option<Name>,
    pub observations: Arc<Observations>,
}

impl GridEngineConfig {
    pub fn from_flags(
        options: &GridEngineOptions,
        type_names: TypeNames,
        observations: Arc<Observations>,
    ) -> Self {
        let rules = options.allocation_rules.iter();
        let mut config = Self {
            resources: Vec::new(),
            others: options.resources.is_empty().then(HashSet::default),
            other_consumables: Vec::new(),
            policy: Policy::default(),
            quotas: Vec::new(),
            type_resource: options.type_resource.clone(),
            type_names,
            kinds: HostKinds::default(),
            totals: Totals::default(),
            environments: rules
                .map(|(name, rule)| {
                    (name.clone(), Environment { rule: Some(*rule), ..Environment::default() })
                })
                .collect(),
            slots_per_node: options.slots_per_node,
            version: None,
            observations,
        };
        for named in &options.resources {
            let plain = config.new_resource(&named.name, true);
            config.resources.retain(|earlier| earlier.name != named.name);
            config.resources.push(Resource {
                scope: named.scope,
                mig: named.mig.clone().or(plain.mig),
                ..plain
            });
        }
        config
    }

    fn new_resource(&self, name: &str, confirmed: bool) -> Resource {
        let mig = self.type_names.kind(name).mig;
        Resource { name: name.into(), scope: None, default: 0.0, mig, confirmed }
    }

    /// Rules out a resource such as `a100` on a host that also counts its cards in one such as `gpu`. Call it first.
    pub fn rule_out_models(&mut self, hosts: &Hosts) {
        for host in &hosts.hosts {
            let consumables = host.values.iter().filter(|value| value.dominance == Dominance::HostConsumable);
            let whole = consumables
                .filter_map(|value| self.resource(&value.name))
                .filter(|found| found.mig.is_none());
            let (models, counts): (Vec<_>, Vec<_>) =
                whole.map(|found| found.name).partition(|name| resource::names_only_a_model(name));
            if let Some(others) = self.others.as_mut().filter(|_| !counts.is_empty()) {
                others.extend(models);
            }
        }
    }

    /// Adds the resources of `qconf -sc`. Flags outrank these, which may have changed since the jobs ran.
    pub fn add_complexes(&mut self, complexes: Vec<Complex>) {
        for complex in complexes {
            let counts = complex.is_number && complex.scope.is_some();
            if let Some(found) = self.resource(&complex.name).filter(|found| counts && !found.confirmed) {
                self.resources.push(Resource { confirmed: true, ..found });
            }
            let is_meant = |known: &&mut Resource| [&complex.name, &complex.shortcut].contains(&&known.name);
            if let Some(known) = self.resources.iter_mut().find(is_meant) {
                known.scope = known.scope.or(complex.scope);
                known.default = if counts { complex.default } else { 0.0 };
                known.name = complex.name;
                continue;
            }
            self.others.iter_mut().for_each(|others| _ = others.insert(complex.name.clone()));
            self.other_consumables
                .extend(Some(complex).filter(|other| other.scope.is_some() && other.name != "slots"));
        }
    }

    pub fn add_environments(&mut self, environments: Vec<(Name, Environment)>) {
        for (name, configured) in environments {
            let known = self.environments.entry(name).or_default();
            *known = Environment { rule: known.rule.or(configured.rule), ..configured };
        }
    }

    /// Adds what `qhost` shows of resources and device kinds. Call it after `totals` is set.
    pub fn add_hosts(&mut self, hosts: &Hosts) {
        let values = || hosts.hosts.iter().flat_map(|host| host.values.iter());
        for value in values().filter(|value| value.dominance == Dominance::HostConsumable) {
            if let Some(found) = self.resource(&value.name).filter(|found| !found.confirmed) {
                self.resources.push(Resource { confirmed: true, ..found });
            }
        }
        // A consumable that only the whole cluster has is a limit, like a licence, and not any host's devices.
        let on_hosts: HashSet<_> = (self.totals.keys().map(|(_, name)| name))
            .chain(
                values()
                    .filter(|value| value.dominance == Dominance::HostConsumable)
                    .map(|value| &value.name),
            )
            .collect();
        if let Some(others) = &mut self.others {
            let pools = || hosts.cluster_pools.iter().filter(|name| !on_hosts.contains(name));
            self.resources.retain(|resource| pools().all(|name| *name != resource.name));
            others.extend(pools().cloned());
            let fixed = values().filter(|value| value.dominance == Dominance::HostFixed);
            others.extend(fixed.map(|value| value.name.clone()));
        }
        for host in &hosts.hosts {
            let resources = self.resources.iter().filter(|resource| host.value(&resource.name).is_some());
            let kinds = resources.map(|resource| (resource.name.clone(), self.kind_on(host, resource)));
            self.kinds.insert(&host.name, kinds.collect());
        }
    }

    /// The GPU resource of this name, if any. A name that the cluster lacks, as in old records, is judged by its words.
    pub fn resource(&self, name: &str) -> Option<Resource> {
        let mut found = match self.resources.iter().find(|known| known.name == name) {
            Some(known) => known.clone(),
            None => {
                let is_declared =
                    || self.type_names.mig_types.iter().any(|(mig, _)| mig.eq_ignore_ascii_case(name));
                let is_open = !self.others.as_ref()?.contains(name);
                (is_open && (resource::has_usual_name(name) || is_declared()))
                    .then(|| self.new_resource(name, false))?
            }
        };
        found.scope = found.scope.or_else(|| self.observations.scope(name));
        Some(found)
    }

    /// Picks the GPUs from a job's hard requests. A request for none is kept, as it overrides a default.
    pub fn wanted<'a>(
        &self,
        requests: impl Iterator<Item = (Role, &'a str, &'a str)>,
    ) -> Result<Vec<ResourceRequest>, BadRecord> {
        let mut wanted = Vec::<ResourceRequest>::new();
        let (mut maybe_flag, mut maybe_model) = (None, None);
        for (role, name, text) in requests {
            let Some(resource) = self.resource(name) else { continue };
            let amount = match values::amount(text).filter(|amount| *amount >= 0.0) {
                Some(amount) if amount <= MAX_DEVICES as f64 => amount,
                // A resource known only by its name may hold a size, such as `16G`, which is no error.
                Some(_) if resource.confirmed || text.parse::<f64>().is_ok() => return Err(too_many()),
                _ if !resource.confirmed => continue,
                _ => return Err(BadRecord::field(name, text)),
            };
            let mut amounts = [0.0; 3];
            amounts[role as usize] = amount;
            match wanted.iter_mut().find(|earlier| earlier.resource.name == name) {
                Some(earlier) => earlier.amounts[role as usize] = amount,
                // In `-l gpu,cuda=1`, `-l a100,cuda=1` or `-l require_gpu=1,cuda=1` the first request is a flag.
                // A lone `-l gpu` counts as one GPU, and a lone `-l a100` may be one.
                None if !resource.confirmed
                    && (values::flag(text).is_some() || amount <= 1.0 && resource::has_flag_name(name)) =>
                {
                    let is_count = resource.own_type().is_empty() || values::flag(text).is_none();
                    if amount > 0.0 && is_count {
                        maybe_flag.get_or_insert(ResourceRequest { resource, amounts, is_guess: false });
                    } else if amount > 0.0 && resource::names_a_model(name) {
                        maybe_model.get_or_insert(ResourceRequest { resource, amounts, is_guess: true });
                    }
                }
                None => {
                    let is_guess =
                        !resource.confirmed && amount > MOST_ON_A_HOST && resource::names_only_a_model(name);
                    wanted.push(ResourceRequest { resource, amounts, is_guess });
                }
            }
        }
        wanted.extend(maybe_flag.or(maybe_model).filter(|_| wanted.is_empty()));
        resource::keep_one_reading(&mut wanted);
        Ok(wanted)
    }

    pub fn defaults(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.default > 0.0)
    }

    /// The consumables that count memory.
    pub fn memory(&self) -> impl Iterator<Item = &Complex> {
        self.other_consumables.iter().filter(|other| MEMORY_NAMES.contains(&other.name.as_str()))
    }

    /// Whether the job has its hosts to itself. Without `qconf`, only the usual names are known.
    pub fn is_exclusive(&self, request: &JobRequest) -> bool {
        let makes_exclusive = |name| {
            ["exclusive", "excl"].contains(&name)
                || self.other_consumables.iter().any(|other| other.is_exclusive && other.name == name)
        };
        request.requests().any(|(_, name, value)| makes_exclusive(name) && values::amount(value) == Some(1.0))
    }

    /// Whether a load sensor's reading of this name is used. Quotas may count a host's processors.
    pub fn uses_sensor(&self, name: &str) -> bool {
        self.resource(name).is_some()
            || self.is_type_resource(name)
            || self.memory().any(|memory| memory.name == name)
            || ["num_proc", "m_core", "m_thread"].contains(&name)
    }

    pub fn environment(&self, name: Option<&str>) -> Environment {
        name.and_then(|name| self.environments.get(name)).copied().unwrap_or_default()
    }

    fn type_resources(&self) -> impl Iterator<Item = &str> {
        let usual = TYPE_NAMES.into_iter().filter(|_| self.type_resource.is_none());
        self.type_resource.as_deref().into_iter().chain(usual)
    }

    pub fn is_type_resource(&self, name: &str) -> bool {
        self.type_resources().any(|known| known == name)
    }

    pub fn kind_on(&self, host: &ExecHost, resource: &Resource) -> GpuKind {
        let model = self.type_resources().find_map(|name| host.value(name)).map(|value| value.text.as_str());
        self.kind_of_model(resource, model.unwrap_or(resource.own_type()))
    }

    pub fn kind_of_model(&self, resource: &Resource, model: &str) -> GpuKind {
        resource.mig_kind().unwrap_or_else(|| self.type_names.kind(model))
    }
}

pub fn too_many() -> BadRecord {
    BadRecord::new(format!("it asks for more than the limit of {MAX_DEVICES} GPUs"))
}

/// The flag to set so that a request for several slots can be counted.
pub fn scope_flag(resource: &str) -> String {
    format!(
        "--gridengine.resource {resource}:slot, {resource}:job or {resource}:host, \
         where `qconf -sc` says YES, JOB or HOST"
    )
}
