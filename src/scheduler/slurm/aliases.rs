//! Aliases for names as Slurm writes them.

use super::syntax::{count, given, hostlist, tres};
use crate::model::Name;
use crate::scheduler::{Aliases, Private};

const GRES_SEPARATORS: &[char] = &[',', ':', '=', '/'];
const SLURMS_GRES_WORDS: [&str; 7] = ["gres", "gpu", "shard", "mps", "cpu", "no_consume", "(null)"];

/// Limits match users, partitions and QOS in any letter case, so each spelling gets the same alias.
pub fn alias(kind: Private, name: &str, aliases: &mut Aliases) -> String {
    let ignores_case = matches!(kind, Private::User | Private::Partition | Private::Qos);
    let key = if ignores_case { name.to_ascii_lowercase() } else { name.to_owned() };
    given(name).map_or(name.to_owned(), |_| aliases.of(kind, &key).into())
}

/// Replaces each name in a comma-separated list.
pub fn each_alias(kind: Private, names: &str, aliases: &mut Aliases) -> String {
    each_word(names, &[','], |name| alias(kind, name, aliases))
}

pub fn hosts(list: &str, aliases: &mut Aliases) -> String {
    let Ok(hosts) = hostlist::expand(list) else { return "unreadable[".to_owned() };
    hosts.iter().map(|host| aliases.of(Private::Node, host)).collect::<Vec<_>>().join(",")
}

/// An account's alias. `root` stays, as every cluster has it and a list of associations without it is incomplete.
/// Letter case is ignored, as a job can have its account in any.
pub fn account(name: &str, aliases: &mut Aliases) -> String {
    match given(name).map(str::to_ascii_lowercase).filter(|name| name != "root") {
        Some(name) => aliases.of(Private::Account, &name).into(),
        None => name.to_owned(),
    }
}

/// Replaces the accounts or QOS in a partition's list of allowed or denied ones.
pub fn access_names(kind: Private, names: &str, aliases: &mut Aliases) -> String {
    each_word(names, &[','], |name| match kind {
        _ if name.eq_ignore_ascii_case("ALL") => name.to_owned(),
        Private::Account => account(name, aliases),
        _ => alias(kind, name, aliases),
    })
}

/// `enforced,select` of `enforced,select:groupA|groupB`.
pub fn without_mcs_labels(parameters: &str) -> &str {
    parameters.split(':').next().unwrap_or_default()
}

/// Replaces the features in a node's `smithlab,nvlink` or a job's `[smithlab*2&nvlink]`.
/// A feature is often the name of the node's owner.
pub fn features(text: &str, aliases: &mut Aliases) -> String {
    each_word(text, &['&', ',', '|', '(', ')', '[', ']'], |term| {
        let (name, nodes) = term.split_once('*').map_or((term, None), |(name, nodes)| (name, Some(nodes)));
        let nodes = nodes.map(|nodes| format!("*{}", count(nodes).unwrap_or(1)));
        alias(Private::Value, name, aliases) + &nodes.unwrap_or_default()
    })
}

/// Notes the words of a node's `Gres`. Call it for every node before any request is rewritten.
pub fn note_gres(text: &str, aliases: &mut Aliases) {
    aliases.device_words.extend(text.split(GRES_SEPARATORS).map(str::to_ascii_lowercase));
}

/// Anonymizes a `--gres` request, which is as the user typed it. Only numbers, Slurm's words and nodes' words stay.
pub fn requested_gres(text: &str, aliases: &mut Aliases) -> String {
    each_word(text, GRES_SEPARATORS, |word| {
        let lower = word.to_ascii_lowercase();
        let stays = count(word).is_some()
            || SLURMS_GRES_WORDS.contains(&word)
            || aliases.device_words.contains(&lower);
        if stays { word.to_owned() } else { aliases.of(Private::Value, &lower).into() }
    })
}

/// Rewrites each word between the separators. A text that means "not set", such as `(null)`, stays as it is.
fn each_word(text: &str, separators: &[char], mut rewrite: impl FnMut(&str) -> String) -> String {
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(separators);
        rewrite(word) + &piece[word.len()..]
    };
    given(text).map_or(text.to_owned(), |text| text.split_inclusive(separators).map(piece).collect())
}

/// Replaces the names in `matlab:2,ansys`.
pub fn licenses(text: &str, aliases: &mut Aliases) -> String {
    let each = tres::licenses(text).map(|(name, count)| format!("{}:{count}", license(&name, aliases)));
    match each.collect::<Vec<_>>().join(",") {
        none if none.is_empty() && given(text).is_some() => "some|other".to_owned(),
        some => some,
    }
}

/// Replaces the names of licences in a list of TRES, such as `cpu=2,license/matlab=1`.
pub fn with_aliased_licenses(text: &str, aliases: &mut Aliases) -> String {
    let item = |item: &str| {
        let (name, amount) = item.split_at(item.find('=').unwrap_or(item.len()));
        match name.to_ascii_lowercase().starts_with("license/") {
            true => format!("license/{}{amount}", license(name, aliases)),
            false => item.to_owned(),
        }
    };
    text.split(',').map(item).collect::<Vec<_>>().join(",")
}

fn license(tres_name: &str, aliases: &mut Aliases) -> Name {
    aliases.of(Private::Value, &tres_name.to_ascii_lowercase())
}
