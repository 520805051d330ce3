//! What `free --gpus` says when no node is sure to start the job.

use std::cmp::Reverse;

use super::tables::{PLACES_SHOWN, Screen, memory_note};
use crate::cli::causes::{count_nodes, refusal_sentence, some_of};
use crate::cli::table;
use crate::ledger::WaitCause;
use crate::model::Cause;
use crate::view::Findings;

pub fn explain(screen: &Screen<'_>, gpus: u64) -> String {
    let findings = screen.findings;
    let mut causes = Vec::from_iter(findings.causes.values().copied());
    causes.sort_unstable_by_key(|&cause| Reverse(cause));
    let first = match causes.first() {
        Some(&WaitCause::UNKNOWN) => "No node is sure to start that job now.",
        _ => "No node has room for that now.",
    };
    let open = screen.rows().filter(|(partition, row)| !partition.down && row.availability.item.is_device());
    let best = open.map(|(_, row)| row).max_by_key(|row| row.most_free_on_a_node);
    let most = match best.filter(|row| row.most_free_on_a_node > 0) {
        Some(row) => {
            format!(
                "The most that one node has free is {} {}.",
                row.most_free_on_a_node, row.availability.item
            )
        }
        None => "None of these GPUs is free.".to_owned(),
    };
    let mut notes = vec![format!("{first} {most}")];
    notes.extend(count_nodes(&causes).map(|nodes| format!("It may use {nodes}.")));
    notes.extend(findings.first_room.as_ref().map(|(time, node)| {
        format!(
            "By its jobs' time limits, {node} has room from {}. Waiting jobs may come first.",
            screen.clock.briefly(*time)
        )
    }));
    notes.extend(doubts(findings).chain(refusals(findings)));

    let lacks_memory = causes.contains(&WaitCause::Fit(Cause::Memory));
    notes.extend(memory_note(screen.partitions().iter().filter(|_| lacks_memory)));

    let capped = screen.partitions().iter().filter(|partition| !partition.forbids_gpus);
    notes.extend(capped.filter_map(|partition| {
        let (name, headroom) = partition.name.as_ref().zip(partition.headroom.filter(|&more| more < gpus))?;
        Some(format!("The {} {name} allows {headroom} more.", screen.terms().limits_of))
    }));
    let preemptible = screen.rows().filter_map(|(partition, row)| {
        let count = row.preemptible.filter(|&count| count > 0)?;
        Some(format!("{count} {} in {}", row.availability.item, partition.name.as_ref()?))
    });
    let preemptible: Vec<_> = preemptible.take(PLACES_SHOWN).collect();
    if !preemptible.is_empty() {
        notes.push(format!("A job that may preempt others can also have {}.", table::phrases(preemptible)));
    }
    screen.with_notes(String::new(), notes)
}

pub fn refusals(findings: &Findings) -> impl Iterator<Item = String> {
    findings
        .refusals
        .iter()
        .take(PLACES_SHOWN)
        .map(|(partition, &refusal)| refusal_sentence(partition, refusal))
}

/// The nodes on which the job might fit, and why that is not sure.
pub fn doubts(findings: &Findings) -> impl Iterator<Item = String> {
    let unsure = Vec::from_iter(findings.causes.iter().filter(|&(_, &cause)| cause == WaitCause::UNKNOWN));
    let nodes = (!unsure.is_empty())
        .then(|| format!("It might fit on {}.", some_of(unsure.iter().map(|(name, _)| name))));
    let doubts = findings.doubts.iter().filter(move |_| !unsure.is_empty());
    nodes.into_iter().chain(doubts.cloned())
}
