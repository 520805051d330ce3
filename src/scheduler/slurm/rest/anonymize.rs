//! Rewrites recorded replies with aliases for names. Only the fields that are read are kept.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::access::User;
use super::arrays::Task;
use super::config::{Config, Named, Statistics};
use super::endpoint::{self, Endpoint};
use super::jobs::Job;
use super::nodes::Node;
use super::partitions::Partition;
use super::reply;
use super::reservations::Reservation;
use super::runs::Run;
use super::server::{CALLER, Caller};
use super::values::Text;
use crate::scheduler::slurm::reason;
use crate::scheduler::slurm::syntax::{given, hostlist};
use crate::scheduler::{Aliases, Private};
use crate::source::SourceError;

const CLUSTER: &str = "cluster";

pub fn anonymize(query: &str, answer: &[u8], aliases: &mut Aliases) -> Result<Vec<u8>, SourceError> {
    let mut names = Names(aliases);
    let is = |endpoint: Endpoint| (endpoint.name == query).then_some((endpoint, answer));
    let rewritten = if query == CALLER {
        record(&String::from_utf8_lossy(answer), |caller: &mut Caller| {
            caller.user.iter_mut().for_each(|user| names.user(user));
            caller.cluster = caller.cluster.as_ref().map(|_| CLUSTER.to_owned());
        })
    } else if let Some(reply) = is(endpoint::DIAG) {
        rewrite(reply, |_: &mut Statistics| {})
    } else if let Some(reply) = is(endpoint::TASKS) {
        rewrite(reply, |_: &mut Task| {})
    } else if let Some(reply) = is(endpoint::CONFIG) {
        rewrite(reply, |config: &mut Config| names.user(&mut config.slurm_user.0))
    } else if let Some(reply) = is(endpoint::USER) {
        rewrite(reply, |user: &mut User| names.user(&mut user.name.0))
    } else if let Some(reply) = is(endpoint::ACCOUNTS) {
        rewrite(reply, |account: &mut Named| names.replace(Private::Account, &mut account.name.0))
    } else if let Some(reply) = is(endpoint::CLUSTERS) {
        rewrite(reply, |cluster: &mut Named| mask(&mut cluster.name, CLUSTER))
    } else if let Some(reply) = is(endpoint::PARTITIONS) {
        rewrite(reply, |partition: &mut Partition| {
            partition.restrictions().for_each(|list| mask(list, "some"))
        })
    } else if let Some(reply) = is(endpoint::NODES) {
        rewrite(reply, |node| names.node(node))
    } else if let Some(reply) = is(endpoint::RESERVATIONS) {
        rewrite(reply, |reservation| names.reservation(reservation))
    } else if let Some(reply) = is(endpoint::JOBS) {
        rewrite(reply, |job| names.job(job))
    } else if let Some(reply) = is(endpoint::RUNS) {
        rewrite(reply, |run| names.run(run))
    } else {
        let cause = format!("the names in the answer to `{query}` cannot be replaced");
        return Err(SourceError::unusable(cause, "record the capture with this version"));
    };
    Ok(format!("{rewritten}\n").into_bytes())
}

/// What cannot be read becomes `null`, which cannot be read either.
fn record<T: Serialize + DeserializeOwned>(json: &str, change: impl FnOnce(&mut T)) -> Value {
    let Ok(mut record) = reply::record::<T>(json) else { return Value::Null };
    change(&mut record);
    json!(record)
}

fn rewrite<T: Serialize + DeserializeOwned>(
    (endpoint, mut answer): (Endpoint, &[u8]),
    mut change: impl FnMut(&mut T),
) -> Value {
    let mut records = Vec::new();
    let read = reply::read(&mut answer, endpoint.key, &mut |json| records.push(record(json, &mut change)));
    let Ok(mut envelope) = read else { return Value::Null };
    mask(&mut envelope.meta.slurm.cluster, CLUSTER);
    envelope.errors.iter_mut().for_each(|fault| mask(&mut fault.description, ""));
    let records = envelope.has_records.then_some(records);
    json!({endpoint.key: records, "meta": envelope.meta, "errors": envelope.errors})
}

/// For a value of which it only matters whether it is set.
fn mask(text: &mut Text, with: &str) {
    if given(text).is_some() {
        text.0 = with.to_owned();
    }
}

struct Names<'a>(&'a mut Aliases);

impl Names<'_> {
    fn replace(&mut self, kind: Private, name: &mut String) {
        if given(name).is_some() {
            *name = self.0.of(kind, name).into();
        }
    }

    /// Root sees everything, and has to in the replay too.
    fn user(&mut self, name: &mut String) {
        if name != "root" {
            name.make_ascii_lowercase();
            self.replace(Private::User, name);
        }
    }

    fn hosts(&mut self, list: &mut Text) {
        list.0 = match hostlist::expand(list) {
            Ok(hosts) => {
                hosts.iter().map(|host| self.0.of(Private::Node, host)).collect::<Vec<_>>().join(",")
            }
            Err(_) => "unreadable[".to_owned(),
        };
    }

    fn node(&mut self, node: &mut Node) {
        self.replace(Private::Node, &mut node.name);
        mask(&mut node.reason, "");
        mask(&mut node.owner, "some");
        mask(&mut node.mcs_label, "some");
    }

    fn reservation(&mut self, reservation: &mut Reservation) {
        self.replace(Private::Reservation, &mut reservation.name);
        self.hosts(&mut reservation.node_list);
        reservation.core_specializations.iter_mut().for_each(|cores| self.hosts(&mut cores.node));
    }

    fn job(&mut self, job: &mut Job) {
        if job.user_name.is_empty() {
            job.user_name.0 = job.user_id.to_string();
        }
        job.user_id = 0;
        self.user(&mut job.user_name.0);
        self.replace(Private::Account, &mut job.account.0);
        self.replace(Private::Reservation, &mut job.resv_name.0);
        for list in [&mut job.nodes, &mut job.required_nodes, &mut job.excluded_nodes] {
            self.hosts(list);
        }
        job.state_description.0 = reason::gist(&job.state_description).to_owned();
    }

    fn run(&mut self, run: &mut Run) {
        self.user(&mut run.user.0);
        self.user(&mut run.association.user.0);
        self.replace(Private::Account, &mut run.account.0);
        self.replace(Private::Reservation, &mut run.reservation.name.0);
        self.hosts(&mut run.nodes);
    }
}
