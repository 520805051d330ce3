//! Keeps the runs of some accounts, users, partitions or QOS.

use anyhow::ensure;

use super::names::KnownNames;
use crate::model::{Field, Name, Run, has_name};

/// Names match in any letter case, and an account includes those below it.
pub struct RunFilter<'a> {
    /// Sees every run, also those that are left out.
    pub names: KnownNames<'a>,
    wanted: Vec<(Field, Vec<WantedName>)>,
}

struct WantedName {
    /// The name that was typed, and then its sub-accounts.
    names: Vec<Name>,
    is_found: bool,
}

impl<'a> RunFilter<'a> {
    pub fn new(typed: &[(Field, &[String])], mut names: KnownNames<'a>) -> anyhow::Result<Self> {
        let mut wanted = Vec::new();
        for &(field, typed) in typed.iter().filter(|(_, typed)| !typed.is_empty()) {
            let each = typed.iter().map(|name| {
                Ok(WantedName { names: names.with_sub_accounts(field, name.trim())?, is_found: false })
            });
            wanted.push((field, each.collect::<anyhow::Result<_>>()?));
            names.watch(field);
        }
        Ok(Self { names, wanted })
    }

    pub fn admits(&mut self, run: &Run) -> bool {
        self.names.add(run);
        let mut is_admitted = true;
        for (field, wanted) in &mut self.wanted {
            // A job that waits may have a list of partitions.
            let own = run.name(*field).split(|letter| letter == ',' && *field == Field::Partition);
            let mut has_one = false;
            for asked in wanted {
                let is_it = own.clone().any(|own| has_name(&asked.names, own));
                asked.is_found |= is_it;
                has_one |= is_it;
            }
            is_admitted &= has_one;
        }
        is_admitted
    }

    fn each(&self) -> impl Iterator<Item = (Field, &WantedName)> {
        self.wanted.iter().flat_map(|(field, wanted)| wanted.iter().map(|asked| (*field, asked)))
    }

    pub fn notes(&self) -> Vec<String> {
        let note = |(field, asked): (Field, &WantedName)| match (asked.is_found, &asked.names[..]) {
            (false, [name, ..]) => {
                let lacks_tree = field == Field::Account && self.names.of_scheduler(field).is_none();
                let hint =
                    if lacks_tree { " Sub-accounts count only when Slurm is asked for them." } else { "" };
                Some(format!("No run has the {} {name:?}.{hint}", field.word()))
            }
            (true, [name, below @ ..]) if !below.is_empty() => {
                Some(format!("{name} includes its sub-accounts: {}.", below.join(", ")))
            }
            _ => None,
        };
        self.each().filter_map(note).collect()
    }

    /// Whether one user was asked for, and every run was theirs.
    pub fn is_for_the_only_user(&self) -> bool {
        let users = Vec::from_iter(self.each().filter(|&(field, _)| field == Field::User));
        matches!(users[..], [(_, WantedName { is_found: true, .. })])
            && self.names.in_runs(Field::User).count() == 1
    }

    /// Fails where a result of nothing cannot be right.
    pub fn check(&self) -> anyhow::Result<()> {
        for (field, WantedName { names, .. }) in self.each().filter(|(_, asked)| !asked.is_found) {
            self.names.require(field)?;
            let known = self.names.of_scheduler(field);
            let exists = known.is_none_or(|known| has_name(&known, &names[0]));
            ensure!(exists, "the scheduler has no {} {:?}; check its spelling", field.word(), names[0]);
        }
        Ok(())
    }
}
