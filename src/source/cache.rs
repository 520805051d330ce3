//! Remembers an answer that changes seldom, such as the scheduler's configuration.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::SourceError;

const KEEP_FOR: Duration = Duration::from_secs(600);

/// A failure is shared this long, so that sources that queue up behind one hung command
/// do not each wait for it again.
const SHARE_FAILURE_FOR: Duration = Duration::from_millis(200);

type Shared<T> = Result<Arc<T>, Arc<SourceError>>;

pub struct Cache<T> {
    last: Mutex<Option<(Instant, Shared<T>)>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { last: Mutex::new(None) }
    }
}

impl<T> Cache<T> {
    /// Gives the remembered value, or reads it if that is ten minutes old.
    pub fn get(&self, read: impl FnOnce() -> Result<T, SourceError>) -> Result<Arc<T>, SourceError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let still_good = last
            .take()
            .filter(|(at, result)| at.elapsed() < if result.is_ok() { KEEP_FOR } else { SHARE_FAILURE_FOR });
        let (_, result) = last.insert(still_good.unwrap_or_else(|| {
            let result = read().map(Arc::new).map_err(Arc::new);
            (Instant::now(), result)
        }));
        result.clone().map_err(SourceError::Shared)
    }

    /// Makes the next `get` read again, as when other answers show that the value is out of date.
    pub fn forget(&self) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
