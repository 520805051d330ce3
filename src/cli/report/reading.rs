//! Reads the runs of a period into one of the reports, and notes what that report lacks.

use std::collections::BTreeSet;

use anyhow::bail;

use super::gaps::{self, Figures, NotedGap};
use super::pricing::{self, CardCheck};
use super::sheet::Sheet;
use super::sheets;
use crate::cli::runs::ReadingBar;
use crate::history::{self, KnownNames, PeriodRuns, RunFilter, Unread};
use crate::ledger::period::{
    ALWAYS, ActivityTable, Bill, Costs, DoubtTotals, Grouping, Key, Period, RateCard, StateRecorder,
    TimeSpan, WaitTable,
};
use crate::model::{Field, GpuCount, Name, Run};
use crate::scheduler::Context;

pub struct Reading<'a> {
    records: &'a PeriodRuns<'a>,
    context: &'a Context,
    figures: Figures,
    grouping: Grouping,
    /// The period, with its open ends not yet settled.
    bounds: Period,
    filter: RunFilter<'a>,
    doubts: DoubtTotals,
    clusters: BTreeSet<Name>,
    has_runs: bool,
    has_costs: bool,
    events_were_purged: bool,
    unread: Unread,
    noted: Vec<NotedGap>,
}

impl<'a> Reading<'a> {
    pub fn new(
        records: &'a PeriodRuns<'a>,
        context: &'a Context,
        figures: Figures,
        grouping: Grouping,
        filters: &[(Field, &[String])],
    ) -> anyhow::Result<Self> {
        let bounds = records.bounds.or(&ALWAYS);
        Ok(Self {
            records,
            context,
            figures,
            filter: RunFilter::new(filters, KnownNames::new(records.settings.as_ref(), records.inventory()))?,
            doubts: DoubtTotals::new(bounds.clone(), grouping.clone()),
            grouping,
            bounds,
            clusters: BTreeSet::new(),
            has_runs: false,
            has_costs: false,
            events_were_purged: false,
            unread: Unread::default(),
            noted: Vec::new(),
        })
    }

    /// Gives `add` the runs that the filter admits, and gives back the settled period.
    fn read(&mut self, add: &mut dyn FnMut(&Run)) -> anyhow::Result<Period> {
        let (records, mut span_of_runs) = (self.records, TimeSpan::default());
        let mut tree = None;
        if self.context.reads_departments {
            self.filter.names.watch(Field::Department);
            tree = self.filter.names.tree()?;
        }
        let own_cluster = records.cluster_name();
        self.clusters.extend(own_cluster.clone());
        self.unread = records.read(ReadingBar::new()?, &mut |mut run| {
            span_of_runs.add(&run);
            self.clusters.extend(run.cluster.clone());
            run.cluster = run.cluster.or_else(|| own_cluster.clone());
            run.department = run.department.or_else(|| tree.as_ref()?.department(&run.account).cloned());
            if self.filter.admits(&run) {
                self.has_runs |= run.uses_gpus();
                self.doubts.add(&run);
                add(&run);
            }
        })?;
        if !records.files.paths.is_empty() {
            self.unread.missing.horizon = records.bounds.horizon_of_files(&span_of_runs, &self.grouping.zone);
        }
        records.bounds.settled(&span_of_runs)
    }

    pub fn states(&mut self, declared: &[GpuCount]) -> anyhow::Result<Sheet> {
        let (capacity, basis) = history::capacity(self.records, declared, self.context.backend.now());
        let mut recorder = StateRecorder::new(self.bounds.clone(), capacity);
        let period = self.read(&mut |run| recorder.add(run))?;
        let horizon = self.unread.missing.horizon.as_ref().map(|horizon| horizon.time.as_second());
        let known_since = if self.context.saw_own_jobs_only() { Some(period.end) } else { horizon };
        let times = recorder.finish(&period, known_since).by_time(&period, &self.grouping);
        self.events_were_purged = times.0.outages_since().is_some();
        Ok(sheets::states(&times, &basis, &period, &self.grouping))
    }

    pub fn waits(&mut self) -> anyhow::Result<Sheet> {
        let mut table = WaitTable::new(self.bounds.clone(), self.grouping.clone());
        let period = self.read(&mut |run| table.add(run))?;
        table.finish(&period);
        Ok(sheets::waits(table, &period))
    }

    pub fn activity(&mut self) -> anyhow::Result<Sheet> {
        let mut table = ActivityTable::new(self.bounds.clone(), self.grouping.clone());
        let period = self.read(&mut |run| table.add(run))?;
        let gaps = self.filter.names.history.into_iter().flat_map(|history| history.sampling_gaps());
        self.noted.extend(gaps.map(|gap| NotedGap { gap, is_failing: false }));
        Ok(sheets::activity(table, &period))
    }

    pub fn bill(&mut self, mut card: Option<RateCard>) -> anyhow::Result<Sheet> {
        let (names, now) = (&mut self.filter.names, self.context.backend.now().as_second());
        let check = card.as_mut().map(|card| CardCheck::before_runs(card, names, now)).transpose()?;
        let costs = card.map(|card| Costs::new(card, &self.grouping));
        let mut bill = Bill::new(self.bounds.clone(), self.grouping.clone(), costs);
        let period = self.read(&mut |run| bill.add(run))?;
        bill.finish();
        let mut notes = Vec::new();
        if let Some((check, Costs { card, unpriced, .. })) = check.zip(bill.costs.as_ref()) {
            notes = check.after_runs(card, &self.filter.names, &period)?;
            if let Some(unpriced) = unpriced {
                return Err(pricing::refusal(unpriced, card, &self.grouping.zone));
            }
            let hidden = self.records.gaps.iter().filter(|gap| gaps::hides_priced_shares(gap, card));
            self.noted.extend(hidden.map(|gap| NotedGap { gap: gap.clone(), is_failing: true }));
            self.has_costs = true;
        }
        let mut sheet = sheets::bill(bill, &period);
        sheet.notes.extend(notes);
        Ok(sheet)
    }

    /// Writes what is missing into the sheet. An error says why the command fails once the sheet is printed.
    pub fn finish(self, sheet: &mut Sheet) -> anyhow::Result<()> {
        let Self { filter, mut unread, mut noted, figures, .. } = self;
        let is_by_state = figures == Figures::States;
        sheet.clusters = Vec::from_iter(self.clusters);
        sheet.notes.extend(filter.notes().into_iter().chain(unread.notes(&self.grouping.zone)));
        sheet.gaps = gaps::of_site(self.records, is_by_state, self.events_were_purged);
        sheet.gaps.extend(unread.gaps());
        let doubts = self.doubts.within(&sheet.period);
        noted.extend(doubts.filter_map(|total| gaps::of_doubt(&total, figures, &sheet.period)));
        if let Some(settings) = self.records.settings.as_ref().filter(|_| self.context.saw_own_jobs_only()) {
            // The states show the others' time as unknown, and the row of a user or job is whole.
            let is_whole = |key: &Key| matches!(key, Key::Name(Field::User) | Key::Job);
            let has_whole_rows = self.grouping.keys.iter().any(is_whole) && self.has_runs && !self.has_costs;
            let is_failing = !(is_by_state || has_whole_rows || filter.is_for_the_only_user());
            noted.push(NotedGap { gap: gaps::own_jobs_only(settings), is_failing });
        }
        noted.extend(filter.names.tree_gap().map(|gap| NotedGap { gap, is_failing: true }));
        for NotedGap { gap, .. } in &noted {
            sheet.notes.push(gap.to_string());
            if !sheet.gaps.contains(gap) {
                sheet.gaps.push(gap.clone());
            }
        }
        if let Some(horizon) = &mut unread.missing.horizon {
            sheet.set_horizon(horizon.time);
            // The states show that time as unknown, so they lack nothing.
            horizon.is_certain &= !is_by_state;
        }
        filter.check().and(unread.into_result())?;
        match noted.iter().find(|noted| noted.is_failing) {
            Some(NotedGap { gap, .. }) => bail!("the figures are not exact. {gap}"),
            None => filter.names.require(Field::Department),
        }
    }
}
