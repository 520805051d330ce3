//! Rewrites recorded replies with aliases for names. Only the fields that are read are kept.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::caller::{Caller, User};
use super::config::{Config, Named, Statistics};
use super::jobs::Job;
use super::limits::{Association, Qos};
use super::nodes::Node;
use super::partitions::Partition;
use super::reply;
use super::reservations::Reservation;
use super::runs::Run;
use super::steps::JobSteps;
use super::task::Task;

use super::values::Text;
use crate::scheduler::slurm::aliases::{
    access_names, account, alias, each_alias, features, hosts, licenses, note_gres, requested_gres,
    without_mcs_labels,
};
use crate::scheduler::slurm::reason;
use crate::scheduler::slurm::syntax::given;
use crate::scheduler::{Aliases, Private};

const CLUSTER: &str = "cluster";

pub fn statistics(_: &mut Names, text: &str) -> String {
    rewrite("statistics", text, |_: &mut Statistics| {})
}

pub fn tasks(_: &mut Names, text: &str) -> String {
    rewrite("jobs", text, |_: &mut Task| {})
}

pub fn clusters(_: &mut Names, text: &str) -> String {
    rewrite("clusters", text, |cluster: &mut Named| mask(&mut cluster.name, CLUSTER))
}

/// Rewrites one record. An unreadable record becomes `null`, so that it stays unreadable in the replay.
fn record<T: Serialize + DeserializeOwned>(json: &str, change: impl FnOnce(&mut T)) -> Value {
    let Ok(mut record) = reply::record::<T>(json) else { return Value::Null };
    change(&mut record);
    json!(record)
}

fn rewrite<T: Serialize + DeserializeOwned>(key: &str, text: &str, mut change: impl FnMut(&mut T)) -> String {
    let mut records = Vec::new();
    let read = reply::read(&mut text.as_bytes(), key, &mut |json| records.push(record(json, &mut change)));
    // A reply that is broken keeps the records before the break, and stays unclosed.
    let Ok(mut envelope) = read else { return format!("{{\"{key}\": {}", json!(records)) };
    mask(&mut envelope.meta.slurm.cluster, CLUSTER);
    envelope.errors.iter_mut().for_each(|fault| mask(&mut fault.description, ""));
    let records = envelope.has_records.then_some(records);
    format!("{}\n", json!({key: records, "meta": envelope.meta, "errors": envelope.errors}))
}

/// Replaces a value that is set with `with`. For fields where only being set matters.
fn mask(text: &mut Text, with: &str) {
    if given(text).is_some() {
        text.0 = with.to_owned();
    }
}

#[derive(Default)]
pub struct Names(Aliases);

impl Names {
    fn replace(&mut self, kind: Private, name: &mut String) {
        *name = match kind {
            Private::Account => account(name, &mut self.0),
            _ => alias(kind, name, &mut self.0),
        };
    }

    /// Replaces a user's name. `root` stays, so that it sees everything in the replay too.
    fn user(&mut self, name: &mut String) {
        if name != "root" {
            name.make_ascii_lowercase();
            self.replace(Private::User, name);
        }
    }

    fn hosts(&mut self, list: &mut Text) {
        list.0 = hosts(list, &mut self.0);
    }

    fn list(&mut self, kind: Private, list: &mut Text) {
        list.0 = each_alias(kind, list, &mut self.0);
    }

    pub fn qos(&mut self, text: &str) -> String {
        rewrite("qos", text, |qos: &mut Qos| {
            self.list(Private::Qos, &mut qos.name);
            self.list(Private::Qos, &mut qos.preempt.list);
        })
    }

    pub fn partitions(&mut self, text: &str) -> String {
        rewrite("partitions", text, |partition: &mut Partition| {
            self.list(Private::Partition, &mut partition.name);
            self.list(Private::Qos, partition.own_qos());
            for list in partition.account_lists() {
                list.0 = access_names(Private::Account, list, &mut self.0);
            }
            for list in partition.qos_lists() {
                list.0 = access_names(Private::Qos, list, &mut self.0);
            }
            partition.groups().into_iter().for_each(|list| mask(list, "some"));
            mask(&mut partition.topology, "some");
        })
    }

    pub fn caller(&mut self, text: &str) -> String {
        let change = |caller: &mut Caller| {
            caller.user.iter_mut().for_each(|user| self.user(user));
            caller.cluster = caller.cluster.as_ref().map(|_| CLUSTER.to_owned());
        };
        record(text, change).to_string()
    }

    pub fn config(&mut self, text: &str) -> String {
        rewrite("slurm_conf", text, |config: &mut Config| {
            self.user(&mut config.slurm_user.0);
            config.mcs_parameters.0 = without_mcs_labels(&config.mcs_parameters).to_owned();
            config.licenses.0 = licenses(&config.licenses, &mut self.0);
        })
    }

    pub fn users(&mut self, text: &str) -> String {
        rewrite("users", text, |user: &mut User| self.user(&mut user.name.0))
    }

    pub fn accounts(&mut self, text: &str) -> String {
        rewrite("accounts", text, |account: &mut Named| self.replace(Private::Account, &mut account.name.0))
    }

    pub fn associations(&mut self, text: &str) -> String {
        rewrite("associations", text, |association: &mut Association| {
            self.user(&mut association.user.0);
            self.replace(Private::Account, &mut association.account.0);
            self.replace(Private::Account, &mut association.parent_account.0);
            self.list(Private::Partition, &mut association.partition);
        })
    }

    pub fn nodes(&mut self, text: &str) -> String {
        rewrite("nodes", text, |node: &mut Node| {
            self.replace(Private::Node, &mut node.name);
            node.hostname.0 = alias(Private::Node, &node.host().unwrap_or_default(), &mut self.0);
            self.list(Private::Partition, &mut node.partitions);
            node.features.0 = features(&node.features, &mut self.0);
            note_gres(&node.gres, &mut self.0);
            mask(&mut node.reason, "");
            self.list(Private::User, &mut node.owner);
            mask(&mut node.topology, "some");
            mask(&mut node.mcs_label, "some");
        })
    }

    pub fn reservations(&mut self, text: &str) -> String {
        rewrite("reservations", text, |reservation: &mut Reservation| {
            self.replace(Private::Reservation, &mut reservation.name);
            self.hosts(&mut reservation.node_list);
            reservation.core_specializations.iter_mut().for_each(|cores| self.hosts(&mut cores.node));
        })
    }

    pub fn jobs(&mut self, text: &str) -> String {
        rewrite("jobs", text, |job: &mut Job| {
            if job.user_name.is_empty() {
                job.user_name.0 = job.user_id.to_string();
            }
            job.user_id = 0;
            self.user(&mut job.user_name.0);
            self.replace(Private::Account, &mut job.account.0);
            self.list(Private::Reservation, &mut job.resv_name);
            self.list(Private::Partition, &mut job.partition);
            self.list(Private::Qos, &mut job.qos);
            job.features.0 = features(&job.features, &mut self.0);
            for gres in job.requested_gres() {
                gres.0 = requested_gres(gres, &mut self.0);
            }
            job.licenses.0 = licenses(&job.licenses, &mut self.0);
            for text in [&mut job.network, &mut job.burst_buffer] {
                mask(text, "some");
            }
            for list in
                [&mut job.nodes, &mut job.required_nodes, &mut job.excluded_nodes, &mut job.scheduled_nodes]
            {
                self.hosts(list);
            }
            job.state_description.0 = reason::gist(&job.state_description).to_owned();
        })
    }

    pub fn steps(&mut self, text: &str) -> String {
        rewrite("jobs", text, |job: &mut JobSteps| {
            job.steps.iter_mut().for_each(|step| self.hosts(&mut step.nodes.range))
        })
    }

    pub fn runs(&mut self, text: &str) -> String {
        rewrite("jobs", text, |run: &mut Run| {
            self.user(&mut run.user.0);
            self.user(&mut run.association.user.0);
            self.replace(Private::Account, &mut run.account.0);
            self.replace(Private::Reservation, &mut run.reservation.name.0);
            self.list(Private::Partition, &mut run.partition);
            self.list(Private::Qos, &mut run.qos);
            self.hosts(&mut run.nodes);
        })
    }
}
