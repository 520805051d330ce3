//! The gaps that touch a report, and which of them make it fail.

use crate::cli::runs::own_jobs_note;
use crate::history::PeriodRuns;
use crate::ledger::period::{DoubtTotal, Per, Period, RateCard};
use crate::model::{Affects, Gap, GapKind, GpuKind, ShareKind, Subject};
use crate::poller::Settings;

/// What a report shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Figures {
    States,
    Waits,
    /// `needs_types` if prices or rows go by type.
    Bill {
        needs_types: bool,
    },
    Activity {
        needs_types: bool,
    },
}

/// A gap that is also a note. It is `failing` if it makes a figure a guess or a lower bound.
pub struct NotedGap {
    pub gap: Gap,
    pub is_failing: bool,
}

/// `None` if the doubt is about nothing that the report shows.
pub fn of_doubt(total: &DoubtTotal, figures: Figures, period: &Period) -> Option<NotedGap> {
    let is_failing = match (total.doubt.affects, figures) {
        (
            Affects::Waits | Affects::WaitAfter(_) | Affects::StartBefore(_),
            Figures::Bill { .. } | Figures::Activity { .. },
        ) => {
            return None;
        }
        (Affects::StartBefore(time), Figures::States) if time.as_second() <= period.start => return None,
        (Affects::Types, Figures::Bill { needs_types } | Figures::Activity { needs_types }) => needs_types,
        (Affects::Size, Figures::Bill { .. }) => true,
        // The other reports show such devices as unknown.
        (Affects::Types | Affects::Size | Affects::Nothing, _) => false,
        _ => true,
    };
    Some(NotedGap { gap: total.gap(), is_failing })
}

/// Those of the site's gaps that touch the past. The gaps of the runs that were read are in `Missing`.
pub fn of_site(runs: &PeriodRuns<'_>, is_by_state: bool, events_were_purged: bool) -> Vec<Gap> {
    let is_of_events = |gap: &Gap| ["events", "reservations"].contains(&gap.detail.as_str());
    let of_accounting = runs.settings.iter().flat_map(|settings| settings.cluster.history().gaps());
    let of_events = of_accounting.filter(|gap| events_were_purged && is_of_events(gap));
    let of_today = runs.gaps.iter().filter(|gap| match gap.gap {
        GapKind::UntrackedType | GapKind::Records => true,
        GapKind::Api => is_by_state && gap.detail == "events",
        GapKind::Setting | GapKind::Reason | GapKind::Limits | GapKind::Purge | GapKind::Withheld => false,
    });
    of_today.cloned().chain(of_events).collect()
}

/// Whether the gap is that Slurm does not record a kind of share that has a price.
pub fn hides_priced_shares(gap: &Gap, card: &RateCard) -> bool {
    let is_priced = |kind: ShareKind| {
        let as_type = GpuKind::whole(kind.word());
        let mut rules = card.rules.iter().filter(|rule| rule.millionths > 0 && rule.per == Per::Device);
        gap.detail.strip_prefix("gres/") == Some(kind.word())
            && rules.any(|rule| rule.looseness(&as_type).is_some())
    };
    gap.gap == GapKind::UntrackedType && ShareKind::ALL.into_iter().any(is_priced)
}

pub fn own_jobs_only(settings: &Settings) -> Gap {
    Gap {
        gap: GapKind::Withheld,
        detail: Subject::Jobs.word().into(),
        effect: own_jobs_note(settings),
        remedy: Some("Run `report` as an operator, or give your own name to --user.".to_owned()),
    }
}
