//! Parallel environments, which decide how a job's slots are spread over hosts.

use std::num::NonZeroU64;

use super::resource::Role;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Rule {
    OneHost,
    SlotsOnEachHost(NonZeroU64),
    /// The spread depends on what was free when the job started.
    Varying,
}

impl Rule {
    /// Reads `24`, `$pe_slots`, `$fill_up` or `$round_robin`. The `$` is optional, as shells eat it.
    pub fn parse(text: &str) -> Option<Self> {
        match text.trim_start_matches('$') {
            "pe_slots" => Some(Self::OneHost),
            "fill_up" | "round_robin" => Some(Self::Varying),
            _ => text.parse().ok().map(Self::SlotsOnEachHost),
        }
    }

    /// The fewest slots and hosts of a job that asks for at least `slots`.
    pub fn least(self, slots: u64) -> (u64, u64) {
        match self {
            Self::SlotsOnEachHost(each) => {
                let hosts = slots.div_ceil(each.get());
                (hosts.saturating_mul(each.get()), hosts)
            }
            Self::OneHost | Self::Varying => (slots, 1),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Environment {
    pub rule: Option<Rule>,
    pub slaves_on_master: Option<SlavesOnMaster>,
    /// The slots of the master host, if the job fixed them. `rule` is then for the other hosts.
    pub master_slots: Option<u64>,
}

impl Environment {
    /// Applies a job's `-par` options. A scope that has none keeps the environment's rule.
    pub fn overridden<'a>(self, options: impl Iterator<Item = (Role, &'a str)>) -> Self {
        let mut rules = [None; 3];
        options.for_each(|(role, text)| rules[role as usize] = Rule::parse(text));
        let [all, master, slave] = rules;
        match master.or(self.rule) {
            _ if master.or(slave).is_none() => Self { rule: all.or(self.rule), ..self },
            Some(Rule::SlotsOnEachHost(slots)) => {
                Self { rule: slave.or(self.rule), master_slots: Some(slots.get()), ..self }
            }
            of_master => Self { rule: of_master.and(Some(Rule::Varying)), ..self },
        }
    }
}

/// Which slots of the master host are charged for a `-scope slave` request.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SlavesOnMaster {
    All,
    /// `job_is_first_task TRUE`
    AllButOne,
    /// `ign_sreq_on_mhost TRUE`
    None,
}
