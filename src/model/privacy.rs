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

    /// The gap without what is hidden. Only its `detail` is served, and a value in that may be a name.
    pub fn screen(&self, mut gap: Gap) -> Gap {
        let hides = |subjects: &[Subject]| subjects.iter().any(|&subject| self.hides(subject));
        let key = || gap.detail.split('=').next().unwrap_or_default().into();
        gap.detail = match gap.gap {
            GapKind::Setting if hides(&[Subject::Nodes, Subject::Partitions]) => key(),
            GapKind::Limits if hides(&[Subject::Accounts, Subject::Users]) => key(),
            GapKind::Reason if hides(&[Subject::Jobs]) => GapKind::Withheld.word().into(),
            GapKind::Setting | GapKind::Limits | GapKind::Reason => return gap,
            // These details are GPU types, or the exporter's own words.
            GapKind::UntrackedType | GapKind::Api | GapKind::Purge | GapKind::Withheld | GapKind::Records => {
                return gap;
            }
        };
        gap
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

#[test]
fn gap_loses_the_names_in_its_detail_only_where_the_scheduler_hides_them() {
    for (kind, subject, detail, screened) in [
        (GapKind::Setting, Subject::Partitions, "Alternate=secret", "Alternate"),
        (GapKind::Setting, Subject::Nodes, "Topology=rack7", "Topology"),
        (GapKind::Setting, Subject::Jobs, "Topology=rack7", "Topology=rack7"),
        (GapKind::Limits, Subject::Accounts, "QOS=smithlab", "QOS"),
        (GapKind::Reason, Subject::Jobs, "Waits for alice", "withheld"),
        (GapKind::Reason, Subject::Reservations, "NewWord", "NewWord"),
    ] {
        let mut privacy = Privacy::default();
        privacy.hide(&[subject], "a setting");
        let gap = Gap { gap: kind, detail: detail.into(), effect: String::new(), remedy: None };
        assert_eq!(privacy.screen(gap).detail, screened);
    }
}
