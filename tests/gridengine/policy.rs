//! The settings that keep jobs off idle GPUs, and the gaps. tests/live has the real scheduler judge the same scenes.

use serde_json::json;

use crate::capture::check_anonymized;
use crate::recording::Recording;
use crate::support::Printed;

/// The idle cluster with answers that set no limit. gpu01 and gpu02 have 4 GPUs, and are in gpu.q and short.q.
fn idle() -> Recording {
    Recording::of("history")
        .with("qconf-scheduler", "maxujobs 0\nmax_reservation 8\n")
        .with(
            "qconf-queues",
            "qname gpu.q\nuser_lists NONE\nseq_no 10\nqname short.q\nnew_key NONE,[gpu01=0]\n",
        )
        .with("qconf-group-names", "@rack\n")
        .with("qconf-groups", "group_name @rack\nhostlist gpu01\n")
        .failing("qconf-quotas", "No resource quota set found")
}

impl Recording {
    /// Sets a value of `qhost` for one queue of a host.
    fn with_queue(self, queue: &str, host: &str, name: &str, value: &str) -> Self {
        let start = format!("(?s)(<host name='{host}'>.*?qname='{queue}' name='{name}'>)[^<]*");
        let answer = self.answer("qhost");
        self.with("qhost", &regex::Regex::new(&start).unwrap().replace(&answer, format!("${{1}}{value}")))
    }

    /// Has `qstat` show a resource in the instances whose names begin with `instance`.
    fn showing(self, instance: &str, name: &str, level: &str, value: &str) -> Self {
        let start = regex::Regex::new(&format!("<name>{instance}[^<]*</name>")).unwrap();
        let (answer, resource) =
            (self.answer("qstat"), format!("$0<resource name='{name}' type='{level}'>{value}</resource>"));
        self.with("qstat", &start.replace_all(&answer, resource))
    }

    fn with_quota(self, rules: &str) -> Self {
        self.with(
            "qconf-quotas",
            &format!("{{\n name rack\n description NONE\n enabled TRUE\n {rules}\n}}\n"),
        )
    }

    fn with_job(self, requests: &str) -> Self {
        self.with_pending(&format!("<slots>1</slots><hard_request name='gpu'>1</hard_request>{requests}"))
    }

    /// The gaps, as in `limits qconf`, which an anonymized capture has to give too.
    fn gaps(&self) -> Vec<String> {
        check_anonymized(self);
        let metrics = self.metrics();
        let series = metrics.series("exporter_gap_info", &[]).into_iter();
        series.map(|(labels, _)| format!("{} {}", labels["gap"], labels["detail"])).collect()
    }

    fn cause(&self) -> serde_json::Value {
        self.run("why 900 --format=json").ok().rows()[0]["cause"].clone()
    }
}

fn short_queue(metrics: &Printed) -> String {
    metrics.states("partition_devices", &[("partition", "short.q")])
}

#[test]
fn ordinary_site_has_no_gap_and_keeps_its_free_gpus() {
    let site =
        idle().with_quota("limit hosts {*} to slots=$num_proc*8").showing("", "calendar", "qf", "NONE");
    assert_eq!((site.metrics().states("devices", &[]).as_str(), site.gaps()), ("free=24", vec![]));
    assert_eq!(idle().without_qconf().gaps(), ["limits qconf"]);
}

#[test]
fn queue_that_takes_no_job_on_one_host_does_not_offer_its_gpus() {
    for state in ["d", "s", "E", "a", "S", "C", "X"] {
        let site = idle().with_queue("short.q", "gpu02", "state_string", state);
        let metrics = site.metrics();
        assert_eq!(
            [short_queue(&metrics), metrics.node("gpu02")],
            ["unavailable=4 free=4", "free=4"],
            "{state}"
        );
        let found = site.run("free --gpus=1 --partition=short.q --format=json").ok().rows().remove(0);
        assert_eq!(
            (&found["nodes"][0]["name"], &found["nodes"][1]),
            (&json!("gpu01"), &json!(null)),
            "{state}"
        );
    }
}

#[test]
fn job_that_needs_a_host_whose_queue_is_disabled_is_not_called_impossible() {
    let job = "<slots>4</slots><requested_pe name='mpi2'>4</requested_pe><hard_request name='gpu'>1</hard_request>\
        <hard_req_queue>short.q</hard_req_queue>";
    assert_eq!(
        idle().with_queue("short.q", "gpu02", "state_string", "d").with_pending(job).cause(),
        "unavailable"
    );
}

#[test]
fn job_that_only_a_disabled_host_is_large_enough_for_is_not_called_impossible() {
    let site = |gpus| {
        let job = format!("<slots>1</slots><hard_request name='gpu'>{gpus}</hard_request>");
        idle().with_queue("gpu.q", "gpu03", "state_string", "d").with_pending(&job)
    };
    assert_eq!([site(8).cause(), site(9).cause()], ["unavailable", "impossible"]);
}

#[test]
fn load_alarm_leaves_a_host_its_cpus() {
    let site = idle().with_queue("gpu.q", "gpu03", "state_string", "a");
    let found = site.run("free --format=json").ok().rows().remove(0);
    let node = found["nodes"].as_array().unwrap().iter().find(|node| node["name"] == "gpu03").unwrap();
    assert_eq!((&node["cpus_free"], site.metrics().node("gpu03").as_str()), (&json!(16), "stranded=8"));
    assert_eq!(site.with_job("<hard_request name='gpu_type'>h100</hard_request>").cause(), "unavailable");
    assert_eq!(idle().with_queue("gpu.q", "gpu03", "state_string", "X").gaps(), ["setting queue state X"]);
}

#[test]
fn queue_with_few_slots_offers_no_more_gpus_than_those() {
    let site = idle().with_queue("short.q", "gpu01", "slots", "1");
    assert_eq!(short_queue(&site.metrics()), "unavailable=4 free=4");
    let metrics = site.with_queue("short.q", "gpu02", "slots", "1").metrics();
    assert_eq!([short_queue(&metrics), metrics.node("gpu01")], ["stranded=6 free=2", "free=4"]);
}

#[test]
fn quota_takes_free_gpus_away_only_where_it_binds_every_job() {
    for (rules, gpu01, short) in [
        ("limit users {*} to gpu=4", "free=4", "free=8"),
        ("limit users alice to gpu=0", "free=4", "free=8"),
        ("limit projects vision to gpu=8\nlimit to gpu=0", "free=4", "free=8"),
        ("limit hosts {@rack} to slots=$num_proc", "stranded=2 free=2", "stranded=2 free=6"),
        ("limit hosts gpu*, \\\n !gpu02 to gpu=3", "stranded=4", "stranded=4 free=4"),
        (
            "limit queues gpu.q to gpu=24\nlimit name rack queues * hosts gpu01 to gpu=0",
            "free=4",
            "unavailable=4 free=4",
        ),
        ("limit queues short.q to slots=2", "free=4", "stranded=8"),
    ] {
        let site = idle().with_quota(rules);
        let metrics = site.metrics();
        assert_eq!([metrics.node("gpu01"), short_queue(&metrics)], [gpu01, short], "{rules}");
        check_anonymized(&site);
    }
    let disabled = idle().with_quota("limit to gpu=0").replacing("qconf-quotas", "TRUE", "FALSE");
    assert_eq!((disabled.metrics().node("gpu01").as_str(), disabled.gaps()), ("free=4", vec![]));
    assert_eq!(idle().with_quota("limit users {*} to gpu=2").gaps(), ["limits resource quotas"]);
}

#[test]
fn consumable_that_every_job_takes_by_default_has_to_be_left() {
    let site =
        |complex: &str| idle().replacing("qconf-complexes", "\ngpu_type", &format!("\n{complex}\ngpu_type"));
    let scratch =
        site("scratch sc MEMORY <= YES YES 10G 0").showing("gpu.q@gpu03", "scratch", "hc", "5.000G");
    assert_eq!(
        (scratch.metrics().node("gpu03").as_str(), scratch.gaps()),
        ("stranded=8", vec!["setting scratch".into()])
    );

    let left = "<resourcevalue name='m_mem_free' dominance='hc'>9.000G</resourcevalue><queue name='short.q'>";
    let memory =
        site("m_mem_free mm MEMORY <= YES YES 4G 0").replacing("qhost", "<queue name='short.q'>", left);
    assert_eq!(memory.metrics().node("gpu01"), "stranded=2 free=2");
    let job = "<hard_request name='m_mem_free'>10G</hard_request><hard_req_queue>short.q</hard_req_queue>";
    assert_eq!(memory.with_job(job).cause(), "memory");
}

#[test]
fn time_limit_of_a_queue_keeps_longer_jobs_out() {
    let site = || idle().showing("short.q", "h_rt", "qf", "01:00:00");
    site().run("free --gpus=1 --partition=short.q --time=1:00:00").ok();
    site().run("free --gpus=1 --partition=short.q --time=1:00:01").failed();
    let two_hours = "<hard_request name='h_rt'>2:0:0</hard_request>";
    let anywhere = site().with_job(two_hours);
    assert_eq!(
        anywhere.metrics().by("partition", "partition_pending_devices", &[]),
        [("gpu.q".into(), 1)].into()
    );
    check_anonymized(&anywhere);
    let refused = site().with_job(&format!("{two_hours}<hard_req_queue>short.q</hard_req_queue>"));
    assert_eq!(refused.metrics().by("reason", "pending_devices", &[]), [("limit".into(), 1)].into());

    let uneven = idle().showing("short.q@gpu01", "h_rt", "qf", "01:00:00");
    let job = format!(
        "<slots>1</slots><hard_request name='gpu'>8</hard_request>{two_hours}<hard_req_queue>short.q</hard_req_queue>"
    );
    let uneven = uneven.with_pending(&job);
    assert_eq!(
        (uneven.metrics().sum("idle_wanted_devices", &[]), uneven.gaps()),
        (Some(4), vec!["setting h_rt".into()])
    );
}

#[test]
fn calendar_and_reserving_job_cast_doubt_only_if_the_scheduler_plans() {
    let details = "<detailed_job_info><JB_job_number>900</JB_job_number><JB_reserve>true</JB_reserve></detailed_job_info>";
    let job = "<slots>1</slots><hard_request name='gpu'>8</hard_request>";
    for (site, gap) in [
        (idle().showing("gpu.q@gpu03", "calendar", "qf", "rack"), "setting calendar"),
        (idle().with_pending(job).with("qstat-details", details), "setting qsub -R y"),
    ] {
        assert_eq!(
            (site.metrics().states("devices", &[]).as_str(), site.gaps()),
            ("stranded=8 free=16", vec![gap.into()])
        );
        let site = site.with("qconf-scheduler", "max_reservation 0\n");
        assert_eq!(site.metrics().states("devices", &[]), "free=24", "{gap}");
    }
}

#[test]
fn access_list_restricts_a_queue_and_an_unknown_key_strands_it() {
    let listed = idle().replacing("qconf-queues", "user_lists NONE", "user_lists NONE,[gpu03=vision]");
    let found = listed.run("free --partition=gpu.q --format=json").ok().rows().remove(0);
    assert_eq!(
        (&found["partitions"][0]["restricted"], listed.gaps()),
        (&json!(true), vec!["limits access lists".into()])
    );
    let unknown = idle().replacing("qconf-queues", "[gpu01=0]", "[gpu01=rack]");
    let metrics = unknown.metrics();
    assert_eq!([short_queue(&metrics), metrics.node("gpu01")], ["stranded=8", "free=4"]);
    assert_eq!(metrics.by("detail", "exporter_gap_info", &[]), [("new_key".into(), 1)].into());
}

#[test]
fn host_group_in_a_request_narrows_the_hosts() {
    let site = idle().with_job("<hard_req_queue>gpu.q@@rack</hard_req_queue>");
    assert_eq!(site.metrics().by("gpu_type", "pending_devices", &[]), [("a100".into(), 1)].into());
    check_anonymized(&site);
}

#[test]
fn job_in_an_unknown_state_is_not_runnable() {
    let site = idle().with_job("<state>Pqw</state>");
    assert_eq!(site.metrics().by("reason", "pending_devices", &[]), [("other".into(), 1)].into());
    assert_eq!(site.gaps(), ["reason Pqw"]);
}
