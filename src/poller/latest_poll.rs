//! Where the poller puts its results, and the web server finds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use super::document::Document;
use super::pages::Pages;
use super::published::Published;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reader {
    /// By a password or a client certificate.
    Authenticated,
    Anonymous,
}

/// What each reader is served. The two share one result while nothing is withheld.
#[derive(Default)]
pub struct LatestPoll {
    authenticated: Served,
    anonymous: Served,
    scrapes: AtomicU64,
}

#[derive(Default)]
pub struct Served {
    latest: watch::Sender<Option<Arc<Published>>>,
    pages: watch::Sender<Option<Arc<Pages>>>,
}

impl LatestPoll {
    pub fn of(&self, reader: Reader) -> &Served {
        match reader {
            Reader::Authenticated => &self.authenticated,
            Reader::Anonymous => &self.anonymous,
        }
    }

    /// Frees the last poll's figures, so that the next ones take their memory. Scrapes are still answered.
    pub fn drop_pages(&self) {
        self.authenticated.pages.send_replace(None);
        self.anonymous.pages.send_replace(None);
    }

    /// `public` is `None` while nothing is withheld.
    pub fn publish(&self, whole: (Published, Pages), public: Option<(Published, Pages)>) {
        let shared = |(published, pages)| (Arc::new(published), Arc::new(pages));
        let whole = shared(whole);
        let public = public.map_or_else(|| whole.clone(), shared);
        // A scraper that takes no gzip will be back. The old texts are freed first, so that they never add up.
        let replaced = [self.anonymous.replace(public), self.authenticated.replace(whole)];
        for (published, asked_plain) in replaced {
            for (document, _) in published.metrics().into_iter().zip(asked_plain).filter(|&(_, asked)| asked)
            {
                document.decompressed();
            }
        }
    }

    /// Called before a scrape takes `latest`, so that new counters are known to have been seen at 0.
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
        self.latest.borrow().clone()
    }

    /// Waits until the first poll is over.
    pub async fn wait(&self) -> Option<Arc<Published>> {
        self.latest.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    /// Waits while the figures of a poll are being computed.
    pub async fn pages(&self) -> Option<Arc<Pages>> {
        self.pages.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }

    /// Gives the new metrics back, with which of the old formats were asked for without gzip.
    fn replace(&self, (published, pages): (Arc<Published>, Arc<Pages>)) -> (Arc<Published>, [bool; 2]) {
        self.pages.send_replace(Some(pages));
        let old = self.latest.send_replace(Some(Arc::clone(&published)));
        (published, old.map(|old| old.metrics().map(Document::was_asked_plain)).unwrap_or_default())
    }
}
