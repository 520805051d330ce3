//! Consistent aliases for the private names in a capture.

use std::collections::{HashMap, HashSet};

use compact_str::format_compact;

use crate::model::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Private {
    User,
    Account,
    Department,
    Node,
    Reservation,
    Partition,
    Qos,
    /// Text that a site has attached to a node, or that a user has typed into a request.
    Value,
}

#[derive(Debug, Default)]
pub struct Aliases {
    by_kind: HashMap<Private, HashMap<Name, Name>>,
    /// The words of the nodes' device names, in lower case. An anonymized request may keep these words.
    pub device_words: HashSet<String>,
}

impl Aliases {
    /// The same name always gets the same alias, such as `user3` or `node00012`.
    pub fn of(&mut self, kind: Private, name: &str) -> Name {
        if name.is_empty() {
            return Name::default();
        }
        let known = self.by_kind.entry(kind).or_default();
        let number = known.len() + 1;
        let alias = known.entry(name.into()).or_insert_with(|| match kind {
            Private::User => format_compact!("user{number}"),
            Private::Account => format_compact!("account{number}"),
            Private::Department => format_compact!("department{number}"),
            Private::Node => format_compact!("node{number:05}"),
            Private::Reservation => format_compact!("reservation{number}"),
            Private::Partition => format_compact!("partition{number}"),
            Private::Qos => format_compact!("qos{number}"),
            Private::Value => format_compact!("value{number}"),
        });
        alias.clone()
    }
}

/// Rewrites each line, and drops those for which `rewrite` gives `None`. A cut-off last line stays cut off.
pub fn each_line(text: &str, mut rewrite: impl FnMut(&str) -> Option<String>) -> String {
    let line = |line: &str| match line.strip_suffix('\n') {
        Some(line) => Some(rewrite(line.trim_end_matches('\r'))? + "\n"),
        None => rewrite(line).or(Some("unreadable".to_owned())),
    };
    text.split_inclusive('\n').filter_map(line).collect()
}
