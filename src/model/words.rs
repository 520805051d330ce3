//! The closed sets of words that appear in labels, JSON and tables.

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl $name {
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }
    };
    ($(#[$doc:meta])* listed $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        words!($(#[$doc])* $name { $($variant = $word),+ });

        impl $name {
            pub const ALL: [Self; [$($word),+].len()] = [$(Self::$variant),+];
        }
    };
}

words! {
    /// What a device is doing. It is in the first state that fits.
    listed State {
        Allocated = "allocated",
        Unavailable = "unavailable",
        Reserved = "reserved",
        PoweredDown = "powered_down",
        Stranded = "stranded",
        Planned = "planned",
        Free = "free",
    }
}

impl State {
    /// The states of a device that is in service, and that neither a job nor a reservation holds.
    pub const IDLE: [Self; 3] = [Self::Stranded, Self::Planned, Self::Free];
}

words! {
    /// Why an idle device is `stranded`.
    Stranded { Cpus = "cpus", Memory = "memory", Exclusive = "exclusive", Other = "other", Unknown = "unknown" }
}

words! {
    /// What keeps a job off an idle device. The later it is listed, the nearer the job is to starting.
    listed Cause {
        Exclusive = "exclusive",
        Fragmented = "fragmented",
        Cpus = "cpus",
        Memory = "memory",
        Time = "time",
        Backfill = "backfill",
        Unknown = "unknown",
        Fits = "fits",
    }
}

words! {
    /// Why a job waits.
    listed Reason {
        Resources = "resources",
        Priority = "priority",
        Limit = "limit",
        Dependency = "dependency",
        Held = "held",
        BeginTime = "begin_time",
        Reservation = "reservation",
        Unavailable = "unavailable",
        Other = "other",
    }
}

impl Reason {
    /// Whether the job would start if there were room for it.
    pub fn is_runnable(self) -> bool {
        matches!(self, Self::Resources | Self::Priority)
    }
}

words! {
    /// How a run ended.
    listed Outcome {
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        Timeout = "timeout",
        OutOfMemory = "out_of_memory",
        NodeFailure = "node_failure",
        Preempted = "preempted",
        Requeued = "requeued",
        Other = "other",
    }
}

words! {
    /// What the samples of a run prove about its GPUs.
    listed Activity {
        Used = "used",
        MemoryOnly = "memory_only",
        NoUseSeen = "no_use_seen",
        NotMeasured = "not_measured",
    }
}

words! {
    /// A name that a run has, by which it is grouped, filtered or priced.
    Field {
        Account = "account",
        User = "user",
        Partition = "partition",
        Qos = "qos",
        Reservation = "reservation",
        Outcome = "outcome",
        Cluster = "cluster",
        Department = "department",
    }
}

words! {
    /// A way of handing out part of a device.
    listed ShareKind { Shard = "shard", Mps = "mps" }
}

words! {
    ReservationKind { Maintenance = "maintenance", Other = "other" }
}

words! {
    /// The parts of a cluster that are read, and can fail, on their own.
    listed Source {
        Nodes = "nodes",
        Jobs = "jobs",
        Reservations = "reservations",
        Accounting = "accounting",
    }
}

words! {
    /// What a scheduler can hide from its ordinary users, and what a figure can reveal.
    listed Subject {
        Accounts = "accounts",
        Users = "users",
        Jobs = "jobs",
        Reservations = "reservations",
        Nodes = "nodes",
        Partitions = "partitions",
    }
}

words! {
    GapKind {
        Setting = "setting",
        Reason = "reason",
        UntrackedType = "untracked_type",
        Limits = "limits",
        Api = "api",
        Purge = "purge",
        Withheld = "withheld",
        Records = "records",
    }
}

words! {
    /// How many devices one job wants.
    listed JobSize {
        One = "1",
        UpTo4 = "2-4",
        UpTo8 = "5-8",
        UpTo64 = "9-64",
        Larger = "65+",
    }
}

impl JobSize {
    pub fn of(devices: u64) -> Self {
        match devices {
            0..=1 => Self::One,
            2..=4 => Self::UpTo4,
            5..=8 => Self::UpTo8,
            9..=64 => Self::UpTo64,
            _ => Self::Larger,
        }
    }
}

words! {
    /// How a job has a device. Only a `running` one answers for what the device does.
    Hold { Running = "running", Suspended = "suspended", Shared = "shared" }
}

words! {
    /// What the site says that the scheduler's GPU indices are.
    Numbering { Unknown = "unknown", Pci = "pci", Minor = "minor" }
}
