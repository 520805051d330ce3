//! What `free` prints for people.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::{AnsiColor, Style};

use super::no_room;
use crate::cli::table::{self, Column};
use crate::cli::units::show_memory;
use crate::ledger::ByState;
use crate::model::{Deadline, Gap, Name, Source, State, Subject, Touches, Unmodelled};
use crate::scheduler::Terms;
use crate::view::{
    Availability, Clock, Filter, Findings, NodeView, Overview, PartitionView, Row, remarks, the_rest, totals,
    withheld_note,
};

/// With more rows than this, the summary is of the whole cluster.
const SCREEN_ROWS: usize = 40;
const DEADLINES_SHOWN: usize = 3;
pub const PLACES_SHOWN: usize = 6;

const BAR_CELLS: u64 = 6;
const FULL: &str = "█";
const EMPTY: &str = "░";
const RESTRICTED: &str = "†";

pub struct Screen<'a> {
    pub overview: &'a Overview,
    pub findings: &'a Findings,
    pub gaps: Vec<Gap>,
    pub clock: Clock,
    pub width: u16,
    /// How old the figures are. Set only if they come from an exporter.
    pub age: Option<String>,
}

impl Screen<'_> {
    pub fn summary(&self, filter: &Filter) -> String {
        let visible = self.overview.visible_types.as_deref().filter(|_| !filter.all);
        let cluster = visible.or(self.overview.types.as_deref()).unwrap_or_default();
        let whole = PartitionView::default();
        let mut rows: Vec<_> = self.rows().collect();
        let mut notes = Vec::new();
        let is_too_long = rows.len() > SCREEN_ROWS
            && !filter.all
            && filter.partitions.is_empty()
            && !filter.checks_access();
        if is_too_long {
            let count = self.partitions().iter().filter(|partition| !partition.types.is_empty()).count();
            notes.push(format!(
                "This sums up {count} partitions. For each of them, give --partition or --all."
            ));
        }
        if is_too_long || self.withholds(Subject::Partitions) {
            rows = cluster.iter().map(|row| (&whole, row)).collect();
        }
        if rows.is_empty() {
            let notes =
                ["There are no such GPUs.".to_owned()].into_iter().chain(no_room::refusals(self.findings));
            return self.with_notes(String::new(), notes.collect());
        }

        let columns = [
            Column::Text("PARTITION"),
            Column::Text("TYPE"),
            Column::Number("FREE"),
            Column::Text(""),
            Column::Number("MAX"),
            Column::Number("WAIT"),
            Column::Prose("THE REST"),
        ];
        let table = table::render(
            &columns,
            rows.iter().map(|&(partition, row)| summary_row(partition, row, self.terms())),
            self.width,
        );
        if filter.partitions.is_empty() && !filter.checks_access() && !totals(cluster).is_empty() {
            let total = |(name, states): &(_, ByState)| {
                format!("{} of {} {name}", states[State::Free], states.total())
            };
            notes.insert(
                0,
                format!("Free: {}.", totals(cluster).iter().map(total).collect::<Vec<_>>().join(", ")),
            );
        }
        notes.extend(self.deadline_notes(&rows));
        notes.extend(restricted_note(rows.iter().any(|(partition, _)| partition.restricted)));
        notes.extend(memory_note(rows.iter().map(|&(partition, _)| partition)));
        notes.extend(self.setting_notes(&rows));
        notes.extend(self.gaps.iter().map(|gap| gap.effect.clone()));
        notes.push("MAX is the most that one node has free. WAIT is what runnable jobs ask for.".to_owned());
        self.with_notes(coloured(&table), notes)
    }

    pub fn nodes(&self) -> String {
        let nodes = self.overview.nodes.as_deref().unwrap_or_default();
        let restricted: Vec<_> = (self.partitions().iter().filter(|partition| partition.restricted))
            .filter_map(|partition| partition.name.as_ref())
            .collect();
        let columns = [
            Column::Text("NODE"),
            Column::Text("PARTITION"),
            Column::Text("TYPE"),
            Column::Number("FREE"),
            Column::Number("CPUS"),
            Column::Number("MEMORY"),
            Column::Prose("THE REST"),
        ];
        let rows = nodes.iter().flat_map(|node| {
            node.types.iter().map(|availability| self.node_row(node, availability, &restricted))
        });
        let listed: BTreeSet<_> = nodes.iter().flat_map(|node| node.partitions.iter().flatten()).collect();
        let shown = (self.partitions().iter())
            .filter(|partition| partition.name.as_ref().is_some_and(|name| listed.contains(name)));
        let needs_less = (!self.findings.causes.is_empty() && !self.findings.surely_fits())
            .then(|| "A job with the partition's default time limit does not fit. Give --time.".to_owned());
        let marked = restricted.iter().any(|name| listed.contains(name));
        let notes = reasons(nodes)
            .chain(restricted_note(marked))
            .chain(memory_note(shown))
            .chain(no_room::doubts(self.findings))
            .chain(needs_less)
            .chain(
                self.gaps.iter().filter(|_| !self.findings.causes.is_empty()).map(|gap| gap.effect.clone()),
            )
            .collect();
        self.with_notes(table::render(&columns, rows, self.width), notes)
    }

    fn withholds(&self, subject: Subject) -> bool {
        self.overview.withheld.contains(&subject)
    }

    pub fn terms(&self) -> Terms {
        Terms::of(&self.overview.scheduler)
    }

    pub fn partitions(&self) -> &[PartitionView] {
        self.overview.partitions.as_deref().unwrap_or_default()
    }

    pub fn rows(&self) -> impl Iterator<Item = (&PartitionView, &Row)> {
        self.partitions().iter().flat_map(|partition| partition.types.iter().map(move |row| (partition, row)))
    }

    fn node_row(&self, node: &NodeView, availability: &Availability, restricted: &[&Name]) -> Vec<String> {
        let marked = |name: &Name| {
            if restricted.contains(&name) { format!("{name}{RESTRICTED}") } else { name.to_string() }
        };
        let partitions = match node.partitions.as_deref() {
            None if self.withholds(Subject::Partitions) => "?".to_owned(),
            None => "(all)".to_owned(),
            Some([]) => "-".to_owned(),
            Some([first, second]) if first.len() + second.len() < 12 => {
                format!("{},{}", marked(first), marked(second))
            }
            Some([only]) => marked(only),
            Some([first, others @ ..]) => format!("{} +{}", marked(first), others.len()),
        };
        let room = |text: Option<String>| {
            text.filter(|_| node.unavailable.is_none()).unwrap_or_else(|| "-".to_owned())
        };
        let until = node.offer.free_until.filter(|_| availability.free() > 0);
        let until = until.map(|deadline| format!("free until {}", self.clock.deadline(&deadline)));
        let plan = node
            .offer
            .planned_from
            .filter(|_| availability.states[State::Planned] > 0 || availability.free() > 0);
        let plan = plan.map(|time| format!("planned from {}", self.clock.briefly(time)));
        let preemptible = Some(node.preemptible(&availability.item, None)).filter(|&count| count > 0);
        let states = the_rest(availability).chain(preemptible.map(|count| format!("{count} preemptible")));
        let rest = [table::phrases(states), plan.unwrap_or_default(), until.unwrap_or_default()];
        let rest = rest.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
        vec![
            node.name.to_string(),
            partitions,
            availability.item.to_string(),
            format!("{}/{}", availability.free(), availability.total),
            room(node.offer.room.cpus_free.map(|cpus| cpus.to_string())),
            room(node.offer.room.memory_free_mib.map(show_memory)),
            rest,
        ]
    }

    /// The settings that may be why some of the rows' GPUs are stranded.
    fn setting_notes(&self, rows: &[(&PartitionView, &Row)]) -> BTreeSet<String> {
        let is_stranded = |availability: &Availability| availability.states[State::Stranded] > 0;
        let nodes = self.overview.nodes.iter().flatten().filter(|node| node.types.iter().any(is_stranded));
        let partitions = rows.iter().filter(|(_, row)| is_stranded(&row.availability));
        let settings = (nodes.flat_map(|node| &node.offer.room.unmodelled))
            .chain(partitions.flat_map(|(partition, _)| &partition.unmodelled));
        let touches_a_plain_job = |setting: &&Unmodelled| {
            !matches!(
                setting.touches,
                Touches::SeveralNodes | Touches::Preemption | Touches::Binding { enforced: false }
            )
        };
        settings.filter(touches_a_plain_job).map(|setting| setting.gap().effect).collect()
    }

    fn deadline_notes(&self, rows: &[(&PartitionView, &Row)]) -> Vec<String> {
        let mut places = BTreeMap::<Deadline, Vec<String>>::new();
        for (partition, row) in rows {
            let within = partition.name.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            for expiring in &row.free_until {
                places
                    .entry(expiring.deadline)
                    .or_default()
                    .push(format!("{} {}{within}", expiring.free, row.availability.item));
            }
        }
        let note = |(deadline, mut places): (Deadline, Vec<String>)| {
            if places.len() > PLACES_SHOWN {
                let more = places.split_off(PLACES_SHOWN - 1).len();
                places.push(format!("and {more} more rows"));
            }
            format!("Only free until {}: {}.", self.clock.deadline(&deadline), table::phrases(places))
        };
        let later =
            (places.len() > DEADLINES_SHOWN).then(|| "For later reservations, see --nodes.".to_owned());
        places.into_iter().take(DEADLINES_SHOWN).map(note).chain(later).collect()
    }

    /// The table followed by `notes`, and then by any caveats about the figures.
    pub fn with_notes(&self, table: String, mut notes: Vec<String>) -> String {
        let down = |source| self.overview.is_down(source);
        let hidden = |source| self.overview.sources.iter().any(|view| view.source == source && view.hidden);
        notes.extend(withheld_note(self.overview));
        if !self.overview.reservations_known
            && (down(Source::Reservations) || !self.withholds(Subject::Reservations))
        {
            let cause = if hidden(Source::Reservations) { "are hidden" } else { "cannot be read" };
            notes.push(format!("Reservations {cause}, so one may be coming."));
        }
        if hidden(Source::Jobs) {
            notes.push("Other users' jobs are hidden.".to_owned());
        } else if down(Source::Jobs) {
            notes.push("The queue cannot be read now.".to_owned());
        }
        if down(Source::Nodes) {
            notes.push("The nodes cannot be read now, so these are the last known figures.".to_owned());
        }
        match (&self.age, &self.overview.recorded) {
            (Some(_), Some(recorded)) => {
                notes.push(format!("The exporter serves a recording from {}.", self.clock.in_full(recorded)))
            }
            (Some(age), None) => notes.push(format!("The figures are {age} old.")),
            (None, _) => {}
        }
        let gap = if table.is_empty() || notes.is_empty() { "" } else { "\n" };
        table + gap + &table::paragraphs(&notes, self.width)
    }
}

fn summary_row(partition: &PartitionView, row: &Row, terms: Terms) -> Vec<String> {
    let availability = &row.availability;
    let mark = if partition.restricted { RESTRICTED } else { "" };
    let if_any = |text: String| if availability.total > 0 { text } else { String::new() };
    let waiting = match row.waiting {
        Some(count) => count.to_string(),
        None if availability.item.is_device() => "?".to_owned(),
        None => "-".to_owned(),
    };
    vec![
        format!("{}{mark}", partition.name.as_deref().unwrap_or("(all)")),
        availability.item.to_string(),
        if_any(format!("{}/{}", availability.free(), availability.total)),
        if_any(bar(availability.free(), availability.total)),
        if_any(row.most_free_on_a_node.to_string()),
        waiting,
        table::phrases(
            partition
                .down
                .then(|| "PARTITION DOWN".to_owned())
                .into_iter()
                .chain(the_rest(availability))
                .chain(remarks(partition, row, terms)),
        ),
    ]
}

/// Why nodes are unavailable, once for all that share a reason.
fn reasons(nodes: &[NodeView]) -> impl Iterator<Item = String> {
    let mut names = BTreeMap::<&str, Vec<&str>>::new();
    for node in nodes {
        if let Some(reason) = &node.unavailable {
            names.entry(reason).or_default().push(&node.name);
        }
    }
    names.into_iter().map(|(reason, names)| format!("{}: {reason}", names.join(", ")))
}

fn restricted_note(any_is_restricted: bool) -> Option<String> {
    any_is_restricted.then(|| format!("{RESTRICTED} Open only to some accounts, groups or QOS."))
}

pub fn memory_note<'a>(partitions: impl Iterator<Item = &'a PartitionView>) -> Option<String> {
    let names: BTreeSet<_> = partitions
        .filter(|partition| partition.gives_whole_memory())
        .filter_map(|partition| partition.name.as_deref())
        .collect();
    let place = match names.len() {
        0 => return None,
        1..=PLACES_SHOWN => Vec::from_iter(names).join(", "),
        count => format!("{count} partitions"),
    };
    Some(format!("In {place}, a job without --mem needs an empty node."))
}

/// A bar for the free share. It is empty only if no device is free, and full only if all are.
fn bar(free: u64, total: u64) -> String {
    let full = match free {
        0 => 0,
        _ if free >= total => BAR_CELLS,
        _ => (free.saturating_mul(BAR_CELLS) / total).clamp(1, BAR_CELLS - 1),
    };
    FULL.repeat(full as usize) + &EMPTY.repeat((BAR_CELLS - full) as usize)
}

/// Colours the bars. This must follow the layout, which would count the colour codes as text.
fn coloured(table: &str) -> String {
    let (green, dim) = (AnsiColor::Green.on_default(), Style::new().dimmed());
    table.replace(FULL, &format!("{green}{FULL}{green:#}")).replace(EMPTY, &format!("{dim}{EMPTY}{dim:#}"))
}
