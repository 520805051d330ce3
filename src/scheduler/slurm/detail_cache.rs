//! Asks once for the `gres_detail` of each job that shares a node, where the queue's listing lacks it.

use std::time::Instant;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::holdings::{self, Details, Layout};
use super::syntax::hostlist;
use super::transport::{JobDetail, Transport};
use crate::model::{Name, Run};

/// The most jobs to ask about in one poll. `squeue` takes about 0.3 MB for each.
const MOST_JOBS: usize = 250;
/// After a failure, pause this many times as long as the failure took, so that timeouts do not hold up each poll.
const PAUSE_FACTOR: u32 = 10;

/// A job's raw id, start and nodes. A requeue changes the start, and shrinking changes the nodes.
type Key = (Name, Option<Timestamp>, Vec<Name>);

fn key(raw_id: &str, start: Option<Timestamp>, nodes: &[Name]) -> Key {
    let mut nodes = nodes.to_vec();
    nodes.sort_unstable();
    (raw_id.into(), start, nodes)
}

#[derive(Default)]
struct Entry {
    details: Option<Details>,
    times_asked: u32,
}

#[derive(Default)]
pub struct DetailCache {
    entries: HashMap<Key, Entry>,
    /// When to ask again after a failure. `None` while the query works.
    paused_until: Option<Instant>,
}

impl DetailCache {
    /// Fills in the `details` that `layouts` lack.
    /// After a failure they stay unknown, and the rest of the queue is good.
    pub fn fill(
        &mut self,
        transport: &impl Transport,
        running: &[Run],
        layouts: &mut [Layout],
        without_indices: &HashSet<Name>,
    ) {
        let jobs = holdings::jobs_by_node(running);
        let lacking: Vec<_> = (running.iter().zip(layouts))
            .filter(|(run, layout)| run.uses_gpus() && layout.details.is_none())
            .map(|(run, layout)| (key(&run.live.raw_id, run.start, &run.hosts), run, layout))
            .collect();
        let mut old = std::mem::take(&mut self.entries);
        self.entries =
            lacking.iter().map(|(key, ..)| (key.clone(), old.remove(key).unwrap_or_default())).collect();

        let nodes_tell = |run: &Run| {
            holdings::is_alone(run, &jobs) && !run.hosts.iter().any(|host| without_indices.contains(host))
        };
        let is_due = |key, run| self.entries[key].details.is_none() && !nodes_tell(run);
        let mut due: Vec<_> =
            lacking.iter().map(|(key, run, _)| (key, *run)).filter(|&(key, run)| is_due(key, run)).collect();
        // Ask first about the least asked jobs, so that those that never get an answer cannot crowd out the rest. Then
        // go by node, as a node's indices are usable only when all its jobs are known.
        due.sort_by_key(|&(key, run)| (self.entries[key].times_asked, run.hosts.first()));
        due.truncate(MOST_JOBS);
        if !due.is_empty() && self.paused_until.is_none_or(|until| Instant::now() >= until) {
            self.ask(transport, &due);
        }
        for (key, _, layout) in lacking {
            layout.details = self.entries[&key].details.clone();
        }
    }

    fn ask(&mut self, transport: &impl Transport, due: &[(&Key, &Run)]) {
        let began = Instant::now();
        // An array's own id would give all its tasks.
        let ids: Vec<_> = due.iter().map(|(_, run)| run.full_id()).collect();
        let answers = transport.job_details(&ids);
        if let (Err(error), None) = (&answers, self.paused_until) {
            tracing::warn!("the GPU indices of jobs that share a node are not known: {error}");
        }
        self.paused_until = answers.is_err().then(|| Instant::now() + began.elapsed() * PAUSE_FACTOR);
        for (key, _) in due {
            self.entries
                .entry((*key).clone())
                .and_modify(|entry| entry.times_asked = entry.times_asked.saturating_add(1));
        }
        for JobDetail { raw_id, start, node_list, gres_detail } in answers.unwrap_or_default() {
            let nodes = hostlist::expand(&node_list).unwrap_or_default();
            if let Some(entry) = self.entries.get_mut(&key(&raw_id, start, &nodes)) {
                entry.details = holdings::details(&nodes, &gres_detail);
            }
        }
    }
}
