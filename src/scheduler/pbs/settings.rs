//! The settings of nodes and queues that the exporter understands. Any other may keep jobs from starting.

use compact_str::format_compact;

use super::record::Record;
use super::values;
use crate::model::{Touches, Unmodelled};

/// An unknown key becomes a label value, so only so many are kept, and only so much of each.
const MAX_UNKNOWN_KEYS: usize = 8;
const MAX_KEY_CHARS: usize = 48;

const NODE_MODELLED: &str = "state comment jobs resv resources_available resources_assigned queue sharing partition \
    max_running no_multinode_jobs last_state_change_time";

/// A limit for each user or group leaves the GPUs to the others.
const NODE_HARMLESS: &str = "Mom Port pbs_version ntype pcpus Priority max_user_run max_group_run pnames resv_enable \
    provision_enable current_aoe current_eoe in_multivnode_host maintenance_jobs license license_info topology_info \
    vnode_pool power_provisioning poweroff_eligible last_used_time server_instance_id";

const QUEUE_MODELLED: &str = "queue_type Priority state_count enabled started hasnodes partition default_chunk \
    resources_default resources_max resources_min resources_available max_run max_run_res max_running max_user_run \
    max_user_res node_group_key acl_user_enable acl_group_enable acl_host_enable";

/// These limit only some users or what may be submitted, or they decide the order of jobs.
const QUEUE_HARMLESS: &str = "total_jobs comment resources_assigned acl_users acl_groups acl_hosts from_route_only \
    max_queuable max_queued max_queued_res queued_jobs_threshold queued_jobs_threshold_res max_array_size max_group_run \
    max_group_res max_run_soft max_run_res_soft max_user_run_soft max_group_run_soft max_user_res_soft \
    max_group_res_soft checkpoint_min kill_delay backfill_depth require_cred require_cred_enable";

/// By default, queues with these prefixes run only in dedicated time, in primetime, or outside it.
pub const TIMED_PREFIXES: [&str; 3] = ["ded", "p_", "np_"];

pub fn of_node(node: &Record) -> Vec<Unmodelled> {
    let mut found = unknown(node, [NODE_MODELLED, NODE_HARMLESS]);
    found.extend(
        node.is("no_multinode_jobs", "true")
            .then(|| Unmodelled::new("no_multinode_jobs", Touches::SeveralNodes)),
    );
    found
}

pub fn of_queue(queue: &Record, server: &Record, has_default_scheduler: bool) -> Vec<Unmodelled> {
    let mut found = unknown(queue, [QUEUE_MODELLED, QUEUE_HARMLESS]);
    let stopping = [
        ("scheduling=False", has_default_scheduler && server.is("scheduling", "false")),
        ("enabled=False", queue.is("enabled", "false")),
    ];
    found.extend(
        stopping
            .iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(name, _)| Unmodelled::new(*name, Touches::AllJobs)),
    );
    let prefix = TIMED_PREFIXES.iter().find(|prefix| queue.name.starts_with(**prefix));
    found.extend(
        prefix.map(|prefix| Unmodelled::new(format_compact!("queue_prefix={prefix}"), Touches::AllJobs)),
    );
    found.extend(
        server
            .is("node_group_enable", "true")
            .then(|| Unmodelled::new("node_group_enable", Touches::SeveralNodes)),
    );
    found
}

fn unknown(record: &Record, known: [&str; 2]) -> Vec<Unmodelled> {
    let mut keys = Vec::new();
    for (key, value) in record.iter() {
        let key = key.split('.').next().unwrap_or(key);
        let is_neutral = ["", "0"].contains(&value) || values::flag(value) == Some(false);
        let is_known = || known.iter().flat_map(|list| list.split(' ')).any(|word| word == key);
        if !is_neutral && !is_known() && !keys.contains(&key) {
            keys.push(key);
        }
    }
    let short = |key: &str| String::from_iter(key.chars().take(MAX_KEY_CHARS));
    keys.into_iter().take(MAX_UNKNOWN_KEYS).map(|key| Unmodelled::new(short(key), Touches::AllJobs)).collect()
}
