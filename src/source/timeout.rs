//! Gives up on work that makes no progress, as a read from a lost NFS server does.
//!
//! Such a read cannot be interrupted, so its thread is left behind. Commands and requests have deadlines of
//! their own, and the end of each is progress.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{SourceError, lock};

thread_local!(static CURRENT: RefCell<Progress> = RefCell::default());

/// When some work last made progress, and the `Progress` of any other work that it waits for.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<(Instant, Option<Progress>)>>);

impl Default for Progress {
    fn default() -> Self {
        Self::since(Instant::now())
    }
}

impl Progress {
    pub fn since(start: Instant) -> Self {
        Self(Arc::new(Mutex::new((start, None))))
    }

    /// Notes that the work of this thread has made progress.
    pub fn note() {
        CURRENT.with_borrow(|current| *lock(&current.0) = (Instant::now(), None));
    }

    pub fn last(&self) -> Instant {
        let (own, awaited) = lock(&self.0).clone();
        awaited.map_or(own, |awaited| own.max(awaited.last()))
    }

    /// Runs `work`, and records its calls of `Progress::note` in `self`.
    pub fn track<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(self.clone());
        let value = work();
        CURRENT.set(outer);
        value
    }

    /// Runs `work` and meanwhile counts `self` as this thread's progress, as when waiting for another's commands.
    pub fn wait_on<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.with_borrow(|current| lock(&current.0).1 = Some(self.clone()));
        let value = work();
        Self::note();
        value
    }
}

/// Work on a thread of its own. Its panic is passed on to the thread that waits.
pub struct Background<T> {
    result: Receiver<std::thread::Result<T>>,
    pub progress: Progress,
}

impl<T: Send + 'static> Background<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let ((done, result), progress) = (channel(), Progress::default());
        let own = progress.clone();
        std::thread::spawn(move || done.send(catch_unwind(AssertUnwindSafe(|| own.track(work)))).ok());
        Self { result, progress }
    }

    /// Waits for the result. `None` once the work has made no progress for `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<T> {
        loop {
            let left = timeout.saturating_sub(self.progress.last().elapsed());
            match self.result.recv_timeout(left) {
                Ok(result) => return Some(result.unwrap_or_else(|panic| resume_unwind(panic))),
                Err(_) if left.is_zero() => return None,
                Err(_) => {}
            }
        }
    }
}

pub fn within<T: Send + 'static>(
    timeout: Duration,
    what: impl ToString,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, SourceError> {
    Background::start(work).wait(timeout).ok_or_else(|| SourceError::Hung { what: what.to_string(), timeout })
}
