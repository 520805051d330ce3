//! The configuration, as `qconf` prints it.

use foldhash::HashMap;

use crate::model::Name;

use crate::scheduler::gridengine::environment::{Environment, Rule, SlavesOnMaster};
use crate::scheduler::gridengine::resource::Scope;
use crate::scheduler::gridengine::values;

/// Configured amounts, by host and resource.
pub type Totals = HashMap<(Name, Name), f64>;

#[derive(Debug)]
pub struct Complex {
    pub name: Name,
    pub shortcut: Name,
    /// The value is a plain number: not a size, a time, a flag or text.
    pub is_number: bool,
    /// A job that asks for it has its hosts to itself.
    pub is_exclusive: bool,
    /// `None` unless it is consumable.
    pub scope: Option<Scope>,
    pub default: f64,
}

/// Reads `gpu  g  INT  <=  YES  JOB  0  0`. Univa adds more columns.
pub fn complexes(text: &str) -> Vec<Complex> {
    let complex = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, shortcut, kind, relation, _requestable, consumable, default, ..] => Some(Complex {
            name: name.into(),
            shortcut: shortcut.into(),
            is_number: ["INT", "DOUBLE", "RSMAP"].contains(&kind),
            is_exclusive: relation == "EXCL",
            scope: Scope::from_word(consumable),
            default: values::amount(default).unwrap_or(0.0),
        }),
        _ => None,
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(complex).collect()
}

/// The `key value` lines of one object after another. A line that ends in `\` goes on in the next.
pub fn settings(text: &str) -> Vec<(Name, String)> {
    let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
    let pairs = joined.lines().filter_map(|line| line.trim().split_once(char::is_whitespace));
    pairs.map(|(key, value)| (key.into(), value.trim().to_owned())).collect()
}

/// Reads `slots=16,gpus=2(gpu0 gpu1)`, without the ids.
pub fn complex_values(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut depth = 0_usize;
    let entries = list.split(move |letter: char| {
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (letter == ',' || letter.is_whitespace())
    });
    entries.filter_map(|entry| entry.split('(').next()?.split_once('='))
}

/// Reads the `hostname` and `complex_values` of each host of `qconf -se`.
pub fn totals(text: &str, counts_gpus: impl Fn(&str) -> bool) -> Totals {
    let (mut totals, mut host) = (Totals::default(), Name::default());
    for (key, value) in settings(text) {
        match key.as_str() {
            "hostname" => host = value.into(),
            "complex_values" if host != "global" => {
                for (name, amount) in complex_values(&value).filter(|(name, _)| counts_gpus(name)) {
                    totals.extend(values::amount(amount).map(|amount| ((host.clone(), name.into()), amount)));
                }
            }
            _ => {}
        }
    }
    totals
}

/// Reads `pe_name mpi2`, `allocation_rule 2` and so on from `qconf -sp`.
pub fn environments(text: &str) -> Vec<(Name, Environment)> {
    let mut found = Vec::<(Name, Environment)>::new();
    for (key, value) in settings(text) {
        if key == "pe_name" {
            found.push((value.as_str().into(), Environment::default()));
        }
        let Some((_, environment)) = found.last_mut() else { continue };
        let slaves = &mut environment.slaves_on_master;
        match (key.as_str(), values::flag(&value)) {
            ("allocation_rule", _) => environment.rule = Rule::parse(&value),
            ("job_is_first_task", Some(true)) => _ = slaves.get_or_insert(SlavesOnMaster::AllButOne),
            ("job_is_first_task", Some(false)) => _ = slaves.get_or_insert(SlavesOnMaster::All),
            ("ign_sreq_on_mhost", Some(true)) => *slaves = Some(SlavesOnMaster::None),
            _ => {}
        }
    }
    found
}

/// Reads the first line of `qstat -help`, such as `SGE 8.1.9` or `OCS 9.1.4 (130826-0841)`.
pub fn version(help: &str) -> Option<&str> {
    let is_version = |word: &&str| word.starts_with(|first: char| first.is_ascii_digit());
    help.lines().next()?.split_whitespace().find(is_version)
}
