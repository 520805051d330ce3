//! One slurmrestd, or a capture of its replies.

use std::io::{BufRead, Read};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::endpoint::{DIAG, Endpoint, VERSIONS, Version};
use super::failure::{Failure, means_empty, spares_records};
use super::options::RestOptions;
use super::reply::{self, Meta};
use super::token::{Token, TokenSource};
use crate::source::http::Client;
use crate::source::{Cache, Exit, Host, SourceError};

/// A stream is bounded by --timeout long before this. A reply that is being recorded is held whole.
const MAX_STREAMED_BYTES: u64 = 16 << 30;
const MAX_RECORDED_BYTES: u64 = 1 << 30;

/// The answer under which a capture keeps the `Caller`.
pub const CALLER: &str = "rest-caller";

/// How the questions were put, without which a capture would not replay to the same figures.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    pub version: Version,
    pub user: Option<String>,
    pub sees_all: bool,
    pub cluster: Option<String>,
}

pub struct Server {
    host: Arc<Host>,
    /// `None` in a replay.
    live: Option<(Client, TokenSource)>,
    /// When live, its version is only where the search begins.
    caller: Caller,
    found: Cache<Found>,
}

pub struct Found {
    pub version: Version,
    pub meta: Meta,
}

/// What follows an endpoint's path in a version: a name, or a query.
pub type Tail<'a> = &'a dyn Fn(Version) -> String;

pub fn no_tail(_: Version) -> String {
    String::new()
}

struct Opened<'a> {
    url: String,
    status: u16,
    body: Box<dyn BufRead + 'a>,
    token: Option<Token>,
}

impl Server {
    pub fn live(url: &str, options: &RestOptions, host: &Arc<Host>) -> Result<Self, SourceError> {
        let client = Client::new(url, options.ca_file.as_deref(), host.timeout())?;
        let live = Some((client, TokenSource::new(options.token_file.as_deref())?));
        let caller = Caller {
            version: *VERSIONS.end(),
            user: options.user.clone(),
            sees_all: options.sees_all,
            cluster: options.cluster.clone(),
        };
        Ok(Self { host: Arc::clone(host), live, caller, found: Cache::default() })
    }

    pub fn recorded(caller: &[u8], options: &RestOptions, host: &Arc<Host>) -> Result<Self, SourceError> {
        let mut caller: Caller = reply::record(&String::from_utf8_lossy(caller)).map_err(|cause| {
            SourceError::unusable(format!("{CALLER}.txt is damaged: {cause}"), "record the capture again")
        })?;
        caller.sees_all |= options.sees_all;
        caller.cluster = caller.cluster.or(options.cluster.clone());
        Ok(Self { host: Arc::clone(host), live: None, caller, found: Cache::default() })
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn user(&self) -> Result<Option<String>, SourceError> {
        Ok(match &self.live {
            Some((_, tokens)) => self.user_of(&tokens.current()?),
            None => self.caller.user.clone(),
        })
    }

    fn user_of(&self, token: &Token) -> Option<String> {
        self.caller.user.clone().or_else(|| token.user())
    }

    /// The newest version that the server has. `ping` would wait for every backup controller that is down.
    pub fn found(&self) -> Result<Arc<Found>, SourceError> {
        self.found.get(|| {
            for version in (*VERSIONS.start()..=self.caller.version).rev() {
                if let Some(meta) = self.ask(DIAG, version, &no_tail, &mut |_| {})? {
                    tracing::debug!("slurmrestd {} has the API v0.0.{version}", &*meta.slurm.release);
                    return Ok(Found { version, meta });
                }
            }
            Err(SourceError::unusable(
                format!("the server has none of the APIs v0.0.{} to v0.0.{}", VERSIONS.start(), VERSIONS.end()),
                "give the URL of slurmrestd 22.05 or later, without /slurm or a version, or use a newer hpc-gpu-exporter",
            ))
        })
    }

    /// Gives `each` the JSON of every record. What it makes of them counts only if this succeeds.
    pub fn get(
        &self,
        endpoint: Endpoint,
        tail: Tail<'_>,
        each: &mut dyn FnMut(&str),
    ) -> Result<(), SourceError> {
        let version = self.found()?.version;
        if self.get_if_served(endpoint, tail, each)? {
            return Ok(());
        }
        // The server may have been upgraded.
        self.found.forget();
        Err(SourceError::unusable(
            format!("slurmrestd has no /{}/v0.0.{version}/{}", endpoint.api, endpoint.path),
            "start it with all of its plugins, without -s or -d; those of slurmdbd need accounting in slurm.conf",
        ))
    }

    /// Says whether the server has this endpoint.
    pub fn get_if_served(
        &self,
        endpoint: Endpoint,
        tail: Tail<'_>,
        each: &mut dyn FnMut(&str),
    ) -> Result<bool, SourceError> {
        let newest = self.found()?.version;
        for version in endpoint.better_version(newest).into_iter().chain([newest]) {
            if self.ask(endpoint, version, tail, each)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For short replies, in which every record has to be good.
    pub fn all<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        tail: Tail<'_>,
    ) -> Result<Vec<T>, SourceError> {
        let mut records = Vec::new();
        self.get(endpoint, tail, &mut |json| records.push(reply::record(json)))?;
        records.into_iter().collect::<Result<_, _>>().map_err(|cause| unreadable(endpoint, cause))
    }

    pub fn one<T: DeserializeOwned>(&self, endpoint: Endpoint) -> Result<T, SourceError> {
        self.all(endpoint, &no_tail)?.pop().ok_or_else(|| unreadable(endpoint, "it is empty"))
    }

    /// `None` if the server has no such path.
    fn ask(
        &self,
        endpoint: Endpoint,
        version: Version,
        tail: Tail<'_>,
        each: &mut dyn FnMut(&str),
    ) -> Result<Option<Meta>, SourceError> {
        let Opened { url, status, mut body, token } = self.open(endpoint, version, tail)?;
        let succeeded = (200..300).contains(&status);
        let failure = |fault| Failure { endpoint, url: &url, status, fault, token: token.as_ref() }.explain();
        let mut has_some = false;
        let read = reply::read(&mut body, endpoint.key, &mut |json| {
            has_some = true;
            each(json);
        });
        let envelope = match read {
            // Some failures are told in plain text.
            Err(_) if !succeeded => reply::Envelope::default(),
            envelope => envelope?,
        };
        let is_harmless =
            |fault: &&_| means_empty(fault, endpoint) || (has_some && spares_records(fault, endpoint));
        match envelope.errors.iter().find(|fault| !is_harmless(fault)) {
            Some(fault) => Err(failure(Some(fault))),
            None if !envelope.errors.is_empty() || (succeeded && envelope.has_records) => {
                Ok(Some(envelope.meta))
            }
            None if succeeded => Err(unreadable(endpoint, format_args!("it has no `{}`", endpoint.key))),
            None if status == 404 => Ok(None),
            None => Err(failure(None)),
        }
    }

    fn open(&self, endpoint: Endpoint, version: Version, tail: Tail<'_>) -> Result<Opened<'_>, SourceError> {
        let path = format!("/{}/v0.0.{version}/{}", endpoint.api, endpoint.path);
        let Some((client, tokens)) = &self.live else {
            let missing = || SourceError::NotRecorded { query: endpoint.name.to_owned() };
            let (body, exit) = self.host.replayed().ok_or_else(missing)?.answer(endpoint.name)?;
            let status = if *exit == Exit::SUCCESS { Some(200) } else { exit.status };
            let status = status.and_then(|status| status.try_into().ok()).ok_or_else(missing)?;
            return Ok(Opened { url: path, status, body: Box::new(body), token: None });
        };

        let token = tokens.current()?;
        let user = self.user_of(&token);
        let mut headers = vec![("Accept", "application/json"), ("X-SLURM-USER-TOKEN", token.secret())];
        headers.extend(user.as_deref().map(|user| ("X-SLURM-USER-NAME", user)));
        let limit = if self.host.is_live() { MAX_STREAMED_BYTES } else { MAX_RECORDED_BYTES };
        let response = client.get(&(path + &tail(version)), &headers, limit)?;
        let (status, mut body): (_, Box<dyn BufRead>) = (response.status, response.body);
        if !self.host.is_live() {
            let mut bytes = Vec::new();
            body.read_to_end(&mut bytes)?;
            let kept = token.remove_from(&String::from_utf8_lossy(&bytes)).into_bytes();
            let code = if status.is_success() { 0 } else { status.as_u16().into() };
            self.host.keep(endpoint.name, kept, Exit { status: Some(code), ..Exit::SUCCESS });
            if endpoint == DIAG {
                let caller = serde_json::to_vec(&Caller { version, user, ..self.caller.clone() });
                self.host.keep(CALLER, caller.map_err(std::io::Error::from)?, Exit::SUCCESS);
            }
            body = Box::new(std::io::Cursor::new(bytes));
        }
        Ok(Opened { url: response.url, status: status.as_u16(), body, token: Some(token) })
    }
}

pub fn unreadable(endpoint: Endpoint, cause: impl std::fmt::Display) -> SourceError {
    SourceError::unusable(
        format!("cannot read slurmrestd's reply to {}/{} ({cause})", endpoint.api, endpoint.path),
        "check that no proxy changes it, or report it with the output of `capture`",
    )
}
