//! One way in to every parser of slurmrestd's replies, and to what is made of their rows.

use std::sync::Arc;

use super::endpoint::{
    ACCOUNTS, CLUSTERS, CONFIG, DIAG, JOBS, NODES, PARTITIONS, RESERVATIONS, RUNS, TASKS, USER,
};
use super::server::CALLER;
use super::{Rest, RestOptions, anonymize};
use crate::model::TypeNames;
use crate::scheduler::slurm::client::Slurm;
use crate::scheduler::{Aliases, Cluster, Context, Position, Rejects};
use crate::source::capture::Capture;
use crate::source::{Exit, Host};

const MANIFEST: &str = r#"{"format": 1, "scheduler": "slurm", "clock": "2100-01-01T00:00:00Z",
    "time_zone": "UTC", "separator": "|", "answers": {}}"#;
const OPEN_SITE: &str = r#"{"statistics": {}, "slurm_conf": {"AccountingStorageEnforce": "associations",
    "AccountingStorageTRES": "gres/gpu", "AccountingStorageType": "slurmdbd", "PrivateData": [],
    "SelectTypeParameters": [], "SlurmUser": ""}}"#;

/// No input may make this panic. It is taken as the reply to every question.
pub fn fuzz(data: &[u8]) {
    let mut capture =
        Capture::from_files(|_| Ok(MANIFEST.as_bytes().into())).expect("the manifest is a constant");
    capture.insert(CALLER, br#"{"version": 45, "user": "root", "sees_all": false}"#.to_vec(), Exit::SUCCESS);
    for endpoint in
        [DIAG, CONFIG, NODES, PARTITIONS, JOBS, TASKS, RESERVATIONS, RUNS, USER, ACCOUNTS, CLUSTERS]
    {
        anonymize(endpoint.name, data, &mut Aliases::default()).ok();
        // Nothing else would be read without these two.
        let reply = if [DIAG, CONFIG].contains(&endpoint) { OPEN_SITE.as_bytes() } else { data };
        capture.insert(endpoint.name, reply.to_vec(), Exit::SUCCESS);
    }
    let context = Context {
        host: Arc::new(Host::Replay(capture)),
        type_names: TypeNames::default(),
        accounting_file: None,
    };
    let rest =
        Rest::connect(&RestOptions::default(), &context).ok().flatten().expect("the caller is a constant");
    let cluster = Cluster::new(Slurm::new(rest, &context));
    for source in Cluster::LIVE_SOURCES {
        cluster.refresh(source, &mut Rejects::default()).ok();
    }
    cluster.snapshot(|_| true);
    cluster
        .history()
        .finished_since(Position::Since(jiff::Timestamp::UNIX_EPOCH), &mut Rejects::default())
        .ok();
}
