//! `--slurm.cluster` and `SLURM_CLUSTERS`. tests/live tries them on two real clusters.

use crate::site::Site;
use crate::support::{Server, exporter, read, run};

#[test]
fn every_query_goes_to_the_named_cluster_and_so_does_the_state() {
    for (variable, flags) in [("small", &[][..]), ("other,lab", &["--slurm.cluster=Small"])] {
        let site = Site::new();
        site.configure("ClusterName", "small");
        Server::start(site.live().env("SLURM_CLUSTERS", variable).args(flags))
            .scrape_until("every source", |metrics| metrics.sum("source_up", &[]) == Some(4));
        for query in ["config", "nodes", "partitions", "reservations", "jobs", "runs", "backlog"] {
            let asked = site.asked(query);
            assert!(
                !asked.is_empty() && asked.iter().all(|args| args.starts_with("--clusters=small")),
                "{query}"
            );
        }
        assert!(site.asked("associations")[0].contains("Clusters=small"));
        assert!(site.path("state/slurm-small/state.json").exists());
    }
}

#[test]
fn empty_name_is_the_cluster_of_this_host() {
    let site = Site::new();
    run(site.live().env("SLURM_CLUSTERS", "").arg("free")).ok();
    run(site.live().env("SLURM_CLUSTERS", "all").args(["free", "--slurm.cluster="])).ok();
    assert!(!read(site.path("asked.log")).contains("--clusters"));
}

#[test]
fn several_clusters_are_refused_unless_only_files_or_a_recording_are_read() {
    let site = Site::new();
    site.write("saved", "JobID|State|Start|End|AllocTRES\n1|COMPLETED|1700000000|1700000100|gres/gpu=1\n");
    for named in ["lab,small", "ALL"] {
        run(site.live().env("SLURM_CLUSTERS", named).arg("report"))
            .failed()
            .saying("name one with --slurm.cluster");
        run(site.live().env("SLURM_CLUSTERS", named).arg("jobs").arg(site.path("saved"))).ok();
        run(exporter().env("SLURM_CLUSTERS", named).args(["free", "--demo"])).ok();
    }
}

#[test]
fn answers_of_another_cluster_are_an_error() {
    let site = Site::new();
    for mut command in [site.live(), site.replay()] {
        run(command.args(["report", "--slurm.cluster=small"])).failed().saying(r#"the answers are of "lab""#);
    }
    site.write("config.sh", r#"echo "scontrol: error: No cluster 'smal' known by database." >&2; exit 1"#);
    for command in [&["report"][..], &["jobs"], &["why", "1"], &["free"]] {
        run(site.live().env("SLURM_CLUSTERS", "smal").args(command)).failed().saying(r#"no cluster "smal""#);
    }
}
