//! One slurmrestd, or a capture of its replies.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::json;

use super::caller::{Caller, VERSIONS, Version};
use super::endpoint::{CALLER, DIAG, Endpoint};
use super::failure::{Failure, means_empty, spares_records};
use super::options::RestOptions;
use super::reply::{self, Meta};
use super::token::{Token, TokenSource};
use crate::scheduler::Context;
use crate::source::http::{Client, Response};
use crate::source::{Cache, Exit, SourceError, lossy};

pub struct Server {
    pub context: Context,
    /// The HTTP client and the token's source. `None` in a replay.
    live: Option<(Client, TokenSource)>,
    /// Outside a replay, `caller.version` is only the first version that `find` tries.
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

impl Server {
    pub fn new(options: &RestOptions, context: &Context) -> Result<Self, SourceError> {
        let (backend, mut live) = (&context.backend, None);
        let caller = backend.read(CALLER.name, || {
            let url = options.url.as_deref().unwrap_or_default();
            let client = Client::new(url, options.ca_file.as_deref(), backend.timeout())?;
            live = Some((client, TokenSource::new(options.token_file.as_deref())?));
            Ok(json!({"version": VERSIONS.end(), "user": options.user, "sees_all": false}).to_string().into())
        })?;
        let mut caller: Caller = reply::record(&lossy(&caller)).map_err(|cause| {
            SourceError::unusable(
                format!("{}.txt is damaged: {cause}", CALLER.name),
                "record the capture again",
            )
        })?;
        caller.sees_all |= options.sees_all;
        caller.cluster = caller.cluster.or(options.cluster.clone());
        Ok(Self { context: context.clone(), live, caller, found: Cache::new(&context.poll) })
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

    pub fn found(&self) -> Result<Arc<Found>, SourceError> {
        self.found.get(|| self.find())
    }

    /// Finds the server's newest API version with `diag`. `ping` would wait for every backup controller that is down.
    fn find(&self) -> Result<Found, SourceError> {
        for version in (*VERSIONS.start()..=self.caller.version).rev() {
            if let Some(meta) = self.ask(&DIAG, version, &no_tail, &mut |_| {})? {
                tracing::debug!("slurmrestd {} has the API v0.0.{version}", &*meta.slurm.release);
                let caller = Caller { version, user: self.user()?, ..self.caller.clone() };
                self.context.backend.keep(CALLER.name, json!(caller).to_string().into(), Exit::SUCCESS);
                return Ok(Found { version, meta });
            }
        }
        Err(SourceError::unusable(
            format!("the server has none of the APIs v0.0.{} to v0.0.{}", VERSIONS.start(), VERSIONS.end()),
            "give the URL of slurmrestd 22.05 or later, without /slurm or a version, or use a newer hpc-gpu-exporter",
        ))
    }

    /// Gives `each` the JSON of every record. If this fails, the caller must discard those records.
    pub fn get(
        &self,
        endpoint: &Endpoint,
        tail: Tail<'_>,
        each: &mut dyn FnMut(&str),
    ) -> Result<(), SourceError> {
        let version = self.found()?.version;
        if self.get_if_served(endpoint, tail, each)? {
            return Ok(());
        }
        // The server may have been upgraded.
        self.found.refresh(|| self.find())?;
        Err(SourceError::unusable(
            format!("slurmrestd has no {}", endpoint.path(version)),
            "start it with all of its plugins, without -s or -d; those of slurmdbd need accounting in slurm.conf",
        ))
    }

    /// Like `get`, but gives false if the server lacks the endpoint.
    pub fn get_if_served(
        &self,
        endpoint: &Endpoint,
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

    /// Collects the records of a short reply, and fails if any is unreadable.
    pub fn all<T: DeserializeOwned>(
        &self,
        endpoint: &Endpoint,
        tail: Tail<'_>,
    ) -> Result<Vec<T>, SourceError> {
        let mut records = Vec::new();
        self.get(endpoint, tail, &mut |json| records.push(reply::record(json)))?;
        records.into_iter().collect::<Result<_, _>>().map_err(|cause| unreadable(endpoint, cause))
    }

    pub fn one<T: DeserializeOwned>(&self, endpoint: &Endpoint) -> Result<T, SourceError> {
        self.all(endpoint, &no_tail)?.pop().ok_or_else(|| unreadable(endpoint, "it is empty"))
    }

    /// Sends one request. `None` if the server has no such path.
    fn ask(
        &self,
        endpoint: &Endpoint,
        version: Version,
        tail: Tail<'_>,
        each: &mut dyn FnMut(&str),
    ) -> Result<Option<Meta>, SourceError> {
        let token = self.live.as_ref().map(|(_, tokens)| tokens.current()).transpose()?;
        let secret = token.as_ref().map_or("", Token::secret);
        let Response { url, status, mut body } =
            self.context.backend.fetch(endpoint.name, secret, |limit| {
                let ((client, _), token) =
                    self.live.as_ref().zip(token.as_ref()).ok_or(SourceError::NoData)?;
                let user = self.user_of(token);
                let mut headers = vec![("Accept", "application/json"), ("X-SLURM-USER-TOKEN", secret)];
                headers.extend(user.as_deref().map(|user| ("X-SLURM-USER-NAME", user)));
                client.get(&(endpoint.path(version) + &tail(version)), &headers, limit)
            })?;
        let (succeeded, status) = (status.is_success(), status.as_u16());
        let failure = |fault| Failure { endpoint, url: &url, status, fault, token: token.as_ref() }.explain();
        let mut has_some = false;
        let read = reply::read(&mut body, endpoint.key(), &mut |json| {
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
            None if succeeded => Err(unreadable(endpoint, format_args!("it has no `{}`", endpoint.key()))),
            None if status == 404 => Ok(None),
            None => Err(failure(None)),
        }
    }
}

pub fn unreadable(endpoint: &Endpoint, cause: impl std::fmt::Display) -> SourceError {
    SourceError::unusable(
        format!("cannot read slurmrestd's reply with the {} ({cause})", endpoint.key()),
        "check that no proxy changes it, or report it with the output of `capture`",
    )
}
