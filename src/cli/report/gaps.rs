//! The gaps that touch a report.

use crate::cli::runs::OWN_JOBS_ONLY;
use crate::history::PeriodRuns;
use crate::model::{Gap, GapKind, Subject};

/// Those of the site's gaps that touch the past. The gaps of the runs that were read are in `Missing`.
pub fn of_site(runs: &PeriodRuns<'_>, is_by_state: bool, events_were_purged: bool) -> Vec<Gap> {
    let is_of_events = |gap: &Gap| gap.detail == "events";
    let of_accounting = runs.settings.iter().flat_map(|settings| settings.cluster.history().gaps());
    let of_events = of_accounting.filter(|gap| events_were_purged && is_of_events(gap));
    let of_today = runs.gaps.iter().filter(|gap| match gap.gap {
        GapKind::UntrackedType | GapKind::Records => true,
        GapKind::Api => is_by_state && is_of_events(gap),
        GapKind::Setting | GapKind::Reason | GapKind::Limits | GapKind::Purge | GapKind::Withheld => false,
    });
    of_today.cloned().chain(of_events).collect()
}

pub fn own_jobs_only() -> Gap {
    Gap {
        gap: GapKind::Withheld,
        detail: Subject::Jobs.word().into(),
        effect: OWN_JOBS_ONLY.to_owned(),
        remedy: Some("Run `report` as an operator.".to_owned()),
    }
}
