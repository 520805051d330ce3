//! `bjobs`: what running jobs hold, and what waiting jobs ask for.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::ZonedDateTime;
use serde::Deserialize;

use super::clock::past_time;
use super::{json, reasons};
use crate::model::{
    Device, DeviceSize, Gap, GapKind, GpuRequest, Name, NodeNeeds, Pending, PendingDetail, Placement, Queue,
    Reason, Request, Run, RunningDetail, TaskIds,
};
use crate::scheduler::lsf::allocation::{Slots, hold_devices, hold_requested, holdings};
use crate::scheduler::lsf::request::{self, GpuRequirement, Spread};
use crate::scheduler::lsf::units::Units;
use crate::scheduler::{BadRecord, Context, QueueSize};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "UPPERCASE")]
struct Record<'a> {
    error: Option<String>,
    jobid: Name,
    jobindex: Name,
    stat: Name,
    user: Name,
    queue: Name,
    proj_name: Name,
    nreq_slot: Name,
    submit_time: Name,
    start_time: Name,
    #[serde(borrow)]
    exec_host: Cow<'a, str>,
    #[serde(borrow)]
    gpu_alloc: Cow<'a, str>,
    #[serde(borrow)]
    pend_reason: Cow<'a, str>,
    combined_resreq: Option<String>,
}

pub struct JobReader {
    now: ZonedDateTime,
    units: Units,
    queue: Queue,
    /// Parsed reasons and requests, by their text. A long queue has few distinct texts, so each is parsed once.
    reasons: HashMap<String, Reason>,
    requests: HashMap<(String, u64, Name), Option<Arc<Request>>>,
    /// A waiting job came without its requirement, so the demand is not known.
    pub lacks_requirements: bool,
    pub has_empty_requests: bool,
    /// The fields in which a waiting job had a value that is not known.
    unknown: BTreeSet<&'static str>,
    keeps_detail: bool,
    keeps_holdings: bool,
    pub size: QueueSize,
}

impl JobReader {
    pub fn new(now: ZonedDateTime, units: Units, context: &Context) -> Self {
        let (reasons, requests) = Default::default();
        Self {
            now,
            units,
            queue: Queue::default(),
            reasons,
            requests,
            lacks_requirements: false,
            has_empty_requests: false,
            unknown: BTreeSet::new(),
            keeps_detail: context.pending_detail,
            keeps_holdings: context.wants_holdings,
            size: QueueSize::default(),
        }
    }

    /// The text of a reason is in no gap, as it can quote what a user wrote.
    pub fn finish(self) -> (Queue, Vec<Gap>) {
        let gap = |field: &str| {
            Gap {
            gap: GapKind::Reason,
            detail: field.into(),
            effect: format!("Some waiting jobs have a {field} that is not known, so they do not count as runnable."),
            remedy: Some(
                "`jobs --pending` shows their reasons. Please report those that lsb.reasons has not reworded.".to_owned(),
            ),
        }
        };
        (self.queue, self.unknown.into_iter().map(gap).collect())
    }

    /// Reads `{"JOBID":"7","STAT":"RUN","EXEC_HOST":"2*gpu01","GPU_ALLOC":"gpu01:0,0",...}`.
    pub fn add(&mut self, record: &str) -> Result<(), BadRecord> {
        let record: Record<'_> = json::parse(record)?;
        let id = record.jobid.clone();
        let added = match record.stat.as_str() {
            _ if self.size.is_too_large() => Ok(()),
            _ if record.error.is_some() => Err(BadRecord::field("a job", &record.error.unwrap_or_default())),
            _ if id.is_empty() => Err(BadRecord::new("it has no JOBID")),
            // A job in `FWD_PEND` waits in another cluster.
            "DONE" | "EXIT" | "ZOMBI" | "FWD_PEND" => Ok(()),
            "PEND" | "PSUSP" | "WAIT" => self.add_waiting(record),
            "RUN" | "SSUSP" | "USUSP" | "UNKWN" | "PROV" => self.add_running(record),
            _ if is_unset(&record.exec_host) && is_unset(&record.gpu_alloc) => self.add_waiting(record),
            _ => self.add_running(record),
        };
        added.map_err(|cause| cause.of(format_args!("job {id:?}")))
    }

    fn add_running(&mut self, record: Record<'_>) -> Result<(), BadRecord> {
        let start = past_time(&record.start_time, &self.now);
        let submit = past_time(&record.submit_time, &self.now);
        let mut run = Run {
            job_id: record.jobid,
            task: record.jobindex.parse().ok().filter(|index| *index > 0),
            user: record.user,
            account: record.proj_name,
            partition: record.queue,
            submit,
            eligible: submit,
            start,
            seconds: start
                .map_or(0, |start| self.now.timestamp().duration_since(start).as_secs().max(0) as u64),
            ..Run::default()
        };
        let mut slots = Slots::default();
        record.exec_host.split(':').filter(|entry| !is_unset(entry)).for_each(|entry| slots.add(entry));
        slots.put_in(&mut run);

        let devices = allocation(&record.gpu_alloc);
        let suspended = record.stat.ends_with("SUSP");
        let mut request = Ok(None);
        match devices.clone() {
            // The job was forwarded, and holds the GPUs of another cluster.
            _ if run.hosts.iter().any(|host| host.contains('@')) => hold_requested(&mut run, None),
            Ok(devices) if !devices.is_empty() => hold_devices(&mut run, devices),
            // Some sites take the GPUs from a job when they suspend it.
            Ok(_) if suspended => hold_requested(&mut run, None),
            _ => {
                let hosts = Some(run.hosts.len() as u64);
                let spread = Spread { slots: run.cpus.unwrap_or(1), hosts, units: &self.units };
                request = request::in_requirement(&record.combined_resreq.unwrap_or_default(), spread);
                hold_requested(&mut run, request.clone().unwrap_or_default());
            }
        }
        let holdings = if self.keeps_holdings { holdings(&run) } else { Vec::new() };
        run.live = RunningDetail { raw_id: run.job_id.clone(), suspended, holdings, ends_by: None };
        self.size.add(1 + run.hosts.len() + devices.as_ref().map_or(0, Vec::len));
        self.queue.running.push(run);
        devices.and(request).map(drop).map_err(BadRecord::partly_read)
    }

    fn add_waiting(&mut self, record: Record<'_>) -> Result<(), BadRecord> {
        self.lacks_requirements |= record.combined_resreq.is_none();
        // Every job has at least the cluster's default requirement, so an empty one is not the real one.
        if record.combined_resreq.as_deref().is_some_and(|text| is_unset(text.trim())) {
            self.has_empty_requests = true;
            return Err(BadRecord::new("its request is empty, so its GPUs are not known"));
        }
        let Some(requirement) = record.combined_resreq.filter(|text| request::may_want_gpus(text)) else {
            return Ok(());
        };
        // A job that takes a range of slots starts with the least.
        let slots = record.nreq_slot.split(',').next().and_then(|slots| slots.parse().ok()).unwrap_or(1);
        let key = (requirement, slots, record.queue);
        let request = match self.requests.get(&key) {
            Some(known) => known.clone(),
            None => {
                let spread = Spread { slots, hosts: None, units: &self.units };
                let request = request::in_requirement(&key.0, spread)?.filter(|gpus| gpus.count > 0);
                let request = request.map(|gpus| to_model(gpus, &key));
                self.size.add(1);
                self.requests.entry(key).or_insert(request).clone()
            }
        };
        let Some(request) = request else { return Ok(()) };
        let detail = self.keeps_detail.then(|| PendingDetail {
            id: record.jobid,
            tasks: TaskIds::parse(&record.jobindex).filter(|_| record.jobindex != "0"),
            scheduler_reason: record.pend_reason.trim().into(),
            ..PendingDetail::default()
        });
        let reason = match (record.stat.as_str(), self.reasons.get(&*record.pend_reason)) {
            ("PSUSP", _) => Reason::Held,
            // A member of a chunk waits for the member before it.
            ("WAIT", _) => Reason::Dependency,
            ("PEND", Some(known)) => *known,
            ("PEND", None) => {
                let (reason, is_known) = reasons::classify(&record.pend_reason);
                self.unknown.extend((!is_known).then_some("pend_reason"));
                self.size.add(1);
                *self.reasons.entry(record.pend_reason.into_owned()).or_insert(reason)
            }
            _ => {
                self.unknown.insert("stat");
                Reason::Other
            }
        };
        let eligible = past_time(&record.submit_time, &self.now);
        let pending = Pending {
            user: record.user,
            account: record.proj_name,
            qos: None,
            reason,
            priority: 0,
            tasks: 1,
            eligible,
            request,
            plan: None,
            is_put_off: false,
            detail: detail.map(Arc::new),
        };
        // Each task of an array is a record of its own, so equal neighbours are merged.
        if !self.queue.pending.last_mut().is_some_and(|last| last.merge(&pending)) {
            self.size.add(1);
            self.queue.pending.push(pending);
        }
        Ok(())
    }
}

fn to_model(gpus: GpuRequirement, (requirement, slots, queue): &(String, u64, Name)) -> Arc<Request> {
    let on_each = |hosts: u64| NodeNeeds {
        nodes: NodeNeeds::count(hosts),
        gpus: NodeNeeds::count((gpus.count / hosts).max(1)),
        cpus: NodeNeeds::count((slots / hosts).max(1)),
        ..NodeNeeds::default()
    };
    let needs = request::fixed_hosts(requirement, *slots).map(on_each).unwrap_or_default();
    let size = gpus.mig.map_or(DeviceSize::WholeGpu, |profile| DeviceSize::MigSlices(profile.slices()));
    Arc::new(Request {
        gpus: vec![GpuRequest { gpu_type: gpus.model, size, count: gpus.count }],
        needs,
        placement: Arc::new(Placement { partitions: vec![queue.clone()], ..Placement::default() }),
        ..Request::default()
    })
}

pub fn is_unset(value: &str) -> bool {
    matches!(value, "" | "-")
}

/// Reads `gpu01:0,1,0,1;mig01:1:3/3,1:3/3`, which names a device once for each task that uses it.
pub fn allocation(text: &str) -> Result<Vec<Device>, BadRecord> {
    let bad = || BadRecord::field("GPU_ALLOC", text);
    let mut places = Vec::new();
    for part in text.split(';').map(str::trim).filter(|part| !is_unset(part)) {
        let (host, entries) = part.split_once(':').ok_or_else(bad)?;
        for entry in entries.split(',').filter(|entry| !is_unset(entry)) {
            let (index, sizes) = entry.split_once(':').unwrap_or((entry, ""));
            places.push((host, index.parse().map_err(|_| bad())?, sizes));
        }
    }
    places.sort_unstable();
    places.dedup();
    let device = |(host, gpu_index, sizes): (&str, u32, &str)| {
        let mig_profile =
            (!sizes.is_empty()).then(|| request::mig_sizes(sizes).ok_or_else(bad)).transpose()?;
        Ok(Device { host: host.into(), gpu_index, model: None, card_memory_mib: None, mig_profile })
    };
    places.into_iter().map(device).collect()
}
