//! The jobs that run now, with the devices that they hold.

use anyhow::Context as _;

use crate::ledger::Ledger;
use crate::model::Run;
use crate::scheduler::History;

/// `is_wanted` comes first, as the types of a job's devices may take a question to the scheduler.
pub fn running(
    ledger: &Ledger,
    history: &dyn History,
    mut is_wanted: impl FnMut(&Run) -> bool,
) -> anyhow::Result<impl Iterator<Item = Run>> {
    let (queue, allocations) = (ledger.snapshot.queue.as_ref().zip(ledger.allocations.as_ref()))
        .context("the nodes and jobs could not both be read")?;
    let wanted = queue.running.iter().zip(&allocations.by_job).filter(move |(run, _)| is_wanted(run));
    Ok(wanted.map(move |(run, held)| {
        let mut run = Run { gpus: held.clone(), ..run.clone() };
        if run.gpus.iter().any(|held| held.kind.has_unknown_type()) {
            run.gpus = history.devices_held(&run).unwrap_or(run.gpus);
        }
        run
    }))
}
