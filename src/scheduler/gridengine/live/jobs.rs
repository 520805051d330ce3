//! The jobs of one poll: the listing, joined with their details and their master hosts.

use std::sync::Arc;

use compact_str::ToCompactString;
use foldhash::HashMap;
use jiff::Timestamp;

use super::DetailCache;
use crate::model::{Detail, Holding, MAX_DEVICES, Name, NodeCount, Run, RunningDetail};
use crate::scheduler::gridengine::answers::job::Job;
use crate::scheduler::gridengine::answers::qstat::{Instance, JobRequest, Row};
use crate::scheduler::gridengine::client::Client;
use crate::scheduler::gridengine::config::{GridEngineConfig, scope_flag, too_many};
use crate::scheduler::gridengine::environment::Environment;
use crate::scheduler::gridengine::host_kinds::HostKinds;
use crate::scheduler::gridengine::observations::RunId;
use crate::scheduler::gridengine::resource::{Resource, ResourceRequest, RunGpus, whole_and_hundredths};
use crate::scheduler::gridengine::values;
use crate::scheduler::{BadRecord, QueueSize, RecordCounts};
use crate::source::SourceError;

/// A running job's slots on one host.
pub struct Part {
    pub queue: Name,
    pub host: Name,
    slots: u64,
    /// The request differs between hosts, as a default request applies only on hosts that have the resource.
    pub request: Arc<JobRequest>,
}

pub struct Running {
    pub id: RunId,
    user: Name,
    department: Option<Name>,
    start: Option<Timestamp>,
    /// Never empty. The master host comes first if the job's charges depend on which host that is.
    pub parts: Vec<Part>,
    beside_reservation: bool,
    suspended: bool,
}

impl Running {
    pub fn slots(&self) -> u64 {
        self.parts.iter().map(|part| part.slots).fold(0, u64::saturating_add)
    }

    fn wanted(&self, config: &GridEngineConfig) -> impl Iterator<Item = (usize, &Part, ResourceRequest)> {
        self.parts.iter().enumerate().flat_map(|(position, part)| {
            gpus_wanted(config, &part.request).into_iter().map(move |wanted| (position, part, wanted))
        })
    }

    /// How much the job takes of each resource on each host.
    pub fn charges(&self, config: &GridEngineConfig) -> impl Iterator<Item = (&Part, Resource, f64)> {
        let slaves = config.environment(self.parts[0].request.environment.as_deref()).slaves_on_master;
        self.wanted(config).map(move |(position, part, wanted)| {
            let amount = wanted.on_host(part.slots as f64, position == 0, slaves);
            (part, wanted.resource, amount)
        })
    }
}

/// The job's non-zero GPU requests. `is_of_interest` has already rejected those that cannot be read.
pub fn gpus_wanted(config: &GridEngineConfig, request: &JobRequest) -> Vec<ResourceRequest> {
    let mut wanted = config.wanted(request.requests()).unwrap_or_default();
    wanted.retain(|wanted| wanted.amounts != [0.0; 3]);
    wanted
}

pub fn unknown_scope(owner: String, resource: &str) -> SourceError {
    let cause = format!("{owner} has several slots, and qconf does not say here how {resource} is charged");
    SourceError::unusable(cause, format!("set {}", scope_flag(resource)))
}

pub struct Jobs {
    pub config: Arc<GridEngineConfig>,
    pub instances: Vec<Instance>,
    pub running: Vec<Running>,
    pub pending: Vec<Job<Row>>,
    pub details: DetailCache,
    pub now: Timestamp,
    pub counts: RecordCounts,
    /// An error that fails the `jobs` source, but not the `nodes` source.
    pub problem: Option<Arc<SourceError>>,
}

impl Jobs {
    pub fn read(
        client: &Client,
        config: Arc<GridEngineConfig>,
        cache: &mut DetailCache,
    ) -> Result<Self, SourceError> {
        let mut size = QueueSize::default();
        let answer = client.listing(&config, |row, is_running| {
            let is_kept = !size.is_too_large() && is_of_interest(&config, row, is_running)?;
            size.add(is_kept.into());
            Ok(is_kept)
        });
        let listing = size.check(answer)?;
        let now = client.backend.now();
        let mut running = gather(&listing.instances, listing.running);

        let has_gpus = |run: &&Running| run.wanted(&config).next().is_some();
        let detailed = running.iter().filter(|run| run.beside_reservation || has_gpus(run));
        let detailed = detailed.map(|run| run.id.0).chain(listing.pending.iter().map(|job| job.number));
        let problem = cache.update(client, &config, detailed.collect()).err();

        let needs_master = |run: &Running| {
            run.parts.len() > 1 && run.wanted(&config).any(|(.., wanted)| wanted.depends_on_master())
        };
        let masters = if running.iter().any(needs_master) { client.masters()? } else { HashMap::default() };
        for run in &mut running {
            if let Some((_, master)) = masters.get(&run.id) {
                run.parts.sort_by_key(|part| part.host != *master);
            }
        }
        let spread = |run: &Running| run.parts.iter().map(|part| (part.host.clone(), part.slots)).collect();
        let parallel = running.iter().filter(|run| run.slots() > 1).filter(has_gpus);
        config.observations.note_running(now, parallel.map(|run| (run.id, spread(run))).collect());

        let mut jobs = Self {
            config,
            instances: listing.instances,
            running,
            pending: listing.pending,
            details: cache.clone(),
            now,
            counts: listing.counts,
            problem: None,
        };
        jobs.problem = problem.or_else(|| jobs.scope_problem()).map(Arc::new);
        Ok(jobs)
    }

    fn scope_problem(&self) -> Option<SourceError> {
        let running = self.running.iter().map(|run| (run.id.0, run.slots(), &run.parts[0].request));
        let pending = self.pending.iter().map(|job| (job.number, job.fields.slots, &job.fields.request));
        running.chain(pending).filter(|&(_, slots, _)| slots > 1).find_map(|(job, _, request)| {
            let wanted = gpus_wanted(&self.config, request);
            let unknown = wanted.iter().find(|wanted| wanted.resource.scope.is_none())?;
            Some(unknown_scope(format!("job {job}"), &unknown.resource.name))
        })
    }

    pub fn run(&self, running: &Running, kinds: &HostKinds, keeps_holdings: bool) -> Run {
        let ((job, task), master) = (running.id, &running.parts[0]);
        let Job { submit, fields: details, .. } = self.details.get(job);
        let mut run = Run {
            job_id: job.to_compact_string(),
            live: RunningDetail {
                raw_id: job.to_compact_string(),
                suspended: running.suspended,
                ..RunningDetail::default()
            },
            task,
            user: running.user.clone(),
            account: details.project.clone(),
            department: running.department.clone(),
            partition: master.queue.clone(),
            reservation: details.reservation.clone(),
            submit: *submit,
            eligible: details.not_before.max(*submit),
            start: running.start,
            seconds: running.start.map_or(0, |start| values::seconds_between(start, self.now)),
            node_count: NodeCount::Exact(running.parts.len() as u64),
            hosts: running.parts.iter().map(|part| part.host.clone()).collect(),
            cpus: Some(running.slots()),
            gpus: Vec::with_capacity(1),
            detail: Detail::Slots {
                slots: running.slots(),
                parallel_environment: master.request.environment.clone(),
            },
            ..Run::default()
        };
        let mut held = RunGpus::default();
        for (part, resource, amount) in running.charges(&self.config) {
            let kind = kinds.get(&part.host, &resource.name);
            held.add(kind.unwrap_or_else(|| resource.kind_without_host()), amount);
            let (whole, hundredths) = if keeps_holdings { whole_and_hundredths(amount) } else { (0, 0) };
            let holding = |count, in_part| Holding { node: part.host.clone(), count, indices: None, in_part };
            run.live.holdings.extend((whole > 0).then(|| holding(whole, false)));
            run.live.holdings.extend((hundredths > 0).then(|| holding(1, true)));
        }
        held.write_to(&mut run);
        run
    }
}

/// Whether to keep a row: true for every running job, and for a waiting one that wants GPUs or may get them by default.
fn is_of_interest(config: &GridEngineConfig, row: &Row, is_running: bool) -> Result<bool, BadRecord> {
    let wanted = config.wanted(row.request.requests())?;
    if wanted.iter().map(|wanted| wanted.total(row.slots, 1, Environment::default())).sum::<f64>()
        > MAX_DEVICES as f64
    {
        return Err(too_many());
    }
    Ok(is_running || !wanted.is_empty() || config.defaults().next().is_some())
}

/// Joins the rows that a parallel job has in each queue instance.
fn gather(instances: &[Instance], rows: Vec<(usize, Job<Row>)>) -> Vec<Running> {
    let mut running = Vec::<Running>::new();
    let (mut runs, mut parts) = (HashMap::default(), HashMap::default());
    for (instance, Job { number, fields: row, .. }) in rows {
        let Some(instance) = instances.get(instance) else { continue };
        let id = (number, row.task);
        let position = *runs.entry(id).or_insert_with(|| {
            running.push(Running {
                id,
                user: row.user.clone(),
                department: row.department.clone(),
                start: row.start,
                parts: Vec::with_capacity(1),
                beside_reservation: false,
                suspended: false,
            });
            running.len() - 1
        });
        let run = &mut running[position];
        run.beside_reservation |= instance.has_reservations;
        // Suspended by its owner (`s`), with its queue (`S`), or by a load threshold (`T`).
        run.suspended |= row.state.contains(['s', 'S', 'T']);
        let position = *parts.entry((id, &instance.host)).or_insert_with(|| {
            let (queue, host) = (instance.queue.clone(), instance.host.clone());
            run.parts.push(Part { queue, host, slots: 0, request: Arc::clone(&row.request) });
            run.parts.len() - 1
        });
        run.parts[position].slots = run.parts[position].slots.saturating_add(row.slots);
    }
    running
}
