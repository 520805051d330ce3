//! Rewrites recorded answers with aliases for names. Only what the parsers read is kept.

use super::{config, events, records, sacct, scontrol, squeue};
use crate::scheduler::slurm::reason;
use crate::scheduler::slurm::syntax::{given, hostlist};
use crate::scheduler::{Aliases, Private};
use crate::source::{Host, SourceError};

const PLAIN_KEYS: [&str; 26] = [
    "AllocMem",
    "AllocTRES",
    "AvailableFeatures",
    "CPUAlloc",
    "CPUEfctv",
    "CPUTot",
    "CfgTRES",
    "CoreIDs",
    "CoresPerSocket",
    "DefMemPerCPU",
    "EndTime",
    "Flags",
    "Gres",
    "GresUsed",
    "JobDefaults",
    "MaxTime",
    "MemSpecLimit",
    "PartitionName",
    "Partitions",
    "RealMemory",
    "ReqResv",
    "RootOnly",
    "Sockets",
    "StartTime",
    "State",
    "TRES",
];

/// Only whether these are set matters.
const MASKED_KEYS: [&str; 7] =
    ["Owner", "MCS_label", "AllowGroups", "AllowAccounts", "AllowQos", "DenyAccounts", "DenyQos"];

pub fn anonymize(
    query: &str,
    answer: &[u8],
    host: &Host,
    aliases: &mut Aliases,
) -> Result<Vec<u8>, SourceError> {
    let text = String::from_utf8_lossy(answer);
    let by_line = |rewrite: &mut dyn FnMut(&str) -> Option<String>| {
        text.lines().filter_map(rewrite).map(|line| line + "\n").collect::<String>()
    };
    let rewritten = match query {
        "nodes" | "partitions" | "reservations" => by_line(&mut |line| record(line, aliases)),
        "config" | "database-config" => by_line(&mut setting),
        "accounts" => by_line(&mut |account| Some(aliases.of(Private::Account, account).into())),
        "jobs" => columns(answer, squeue::FIELDS, host, aliases)?,
        "runs" => columns(answer, sacct::FIELDS, host, aliases)?,
        "events" => by_line(&mut |line| piped(line, &events::EVENT_FIELDS, aliases)),
        "past-reservations" => by_line(&mut |line| piped(line, &events::RESERVATION_FIELDS, aliases)),
        "admin-level" => text.into_owned(),
        "identity" => by_line(&mut |line| Some(format!("uid={}(exporter) gid=", config::own_user(line)?.0))),
        _ => {
            let cause = format!("the names in the answer to `{query}` cannot be replaced");
            return Err(SourceError::unusable(cause, "record the capture with this version"));
        }
    };
    Ok(rewritten.into_bytes())
}

fn alias(kind: Private, name: &str, aliases: &mut Aliases) -> String {
    given(name).map_or(name.to_owned(), |name| aliases.of(kind, name).into())
}

fn hosts(list: &str, aliases: &mut Aliases) -> String {
    match given(list).map(hostlist::expand) {
        None => list.to_owned(),
        Some(Ok(hosts)) => {
            hosts.iter().map(|host| aliases.of(Private::Node, host)).collect::<Vec<_>>().join(",")
        }
        Some(Err(_)) => "unreadable[".to_owned(),
    }
}

fn record(line: &str, aliases: &mut Aliases) -> Option<String> {
    if line.starts_with("No ") && line.ends_with(" in the system") {
        return Some(line.to_owned());
    }
    let is_node = line.starts_with("NodeName=") && line.contains(" CPUTot=");
    let reservation = scontrol::reservation_name(line);
    if !is_node && reservation.is_none() && !line.starts_with("PartitionName=") {
        return None;
    }
    let words = scontrol::pairs(line).filter_map(|(key, value)| {
        let value = match key {
            "NodeName" => alias(Private::Node, value, aliases),
            "Nodes" if reservation.is_some() => hosts(value, aliases),
            "ReservationName" => alias(Private::Reservation, reservation?, aliases),
            _ if MASKED_KEYS.contains(&key) && given(value).is_some_and(|value| value != "ALL") => {
                "some".to_owned()
            }
            _ if MASKED_KEYS.contains(&key) || PLAIN_KEYS.contains(&key) => value.to_owned(),
            _ => return None,
        };
        Some(format!("{key}={value}"))
    });
    Some(words.collect::<Vec<_>>().join(" "))
}

fn piped(line: &str, names: &[&str], aliases: &mut Aliases) -> Option<String> {
    let fields = names.iter().zip(line.split('|'));
    let fields = fields
        .map(|(name, value)| if name.contains("Node") { hosts(value, aliases) } else { value.to_owned() });
    (line.split('|').count() == names.len()).then(|| fields.collect::<Vec<_>>().join("|"))
}

fn setting(line: &str) -> Option<String> {
    if line == config::DATABASE_SECTION {
        return Some(line.to_owned());
    }
    let (key, value) = config::setting(line).filter(|(key, _)| config::KEYS.contains(key))?;
    Some(match key {
        "ClusterName" => format!("{key} = cluster"),
        "SlurmUser" => format!("{key} = slurm{}", &value[value.find('(')?..]),
        _ => format!("{key} = {value}"),
    })
}

fn columns<const FIELDS: usize>(
    mut answer: &[u8],
    names: [&str; FIELDS],
    host: &Host,
    aliases: &mut Aliases,
) -> Result<String, SourceError> {
    let separator = host.separator();
    let mut rewritten = String::new();
    records::each::<FIELDS>(&mut answer, "Slurm", &separator, |fields, _| {
        for (name, value) in names.into_iter().zip(fields) {
            rewritten += &match name {
                "User" | "UserName" => alias(Private::User, value, aliases),
                "Account" => alias(Private::Account, value, aliases),
                "Reservation" => alias(Private::Reservation, value, aliases),
                "NodeList" | "ReqNodes" | "ExcNodes" => hosts(value, aliases),
                "Reason" => reason::gist(value).to_owned(),
                // `CANCELLED by 1000` has a uid.
                "State" => value.split(' ').next().unwrap_or_default().to_owned(),
                _ => value.to_owned(),
            };
            rewritten += &separator;
        }
        rewritten.push('\n');
    })?;
    Ok(rewritten)
}
