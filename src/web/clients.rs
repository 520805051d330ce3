//! Limits the number of connections, and closes those that are slow or idle.
//!
//! A full server evicts a client to admit a new one, or anybody could lock Prometheus out by holding every permit.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::source::lock;
use foldhash::HashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::Instant;

/// Well below the usual limit of 1,024 open files, which the scheduler's commands need too.
const MAX_CONNECTIONS: usize = 256;

/// The time allowed for the TLS handshake and the head of the first request.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The time allowed to take a response and send the next request. It coincides with no usual scrape interval.
const NEXT_REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

pub struct Clients {
    vacancies: Arc<Semaphore>,
    permits: Mutex<Vec<Weak<Permit>>>,
}

/// One connection's slot among `MAX_CONNECTIONS`, which is freed when the permit is dropped.
pub struct Permit {
    pub host: IpAddr,
    lease: watch::Sender<Lease>,
    _vacancy: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
struct Lease {
    since: Instant,
    /// How long the lease lasts; `None` once the connection has been evicted.
    length: Option<Duration>,
}

impl Default for Clients {
    fn default() -> Self {
        Self::with_permits(MAX_CONNECTIONS)
    }
}

impl Clients {
    fn with_permits(count: usize) -> Self {
        Self { vacancies: Arc::new(Semaphore::new(count)), permits: Mutex::default() }
    }

    pub async fn admit(&self, host: IpAddr) -> Arc<Permit> {
        let vacancy = match self.vacancies.clone().try_acquire_owned() {
            Ok(vacancy) => vacancy,
            Err(_) => {
                self.evict();
                self.vacancies.clone().acquire_owned().await.expect("the semaphore is never closed")
            }
        };
        let lease = watch::Sender::new(Lease { since: Instant::now(), length: Some(FIRST_REQUEST_TIMEOUT) });
        let permit = Arc::new(Permit { host, lease, _vacancy: vacancy });
        let mut permits = lock(&self.permits);
        permits.retain(|permit| permit.strong_count() > 0);
        permits.push(Arc::downgrade(&permit));
        permit
    }

    /// Ends the stalest connection of the host that has the most, so that a flood displaces only itself.
    fn evict(&self) {
        let permits = lock(&self.permits);
        let staying: Vec<Arc<Permit>> = permits
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|permit| permit.lease.borrow().length.is_some())
            .collect();
        let mut held = HashMap::<IpAddr, usize>::default();
        for permit in &staying {
            *held.entry(permit.host).or_default() += 1;
        }
        let stalest =
            staying.iter().min_by_key(|permit| (Reverse(held[&permit.host]), permit.lease.borrow().since));
        if let Some(permit) = stalest {
            permit.lease.send_modify(|lease| lease.length = None);
        }
    }
}

impl Permit {
    /// Restarts the connection's timeout. Called for each request.
    pub fn renew(&self) {
        self.lease.send_modify(|lease| {
            *lease = Lease { since: Instant::now(), length: lease.length.and(Some(NEXT_REQUEST_TIMEOUT)) };
        });
    }

    /// Resolves when the client has been silent for too long, or has to make room.
    pub async fn lost(&self) {
        let mut changes = self.lease.subscribe();
        loop {
            let Lease { since, length: Some(length) } = *changes.borrow_and_update() else { return };
            if tokio::time::timeout_at(since + length, changes.changed()).await.is_err() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests;
