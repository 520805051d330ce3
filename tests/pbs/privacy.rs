//! Hidden jobs, and users' variables.

use std::fs;

use tempfile::TempDir;

use crate::record::{JOB, START};
use crate::recording::{Recording, fixture};
use crate::support::{Server, read, run};

fn private() -> Recording {
    Recording::busy().with("qstat-server", "", "query_other_jobs = True", "query_other_jobs = False")
}

#[test]
fn hidden_jobs_are_down_and_not_zero() {
    for own in [String::new(), fixture("traps/never.qstat-f.txt")] {
        let metrics = private().set("qstat", &own).metrics().saying("query_other_jobs");
        assert_eq!((metrics.is_up("jobs"), metrics.sum("pending_devices", &[])), (false, None));
        assert_eq!(metrics.node("gpu01"), "allocated=3 free=1");
    }
    let own = private().set("qstat", &fixture("traps/never.qstat-f.txt"));
    assert!(own.run("why 248").ok().stdout.contains("Other users' jobs are hidden"));
    own.run("jobs --pending").ok().saying("query_other_jobs hides those of other users");
}

#[test]
fn operator_sees_all_jobs_and_withholds_their_names() {
    for (busy, is_withheld) in [(private(), true), (Recording::busy(), false)] {
        let server =
            Server::start(busy.live().args(["--no-accounting", "--collector.users", "--collector.jobs"]));
        let metrics =
            server.scrape_until("the jobs", |metrics| metrics.sum("pending_devices", &[]).is_some());
        assert_eq!(metrics.sum("pending_devices", &[]), Some(474));
        assert_eq!(["alice", "vision", "job_id"].map(|name| metrics.text.contains(name)), [!is_withheld; 3]);
    }
}

#[test]
fn variables_reach_neither_a_capture_nor_the_log() {
    let jobs = fixture("traps/wide.qstat-f.txt");
    let answers = [
        jobs.clone(),
        jobs.replace("job_state = H", "job_state = ?"),
        jobs.replace("Job Id:", "Job"),
        jobs.trim().to_owned(),
    ];
    for answer in answers.into_iter().chain([fixture("busy/qstat.txt")]) {
        assert!(answer.replace("\n\t", "").contains("not-a-real-secret"));
        let (busy, folder) = (Recording::busy().set("qstat", &answer), TempDir::new().unwrap());
        let logs = busy.0.path().join("server_priv/accounting");
        fs::create_dir_all(&logs).unwrap();
        let altered = JOB.line('a', START, "Variable_List=A=1\nAPI_TOKEN=not-a-real-secret");
        fs::write(logs.join("20260302"), JOB.begin() + &altered + &JOB.end(START + 5)).unwrap();
        let log = run(busy.live().args(["capture", "--log.level=debug"]).arg(folder.path())).ok().stderr;
        let saved =
            String::from_iter(folder.path().read_dir().unwrap().map(|file| read(file.unwrap().path())));
        assert!(saved.contains(";E;1.pbs01;") && saved.contains("resv_nodes"));
        for word in ["secret", "API_TOKEN", "PBS_O_", "Variable_List", "Submit_arguments"] {
            assert!(!saved.contains(word) && !log.contains(word), "{word}: {log}");
        }
    }
}
