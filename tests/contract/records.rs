//! Records of nodes, jobs and reservations that cannot be read.

use crate::cluster::{Cluster, family_of};

pub fn one_bad_record_is_counted_and_the_rest_stands(cluster: Cluster) {
    let [nodes, jobs, _] = cluster.scheduler.listings();
    for listing in [jobs, nodes] {
        cluster.spoil(&listing, 1);
        let metrics = cluster.run(&["metrics"]).ok().saying("bad record");
        assert_eq!((metrics.is_up(listing.source), metrics.rejected(listing.source)), (true, 1));
        assert!(metrics.sum(family_of(listing.source), &[]) > Some(0));
    }
}

pub fn source_with_no_readable_record_is_down(cluster: Cluster) {
    let devices = cluster.run(&["metrics"]).sum("devices", &[("mig_profile", "")]);
    for listing in cluster.scheduler.listings() {
        let whole = cluster.answer(listing.query);
        cluster.spoil(&listing, 0);
        let metrics = cluster.run(&["metrics"]).saying("can be read");
        let figure = metrics.sum(family_of(listing.source), &[]);
        assert_eq!((metrics.is_up(listing.source), figure), (false, None), "{}", listing.source);
        assert!([devices, None].contains(&metrics.sum("devices", &[("mig_profile", "")])));
        cluster.set_answer(listing.query, &whole);
    }
}
