//! Rewrites recorded answers with aliases for names. Only what the parsers read is kept.

use super::{config, records, scontrol};
use crate::scheduler::slurm::aliases::{
    access_names, account, alias, each_alias, features, hosts, licenses, note_gres, requested_gres,
    with_aliased_licenses, without_mcs_labels,
};
use crate::scheduler::slurm::reason;
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::{Aliases, Private, each_line};

const PLAIN_KEYS: [&str; 42] = [
    "AllocMem",
    "AllocTRES",
    "CPUAlloc",
    "CPUEfctv",
    "CPUTot",
    "CfgTRES",
    "CoreIDs",
    "CoresPerSocket",
    "DefaultTime",
    "DefMemPerCPU",
    "DefMemPerNode",
    "EndTime",
    "Exclusive",
    "ExclusiveTopo",
    "ExclusiveUser",
    "Flags",
    "GresUsed",
    "Hidden",
    "JobDefaults",
    "MaxCPUsPerNode",
    "MaxCPUsPerSocket",
    "MaxMemPerCPU",
    "MaxMemPerNode",
    "MaxNodes",
    "MaxTime",
    "MemSpecLimit",
    "MinNodes",
    "OverSubscribe",
    "PreemptMode",
    "PriorityTier",
    "RealMemory",
    "ReqResv",
    "RestrictedCoresPerGPU",
    "RootOnly",
    "SelectTypeParameters",
    "Sockets",
    "StartTime",
    "State",
    "TmpDisk",
    "TRES",
    "TotalNodes",
    "TRESBillingWeights",
];

/// Keys whose values are masked, as it only matters whether they are set.
const MASKED_KEYS: [&str; 3] = ["MCS_label", "AllowGroups", "AllocNodes"];

pub struct Anonymizer {
    pub aliases: Aliases,
    /// What ends each field of `squeue` and `sacct` in the capture.
    pub separator: String,
}

impl Anonymizer {
    pub fn records(&mut self, text: &str) -> String {
        each_line(text, |line| record(line, &mut self.aliases))
    }

    pub fn accounts(&mut self, text: &str) -> String {
        each_line(text, |row| {
            let accounts = row.split('|').map(|name| account(name, &mut self.aliases));
            Some(accounts.collect::<Vec<_>>().join("|"))
        })
    }

    pub fn piped(&mut self, text: &str, names: &[&str]) -> String {
        each_line(text, |line| {
            let fields = names.iter().zip(line.split('|')).map(|(&name, value)| match name {
                "Account" | "ParentName" => account(value, &mut self.aliases),
                "User" => alias(Private::User, value, &mut self.aliases),
                "Partition" => alias(Private::Partition, value, &mut self.aliases),
                // Only a QOS has these two fields.
                "Name" | "Preempt" => each_alias(Private::Qos, value, &mut self.aliases),
                _ if name.contains("Node") && !name.contains("TRES") => hosts(value, &mut self.aliases),
                _ => with_aliased_licenses(value, &mut self.aliases),
            });
            (line.split('|').count() == names.len()).then(|| fields.collect::<Vec<_>>().join("|"))
        })
    }

    pub fn columns<const FIELDS: usize>(&mut self, text: &str, names: [&str; FIELDS]) -> String {
        let (Self { aliases, separator }, mut rewritten) = (self, String::new());
        let read = records::each::<FIELDS>(&mut text.as_bytes(), "Slurm", separator, |fields| {
            for (name, value) in names.into_iter().zip(fields) {
                rewritten += &match name {
                    "User" | "UserName" => alias(Private::User, value, aliases),
                    "Account" => account(value, aliases),
                    "Reservation" => each_alias(Private::Reservation, value, aliases),
                    "Partition" => each_alias(Private::Partition, value, aliases),
                    "QOS" => each_alias(Private::Qos, value, aliases),
                    "Feature" => features(value, aliases),
                    _ if name.starts_with("tres-per-") || name.ends_with("-per-tres") => {
                        requested_gres(value, aliases)
                    }
                    "NodeList" | "ReqNodes" | "ExcNodes" | "SchedNodes" => hosts(value, aliases),
                    "Licenses" => licenses(value, aliases),
                    "Network" | "BurstBuffer" if given(value).is_some() => "some".to_owned(),
                    "Reason" => reason::gist(value).to_owned(),
                    // `CANCELLED by 1000` has a uid.
                    "State" => value.split(' ').next().unwrap_or_default().to_owned(),
                    _ => with_aliased_licenses(value, aliases),
                };
                rewritten += separator;
            }
            rewritten.push('\n');
        });
        if read.is_ok() { rewritten } else { rewritten + "unreadable" }
    }
}

pub fn config(names: &mut Anonymizer, text: &str) -> String {
    each_line(text, |line| setting(line, &mut names.aliases))
}

pub fn identity(_: &mut Anonymizer, text: &str) -> String {
    each_line(text, |line| {
        Some(format!("uid={}(exporter) gid=", config::own_user(line)?.0.parse::<u64>().ok()?))
    })
}

pub fn admin_level(_: &mut Anonymizer, text: &str) -> String {
    each_line(text, |level| config::is_operator(level).then(|| level.to_owned()))
}

fn record(line: &str, aliases: &mut Aliases) -> Option<String> {
    let is_node = line.starts_with("NodeName=") && line.contains(" CPUTot=");
    let reservation = scontrol::reservation_name(line);
    if !is_node && reservation.is_none() && !line.starts_with("PartitionName=") {
        return None;
    }
    let gaps = if reservation.is_some() { Vec::new() } else { scontrol::unmodelled_keys(line) };
    let words = scontrol::pairs(line).filter_map(|(key, value)| {
        let value = match key {
            "NodeName" => alias(Private::Node, value, aliases),
            "NodeHostName" => alias(Private::Node, &scontrol::host(line)?, aliases),
            "Nodes" if reservation.is_some() => hosts(value, aliases),
            "PartitionName" | "Partitions" => each_alias(Private::Partition, value, aliases),
            "QoS" => alias(Private::Qos, value, aliases),
            "AllowAccounts" | "DenyAccounts" => access_names(Private::Account, value, aliases),
            "AllowQos" | "DenyQos" => access_names(Private::Qos, value, aliases),
            "Owner" => alias(Private::User, value.split('(').next()?, aliases),
            "AvailableFeatures" => features(value, aliases),
            "Gres" => {
                note_gres(value, aliases);
                value.to_owned()
            }
            "ReservationName" => alias(Private::Reservation, reservation?, aliases),
            _ if MASKED_KEYS.contains(&key) && given(value).is_some_and(|value| value != "ALL") => {
                "some".to_owned()
            }
            _ if MASKED_KEYS.contains(&key) || PLAIN_KEYS.contains(&key) => {
                with_aliased_licenses(value, aliases)
            }
            _ if gaps.iter().any(|gap| gap.setting == key) => "some".to_owned(),
            _ => return None,
        };
        Some(format!("{key}={value}"))
    });
    let since = scontrol::reason(line).1.map(|time| format!("Reason= [user@{}]", time.as_second()));
    Some(words.chain(since).collect::<Vec<_>>().join(" "))
}

fn setting(line: &str, aliases: &mut Aliases) -> Option<String> {
    if line == config::DATABASE_SECTION {
        return Some(line.to_owned());
    }
    let (key, value) = config::setting(line).filter(|(key, _)| config::KEYS.contains(key))?;
    Some(match key {
        "ClusterName" => format!("{key} = cluster"),
        "SlurmUser" => format!("{key} = slurm{}", &value[value.find('(')?..]),
        "MCSParameters" => format!("{key} = {}", without_mcs_labels(value)),
        "Licenses" => format!("{key} = {}", licenses(value, aliases)),
        _ => format!("{key} = {}", with_aliased_licenses(value, aliases)),
    })
}
