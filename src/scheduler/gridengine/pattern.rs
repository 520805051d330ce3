//! The expressions with which jobs name queues, hosts and values: `a100|h1*`, `!(gpu0[12]&*-old)`.

use regex::{Regex, RegexBuilder};

/// Grid Engine sets no limit, but no real request comes near these.
const MAX_DEPTH: usize = 16;
const MAX_WILDCARD_BYTES: usize = 2048;

const OPERATORS: [char; 5] = ['|', '&', '!', '(', ')'];

#[derive(Debug)]
pub enum Pattern {
    Literal(String),
    Wildcard(Regex),
    Not(Box<Pattern>),
    All(Vec<Pattern>),
    Either(Vec<Pattern>),
}

impl Pattern {
    /// A pattern that cannot be read matches everything, so that it hides no demand.
    pub fn new(text: &str) -> Self {
        let mut rest = text;
        let is_too_long = text.len() > MAX_WILDCARD_BYTES && text.contains(['*', '?', '[']);
        let parsed = if is_too_long { None } else { either(&mut rest, 0) };
        parsed.filter(|_| rest.trim().is_empty()).unwrap_or(Self::All(Vec::new()))
    }

    pub fn is_literal(text: &str) -> bool {
        !text.is_empty() && !text.contains(OPERATORS) && !text.contains(['*', '?', '['])
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matches_any(&[name])
    }

    /// A name that begins with `@` is a host group's, and only a word that begins with `@` matches it.
    pub fn matches_any(&self, names: &[&str]) -> bool {
        match self {
            Self::Literal(text) => names.iter().any(|name| name.eq_ignore_ascii_case(text)),
            Self::Wildcard(regex) => {
                let is_for_groups = regex.as_str().starts_with("^@");
                names.iter().any(|name| name.starts_with('@') == is_for_groups && regex.is_match(name))
            }
            Self::Not(pattern) => !pattern.matches_any(names),
            Self::All(parts) => parts.iter().all(|part| part.matches_any(names)),
            Self::Either(parts) => parts.iter().any(|part| part.matches_any(names)),
        }
    }
}

fn eat(rest: &mut &str, operator: char) -> bool {
    rest.trim_start().strip_prefix(operator).map(|after| *rest = after).is_some()
}

fn either(rest: &mut &str, depth: usize) -> Option<Pattern> {
    let mut choices = Vec::new();
    while choices.is_empty() || eat(rest, '|') {
        let mut parts = Vec::new();
        while parts.is_empty() || eat(rest, '&') {
            parts.push(term(rest, depth)?);
        }
        choices.push(Pattern::All(parts));
    }
    Some(Pattern::Either(choices))
}

fn term(rest: &mut &str, depth: usize) -> Option<Pattern> {
    if depth > MAX_DEPTH {
        return None;
    }
    if eat(rest, '!') {
        return Some(Pattern::Not(term(rest, depth + 1)?.into()));
    }
    if eat(rest, '(') {
        return either(rest, depth + 1).filter(|_| eat(rest, ')'));
    }
    let word;
    (word, *rest) = rest.split_at(rest.find(OPERATORS).unwrap_or(rest.len()));
    let word = word.trim();
    if Pattern::is_literal(word) {
        return Some(Pattern::Literal(word.into()));
    }
    let pieces = word.chars().map(|letter| match letter {
        '*' => ".*".into(),
        '?' => ".".into(),
        '[' | ']' | '-' => letter.into(),
        _ => regex::escape(&letter.to_string()),
    });
    let regex = format!("^{}$", pieces.collect::<String>());
    RegexBuilder::new(&regex).case_insensitive(true).build().ok().map(Pattern::Wildcard)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::gridengine::policy::HostGroups;

    #[test]
    fn operators_and_wildcards_choose_hosts() {
        let hosts = ["gpu01.example.org", "gpu02", "gpu13", "cpu01"];
        let groups = "group_name @a\nhostlist gpu02 @b\ngroup_name @b\nhostlist @a gpu13\ngroup_name @r01\nhostlist gpu02\n";
        let groups = HostGroups::parse(groups);
        for (text, chosen) in [
            ("gpu01", "gpu01.example.org"),
            ("GPU0[2-9]|cpu*", "gpu02 cpu01"),
            ("gpu* & !(gpu01|gpu?3)", "gpu02"),
            ("gpu.1", ""),
            ("@a", "gpu02 gpu13"),
            ("@?&!@r*", "gpu13"),
            ("*01", "gpu01.example.org cpu01"),
        ] {
            let pattern = Pattern::new(text);
            let found: Vec<_> = hosts.into_iter().filter(|host| groups.matches(&pattern, host)).collect();
            assert_eq!(found.join(" "), chosen, "{text}");
        }
    }

    #[test]
    fn unreadable_or_deep_pattern_matches_everything() {
        for text in ["(a", "a[", &"(".repeat(100_000), &"!".repeat(100_001)] {
            assert!(Pattern::new(text).matches("b"));
        }
    }
}
