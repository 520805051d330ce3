//! The status page. It is complete without its script, which adds the filter and keeps it current.

use std::io;

use askama::Template;
use jiff::tz::TimeZone;

use super::{Clock, NodeView, Nodes, Overview, PartitionView, Row, remarks, the_rest, totals};
use crate::ledger::ByState;
use crate::metrics::Figures;
use crate::model::State;

/// More cells than this in one state on one node are given as a number, so that a bad count cannot bloat the page.
const MAX_CELLS: u64 = 64;

/// The order of the bars and the legend, from what can be had to what cannot.
const SHOWN: [State; 7] = [
    State::Free,
    State::Planned,
    State::Stranded,
    State::Allocated,
    State::Reserved,
    State::PoweredDown,
    State::Unavailable,
];

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    overview: &'a Overview<Nodes<'a>>,
    clock: Clock,
    metrics_path: &'a str,
}

pub fn write_page(figures: &Figures, metrics_path: &str, out: &mut dyn io::Write) -> io::Result<()> {
    let clock = Clock(figures.recorded.unwrap_or(figures.published).to_zoned_datetime(TimeZone::system()));
    Page { overview: &Overview::new(figures), clock, metrics_path }.write_into(out)
}

/// The devices that are in one state.
struct Band {
    /// In each cell, so that colour is not the only sign. It is the style's class too.
    letter: char,
    name: String,
    count: u64,
}

impl Band {
    fn new(state: State, count: u64) -> Self {
        let letter = match state {
            State::Allocated => 'A',
            State::Unavailable => 'X',
            State::Reserved => 'R',
            State::PoweredDown => 'Z',
            State::Stranded => 'S',
            State::Planned => 'P',
            State::Free => 'F',
        };
        Self { letter, name: state.word().replace('_', " "), count }
    }

    fn cells(&self) -> u64 {
        self.count.min(MAX_CELLS)
    }
}

impl Page<'_> {
    fn legend(&self) -> impl Iterator<Item = Band> {
        SHOWN.into_iter().map(|state| Band::new(state, 0))
    }

    fn bands(&self, states: &ByState) -> impl Iterator<Item = Band> {
        let states = *states;
        SHOWN
            .into_iter()
            .filter(move |&state| states[state] > 0)
            .map(move |state| Band::new(state, states[state]))
    }

    fn totals(&self) -> Vec<(&'static str, ByState)> {
        totals(self.overview.types.as_deref().unwrap_or_default())
    }

    fn partitions(&self) -> &[PartitionView] {
        self.overview.partitions.as_deref().unwrap_or_default()
    }

    fn free(&self, states: &ByState) -> u64 {
        states[State::Free]
    }

    fn rest(&self, partition: &PartitionView, row: &Row) -> String {
        the_rest(&row.availability).chain(remarks(partition, row)).collect::<Vec<_>>().join(", ")
    }

    fn waiting(&self, row: &Row) -> String {
        match row.waiting {
            Some(count) => count.to_string(),
            None if row.availability.item.is_device() => "?".to_owned(),
            None => String::new(),
        }
    }

    /// The node's tooltip, which the filter searches too.
    fn details(&self, node: &NodeView) -> String {
        let room = [
            node.room.cpus_free.map(|cpus| format!("{cpus} CPUs left")),
            node.room.memory_free_mib.map(|memory| format!("{} GiB left", memory / 1024)),
        ];
        let partitions = node.partitions.as_ref().map(|names| names.join(", "));
        let lines = partitions.into_iter().chain(match &node.unavailable {
            Some(reason) => vec![reason.clone()],
            None => room.into_iter().flatten().collect(),
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
