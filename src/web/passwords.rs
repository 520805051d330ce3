//! Basic authentication against bcrypt hashes.
//!
//! bcrypt is slow on purpose. So a password that was right once is remembered, and skips bcrypt from then on. All other
//! checks run one at a time, and the client hosts take turns.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use crate::source::lock;
use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use ring::hmac;
use ring::rand::SystemRandom;

/// The accepted bcrypt costs. Each step doubles the work. Past 18, one check outlasts any scrape timeout.
pub const COSTS: RangeInclusive<u32> = 4..=18;

pub type Users = HashMap<String, Hash>;

#[derive(Clone, PartialEq)]
pub struct Hash {
    text: String,
    cost: u32,
}

impl FromStr for Hash {
    type Err = ();

    /// Reads `$2y$10$` and 53 characters of salt and digest.
    fn from_str(text: &str) -> Result<Self, ()> {
        let cost = text.parse::<bcrypt::HashParts>().map_err(drop)?.get_cost();
        COSTS.contains(&cost).then(|| Self { text: text.into(), cost }).ok_or(())
    }
}

/// The last right credentials of a user, and the hash that they matched.
struct Known {
    digest: Vec<u8>,
    hash: Hash,
}

type Queue = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct BasicAuth {
    known: Arc<Mutex<HashMap<String, Known>>>,
    /// A queue for each client host. Only the request at its head may join `bcrypt_queue`.
    host_queues: Mutex<HashMap<IpAddr, Weak<Queue>>>,
    bcrypt_queue: Arc<Queue>,
}

impl BasicAuth {
    pub async fn admits(&self, users: &Users, headers: &HeaderMap, host: IpAddr) -> bool {
        let Some(highest_cost) = users.values().map(|hash| hash.cost).max() else { return false };
        let Some((name, password)) = credentials(headers) else { return false };
        let digest = digest(&name, &password);
        if self.knows(&digest, users) {
            return true;
        }
        let host_turn = self.host_queue(host).lock_owned().await;
        let turn = self.bcrypt_queue.clone().lock_owned().await;
        if self.knows(&digest, users) {
            return true;
        }
        let (hash, known) = (users.get(&name).cloned(), self.known.clone());
        // The task holds both queue locks and stores the result itself, as it runs on if its client is cut off.
        let check = tokio::task::spawn_blocking(move || {
            let _turns = (host_turn, turn);
            let own_cost = hash.as_ref().map(|hash| hash.cost);
            if let Some(hash) = hash.filter(|hash| bcrypt::verify(&password, &hash.text).unwrap_or(false)) {
                lock(&known).insert(name, Known { digest, hash });
                return true;
            }
            for cost in padding(own_cost, highest_cost) {
                std::hint::black_box(bcrypt::hash_with_salt(&password, cost, [0; 16]).is_ok());
            }
            false
        });
        check.await.unwrap_or(false)
    }

    /// Whether these credentials were right before. Searches by digest, so its time does not show if the user exists.
    fn knows(&self, digest: &[u8], users: &Users) -> bool {
        let known = lock(&self.known);
        known.iter().any(|(name, known)| known.digest == digest && users.get(name) == Some(&known.hash))
    }

    fn host_queue(&self, host: IpAddr) -> Arc<Queue> {
        let mut queues = lock(&self.host_queues);
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&host).and_then(Weak::upgrade).unwrap_or_default();
        queues.insert(host, Arc::downgrade(&queue));
        queue
    }
}

/// The costs of the extra hashes that make every refusal as slow as one check at the `highest` cost,
/// whichever user was named and whether or not there is one.
fn padding(spent: Option<u32>, highest: u32) -> std::ops::Range<u32> {
    spent.map_or(highest..highest + 1, |spent| spent..highest)
}

pub fn has_credentials(headers: &HeaderMap) -> bool {
    credentials(headers).is_some()
}

/// Reads `Authorization: Basic dXNlcjpwYXNzd29yZA==`.
fn credentials(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = memchr::memchr(b':', &pair)?;
    Some((String::from_utf8(pair[..colon].into()).ok()?, pair[colon + 1..].into()))
}

fn digest(name: &str, password: &[u8]) -> Vec<u8> {
    // With a secret key, the time of a comparison tells nothing about a password.
    static KEY: LazyLock<hmac::Key> = LazyLock::new(|| {
        hmac::Key::generate(hmac::HMAC_SHA256, &SystemRandom::new()).expect("the kernel gives random bytes")
    });
    hmac::sign(&KEY, &[name.as_bytes(), b":", password].concat()).as_ref().into()
}

#[cfg(test)]
mod tests;
