//! A thread for each source, so that one that is stuck holds up no other.

use std::convert::Infallible;
use std::sync::mpsc::channel;
use std::time::Instant;

use super::latest_poll::LatestPoll;
use super::rounds::Poller;
use super::settings::Settings;
use super::tasks::{Task, perform};
use crate::model::{Gap, Source};
use crate::source::Progress;
use crate::state::StateError;

/// Polls for ever, unless the saved state cannot be used. `web_gap` is published with each poll.
pub fn run(
    settings: Settings,
    web_gap: Option<Gap>,
    latest_poll: &LatestPoll,
) -> Result<Infallible, StateError> {
    let (reports, inbox) = channel();
    let workers = Source::ALL.map(|source| {
        let ((sender, tasks), reports, settings) =
            (channel::<(Task, Progress)>(), reports.clone(), settings.clone());
        std::thread::spawn(move || {
            tasks.iter().try_for_each(|(task, progress)| {
                reports.send(progress.track(|| perform(&settings, source, task))).ok()
            })
        });
        sender
    });
    let mut poller = Poller::new(settings, web_gap, latest_poll, Instant::now());
    loop {
        for (source, task, progress) in poller.tick(Instant::now()) {
            _ = workers[source as usize].send((task, progress));
        }
        if let Ok(report) = inbox.recv_timeout(poller.next_tick().saturating_duration_since(Instant::now())) {
            poller.take(report, Instant::now())?;
        }
    }
}
