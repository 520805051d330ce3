//! `capture --anonymize` of answers that are broken, which is when a report is needed.

use tempfile::TempDir;

use crate::cluster::{Cluster, Listing};
use crate::support::{exporter, read, run};

fn anonymized(cluster: &Cluster) -> TempDir {
    let folder = TempDir::new().unwrap();
    run(cluster.exporter().args(["capture", "--anonymize"]).arg(folder.path())).ok();
    for file in folder.path().read_dir().unwrap().map(|file| file.unwrap().path()) {
        for name in cluster.scheduler.names().iter().chain(&["hush"]) {
            assert!(!read(&file).contains(name), "{name} is in {}:\n{}", file.display(), read(&file));
        }
    }
    folder
}

pub fn cut_off_answer_is_saved_without_names_and_replays_as_down(cluster: Cluster) {
    for Listing { source, query, .. } in cluster.scheduler.listings() {
        let whole = cluster.answer(query);
        cluster.set_answer(query, whole[..whole.len() * 2 / 3].trim_end());
        let folder = anonymized(&cluster);
        let saved = [query.to_owned(), format!("rest-{query}")].map(|name| folder.path().join(name + ".txt"));
        assert!(saved.iter().any(|file| file.exists() && read(file).len() > 40), "{query} lost its records");
        let metrics = run(exporter().args(["metrics", "--replay"]).arg(folder.path()));
        assert!(!metrics.is_up(source), "{query}");
        cluster.set_answer(query, &whole);
    }
}

pub fn lines_that_are_not_understood_are_dropped(cluster: Cluster) {
    let notices = "hush1: hush2 on hush3 is not responding\n  hush4 hush5\n0 hush6 1 2 3 4 5 6 hush7\n";
    cluster.set_runs("+");
    for query in cluster.queries() {
        let whole = cluster.answer(&query);
        for noisy in [format!("{whole}{notices}"), format!("{notices}{whole}")] {
            cluster.set_answer(&query, &noisy);
            anonymized(&cluster);
        }
        cluster.set_answer(&query, &whole);
    }
}
