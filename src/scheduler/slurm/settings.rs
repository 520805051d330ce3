//! What the exporter understands of Slurm's settings. A setting that is in no list here is a gap.
//!
//! The lists cover what `scontrol` prints from 22.05 to 26.05.

use super::config::SlurmConfig;
use super::syntax::list;
use crate::model::{Name, Touches, Unmodelled};

/// An unknown key becomes a label value, so only so many are kept, and only so much of each.
const MOST_UNKNOWN: usize = 8;
const LONGEST_NAME: usize = 48;

/// Whether a value leaves its setting without effect.
pub fn is_neutral(value: &str) -> bool {
    let words = ["", "(null)", "N/A", "NONE", "NO", "0", "ALL", "UNLIMITED", "OFF", "GLOBAL", "00:00:00"];
    words.iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// Adds a key of a node that the parser does not read to `found`, unless it is harmless.
pub fn of_node(key: &str, value: &str, found: &mut Vec<Unmodelled>) {
    match key {
        // Where and what the node is, and what it measures.
        "Arch" | "OS" | "Version" | "NodeAddr" | "BcastAddr" | "Port" | "InstanceId"
        | "InstanceType" | "CPULoad" | "FreeMem" | "CurrentWatts" | "AveWatts" | "CapWatts" | "ExtSensorsJoules"
        | "ExtSensorsWatts" | "ExtSensorsTemp" | "BootTime" | "SlurmdStartTime" | "LastBusyTime"
        | "TLSCertTokenSet" | "TLSCertLastRenewal"
        // Other keys show their effect.
        | "Boards" | "ThreadsPerCore" | "CoreSpecCount" | "CPUSpecList" | "ReservationName" | "NextState"
        | "ResumeAfterTime" | "SuspendTime" | "Parameters"
        // These choose among nodes, or act once a job has started. A node reboots for a feature that is not active.
        | "Weight" | "CpuBind" | "ActiveFeatures" => {}
        "Topology" => add(key, value, Touches::SeveralNodes, found),
        _ => add(key, value, Touches::AllJobs, found),
    }
}

/// Adds a key of a partition that the parser does not read to `found`, unless it is harmless.
pub fn of_partition(key: &str, value: &str, found: &mut Vec<Unmodelled>) {
    match key {
        // The nodes and the jobs show their effect.
        "Nodes" | "NodeSets" | "TotalCPUs" | "Default" | "Alternate"
        // These order jobs and nodes, or act once a job has started.
        | "PriorityJobFactor" | "LLN" | "CpuBind" | "OverTimeLimit"
        | "ResumeTimeout" | "SuspendTimeout" | "SuspendTime" | "PowerDownOnIdle"
        // Root's jobs are refused when they are submitted.
        | "DisableRootJobs" => {}
        "Topology" => add(key, value, Touches::SeveralNodes, found),
        "GraceTime" => add(key, value, Touches::Preemption, found),
        _ => add(key, value, Touches::AllJobs, found),
    }
}

/// Adds the words of a `SelectTypeParameters` that are neither modelled nor harmless to `found`.
pub fn of_select_parameters(words: &str, found: &mut Vec<Unmodelled>) {
    for word in list(words).map(str::to_ascii_uppercase) {
        match word.trim_start_matches("CR_").trim_end_matches("_MEMORY") {
            // Modelled. A job shows `ONE_TASK_PER_CORE` as its own option.
            "CPU" | "CORE" | "SOCKET" | "MEMORY" | "ONE_TASK_PER_CORE" | "ENFORCE_BINDING_GRES"
            // These choose among the nodes and cores that would do.
            | "LLN" | "PACK_NODES" | "CORE_DEFAULT_DIST_BLOCK" | "NO_DIST_TOPO_BLOCK" | "LL_SHARED_GRES"
            | "OTHER_CONS_RES" | "OTHER_CONS_TRES"
            // These are about shards and MPS, whose jobs are never known to fit.
            | "MULTIPLE_SHARING_GRES_PJ" | "ONE_TASK_PER_SHARING_GRES" => {}
            _ if is_neutral(&word) => {}
            _ => found.push(Unmodelled::new(with_value("SelectTypeParameters", &word), Touches::AllJobs)),
        }
    }
}

/// The settings of slurm.conf that are not modelled. They hold for every partition.
pub fn of_cluster(config: &SlurmConfig) -> Vec<Unmodelled> {
    let (mut found, text) = (Vec::new(), |key| config.setting(key).unwrap_or_default());
    of_select_parameters(text("SelectTypeParameters"), &mut found);
    let mut check_plugin = |key, understood: &[&str], touches| {
        let plugin = text(key).rsplit('/').next().unwrap_or_default();
        if !is_neutral(plugin) && !understood.contains(&plugin) {
            found.push(Unmodelled::new(with_value(key, text(key)), touches));
        }
    };
    check_plugin("SelectType", &["cons_tres", "cons_res", "linear", "cray_aries"], Touches::AllJobs);
    check_plugin("TopologyPlugin", &["default", "flat"], Touches::SeveralNodes);
    add("PreemptExemptTime", text("PreemptExemptTime"), Touches::Preemption, &mut found);
    if text("PreemptParameters").contains("min_exempt_priority") {
        found.push(Unmodelled::new("PreemptParameters=min_exempt_priority", Touches::Preemption));
    }
    // A job with an MCS label then keeps off the nodes of jobs that have none.
    if text("MCSParameters").split([',', ':']).any(|word| word.eq_ignore_ascii_case("select")) {
        found.push(Unmodelled::new("MCSParameters=select", Touches::SharedNodes));
    }
    found
}

/// The value is left out, as it may be a name that an administrator chose.
fn add(key: &str, value: &str, touches: Touches, found: &mut Vec<Unmodelled>) {
    let is_a_key = key.starts_with(|c: char| c.is_ascii_uppercase())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_neutral(value) && is_a_key && found.len() < MOST_UNKNOWN {
        found.push(Unmodelled::new(Name::from_iter(key.chars().take(LONGEST_NAME)), touches));
    }
}

fn with_value(key: &str, value: &str) -> Name {
    format!("{key}={}", String::from_iter(value.chars().take(LONGEST_NAME))).into()
}

/// Whether these settings have a topology that may be one of blocks. `--exclusive=topo` has no effect under any other.
pub fn may_have_blocks(settings: &[Unmodelled]) -> bool {
    settings.iter().any(|found| found.touches == Touches::SeveralNodes && !found.setting.ends_with("/tree"))
}
