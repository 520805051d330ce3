//! What the page says about one node.

use std::borrow::Cow;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::bands::{bands, in_words};
use super::label;
use crate::ledger::NodeStates;
use crate::model::{Condition, Deadline, Name, Node, Reservation, ReservationKind, State, Stranded, Subject};
use crate::view::nodes::availabilities;
use crate::view::{Availability, Clock, NodeView, Nodes, Unit};

/// By node and kind, when the last reservation that is under way ends.
pub type Ends<'a> = HashMap<(&'a str, ReservationKind), Option<Timestamp>>;

pub fn ends(reservations: &[Reservation]) -> Ends<'_> {
    let mut ends = Ends::default();
    for reservation in reservations.iter().filter(|reservation| reservation.active) {
        for node in &reservation.nodes {
            let end = ends.entry((node, reservation.kind)).or_insert(reservation.end);
            *end = end.zip(reservation.end).map(|(one, other)| one.max(other));
        }
    }
    ends
}

/// A node as the jobs of some partitions find it.
pub struct Card<'a> {
    /// The partitions whose jobs find these states. `None` where jobs of any partition may use the node.
    pub partitions: Option<Vec<Name>>,
    pub view: NodeView,
    pub states: Cow<'a, NodeStates>,
    pub position: usize,
    pub nodes: &'a Nodes<'a>,
    pub ends: &'a Ends<'a>,
    pub clock: &'a Clock,
    /// The cluster-wide maintenance, which the page shows once and the cards leave out.
    pub shutdown: Option<Deadline>,
}

/// What the filter matches: one type on a card.
#[derive(Serialize)]
struct FilterEntry<'a> {
    #[serde(rename = "type")]
    item: String,
    states: String,
    free: u64,
    /// Whole GPUs or MIG instances, and not shares or slices.
    device: bool,
    partitions: &'a Option<Vec<Name>>,
}

impl Card<'_> {
    /// This card, then one for each other way in which a partition finds the node. Gives each its `partitions`.
    pub fn by_partition(self) -> Vec<Self> {
        let names = self.view.partitions.clone();
        let mut cards = vec![Self { partitions: names.as_ref().map(|_| Vec::new()), ..self }];
        for name in names.into_iter().flatten() {
            let states = cards[0].nodes.supply.through(&name, cards[0].position, cards[0].node());
            let known = cards.iter().position(|card| *card.states == states);
            let index = known.unwrap_or_else(|| {
                let new = cards[0].with_states(states);
                let same = cards.iter().position(|card| card.view == new.view && card.notes() == new.notes());
                cards.extend(same.is_none().then_some(new));
                same.unwrap_or(cards.len() - 1)
            });
            cards[index].partitions.get_or_insert_default().push(name);
        }
        cards
    }

    fn with_states(&self, states: NodeStates) -> Self {
        let down = || states.unavailable.then(|| format!("this {} is down", self.nodes.terms.partition));
        let view = NodeView {
            unavailable: self.view.unavailable.clone().or_else(down),
            types: availabilities(self.node(), &states),
            ..self.view.clone()
        };
        Self { partitions: Some(Vec::new()), view, states: Cow::Owned(states), ..*self }
    }

    fn node(&self) -> &Node {
        &self.nodes.nodes[self.position]
    }

    fn has(&self, state: State) -> bool {
        self.view.types.iter().any(|availability| availability.states[state] > 0)
    }

    /// The scheduler's state of the node, only if that is why the node is unavailable.
    pub fn scheduler_state(&self) -> Option<&Name> {
        let node = self.node();
        let is_closed = node.closed.is_some() && !node.scheduler_reason.is_empty();
        (node.condition == Condition::Unavailable || is_closed).then_some(&node.scheduler_state)
    }

    /// The card's `FilterEntry` list as JSON, for the page's filter.
    pub fn offers(&self) -> String {
        // A node that is draining is unavailable, even while jobs have all its devices.
        let letters = |availability: &Availability| -> String {
            let draining = self.view.unavailable.is_some() && availability.states[State::Unavailable] == 0;
            bands(&availability.states).map(|band| band.letter).chain(draining.then_some('X')).collect()
        };
        let offers = self.view.types.iter().map(|availability| FilterEntry {
            item: availability.item.to_string(),
            states: letters(availability),
            free: availability.free(),
            device: availability.item.is_device(),
            partitions: &self.partitions,
        });
        serde_json::to_string(&Vec::from_iter(offers)).unwrap_or_default()
    }

    /// Why the node's idle devices are not free, or not for long. Each line comes with the CSS class that colours it.
    pub fn notes(&self) -> Vec<(char, String)> {
        let until = |kind| {
            let end = self.ends.get(&(self.view.name.as_str(), kind)).copied().flatten();
            end.map(|end| format!(" until {}", self.clock.briefly(end))).unwrap_or_default()
        };
        if let Some(reason) = &self.view.unavailable {
            let note = match self.scheduler_state() {
                // The administrator's words say more to a user than the scheduler's.
                Some(state) => reason.strip_prefix(&format!("{state}: ")).unwrap_or(reason).to_owned(),
                None if self.states.maintenance => reason.clone() + &until(ReservationKind::Maintenance),
                None => reason.clone(),
            };
            return vec![('X', format!("Takes no new job: {note}"))];
        }
        let start = self.view.offer.planned_from.filter(|&time| time > self.clock.0.timestamp());
        let job =
            start.map_or("waiting job".to_owned(), |time| format!("job from {}", self.clock.briefly(time)));
        let mut causes: Vec<_> =
            self.view.types.iter().filter_map(|types| self.why_stranded(types)).collect();
        causes.dedup();
        let notes = [
            self.has(State::Planned).then(|| ('P', format!("Planned for a {job}"))),
            self.has(State::Stranded).then(|| ('S', format!("Stranded: {}", causes.join("; ")))),
            self.has(State::Reserved)
                .then(|| ('R', format!("Held by a reservation{}", until(ReservationKind::Other)))),
            self.has(State::PoweredDown).then(|| ('Z', "Powered down".to_owned())),
            self.has(State::Unavailable).then(|| ('X', "A GPU is missing or faulty".to_owned())),
            (self
                .view
                .offer
                .free_until
                .filter(|&deadline| self.has(State::Free) && Some(deadline) != self.shutdown))
            .map(|deadline| ('F', format!("Free until {}", self.clock.deadline(&deadline)))),
        ];
        notes.into_iter().flatten().collect()
    }

    fn why_stranded(&self, availability: &Availability) -> Option<&str> {
        let (node, item) = (self.node(), &availability.item);
        let stranded = Some(availability.states[State::Stranded]).filter(|&count| count > 0)?;
        let is_blocked = || {
            node.shares.iter().any(|shares| shares.gpu_type == item.gpu_type && shares.blocked >= stranded)
        };
        let is_fixed =
            || node.uncut.iter().any(|uncut| uncut.gpu_type == item.gpu_type && !uncut.cut_on_demand);
        Some(match (item.unit, self.states.stranded) {
            (Unit::Shard | Unit::Mps, _) if is_blocked() => {
                "a job has a whole GPU, so that GPU is not shared"
            }
            (Unit::MigSlice, _) if is_fixed() => "some slices are in no MIG instance",
            (_, Stranded::Cpus) => "too few CPUs are left",
            (_, Stranded::Memory) => "too little memory is left",
            (_, Stranded::Exclusive) if node.closed.is_some() => "the node is held exclusively",
            (_, Stranded::Exclusive) => "a new job may not share the node with what is there",
            (_, Stranded::Other) if node.closed.is_some() && !node.scheduler_reason.is_empty() => {
                &node.scheduler_reason
            }
            (_, Stranded::Other) => "the scheduler lets no GPU job in",
            (_, Stranded::Unknown) => "it is not sure that a job can have them",
        })
    }

    /// The details that open when the card is tapped, as terms and their values.
    pub fn details(&self) -> Vec<(String, String)> {
        let types = self.view.types.iter().map(|availability| {
            let preemptible = match self.view.preemptible(&availability.item, None) {
                0 => String::new(),
                count => format!(" ({count} preemptible)"),
            };
            let is_all = self.view.types.len() == 1 && availability.item.unit == Unit::Gpu;
            let term = if is_all { "GPUs".to_owned() } else { label(&availability.item) };
            (term, in_words(&availability.states) + &preemptible)
        });
        let since = self.node().reason_time.filter(|_| self.scheduler_state().is_some());
        let starts = |kind| {
            let deadline = self.view.offer.free_until.filter(|deadline| deadline.kind == kind)?;
            Some(format!("starts {}", self.clock.briefly(deadline.time)))
        };
        let others = [
            ("Left for jobs", self.room()),
            ("State", self.scheduler_state().map(Name::to_string)),
            ("Since", since.map(|time| self.clock.briefly(time))),
            ("Maintenance", starts(ReservationKind::Maintenance)),
            ("Reservation", starts(ReservationKind::Other)),
        ];
        let others = others.into_iter().filter_map(|(term, value)| Some((term.to_owned(), value?)));
        (!self.nodes.withheld.hides(Subject::Partitions))
            .then(|| (format!("{}s", self.nodes.terms.heading), self.all_partitions()))
            .into_iter()
            .chain(others)
            .chain(types)
            .collect()
    }

    fn all_partitions(&self) -> String {
        let marked = |name: &Name| match self.nodes.supply.partitions.get(name) {
            partition if partition.down => format!("{name} (down)"),
            partition if partition.access.is_restricted() => format!("{name} (restricted)"),
            _ => name.to_string(),
        };
        match self.view.partitions.as_deref() {
            None => "any".to_owned(),
            Some([]) => "none".to_owned(),
            Some(names) => names.iter().map(marked).collect::<Vec<_>>().join(", "),
        }
    }

    fn room(&self) -> Option<String> {
        let room = &self.view.offer.room;
        // On a fully reserved node, the CPUs and memory that are left are only for the reservation's jobs.
        let is_all_reserved =
            self.has(State::Reserved) && !State::IDLE.into_iter().any(|state| self.has(state));
        if self.view.unavailable.is_some() || is_all_reserved {
            return None;
        }
        if room.closed.is_some() || self.states.stranded == Stranded::Exclusive {
            return Some("nothing, as the node is closed to further jobs".to_owned());
        }
        let cpus = room.cpus_free.map(|cpus| format!("{cpus} CPU{}", if cpus == 1 { "" } else { "s" }));
        // Rounded down, so that what is shown can be asked for.
        let memory = room.memory_free_mib.map(|memory| match memory {
            1..1024 => format!("{memory} MiB"),
            _ => format!("{} GiB", memory / 1024),
        });
        [cpus, memory].into_iter().flatten().reduce(|cpus, memory| format!("{cpus}, {memory}"))
    }
}
