//! The server's settings and its queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::options::PbsOptions;
use super::record::{Layout, Record};
use super::values::{self, Amounts};
use super::{limits, settings};
use crate::model::{Access, Limit, Limits, Measure, Name, Partition, Qos, Resource, Scope, Sharing};
use crate::scheduler::BadRecord;

pub const SERVER: Layout = Layout { program: "qstat", heading: "Server: ", keeps: |_| true };
pub const QUEUES: Layout = Layout { program: "qstat", heading: "Queue: ", keeps: |_| true };

/// The partition of the default scheduler. With several schedulers, each has its own queues and nodes.
pub const DEFAULT_PARTITION: &str = "pbs-default";

pub struct Site {
    pub server: Record,
    pub queues: BTreeMap<Name, Queue>,
    pub limits: Arc<Limits>,
    /// How many unfinished jobs the queues have, whether or not this user may see them.
    pub job_count: u64,
}

pub struct Queue {
    pub is_started: bool,
    /// The queue has nodes of its own, and uses no others.
    pub has_nodes: bool,
    pub scheduler_partition: Name,
    /// What a chunk gets unless it says otherwise, from the queue or else the server.
    pub default_chunk: BTreeMap<Name, Name>,
    /// `None` for a queue that routes jobs, belongs to a reservation, or admits no GPU.
    pub partition: Option<Partition>,
}

impl Site {
    pub fn new(server: Record, records: &[Record], options: &PbsOptions) -> Result<Self, BadRecord> {
        let mut cluster = limits::read(&server, options.gpus());
        cluster.retain(|limit| limit.scope == Scope::Total);
        // Limits on groups and named users are not applied, and hooks may refuse any job.
        let mut all_limits = Limits { cluster, partial: true, ..Limits::default() };
        let (mut queues, mut job_count) = (BTreeMap::new(), 0_u64);
        for record in records {
            let mut queue = Queue::new(record, &server, options).map_err(|cause| cause.of(&record.name))?;
            let limits = limits::read(record, options.gpus());
            let bars_gpus = |limit: &_| {
                matches!(
                    limit,
                    Limit {
                        scope: Scope::EachJob,
                        measure: Measure::Held,
                        resource: Resource::Gpus,
                        value: 0,
                        ..
                    }
                )
            };
            queue.partition.take_if(|_| limits.iter().any(bars_gpus));
            if let Some(partition) = queue.partition.as_mut().filter(|_| !limits.is_empty()) {
                partition.qos = Some(record.name.clone());
                all_limits.qos.insert(record.name.to_ascii_lowercase(), Qos { limits, ..Qos::default() });
            }
            let counts = state_counts(record.get("state_count").unwrap_or_default());
            job_count = counts.map(|(_, count)| count).fold(job_count, u64::saturating_add);
            queues.insert(record.name.clone(), queue);
        }
        Ok(Self { server, queues, limits: Arc::new(all_limits), job_count })
    }

    /// Unless this is set, a user who is no operator or manager sees only their own jobs.
    pub fn shows_all_jobs(&self) -> bool {
        self.server.is("query_other_jobs", "true")
    }

    pub fn releases_on_suspension(&self, resource: &str) -> bool {
        let released = self.server.get("restrict_res_to_release_on_suspend");
        released.is_none_or(|list| list.split(',').any(|name| name.trim() == resource))
    }
}

/// Reads `Queued:3 Running:1 Exiting:0`.
pub fn state_counts(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.split(' ').filter_map(|item| {
        item.split_once(':').and_then(|(state, count)| Some((state, values::number(count)?)))
    })
}

impl Queue {
    fn new(record: &Record, server: &Record, options: &PbsOptions) -> Result<Self, BadRecord> {
        let defaults = || server.under("default_chunk.").chain(record.under("default_chunk."));
        let chunk =
            Amounts::of(defaults(), options.gpus()).ok_or(BadRecord::new("cannot read its default_chunk"))?;
        let holder = |key| if record.get(key).is_some() { record } else { server };
        let seconds = |key| holder(key).parse(key, values::seconds);
        let scheduler_partition = Name::from(record.get("partition").unwrap_or(DEFAULT_PARTITION));
        let is_started = record.is("started", "true");
        let place = holder("resources_default.place").get("resources_default.place").unwrap_or_default();
        let partition = Partition {
            name: record.name.clone(),
            down: !is_started,
            cpus_per_gpu: Some(chunk.cpus),
            // A job that names no memory takes none.
            memory_per_gpu_mib: Some(chunk.memory_kib.div_ceil(1024)),
            defaults_are_per_job: true,
            access: Access {
                other: ["acl_user_enable", "acl_group_enable", "acl_host_enable"]
                    .iter()
                    .any(|key| record.is(key, "true")),
                ..Access::default()
            },
            max_job_seconds: seconds("resources_max.walltime")?,
            default_job_seconds: seconds("resources_default.walltime")?,
            sharing: if place.contains("excl") { Sharing::Exclusive } else { Sharing::Shared },
            unmodelled: settings::of_queue(record, server, scheduler_partition == DEFAULT_PARTITION),
            tier: record.get("Priority").and_then(values::number).unwrap_or(0),
            ..Partition::default()
        };
        let runs_jobs = record.require("queue_type")?.eq_ignore_ascii_case("execution");
        Ok(Self {
            is_started,
            has_nodes: record.is("hasnodes", "true"),
            scheduler_partition,
            default_chunk: defaults().map(|(name, value)| (name.into(), value.into())).collect(),
            partition: (runs_jobs && !values::is_reservation(&record.name)).then_some(partition),
        })
    }
}
