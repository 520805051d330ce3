//! Where the poller puts its results, and the web server finds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use super::published::Published;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reader {
    /// The reader gave a password or a client certificate.
    Authenticated,
    Anonymous,
}

/// The latest result for each kind of `Reader`. Both kinds share one result while nothing is withheld.
#[derive(Default)]
pub struct LatestPoll {
    authenticated: Served,
    anonymous: Served,
    scrapes: AtomicU64,
}

#[derive(Default)]
pub struct Served(watch::Sender<Option<Arc<Published>>>);

impl LatestPoll {
    pub fn of(&self, reader: Reader) -> &Served {
        match reader {
            Reader::Authenticated => &self.authenticated,
            Reader::Anonymous => &self.anonymous,
        }
    }

    /// Serves `whole` to authenticated readers and `public` to the others.
    /// `public` is `None` while nothing is withheld.
    pub fn publish(&self, whole: Published, public: Option<Published>) {
        let whole = Arc::new(whole);
        self.anonymous.0.send_replace(Some(public.map_or_else(|| Arc::clone(&whole), Arc::new)));
        self.authenticated.0.send_replace(Some(whole));
    }

    /// Called before a scrape takes its result, so that new counters are known to have been seen at 0.
    pub fn count_scrape(&self) {
        self.scrapes.fetch_add(1, Ordering::SeqCst);
    }

    pub fn scrapes(&self) -> u64 {
        self.scrapes.load(Ordering::SeqCst)
    }
}

impl Served {
    /// `None` until the first poll is over.
    pub fn get(&self) -> Option<Arc<Published>> {
        self.0.borrow().clone()
    }

    /// Waits until the first poll is over.
    pub async fn wait(&self) -> Option<Arc<Published>> {
        self.0.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }
}
