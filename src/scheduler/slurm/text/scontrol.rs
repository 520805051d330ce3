//! Nodes, partitions and reservations, from `scontrol -o show`.

use std::io::BufRead;

use jiff::Timestamp;

use super::scan::positions;
use super::values::{number, seconds, time};
use crate::model::{Name, Unmodelled};
use crate::scheduler::slurm::access::access_list;
use crate::scheduler::slurm::node::{self, NodeRow};
use crate::scheduler::slurm::partition::{Defaults, PartitionRow};
use crate::scheduler::slurm::reservation::ReservationRow;
use crate::scheduler::slurm::settings::{self, is_neutral};
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::slurm::transport::{RecordResult, TakeNode, TakePartition, TakeReservation};
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::{Lines, SourceError, lossy};

/// An administrator's text follows these keys as it was typed, so no `Key=value` after one is trusted.
const FREE_TEXT: [&str; 3] = ["Reason", "Comment", "Extra"];

/// The `Key=value` words of a line.
pub fn pairs(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut start = 0;
    let words = positions(line.as_bytes(), b' ').chain([line.len()]).map(move |end| {
        let word = &line[start..end];
        start = end + 1;
        word
    });
    let pairs = words.filter_map(|word| {
        let equals = word.bytes().position(|byte| byte == b'=')?;
        Some((&word[..equals], &word[equals + 1..]))
    });
    pairs.take_while(|(key, _)| !FREE_TEXT.contains(key))
}

fn value<'a>(line: &'a str, wanted: &str) -> Option<&'a str> {
    pairs(line).find(|&(key, _)| key == wanted).map(|(_, value)| value)
}

/// Gives `take` each line that begins with `first_key`. Other lines continue a text that has a newline in it.
fn each_record(
    output: &mut dyn BufRead,
    (what, first_key): (&'static str, &str),
    counts: &mut RecordCounts,
    mut take: impl FnMut(&str) -> RecordResult,
) -> Result<(), SourceError> {
    let mut lines = Lines::new(output);
    let mut understood = false;
    while let Some(line) = lines.next_line()? {
        if !line.complete {
            return Err(SourceError::CutOff { what: "scontrol".to_owned() });
        }
        let line = lossy(line.bytes);
        if let Some(rest) = line.strip_prefix(first_key) {
            understood = true;
            let name = || rest.chars().take_while(|&c| c != ' ').take(64).collect::<String>();
            counts.count(what, || format!("{what} {}", name().escape_debug()), take(&line));
        }
    }
    if understood { Ok(()) } else { Err(SourceError::NoData) }
}

/// Reads `NodeName=a1 CPUAlloc=2 CPUTot=16 Gres=gpu:a100:4 GresUsed=gpu:a100:1(IDX:0) State=MIXED …`.
pub fn nodes(output: &mut dyn BufRead, counts: &mut RecordCounts, take: TakeNode) -> Result<(), SourceError> {
    each_record(output, ("node", "NodeName="), counts, |line| node(line)?.map_or(Ok(()), |row| take(&row)))
}

fn node(line: &str) -> Result<Option<NodeRow<'_>>, BadRecord> {
    let mut row = NodeRow::default();
    let (mut cpus, mut effective_cpus, mut state, mut allocated_tres) = (None, None, None, None);
    let (mut sockets, mut cores_per_socket) = (1_u64, 1);
    for (key, value) in pairs(line) {
        match key {
            "NodeName" => row.name = value,
            "NodeHostName" => row.host = host(line),
            "State" => state = Some(value),
            "Partitions" => row.partitions = value,
            "AvailableFeatures" => row.features = value,
            "Gres" => row.gres = value,
            "GresUsed" => row.gres_used = Some(value),
            "CfgTRES" => row.configured_tres = value,
            "AllocTRES" => allocated_tres = Some(value),
            "CPUTot" => cpus = Some(number(key, value)?),
            "CPUEfctv" => effective_cpus = Some(number(key, value)?),
            "CPUAlloc" => row.allocated_cpus = number(key, value)?,
            "Sockets" => sockets = number(key, value)?,
            "CoresPerSocket" => cores_per_socket = number(key, value)?,
            "RealMemory" => row.memory_mib = number(key, value)?,
            "MemSpecLimit" => row.specialised_memory_mib = number(key, value)?,
            "AllocMem" => row.allocated_memory_mib = number(key, value)?,
            "Owner" => row.owner = value,
            "MCS_label" => row.has_mcs_label = given(value).is_some(),
            "TmpDisk" => row.tmp_disk_mib = value.parse().unwrap_or(0),
            // Such as `4(0-15)`.
            "RestrictedCoresPerGPU" => {
                row.cores_per_gpu = number(key, value.split('(').next().unwrap_or(value))?
            }
            _ => settings::of_node(key, value, &mut row.unmodelled),
        }
    }
    // A line without `CPUTot` is part of some node's comment.
    let Some(cpus) = cpus else { return Ok(None) };
    let (state, allocated_tres) =
        state.zip(allocated_tres).ok_or_else(|| BadRecord::new("it lacks State or AllocTRES"))?;
    let (reason, reason_time) = reason(line);
    Ok(Some(NodeRow {
        state,
        allocated_tres,
        cpus,
        effective_cpus: effective_cpus.unwrap_or(cpus),
        sockets,
        cores: sockets.saturating_mul(cores_per_socket),
        reason,
        reason_time,
        ..row
    }))
}

/// The machine of the node in `line`.
pub fn host(line: &str) -> Option<Name> {
    let comment = line.split_once(" Comment=").map_or("", |(_, rest)| rest);
    node::host(value(line, "NodeHostName")?, comment)
}

/// Reads `Reason=power supply [root@1798217900]`.
pub fn reason(line: &str) -> (&str, Option<Timestamp>) {
    let Some(at) = memchr::memmem::find(line.as_bytes(), b" Reason=") else { return ("", None) };
    if FREE_TEXT.iter().any(|key| line[..at].contains(&format!(" {key}="))) {
        return ("", None);
    }
    let text = &line[at + " Reason=".len()..];
    let signature = |(start, _): (usize, &str)| {
        let (_, when) = text[start + 2..].split_once(']')?.0.split_once('@')?;
        when.starts_with(|c: char| c.is_ascii_digit()).then(|| (start, time(when).ok().flatten()))
    };
    let (end, when) = text.match_indices(" [").take(100).find_map(signature).unwrap_or((text.len(), None));
    (text[..end].trim(), when)
}

/// Reads `PartitionName=gpu AllowAccounts=ALL MaxTime=2-00:00:00 State=UP JobDefaults=DefCpuPerGPU=4 …`.
pub fn partitions(
    output: &mut dyn BufRead,
    counts: &mut RecordCounts,
    take: TakePartition,
) -> Result<(), SourceError> {
    each_record(output, ("partition", "PartitionName="), counts, |line| take(&partition(line)?))
}

fn partition(line: &str) -> Result<PartitionRow<'_>, BadRecord> {
    let mut row = PartitionRow { defaults: Defaults::new(|key| value(line, key)), ..PartitionRow::default() };
    let [mut accounts, mut qos] = [("", ""); 2];
    for (key, value) in pairs(line) {
        let count = || value.parse().ok();
        match key {
            "PartitionName" => row.name = value,
            "State" => row.state = value,
            "JobDefaults" | "DefMemPerCPU" | "DefMemPerNode" => {}
            "MaxMemPerCPU" => row.max_memory_per_cpu_mib = count().filter(|&size| size > 0),
            "MaxMemPerNode" => row.max_memory_per_node_mib = count().filter(|&size| size > 0),
            "AllowAccounts" => accounts.0 = value,
            "DenyAccounts" => accounts.1 = value,
            "AllowQos" => qos.0 = value,
            "DenyQos" => qos.1 = value,
            "AllowGroups" | "AllocNodes" | "RootOnly" => row.access.other |= !is_neutral(value),
            "ReqResv" => row.needs_reservation = value == "YES",
            "Hidden" => row.hidden = value == "YES",
            "MaxTime" => row.max_job_seconds = seconds(value),
            "DefaultTime" => row.default_job_seconds = seconds(value),
            "MinNodes" => row.min_job_nodes = count(),
            "MaxNodes" => row.max_job_nodes = count(),
            "MaxCPUsPerNode" => row.max_cpus_per_node = count(),
            "MaxCPUsPerSocket" => row.max_cpus_per_socket = count(),
            "OverSubscribe" => row.over_subscribe = value,
            "Exclusive" => row.exclusive = value,
            "ExclusiveUser" if value == "YES" => row.exclusive = "USER",
            "ExclusiveTopo" if value == "YES" => row.exclusive = "ONLY_TOPO",
            "SelectTypeParameters" => row.selects = value,
            "TotalNodes" => row.node_count = count(),
            "TRES" => row.tres = value,
            "TRESBillingWeights" => row.billing_weights = value,
            "QoS" => row.qos = value,
            "PriorityTier" => row.tier = count().unwrap_or(0),
            "PreemptMode" => row.preempt_mode = Some(value),
            _ => settings::of_partition(key, value, &mut row.unmodelled),
        }
    }
    (row.access.accounts, row.access.qos) = (access_list(accounts.0, accounts.1), access_list(qos.0, qos.1));
    if row.state.is_empty() { Err(BadRecord::new("it has no State")) } else { Ok(row) }
}

/// The keys of a node's or partition's line that are gaps.
pub fn unmodelled_keys(line: &str) -> Vec<Unmodelled> {
    let of_node = node(line).ok().flatten().map(|row| row.unmodelled);
    of_node.or_else(|| Some(partition(line).ok()?.unmodelled)).unwrap_or_default()
}

/// The name in a reservation's line, which may have spaces.
pub fn reservation_name(line: &str) -> Option<&str> {
    Some(line.strip_prefix("ReservationName=")?.split_once(" StartTime=")?.0)
}

/// Reads `ReservationName=r StartTime=1798217969 Nodes=a1 NodeName=a1 CoreIDs=0,8 TRES=cpu=2 State=ACTIVE …`.
pub fn reservations(
    output: &mut dyn BufRead,
    counts: &mut RecordCounts,
    take: TakeReservation,
) -> Result<(), SourceError> {
    each_record(output, ("reservation", "ReservationName="), counts, |line| {
        let (name, state) = (reservation_name(line).zip(value(line, "State")))
            .ok_or_else(|| BadRecord::new("it lacks StartTime or State"))?;
        let mut row = ReservationRow { name, active: state == "ACTIVE", ..ReservationRow::default() };
        let mut node = "";
        for (key, value) in pairs(line) {
            match key {
                "StartTime" => row.start = time(value)?,
                "EndTime" => row.end = time(value)?,
                "Nodes" => row.nodes = value,
                "Flags" => row.flags = value,
                "TRES" => row.tres = value,
                "NodeName" => node = value,
                "CoreIDs" => row.cores.push((node, value)),
                _ => {}
            }
        }
        take(&row)
    })
}

/// Finds `JOB_GRES=gpu:a100:2` in one job's details. A second one means that the job's name or comment forges it.
pub fn job_gres(details: &str) -> Option<&str> {
    let mut after = details.split("JOB_GRES=").skip(1);
    after.next().filter(|_| after.next().is_none())?.split_whitespace().next()
}
