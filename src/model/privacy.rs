//! What a scheduler hides from its ordinary users.

use std::collections::BTreeMap;

use super::{Gap, GapKind, Subject};

const REMEDY: &str = "Give Prometheus a password with --web.config.file, or serve these to all with --web.ignore-private-data.";

/// Each hidden subject with its cause, such as `slurm.conf has PrivateData=jobs`. The default hides nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Privacy(BTreeMap<Subject, String>);

impl Privacy {
    /// A job shows its user and its account, so whatever hides jobs hides all three.
    pub const OF_JOBS: &[Subject] = &[Subject::Accounts, Subject::Users, Subject::Jobs];

    /// A subject that is already hidden keeps its first cause.
    pub fn hide(&mut self, subjects: &[Subject], cause: &str) {
        for &subject in subjects {
            self.0.entry(subject).or_insert_with(|| cause.to_owned());
        }
    }

    pub fn hides(&self, subject: Subject) -> bool {
        self.0.contains_key(&subject)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.0.keys().copied()
    }

    /// One gap for each hidden subject. Subjects with the same cause share one `effect`, so the log says it once.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.0.iter().map(|(subject, cause)| {
            let all = self.subjects().filter(|other| self.0[other] == *cause).map(Subject::word);
            let all = all.collect::<Vec<_>>().join(", ");
            Gap {
                gap: GapKind::Withheld,
                detail: subject.word().into(),
                effect: format!(
                    "Withheld from readers without a password or a client certificate, as {cause}: {all}."
                ),
                remedy: Some(REMEDY.to_owned()),
            }
        })
    }
}
