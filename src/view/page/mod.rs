//! The status page. It is complete without its script, which adds the filter and keeps it current.

mod bands;
mod card;

use std::io;

use askama::Template;
use jiff::Timestamp;

use super::{
    Clock, Expiring, Item, Nodes, Overview, PartitionView, Row, Unit, remarks, the_rest, totals,
    withheld_note,
};
use crate::ledger::{ByState, Ledger};
use crate::metrics::Figures;
use crate::model::{Deadline, GpuKind, Reservation, ReservationKind, Source, State, Subject};
use crate::scheduler::Terms;
use crate::source::Backend;
use bands::{bands, in_words, legend};
use card::{Card, Ends};

/// What the page needs to know of the server that it comes from.
pub struct PageOptions {
    pub metrics_path: String,
    /// A heading to show in place of the cluster's name.
    pub title: Option<String>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    overview: &'a Overview<Nodes<'a>>,
    title: &'a str,
    metrics_path: &'a str,
    terms: Terms,
    clock: Clock,
    ends: Ends<'a>,
    /// The next maintenance of the whole cluster. It is shown once at the top, not on every row and node.
    shutdown: Option<Deadline>,
    queue_known: bool,
    reservations_known: bool,
}

pub fn write_page(figures: &Figures, options: &PageOptions, out: &mut dyn io::Write) -> io::Result<()> {
    let terms = Terms::of(figures.scheduler);
    let reservations = figures.ledger.snapshot.reservations.as_deref();
    let shown_reservations = reservations
        .filter(|_| !figures.withheld.hides(Subject::Reservations))
        .map_or(&[][..], Vec::as_slice);
    // Nearly every Grid Engine cell is called `default`, which makes a poor title.
    let name = figures.cluster_name.as_deref().filter(|&name| name != "default");
    let now = figures.now();
    let page = Page {
        overview: &Overview::visible(figures),
        title: options.title.as_deref().or(name).unwrap_or("GPUs"),
        metrics_path: &options.metrics_path,
        terms,
        clock: Clock(now.to_zoned_datetime(Backend::local_zone())),
        ends: card::ends(shown_reservations),
        shutdown: shutdown(&figures.ledger, shown_reservations, now),
        queue_known: figures.ledger.demand.is_some(),
        reservations_known: reservations.is_some(),
    };
    page.write_into(out)
}

/// The next maintenance that takes every device.
fn shutdown(ledger: &Ledger, reservations: &[Reservation], now: Timestamp) -> Option<Deadline> {
    let supply = ledger.supply.as_ref()?;
    let takes_all = |reservation: &&Reservation| {
        let taken = |kind: &GpuKind| supply.by_maintenance.get(&(reservation.name.clone(), kind.clone()));
        !reservation.active
            && supply.cluster.iter().all(|(kind, states)| taken(kind) == Some(&states.total()))
    };
    let starts = reservations.iter().filter(takes_all).filter_map(|each| each.start);
    starts.filter(|&time| time > now).min().map(|time| Deadline { time, kind: ReservationKind::Maintenance })
}

/// An item's name on the page, with `any`, `unknown` and `untyped` spelled out.
fn label(item: &Item) -> String {
    let name = match item.gpu_type.as_str() {
        GpuKind::ANY => "any type",
        GpuKind::UNKNOWN => "unknown type",
        GpuKind::UNTYPED => "GPU, no type",
        _ => return item.to_string(),
    };
    item.qualifier().map_or(name.to_owned(), |qualifier| format!("{name}/{qualifier}"))
}

/// `1 GPU` or `2 MIG instances`.
fn devices(count: &u64, item: &Item) -> String {
    let unit = if item.unit == Unit::Gpu { "GPU" } else { "MIG instance" };
    format!("{count}\u{a0}{unit}{}", if *count == 1 { "" } else { "s" })
}

/// What is counted, where that is not whole GPUs.
fn unit(item: &Item) -> Option<&'static str> {
    match item.unit {
        Unit::Gpu => None,
        Unit::MigInstance | Unit::MigSlice => Some("MIG"),
        Unit::Shard | Unit::Mps => Some("shared"),
    }
}

impl<'a> Page<'a> {
    fn rows(&self) -> &[Row] {
        self.overview.types.as_deref().unwrap_or_default()
    }

    /// The rows of the types that the cluster has, whole GPUs first.
    fn types(&self) -> Vec<&Row> {
        let mut rows: Vec<_> = self.rows().iter().filter(|row| row.availability.total > 0).collect();
        rows.sort_by_key(|row| row.availability.item.unit);
        rows
    }

    /// A sentence for each demand that matches no single type of the cluster.
    fn other_demand(&self) -> impl Iterator<Item = String> {
        self.rows().iter().filter(|row| row.availability.total == 0).filter_map(|row| {
            let (count, item) = (row.waiting?, &row.availability.item);
            let size = item.mig_profile.as_ref().map(|profile| format!(" ({profile})")).unwrap_or_default();
            let which = match item.gpu_type.as_str() {
                GpuKind::ANY => "any type",
                _ => "a type that no node has",
            };
            Some(format!("Jobs also wait for {}{size} of {which}.", devices(&count, item)))
        })
    }

    fn totals(&self) -> Vec<(&'static str, ByState)> {
        totals(self.rows())
    }

    fn partitions(&self) -> &[PartitionView] {
        self.overview.partitions.as_deref().unwrap_or_default()
    }

    /// The cards of each node. The page shows the first, unless the filter names the partition of another.
    fn cards(&'a self, nodes: &'a Nodes<'a>) -> impl Iterator<Item = Vec<Card<'a>>> {
        let card = |(position, view)| Card {
            partitions: None,
            view,
            states: nodes.states(position),
            position,
            nodes,
            ends: &self.ends,
            clock: &self.clock,
            shutdown: self.shutdown,
        };
        nodes.with_positions().map(card).map(Card::by_partition)
    }

    fn expiring<'r>(&self, row: &'r Row) -> impl Iterator<Item = &'r Expiring> {
        row.free_until.iter().filter(|expiring| Some(expiring.deadline) != self.shutdown).take(2)
    }

    /// The partition's access restriction and time limit, in words.
    fn conditions(&self, partition: &PartitionView) -> String {
        let limit = partition.max_job_seconds.map(|seconds| match seconds {
            172_800.. if seconds % 86_400 == 0 => format!("jobs up to {} days", seconds / 86_400),
            _ if seconds % 3600 == 0 => format!("jobs up to {} h", seconds / 3600),
            _ => format!("jobs up to {} min", seconds / 60),
        });
        let restricted = partition.restricted.then(|| "only for some users".to_owned());
        restricted.into_iter().chain(limit).collect::<Vec<_>>().join(" · ")
    }

    fn rest(&self, partition: &PartitionView, row: &Row) -> String {
        let phrases = the_rest(&row.availability).chain(remarks(partition, row, self.terms));
        phrases.map(|phrase| phrase.replace(' ', "\u{a0}")).collect::<Vec<_>>().join(", ")
    }

    /// When a source that is down last answered. The error is only logged, as it names commands, users and jobs.
    fn silent_since(&self, source: Source) -> Option<String> {
        let view = self.overview.sources.iter().find(|view| view.source == source && !view.up)?;
        Some(self.clock.briefly(view.last_success?))
    }

    /// One line on what the reader cannot rely on. Accounting is not on the page, so it does not matter here.
    fn caveat(&self) -> Option<String> {
        let missing = match (self.queue_known, self.reservations_known) {
            (false, false) => "Waiting jobs and coming reservations",
            (false, true) => "Waiting jobs",
            (true, false) => "Coming reservations",
            (true, true) => {
                let since = self.silent_since(Source::Jobs)?;
                return Some(format!("The figures for waiting jobs are from {since}."));
            }
        };
        Some(format!("{missing} are not shown, because they cannot be read from {}.", self.terms.scheduler))
    }
}
