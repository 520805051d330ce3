//! How many tasks the limits let start. Each expected number follows from Slurm's `acct_policy.c`.

use crate::site::{Fields, Site, node};
use crate::support::{read, run};

const QOS: &str = "Name Flags Preempt PreemptMode GrpTRES GrpJobs MaxTRESPerAccount MaxJobsPerAccount MaxTRESPerUser \
    MaxJobsPerUser MaxTRES MaxTRESPerNode MinTRES GrpWall MaxWall GrpTRESMins GrpTRESRunMins MaxTRESMins \
    MaxTRESRunMinsPerAccount MaxTRESRunMinsPerUser GrpSubmitJobs MaxSubmitJobsPerAccount MaxSubmitJobsPerUser \
    LimitFactor UsageFactor PreemptExemptTime";
const ASSOCIATION: &str = "Account User Partition ParentName GrpTRES GrpJobs MaxJobs MaxTRES MaxTRESPerNode GrpWall \
    MaxWall GrpTRESMins GrpTRESRunMins MaxTRESMins";

/// Twenty tasks, each with one GPU, two CPUs and 1000M for an hour.
const ARRAY: Fields<'static> = &[
    ("tasks", "1-20"),
    ("per-node", "gres/gpu:1"),
    ("min-cpus", "2"),
    ("tres", "cpu=2,mem=1000M,node=1,billing=2,gres/gpu=1,gres/nic=3"),
];
/// With `ARRAY`, a job that has run for half of its hour.
const RUNNING: Fields<'static> =
    &[("id", "2"), ("tasks", "N/A"), ("state", "RUNNING"), ("hosts", "n1"), ("start", "1798198200")];

/// `settings` is such as `Name=normal MaxWall=01:00:00`.
fn row(fields: &str, settings: &str) -> String {
    let settings =
        Vec::from_iter(settings.split_whitespace().map(|setting| setting.split_once('=').unwrap()));
    settings.iter().for_each(|(key, _)| assert!(fields.split(' ').any(|field| field == *key), "{key}"));
    let value = |field| settings.iter().find(|&&(key, _)| key == field).map_or("", |&(_, value)| value);
    Vec::from_iter(fields.split(' ').map(value)).join("|") + "\n"
}

/// Two nodes with four GPUs each. `qos` has the settings of the QOS `normal`, and then of others.
fn site(qos: &[&str]) -> Site {
    let site = Site::new().with_fixed_clock();
    let rows = qos.iter().map(|settings| row(QOS, &format!("{settings} Name=normal")));
    site.write("qos.txt", rows.collect::<String>());
    site.write("nodes.txt", node(&[]) + &node(&[("NodeName", "n2")]))
        .write("reservations.txt", "No reservations in the system\n");
    set_associations(&site, "", "");
    set_partition(&site, "");
    site.set_jobs(&[ARRAY]);
    site
}

fn set_associations(site: &Site, account: &str, user: &str) {
    let rows = [
        "Account=root".to_owned(),
        format!("Account=physics ParentName=root {account}"),
        format!("Account=physics User=alice {user}"),
    ];
    site.write("associations.txt", rows.map(|settings| row(ASSOCIATION, &settings)).concat());
}

fn set_partition(site: &Site, settings: &str) {
    let totals = "TotalNodes=2 TRES=cpu=32,mem=125G,node=2,billing=32,gres/gpu=8";
    site.write("partitions.txt", format!("PartitionName=gpu State=UP {settings} {totals}\n"));
}

fn array(changes: Fields<'static>) -> Vec<(&'static str, &'static str)> {
    [ARRAY, changes].concat()
}

fn runnable(site: &Site) -> u64 {
    site.metrics().by("reason", "pending_jobs", &[]).get("priority").copied().unwrap_or(0)
}

fn why(site: &Site, job: &str) -> String {
    Vec::from_iter(run(site.replay().args(["why", job])).ok().stdout.split_whitespace()).join(" ")
}

fn gaps(site: &Site) -> Vec<String> {
    site.metrics().by("detail", "exporter_gap_info", &[("gap", "limits")]).into_keys().collect()
}

#[test]
fn limit_of_a_qos_holds_for_any_tres_and_for_time() {
    for (settings, alone, beside_a_running_job) in [
        ("GrpTRES=cpu=7", 3, 2),
        ("GrpTRES=mem=4G", 4, 3),
        ("MaxTRESPerUser=billing=10", 5, 4),
        ("MaxTRESPerAccount=gres/nic=7", 2, 1),
        ("MaxTRESPerUser=node=1", 4, 3),
        ("GrpTRES=energy=1,fs/disk=0,license/ansys=0", 20, 20),
        ("MaxTRESPerNode=gres/nic=2", 0, 0),
        ("MinTRES=gres/gpu=2", 0, 0),
        ("MinTRES=cpu=2", 20, 20),
        ("GrpSubmitJobs=1 MaxSubmitJobsPerUser=0", 20, 20),
        ("MaxWall=00:59:00", 0, 0),
        ("MaxWall=01:00:00", 20, 20),
        ("MaxTRESMins=cpu=119", 0, 0),
        ("GrpTRESRunMins=gres/gpu=210", 3, 3),
        ("MaxTRESRunMinsPerUser=gres/gpu=200", 3, 2),
        ("MaxTRESRunMinsPerAccount=cpu=240", 2, 1),
        ("GrpTRESRunMins=gres/gpu=240 UsageFactor=2.000000", 2, 2),
        ("GrpTRESRunMins=gres/gpu=200 UsageFactor=2.000000 Flags=UsageFactorSafe", 1, 1),
        ("GrpTRESRunMins=gres/gpu=60 UsageFactor=0.000000", 20, 20),
        ("GrpTRESMins=gres/gpu=0", 0, 0),
        ("GrpTRES=gres/gpu=50,cpu=100 GrpJobs=10 Flags=DenyOnLimit,Relative", 4, 3),
        ("GrpTRES=cpu=20 Flags=Relative", 3, 2),
    ] {
        let site = site(&[settings]);
        assert_eq!(runnable(&site), alone, "{settings}");
        assert_eq!(runnable(site.set_jobs(&[ARRAY, &array(RUNNING)])), beside_a_running_job, "{settings}");
    }
}

#[test]
fn limit_of_an_association_gives_way_to_the_same_of_a_qos_and_is_scaled_by_it() {
    for (qos, account, user, tasks) in [
        ("", "GrpTRESRunMins=gres/gpu=120", "", 2),
        ("GrpTRES=gres/gpu=5", "GrpTRESRunMins=gres/gpu=120", "", 2),
        ("GrpTRESRunMins=gres/gpu=300", "GrpTRESRunMins=gres/gpu=120", "", 5),
        ("", "", "MaxWall=00:30:00", 0),
        ("MaxWall=1-00:00:00", "", "MaxWall=00:30:00", 20),
        ("LimitFactor=2.500000", "GrpTRES=gres/gpu=3", "", 7),
        ("LimitFactor=2.000000", "GrpJobs=3", "", 3),
        ("LimitFactor=2.000000", "", "MaxTRES=cpu=1", 20),
        ("LimitFactor=2.000000", "", "MaxTRESPerNode=cpu=1", 0),
    ] {
        let site = site(&[qos]);
        set_associations(&site, account, user);
        assert_eq!(runnable(&site), tasks, "{qos} {account} {user}");
    }
}

#[test]
fn node_that_jobs_share_counts_once() {
    let site = site(&["MaxTRESPerUser=node=2"]);
    let whole = array(&[("per-node", "gres/gpu:4"), ("tres", "cpu=2,node=1,gres/gpu=4")]);
    let wide =
        array(&[("nodes", "2"), ("max-nodes", "2"), ("ntasks", "2"), ("tres", "cpu=4,node=2,gres/gpu=2")]);
    let elsewhere = [&array(RUNNING)[..], &[("id", "3"), ("hosts", "n2")]].concat();
    assert_eq!(runnable(site.set_jobs(&[&whole])), 2);
    assert_eq!(runnable(site.set_jobs(&[&wide])), 4);
    assert_eq!(runnable(site.set_jobs(&[&wide, &array(&[("id", "4")])])), 4);
    assert_eq!(runnable(site.set_jobs(&[&whole, &array(RUNNING), &array(RUNNING)])), 1);
    assert_eq!(runnable(site.set_jobs(&[&whole, &array(RUNNING), &elsewhere])), 0);
}

#[test]
fn cpus_count_as_the_job_would_get_them() {
    let site = site(&["GrpTRES=cpu=32"]);
    assert_eq!(runnable(site.set_jobs(&[&array(&[("exclusive", "NODE")])])), 2);
    site.write("nodes.txt", node(&[("CoresPerSocket", "2")]));
    assert_eq!(runnable(site.set_jobs(&[ARRAY])), 8);
}

#[test]
fn names_match_in_any_letter_case() {
    let site = site(&["", "Name=cap GrpTRES=gres/gpu=5", "Name=low MaxJobsPerUser=3"]);
    set_partition(&site, "QoS=CAP");
    assert_eq!(runnable(&site), 5);
    assert_eq!(runnable(site.set_jobs(&[&array(&[("qos", "Low")])])), 3);
    set_associations(&site, "", "MaxJobs=2 Partition=GPU");
    assert_eq!(runnable(site.set_jobs(&[&array(&[("user", "Alice")])])), 2);
}

#[test]
fn relative_qos_of_a_partition_goes_by_that_partitions_totals() {
    let site = site(&["", "Name=part Flags=Relative MaxTRESPerUser=mem=2M"]);
    set_partition(&site, "QoS=part");
    assert_eq!(runnable(&site), 2);
}

#[test]
fn job_with_several_qos_may_use_each_that_its_partition_admits() {
    let site = site(&["MaxJobsPerUser=2", "Name=low MaxJobsPerUser=3"]);
    assert_eq!(runnable(site.set_jobs(&[&array(&[("qos", "normal,low")])])), 5);
    set_partition(&site, "DenyQos=normal");
    assert_eq!(runnable(site.set_jobs(&[&array(&[("qos", "normal,low"), ("reason", "QOSNotAllowed")])])), 3);
}

#[test]
fn limit_that_slurm_names_speaks_for_all_partitions_only_if_they_have_the_same() {
    let site = site(&["", "Name=cap GrpJobs=0"]);
    site.set_jobs(&[&array(&[("partition", "gpu,other"), ("reason", "QOSGrpJobsLimit")])]);
    for (qos, tasks) in [("cap", 20), ("N/A", 0)] {
        site.write(
            "partitions.txt",
            format!("PartitionName=gpu State=UP\nPartitionName=other State=UP QoS={qos}\n"),
        );
        assert_eq!(runnable(&site), tasks, "{qos}");
    }
}

#[test]
fn qos_may_exempt_a_job_from_its_partitions_time_limit() {
    for (flags, tasks) in [("", 0), ("Flags=PartitionTimeLimit", 20)] {
        let site = site(&[flags]);
        let partitions =
            ["gpu", "other"].map(|name| format!("PartitionName={name} State=UP MaxTime=00:10:00\n"));
        site.write("partitions.txt", partitions.concat()).set_jobs(&[&array(&[("partition", "gpu,other")])]);
        assert_eq!(runnable(&site), tasks, "{flags}");
    }
}

#[test]
fn job_is_not_runnable_without_its_licences_even_where_limits_are_off() {
    let site = site(&[""]);
    site.configure("Licenses", "ansys:7,matlab").configure("AccountingStorageEnforce", "none");
    let running = [&array(RUNNING)[..], &[("licenses", "ansys:3")]].concat();
    for (licenses, tasks) in [("matlab", 1), ("matlab|ansys:9", 20), ("remote@db:9", 20), ("ansys:2", 2)] {
        assert_eq!(
            runnable(site.set_jobs(&[
                &running,
                &array(&[]).into_iter().chain([("licenses", licenses)]).collect::<Vec<_>>()
            ])),
            tasks,
            "{licenses}"
        );
    }
    let said = "The cluster has 7 ansys licences. Running jobs use 3, and jobs ahead in the queue need 4. \
        This job needs 2. The limit is Licenses. In the way: job 2 of alice";
    assert!(why(&site, "1_3").contains(said), "{}", why(&site, "1_3"));
}

#[test]
fn anonymized_capture_keeps_the_limits_on_licences_and_not_their_names() {
    let site = site(&["MaxTRESPerUser=license/ansys=6"]);
    site.configure("Licenses", "ansys:9").configure("AccountingStorageTRES", "cpu,gres/gpu,license/ansys");
    site.set_jobs(&[&array(&[("licenses", "ansys:2"), ("tres", "cpu=2,gres/gpu=1,license/ansys=2")])]);
    let copy = Site::new();
    run(site.replay().args(["capture", "--anonymize"]).arg(copy.path("capture"))).ok();
    for name in [
        "config.txt",
        "qos.txt",
        "jobs.txt",
        "capture.json",
        "associations.txt",
        "partitions.txt",
        "nodes.txt",
    ] {
        let text = read(copy.path("capture").join(name));
        assert!(!text.contains("ansys"), "{name}");
        copy.write(name, text);
    }
    assert_eq!([runnable(&site), runnable(&copy)], [3, 3]);
}

#[test]
fn limit_that_cannot_be_judged_is_a_gap_and_holds_no_job_back() {
    for (settings, gap) in [
        ("GrpTRESMins=gres/gpu=1", "GrpTRESMins"),
        ("GrpWall=00:01:00", "GrpWall"),
        ("Flags=EnforceUsageThreshold", "Flags=EnforceUsageThreshold"),
        ("Flags=NoDecay,Novel", "Flags=Novel"),
        ("Flags=Relative GrpTRES=billing=1", "Flags=Relative"),
    ] {
        let site = site(&[settings]);
        assert_eq!((runnable(&site), gaps(&site)), (20, vec![gap.to_owned()]), "{settings}");
    }
    assert_eq!(
        gaps(&site(&["Flags=DenyOnLimit,NoReserve,NoDecay,RequiresReservation MaxWall=02:00:00"])),
        [""; 0]
    );
}

#[test]
fn why_gives_the_name_and_figures_of_a_limit_on_time() {
    for (qos, account, reason, said) in [
        (
            "MaxWall=00:30:00",
            "",
            "Priority",
            "QOS normal allows each job 30m. This job needs 1h. The limit is MaxWall.",
        ),
        (
            "MinTRES=gres/gpu=2",
            "",
            "QOSMinGRES",
            "QOS normal requires at least 2 GPUs of each job. This job needs 1. The limit is MinTRES.",
        ),
        (
            "",
            "GrpTRESRunMins=gres/gpu=80",
            "AssocGrpGRESRunMinutes",
            "Account physics allows all its jobs together 80 GPU minutes. Running jobs use 30. \
             This job needs 60. The limit is GrpTRESRunMins.",
        ),
        (
            "GrpTRESMins=cpu=900",
            "GrpTRESMins=mem=7G,billing=500",
            "AssocGrpBillingMinutes",
            "Account physics allows all its jobs together 500 billing unit minutes. Jobs that have ended count too, \
             and too little is left. The limit is GrpTRESMins.",
        ),
    ] {
        let site = site(&[qos]);
        set_associations(&site, account, "");
        site.set_jobs(&[&[ARRAY, &[("reason", reason)]].concat(), &array(RUNNING)]);
        assert!(why(&site, "1").contains(said), "{}", why(&site, "1"));
    }
}

#[test]
fn partition_whose_qos_admits_no_job_with_gpus_has_none_free() {
    for (settings, free) in [
        ("MaxJobsPerUser=0", 0),
        ("GrpTRES=node=0", 0),
        ("GrpTRESMins=gres/gpu=0", 0),
        ("MinTRES=gres/gpu=2", 0),
        ("MinTRES=gres/gpu=1", 8),
    ] {
        let site = site(&["", &format!("Name=part {settings}")]);
        set_partition(&site, "QoS=part");
        assert_eq!(
            site.metrics().by("state", "partition_devices", &[]).get("free").copied().unwrap_or(0),
            free,
            "{settings}"
        );
    }
}

#[test]
fn jobs_of_one_qos_preempt_each_other_only_with_the_mode_within() {
    for (own, of_cluster, gpus) in
        [("within,requeue", "CANCEL", 1), ("cluster", "WITHIN,CANCEL", 1), ("requeue", "CANCEL", 0)]
    {
        let site = site(&[&format!("PreemptMode={own}")]);
        site.configure("PreemptType", "preempt/qos")
            .configure("PreemptMode", of_cluster)
            .set_jobs(&[&array(RUNNING)]);
        assert_eq!(
            site.metrics().by("gpu_type", "preemptible_devices", &[]).values().sum::<u64>(),
            gpus,
            "{own}"
        );
    }
}

#[test]
fn billing_follows_the_weights_of_each_partition() {
    let site = site(&["MaxTRESPerUser=billing=40"]);
    for (flags, tasks) in [("", 3), ("MAX_TRES", 4)] {
        set_partition(
            site.configure("PriorityFlags", flags),
            "TRESBillingWeights=CPU=1.0,Mem=1G,GRES/gpu=10",
        );
        assert_eq!((runnable(&site), gaps(&site)), (tasks, vec![]), "{flags}");
    }
}

#[test]
fn only_the_jobs_that_a_limit_in_doubt_touches_lose_the_cause_fits() {
    for (other, own, cause) in [
        ("GrpWall=01:00:00", "MaxWall=01:00:00 GrpTRES=billing=2", "fits"),
        ("", "GrpTRESMins=license/ansys=5", "fits"),
        ("", "GrpTRESMins=gres/gpu=5000", "unknown"),
        ("", "Flags=EnforceUsageThreshold", "unknown"),
    ] {
        let site = site(&[own, &format!("Name=other {other}")]);
        let answer = run(site.replay().args(["why", "1_1", "--format=json"])).ok().rows().remove(0);
        assert_eq!(answer["cause"], cause, "{own}");
    }
}

#[test]
fn free_says_yes_only_to_a_job_that_the_partitions_qos_admits() {
    for (settings, yes, no) in [
        ("MaxWall=01:00:00", "--time=1h", "--time=61m"),
        ("MaxTRESPerNode=cpu=4", "--cpus=4", "--cpus=5"),
        ("MinTRES=cpu=4", "--cpus=4", "--cpus=3"),
        ("MaxTRESPerUser=billing=14", "--cpus=4", "--cpus=5"),
    ] {
        let site = site(&["", &format!("Name=part {settings}")]);
        set_partition(site.set_jobs(&[]), "QoS=part TRESBillingWeights=CPU=1,GRES/gpu=10");
        run(site.replay().args(["free", "--gpus=1", yes])).ok();
        run(site.replay().args(["free", "--gpus=1", no])).failed();
    }
}
