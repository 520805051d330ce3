//! One way in to every parser of the commands' output, and to what is made of their rows.

use std::sync::Arc;

use super::{Commands, Dump, anonymize, sacct};
use crate::model::TypeNames;
use crate::scheduler::slurm::client::Slurm;
use crate::scheduler::{Aliases, Cluster, Context, LogParser, Position, Rejects};
use crate::source::capture::Capture;
use crate::source::{Exit, Host};

const MANIFEST: &str = r#"{"format": 1, "scheduler": "slurm", "clock": "2026-10-25T12:00:00Z",
    "time_zone": "UTC", "separator": "|", "answers": {}}"#;
const CONFIG: &str = "ClusterName=c\nSLURM_VERSION=1\nAccountingStorageType=slurmdbd\nAccountingStorageTRES=gres/gpu\n\
    SlurmDBD configuration:\nPrivateData=none\n";

/// No input may make this panic. Fields are parted by `|`.
pub fn fuzz(data: &[u8]) {
    let mut capture =
        Capture::from_files(|_| Ok(MANIFEST.as_bytes().into())).expect("the manifest is a constant");
    for query in ["nodes", "reservations", "jobs", "runs", "accounts", "identity", "admin-level"] {
        capture.insert(query, data.to_vec(), Exit::SUCCESS);
    }
    for query in ["events", "past-reservations"] {
        capture.insert(query, data.to_vec(), Exit::SUCCESS);
    }
    for query in ["config", "database-config"] {
        capture.insert(query, [data, b"\n", CONFIG.as_bytes()].concat(), Exit::SUCCESS);
    }
    capture.insert("partitions", [b"PartitionName=p State=UP\n", data].concat(), Exit::SUCCESS);
    let queries = capture.query_names();
    let context = Context {
        host: Arc::new(Host::Replay(capture)),
        type_names: TypeNames::default(),
        accounting_file: None,
    };

    let cluster = Cluster::new(Slurm::new(Commands::new(&context), &context));
    for source in Cluster::LIVE_SOURCES {
        cluster.refresh(source, &mut Rejects::default()).ok();
    }
    cluster.snapshot(|_| true);
    cluster
        .history()
        .finished_since(Position::Since(jiff::Timestamp::UNIX_EPOCH), &mut Rejects::default())
        .ok();
    cluster.history().capacity(jiff::Timestamp::UNIX_EPOCH, jiff::Timestamp::MAX).ok();
    sacct::backlog(&String::from_utf8_lossy(data)).ok();
    for query in queries {
        anonymize(&query, data, &context.host, &mut Aliases::default()).ok();
    }
    let mut dump = None;
    for line in data.split(|&byte| byte == b'\n') {
        dump = dump.or_else(|| Dump::recognise(line, &context));
        dump.as_mut().map(|dump| dump.parse(line, &mut Vec::new()));
    }
}
