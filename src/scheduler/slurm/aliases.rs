//! Aliases for names as Slurm writes them.

use super::syntax::{given, hostlist};
use crate::scheduler::{Aliases, Private};

pub fn alias(kind: Private, name: &str, aliases: &mut Aliases) -> String {
    given(name).map_or(name.to_owned(), |name| aliases.of(kind, name).into())
}

pub fn hosts(list: &str, aliases: &mut Aliases) -> String {
    let Ok(hosts) = hostlist::expand(list) else { return "unreadable[".to_owned() };
    hosts.iter().map(|host| aliases.of(Private::Node, host)).collect::<Vec<_>>().join(",")
}

/// Every cluster has the account `root`, and a list of associations without it is not whole.
pub fn account(name: &str, aliases: &mut Aliases) -> String {
    if name == "root" { name.to_owned() } else { alias(Private::Account, name, aliases) }
}

pub fn reservations(names: &str, aliases: &mut Aliases) -> String {
    names.split(',').map(|name| alias(Private::Reservation, name, aliases)).collect::<Vec<_>>().join(",")
}
