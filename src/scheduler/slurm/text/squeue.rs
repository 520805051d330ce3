//! The queue, from `squeue -O`.

use std::io::BufRead;
use std::ops::Range;

use super::records;
use super::values::{number, seconds, time};
use crate::scheduler::slurm::job::JobRow;
use crate::scheduler::slurm::request::{RequestDetails, RequestRow};
use crate::scheduler::slurm::syntax::{given, mebibytes};
use crate::scheduler::slurm::transport::TakeJob;
use crate::scheduler::{BadRecord, RecordCounts};
use crate::source::SourceError;

/// Captures hold the fields in this order, so a new field goes at the end.
pub const FIELDS: [&str; 52] = [
    "ArrayJobID",
    "ArrayTaskID",
    "State",
    "Reason",
    "UserName",
    "Account",
    "QOS",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "NodeList",
    "Partition",
    "Reservation",
    "NumNodes",
    "MaxNodes",
    "NumTasks",
    "Sockets",
    "OverSubscribe",
    "Exclusive",
    "tres-alloc",
    "tres-per-job",
    "tres-per-node",
    "tres-per-socket",
    "tres-per-task",
    "Feature",
    "ReqNodes",
    "ExcNodes",
    "TimeLimit",
    "MinTime",
    "MinCPUs",
    "MinMemory",
    "cpus-per-tres",
    "mem-per-tres",
    "Licenses",
    "HetJobID",
    "PriorityLong",
    "SchedNodes",
    "JobID",
    "Dependency",
    "LastSchedEval",
    "CPUsPerTask",
    "Threads",
    "NTPerCore",
    "NTPerSocket",
    "Cores",
    "CoreSpec",
    "MinTmpDisk",
    "ReqSwitch",
    "Contiguous",
    "Network",
    "BurstBuffer",
    "Reboot",
];
const OF_REQUEST: [Range<usize>; 2] = [11..35, 40..52];

/// An older `squeue` complains of these fields, and prints empty columns.
const OPTIONAL: [&str; 2] = ["Exclusive", "ExcNodes"];

/// Slurm's `NO_VAL16` and larger ones mean that a count is not set.
const UNSET_16: u64 = 0xfffe;
const UNSET: u64 = 0xffff_fffe;

pub fn format(separator: &str) -> String {
    FIELDS.map(|field| format!("{field}:{separator}")).join(",")
}

/// `squeue` exits with 0 after `error: Invalid job format specification: tres-per-node`.
pub fn unknown_field(stderr: &str) -> Option<SourceError> {
    let mut unknown =
        stderr.lines().filter_map(|line| Some(line.split_once("format specification: ")?.1.trim()));
    let field = unknown.find(|field| !OPTIONAL.contains(field))?;
    Some(SourceError::unusable(
        format!("this squeue is too old to print the field {field:?}"),
        "use Slurm 22.05 or later for the job metrics; those of the nodes do not need it",
    ))
}

/// Reads `61|0-18:3%4|PENDING|Priority|alice|physics|…`, with the separator in place of `|`.
pub fn jobs(
    output: &mut dyn BufRead,
    separator: &str,
    counts: &mut RecordCounts,
    take: TakeJob,
) -> Result<(), SourceError> {
    let mut request_key = String::new();
    records::each(output, "squeue", separator, |fields: [&str; FIELDS.len()]| {
        // Join the key with NUL, which Slurm's strings cannot have. The separator would differ at each reading.
        request_key.clear();
        for field in OF_REQUEST.into_iter().flat_map(|range| &fields[range]) {
            request_key.push_str(field);
            request_key.push('\0');
        }
        let taken = row(fields, &request_key).and_then(|row| take(&row));
        counts.count("a job", || format!("job {}", fields[0].escape_debug()), taken);
    })
}

fn row<'a>(fields: [&'a str; FIELDS.len()], request_key: &'a str) -> Result<JobRow<'a>, BadRecord> {
    let [
        id,
        array_tasks,
        state,
        reason,
        user,
        account,
        qos,
        submit,
        eligible,
        start,
        node_list,
        request @ ..,
    ] = fields;
    let [partitions, reservation, nodes, max_nodes, tasks, sockets, over_subscribe, exclusive, request @ ..] =
        request;
    let [
        tres,
        per_job,
        per_node,
        per_socket,
        per_task,
        features,
        required_nodes,
        excluded_nodes,
        request @ ..,
    ] = request;
    let [time_limit, least_time, cpus, memory, cpus_per_gres, memory_per_gres, licenses, het_job, rest @ ..] =
        request;
    let [priority, planned_nodes, raw_id, dependency, last_tried, request @ ..] = rest;
    let [cpus_per_task, threads, tasks_per_core, tasks_per_socket, cores, core_spec, request @ ..] = request;
    let [tmp_disk, switches, contiguous, network, burst_buffer, reboot] = request;
    let count = |text: &str, unset: u64| text.parse().ok().filter(|count| (1..unset).contains(count));
    // A `squeue` that has the `Exclusive` field prints `OverSubscribe=NO` for every job.
    let sharing = match (exclusive.trim(), over_subscribe) {
        ("", "NO") => "NODE",
        ("", sharing) | (sharing, _) => sharing,
    };
    // Without a time limit, the other details are not known either.
    let details = (!time_limit.is_empty()).then(|| RequestDetails {
        cpus_per_node: cpus.parse().unwrap_or(0),
        cpus_per_gres,
        memory_per_gres,
        memory_mib: mebibytes(memory).unwrap_or(0),
        memory_is_per_cpu: None,
        seconds: seconds(time_limit),
        least_seconds: seconds(least_time).unwrap_or(0),
        exclusive_user: matches!(sharing, "USER" | "MCS"),
        licenses,
        cpus_per_task: count(cpus_per_task, UNSET_16),
        threads_per_core: count(threads, UNSET_16),
        tasks_per_core: count(tasks_per_core, UNSET_16),
        enforces_binding: None,
        tmp_disk_mib: mebibytes(tmp_disk).unwrap_or(0),
        oversubscribes: over_subscribe == "YES",
        is_heterogeneous: given(het_job).is_some(),
        excludes_topology: sharing == "TOPO",
        names_sockets: count(tasks_per_socket, UNSET_16).is_some() || count(cores, UNSET_16) > Some(1),
        specialises_cores: given(core_spec).is_some(),
        needs_close_nodes: count(switches, UNSET).or(count(contiguous, UNSET_16)).is_some(),
        network,
        burst_buffer,
        reboots: reboot == "1",
    });
    Ok(JobRow {
        id,
        raw_id,
        gres_detail: &[],
        array_tasks,
        state,
        reason,
        user,
        account,
        qos,
        submit: time(submit)?,
        eligible: time(eligible)?,
        start: time(start)?,
        last_tried: time(last_tried).ok().flatten(),
        node_list,
        request_key,
        priority: priority.parse().unwrap_or(0),
        planned_nodes,
        dependency,
        request: RequestRow {
            tres,
            per_job,
            per_node,
            per_socket,
            per_task,
            nodes: if nodes == "-1" { 0 } else { number("the number of nodes", nodes)? },
            max_nodes: count(max_nodes, UNSET),
            tasks: count(tasks, UNSET),
            sockets_per_node: count(sockets, UNSET_16),
            exclusive: sharing == "NODE",
            partitions,
            features,
            required_nodes,
            excluded_nodes,
            reservation,
            details,
        },
    })
}
