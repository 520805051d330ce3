//! Removes private data from the API's fields. The page is made from the same fields.
//!
//! Every field is named here, so that a new one does not compile until someone decides whether to withhold it.

use super::{NodeView, Overview, SourceView};
use crate::ledger::{Offer, Room};
use crate::model::{AccessList, Privacy, State, Subject};

impl<N> Overview<N> {
    /// Removes what `privacy` hides. The rows stay: they sum nodes that have been through `NodeView::withhold`.
    pub(super) fn withhold(mut self, privacy: &Privacy) -> Self {
        let Self {
            sources,
            reservations_known,
            partitions,
            nodes,
            withheld,
            scheduler: _,
            polled: _,
            recorded: _,
            types: _,
            visible_types: _,
        } = &mut self;
        *withheld = privacy.subjects().collect();
        *reservations_known &= !privacy.hides(Subject::Reservations);
        partitions.take_if(|_| privacy.hides(Subject::Partitions));
        // A partition's list of accounts has their sub-accounts too, which Slurm's own list does not show.
        for accounts in
            partitions.iter_mut().flatten().map(|partition| &mut partition.settings.access.accounts)
        {
            if !accounts.is_open() && (privacy.hides(Subject::Accounts) || privacy.hides(Subject::Users)) {
                *accounts = AccessList { partial: true, ..AccessList::default() };
            }
        }
        nodes.take_if(|_| privacy.hides(Subject::Nodes));
        for SourceView { problem, source: _, up: _, hidden: _, last_success: _, rejected_records: _ } in
            sources
        {
            // A problem can quote a record of any kind.
            if let Some(problem) = problem.as_mut().filter(|_| !privacy.is_empty()) {
                *problem = "the cause is withheld; see the exporter's log".to_owned();
            }
        }
        self
    }
}

impl NodeView {
    pub(super) fn withhold(mut self, privacy: &Privacy) -> Self {
        let Self {
            partitions,
            offer: Offer { room, blocked, free_until, planned_from, maybe_planned_from },
            name: _,
            hidden: _,
            unavailable: _,
            types: _,
            preemptible: _,
            endings,
        } = &mut self;
        let Room {
            jobs: by_partition,
            down_in,
            sockets: _,
            unmodelled: _,
            cpus_free: _,
            memory_free_mib: _,
            devices_total: _,
            cpus_total: _,
            memory_total_mib: _,
            cpu_step: _,
            memory_by_thread: _,
            closed: _,
            partly_closed: _,
            in_use: _,
        } = room;
        free_until.take_if(|_| privacy.hides(Subject::Reservations));
        blocked.take_if(|state| *state == State::Reserved && privacy.hides(Subject::Reservations));
        planned_from.take_if(|_| privacy.hides(Subject::Jobs));
        maybe_planned_from.take_if(|_| privacy.hides(Subject::Jobs));
        endings.retain(|_| !privacy.hides(Subject::Jobs));
        partitions.take_if(|_| privacy.hides(Subject::Partitions));
        down_in.retain(|_| !privacy.hides(Subject::Partitions));
        by_partition.retain(|_| !privacy.hides(Subject::Partitions));
        self
    }
}
