//! `qconf -srqs`: the resource quota sets.

use super::qconf;
use crate::model::Name;

/// One `limit` line. Each filter is as it was written, and empty if the rule has none.
#[derive(Debug, Default)]
pub struct Rule {
    pub users: Name,
    /// The rule is only for the jobs of some projects or parallel environments, or has a filter that is not known.
    pub has_other_filter: bool,
    pub queues: Name,
    pub hosts: Name,
    /// Resources, each with an amount or a formula such as `$num_proc*2`.
    pub limits: Vec<(Name, Name)>,
}

/// Reads `limit users {*} hosts @gpu,!gpu01 to gpu=2,slots=8`, and gives the rules of each set that is enabled.
pub fn parse(text: &str) -> Vec<Vec<Rule>> {
    let mut sets = Vec::<Option<Vec<Rule>>>::new();
    for (key, value) in qconf::settings(text) {
        match (key.as_str(), sets.last_mut()) {
            ("name", _) => sets.push(Some(Vec::new())),
            ("enabled", Some(set)) if value.eq_ignore_ascii_case("false") => *set = None,
            ("limit", Some(Some(rules))) => rules.push(rule(&value)),
            _ => {}
        }
    }
    sets.into_iter().flatten().collect()
}

fn rule(line: &str) -> Rule {
    // A long list is wrapped after a comma.
    let line = line.split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let (mut rule, mut words) = (Rule::default(), line.split_whitespace());
    while let Some((key, value)) = words.next().zip(words.next()) {
        match key {
            "name" => {}
            "users" => rule.users = value.into(),
            "queues" => rule.queues = value.into(),
            "hosts" => rule.hosts = value.into(),
            "to" => rule
                .limits
                .extend(qconf::complex_values(value).map(|(name, most)| (name.into(), most.into()))),
            _ => rule.has_other_filter = true,
        }
    }
    rule
}

/// Turns `{@gpu,!gpu01}` into the pattern `(@gpu)&!gpu01`, and says whether each member has a limit of its own.
pub fn pattern(filter: &str) -> (String, bool) {
    let members = filter.trim_matches(['{', '}']).split(',').filter(|member| !member.is_empty());
    let (excluded, included): (Vec<_>, Vec<_>) = members.partition(|member| member.starts_with('!'));
    let included = if included.is_empty() { "*".to_owned() } else { format!("({})", included.join("|")) };
    (excluded.iter().fold(included, |all, member| all + "&" + member), filter.starts_with('{'))
}
