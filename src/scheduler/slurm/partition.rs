//! A Slurm partition.

use super::config::SlurmConfig;
use super::settings;
use super::syntax::{given, list};
use crate::model::{Access, Name, Node, Partition, PreemptedBy, Sharing, Touches, Unmodelled};

#[derive(Debug, Default)]
pub struct PartitionRow<'a> {
    pub name: &'a str,
    /// `UP`, `DOWN`, `DRAIN` or `INACTIVE`.
    pub state: &'a str,
    pub defaults: Defaults,
    pub max_memory_per_cpu_mib: Option<u64>,
    pub max_memory_per_node_mib: Option<u64>,
    pub access: Access,
    pub needs_reservation: bool,
    pub hidden: bool,
    pub max_job_seconds: Option<u64>,
    pub default_job_seconds: Option<u64>,
    pub min_job_nodes: Option<u64>,
    pub max_job_nodes: Option<u64>,
    pub max_cpus_per_node: Option<u64>,
    pub max_cpus_per_socket: Option<u64>,
    /// The partition's own `SelectTypeParameters`.
    pub selects: &'a str,
    pub tres: &'a str,
    pub billing_weights: &'a str,
    pub unmodelled: Vec<Unmodelled>,
    /// Such as `NO`, `EXCLUSIVE` or `FORCE:2`.
    pub over_subscribe: &'a str,
    /// `NODE`, `USER` or `TOPO`, which includes `NODE`. `ONLY_TOPO` stands for the older `ExclusiveTopo`, which does not.
    pub exclusive: &'a str,
    pub node_count: Option<u64>,
    pub qos: &'a str,
    pub tier: u64,
    /// `None` if the mode is not shown, and empty if the cluster's applies.
    pub preempt_mode: Option<&'a str>,
}

/// What a job gets unless it says otherwise.
#[derive(Debug, Clone, Copy, Default)]
pub struct Defaults {
    pub cpus_per_gpu: Option<u64>,
    pub memory_per_gpu_mib: Option<u64>,
    pub memory_per_cpu_mib: Option<u64>,
    pub memory_per_node_mib: Option<u64>,
    /// The memory defaults were shown, so `None` in them means not set rather than unknown.
    pub is_whole: bool,
}

impl Defaults {
    /// `get` gives a setting as `scontrol` prints it, such as `DefCpuPerGPU=4,DefMemPerGPU=8000` for `JobDefaults`.
    pub fn new<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Self {
        let of_jobs =
            |key: &str| list(get("JobDefaults")?).find_map(|item| item.strip_prefix(key)?.parse().ok());
        let memory = |key| get(key)?.parse().ok().filter(|&size| size > 0);
        Self {
            cpus_per_gpu: of_jobs("DefCpuPerGPU="),
            memory_per_gpu_mib: of_jobs("DefMemPerGPU="),
            memory_per_cpu_mib: memory("DefMemPerCPU"),
            memory_per_node_mib: memory("DefMemPerNode"),
            is_whole: get("DefMemPerCPU").or(get("DefMemPerNode")).is_some(),
        }
    }
}

/// The cluster's `PreemptType` and `PreemptMode`.
#[derive(Debug, Clone)]
pub struct Preemption {
    pub by: PreemptedBy,
    mode: Name,
}

impl Preemption {
    pub fn new(plugin: &str, mode: &str) -> Option<Self> {
        let by = match given(plugin).map(|name| name.trim_start_matches("preempt/")) {
            None | Some("none") => PreemptedBy::Nobody,
            Some("partition_prio") => PreemptedBy::HigherTier,
            Some("qos") => PreemptedBy::Qos,
            Some(_) => return None,
        };
        Some(Self { by, mode: mode.into() })
    }

    /// Whether preemption frees a job's GPUs; suspension does not.
    /// `mode` is that of a partition or QOS, or empty for the cluster's.
    pub fn frees_gpus(&self, mode: &str) -> bool {
        let is_any = |mode: &str, words: &[&str]| {
            list(mode).any(|word| words.iter().any(|known| known.eq_ignore_ascii_case(word)))
        };
        let is_own = is_any(mode, &["OFF", "CANCEL", "REQUEUE", "SUSPEND"]);
        is_any(if is_own { mode } else { &self.mode }, &["CANCEL", "REQUEUE"])
    }
}

impl PartitionRow<'_> {
    pub fn to_partition(&self, config: &SlurmConfig) -> Partition {
        let (own, cluster) = (&self.defaults, &config.defaults);
        let of_cluster = |key| config.setting(key)?.parse().ok().filter(|&size| size > 0);
        let (max_memory_per_cpu_mib, max_memory_per_node_mib) =
            match (self.max_memory_per_cpu_mib, self.max_memory_per_node_mib) {
                (None, None) => (of_cluster("MaxMemPerCPU"), of_cluster("MaxMemPerNode")),
                own => own,
            };
        let memory = if own.memory_per_cpu_mib.or(own.memory_per_node_mib).is_some() { own } else { cluster };
        let partition = Partition {
            defaults_are_per_job: false,
            name: self.name.into(),
            down: self.state != "UP",
            cpus_per_gpu: own.cpus_per_gpu.or(cluster.cpus_per_gpu),
            memory_per_gpu_mib: own.memory_per_gpu_mib.or(cluster.memory_per_gpu_mib),
            memory_per_cpu_mib: memory.memory_per_cpu_mib,
            memory_per_job_mib: memory.memory_per_node_mib,
            whole_memory_by_default: false,
            max_memory_per_cpu_mib,
            max_memory_per_node_mib,
            access: Access { other: self.access.other || self.needs_reservation, ..self.access.clone() },
            hidden: self.hidden,
            max_job_seconds: self.max_job_seconds,
            default_job_seconds: self.default_job_seconds,
            min_job_nodes: self.min_job_nodes.unwrap_or(0),
            max_job_nodes: self.max_job_nodes,
            max_cpus_per_node: self.max_cpus_per_node,
            whole_sockets: self.has_whole_sockets(config),
            sharing: self.sharing(),
            unmodelled: self.unmodelled(config),
            tres: self.tres.into(),
            billing_weights: self.billing_weights.into(),
            node_count: self.node_count,
            qos: given(self.qos).map(Into::into),
            tier: self.tier,
            preempted_by: config.preemption.as_ref().and_then(|preemption| match preemption.by {
                PreemptedBy::HigherTier if !preemption.frees_gpus(self.preempt_mode?) => {
                    Some(PreemptedBy::Nobody)
                }
                by => Some(by),
            }),
        };
        let has_none = own.is_whole && cluster.is_whole && partition.default_memory().is_none();
        Partition { whole_memory_by_default: config.allocates_memory && has_none, ..partition }
    }

    /// On 22.05, a job of a partition with `OverSubscribe=YES` can keep the other partitions off its node.
    pub fn add_gap_to_nodes(&self, nodes: &mut [Node], config: &SlurmConfig) {
        if !self.over_subscribe.starts_with("YES") || !config.is_before_23_02() {
            return;
        }
        let is_shared = |names: &[Name]| names.len() > 1 && names.iter().any(|name| name == self.name);
        for node in nodes.iter_mut().filter(|node| node.partitions.as_deref().is_some_and(is_shared)) {
            node.unmodelled.push(Unmodelled::new("OverSubscribe=YES", Touches::SharedNodes));
        }
    }

    fn unmodelled(&self, config: &SlurmConfig) -> Vec<Unmodelled> {
        let mut found = [self.unmodelled.clone(), settings::of_cluster(config)].concat();
        settings::of_select_parameters(self.selects, &mut found);
        let has_own_sockets = self.has_whole_sockets(config) && !config.selects("CR_SOCKET");
        let has_blocks = settings::may_have_blocks(&found);
        let partly_modelled = [
            (
                "Exclusive=TOPO",
                (matches!(self.exclusive, "TOPO" | "ONLY_TOPO") && has_blocks).then_some(Touches::AllJobs),
            ),
            ("ReqResv", self.needs_reservation.then_some(Touches::AllJobs)),
            // Slurm gives a job that names no number of nodes that many.
            ("MinNodes", (self.min_job_nodes > Some(1)).then_some(Touches::OneNode)),
            ("MaxCPUsPerSocket", self.max_cpus_per_socket.map(Touches::CpusPerSocket)),
            // The jobs of other partitions may hold a core of every socket.
            ("CR_SOCKET in a partition", has_own_sockets.then_some(Touches::SharedNodes)),
            (
                "SelectTypeParameters=CR_SOCKET",
                self.has_whole_sockets(config).then_some(Touches::SpreadOverSockets),
            ),
            (
                "SelectTypeParameters=ENFORCE_BINDING_GRES",
                config.selects("ENFORCE_BINDING_GRES").then_some(Touches::Binding { enforced: true }),
            ),
        ];
        found.extend(
            partly_modelled.into_iter().filter_map(|(name, touches)| Some(Unmodelled::new(name, touches?))),
        );
        found
    }

    /// A partition's own `SelectTypeParameters` count only where the cluster allocates cores or sockets.
    fn has_whole_sockets(&self, config: &SlurmConfig) -> bool {
        let selects = |word| self.selects.to_ascii_uppercase().contains(word);
        selects("SOCKET") && !config.selects("CR_CPU") || config.selects("CR_SOCKET") && !selects("CORE")
    }

    fn sharing(&self) -> Sharing {
        let forced = self.over_subscribe.strip_prefix("FORCE:").and_then(|times| times.parse().ok());
        match (self.over_subscribe, self.exclusive, forced) {
            ("EXCLUSIVE", ..) | (_, "NODE" | "TOPO", _) => Sharing::Exclusive,
            (_, "USER", _) => Sharing::ExclusiveUser,
            (.., Some(times @ 2..)) => Sharing::Oversubscribed(times),
            _ => Sharing::Shared,
        }
    }
}
