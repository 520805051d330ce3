//! Where the poller puts its results, and the web server finds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use super::document::Document;
use super::pages::Pages;
use super::published::Published;

#[derive(Default)]
pub struct LatestPoll {
    latest: watch::Sender<Option<Arc<Published>>>,
    pages: watch::Sender<Option<Arc<Pages>>>,
    scrapes: AtomicU64,
}

impl LatestPoll {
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

    /// Frees the last poll's figures, so that the next ones take their memory. Scrapes are still answered.
    pub fn drop_pages(&self) {
        self.pages.send_replace(None);
    }

    pub fn publish(&self, published: Published, pages: Pages) {
        self.pages.send_replace(Some(Arc::new(pages)));
        let published = Arc::new(published);
        let old = self.latest.send_replace(Some(Arc::clone(&published)));
        // A scraper that takes no gzip will be back. The old text is freed first, so that the two never add up.
        let asked_plain = old.map(|old| old.metrics().map(Document::was_asked_plain)).unwrap_or_default();
        for (document, _) in published.metrics().into_iter().zip(asked_plain).filter(|&(_, asked)| asked) {
            document.decompressed();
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
