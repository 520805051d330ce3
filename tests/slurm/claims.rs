//! What is claimed to fit or to be free, under settings and options that are modelled only in part.
//!
//! The node has two sockets of 8 CPUs, 64000 MiB and 4 GPUs. Jobs get 1000 MiB for each CPU.

use serde_json::{Value, json};

use crate::site::{Fields, Site, node};
use crate::support::{Printed, read, run};

const GPU: (&str, &str) = ("per-node", "gres/gpu:1");
const BOUND: (&str, &str) = ("Gres", "gpu:a100:4(S:0-1)");
const HALF_USED: (&str, &str) = ("CPUAlloc", "8");

/// `node_keys` and `partition_keys` are further words of the lines that `scontrol` prints.
fn site(changes: Fields<'_>, node_keys: &str, partition_keys: &str) -> Site {
    let site = Site::new().with_fixed_clock();
    let line =
        |name| node(&[changes, &[("NodeName", name)]].concat()).replace('\n', &format!(" {node_keys}\n"));
    site.write("nodes.txt", line("n1"))
        .write("partitions.txt", format!("PartitionName=gpu State=UP DefMemPerCPU=1000 {partition_keys}\n"))
        .write("reservations.txt", "No reservations in the system\n")
        .set_jobs(&[]);
    site
}

fn why(site: &Site, job: Fields<'_>) -> Value {
    run(site.set_jobs(&[job]).replay().args(["why", "1", "--format=json"])).ok().rows().remove(0)
}

fn cause(site: &Site, job: Fields<'_>) -> String {
    why(site, job)["cause"].as_str().unwrap().to_owned()
}

fn said(site: &Site, job: Fields<'_>) -> String {
    run(site.set_jobs(&[job]).replay().args(["why", "1"])).ok().stdout.replace('\n', " ")
}

fn free(site: &Site, flags: &str) -> Printed {
    run(site.replay().arg("free").args(flags.split(' ')))
}

fn gaps(site: &Site) -> Vec<String> {
    site.metrics().by("detail", "exporter_gap_info", &[("gap", "setting")]).into_keys().collect()
}

/// Minutes from the site's clock.
fn at(minutes: i64) -> String {
    (1_798_200_000 + 60 * minutes).to_string()
}

#[test]
fn job_that_slurm_expects_later_does_not_fit_unless_its_cycles_have_stopped() {
    let (site, later) = (site(&[], "", ""), at(90));
    let job = [GPU, ("start", later.as_str())];
    assert_eq!([cause(&site, &[GPU]), cause(&site, &[GPU, ("start", &at(0))])], ["fits", "fits"]);
    assert_eq!(cause(&site, &job), "unknown");
    assert_eq!(site.metrics().sum("idle_wanted_cause_devices", &[("cause", "unknown")]), Some(1));
    assert_eq!(cause(&site, &[job[0], job[1], ("last-tried", &at(-1))]), "unknown");
    assert_eq!(cause(&site, &[job[0], job[1], ("last-tried", &at(-20))]), "fits");
    site.configure("SchedulerParameters", "sched_interval=-1,bf_interval=-1");
    assert_eq!(cause(&site, &job), "fits");
}

#[test]
fn job_that_slurm_has_just_refused_does_not_fit_and_nor_does_one_like_it() {
    let (site, tried) = (site(&[], "", ""), at(-1));
    site.set_jobs(&[&[GPU, ("reason", "Resources"), ("last-tried", &tried)], &[GPU, ("id", "2")]]);
    let listed = run(site.replay().args(["jobs", "--pending", "--format=json"])).ok();
    assert_eq!(listed.column("cause"), json!(["unknown", "unknown"]));
}

#[test]
fn own_plan_and_the_plans_after_it_are_not_backfill() {
    let (site, soon, later) = (site(&[("State", "IDLE+PLANNED")], "", ""), at(10), at(30));
    site.set_jobs(&[
        &[GPU, ("planned", "n1"), ("start", &soon)],
        &[GPU, ("id", "2"), ("planned", "n1"), ("start", &later)],
    ]);
    let listed = run(site.replay().args(["jobs", "--pending", "--format=json"])).ok();
    assert_eq!(listed.column("cause"), json!(["unknown", "backfill"]));
}

#[test]
fn unknown_key_is_a_gap_unless_its_value_is_neutral() {
    for (node_keys, partition_keys) in [("Future=3", ""), ("", "Future=YES")] {
        let site = site(&[], node_keys, partition_keys);
        assert_eq!(
            (gaps(&site), site.metrics().node("n1")),
            (vec!["Future".to_owned()], "stranded=4".into())
        );
        assert_eq!(site.metrics().sum("node_stranded_devices", &[("cause", "unknown")]), Some(4));
        assert_eq!(cause(&site, &[GPU]), "unknown");
        assert!(said(&site, &[GPU]).contains("With Future,"));
        assert!(free(&site, "--gpus 1").failed().stdout.contains("It might fit on n1."));
        free(&site, "--gpus 1 --harmless-setting Future").ok();
    }
    let neutral = site(&[], "A=NO B=0 C=N/A", "D=ALL E=UNLIMITED F=");
    assert_eq!((gaps(&neutral), neutral.metrics().node("n1")), (vec![], "free=4".into()));
}

#[test]
fn unknown_select_type_parameter_is_a_gap() {
    let site = site(&[], "", "");
    site.configure("SelectTypeParameters", "CR_CORE_MEMORY,CR_LLN,CR_FUTURE");
    assert_eq!(gaps(&site), ["SelectTypeParameters=CR_FUTURE"]);
}

#[test]
fn topology_touches_only_jobs_on_several_nodes() {
    let site = site(&[], "", "");
    site.write("nodes.txt", node(&[]) + &node(&[("NodeName", "n2")]));
    let two = [GPU, ("nodes", "2"), ("max-nodes", "2"), ("ntasks", "2"), ("tres", "cpu=2,mem=2000M,node=2")];
    assert_eq!(cause(&site, &two), "fits");
    assert_eq!(cause(&site, &[&two[..], &[("switches", "1")]].concat()), "unknown");
    site.configure("TopologyPlugin", "topology/block");
    assert_eq!([cause(&site, &two), cause(&site, &[GPU, ("switches", "1")])], ["unknown", "fits"]);
    assert_eq!(gaps(&site), ["TopologyPlugin=topology/block"]);
}

#[test]
fn binding_touches_only_jobs_that_count_by_gpu_or_task_where_a_socket_may_be_full() {
    let by_task = [("per-task", "gres/gpu=1"), ("ntasks", "4"), ("tres", "cpu=4,mem=4000M,node=1")];
    assert_eq!(cause(&site(&[BOUND], "", ""), &by_task), "fits");
    assert_eq!(cause(&site(&[BOUND, ("CPUAlloc", "2")], "", ""), &by_task), "fits");
    assert_eq!(cause(&site(&[HALF_USED], "", ""), &by_task), "fits");
    let site = site(&[BOUND, HALF_USED], "", "");
    assert_eq!([cause(&site, &by_task), cause(&site, &[GPU])], ["unknown", "fits"]);
    assert_eq!(site.metrics().node("n1"), "free=4");
    site.configure("SelectTypeParameters", "CR_CORE_MEMORY,ENFORCE_BINDING_GRES");
    assert_eq!(site.metrics().node("n1"), "stranded=3 free=1");
}

/// As Slurm 24.11 gave them in the lab.
#[test]
fn job_takes_a_whole_socket_where_binding_is_enforced_and_no_default_counts_its_cpus() {
    for (changes, keys, expected) in [
        (&[BOUND][..], "", "stranded=2 free=2"),
        (&[], "", "stranded=3 free=1"),
        (&[BOUND], "JobDefaults=DefCpuPerGPU=2", "free=4"),
    ] {
        let site = site(changes, "", keys);
        site.configure("SelectTypeParameters", "CR_CORE_MEMORY,ENFORCE_BINDING_GRES");
        assert_eq!(site.metrics().node("n1"), expected);
    }
}

#[test]
fn exclusive_topology_closes_nodes_only_where_there_are_blocks() {
    let running = [("state", "RUNNING"), ("hosts", "n1"), ("exclusive", "TOPO"), GPU];
    for (plugin, partition, held) in
        [("flat", "free=4", "allocated=1 free=3"), ("block", "stranded=4", "allocated=1 stranded=3")]
    {
        let sites = [
            site(&[], "", "ExclusiveTopo=YES"),
            site(&[("CPUAlloc", "1"), ("GresUsed", "gpu:a100:1")], "", ""),
        ];
        sites[1].set_jobs(&[&running]);
        let states = sites
            .map(|site| site.configure("TopologyPlugin", &format!("topology/{plugin}")).metrics().node("n1"));
        assert_eq!(states, [partition, held]);
    }
}

#[test]
fn gpu_is_not_free_where_the_partitions_qos_refuses_the_default_job() {
    for (limit, expected) in [("cpu=4", "free=4"), ("cpu=2", "stranded=4")] {
        let site = site(&[], "", "QoS=small JobDefaults=DefCpuPerGPU=4");
        site.write("qos.txt", format!("small|||cluster||||||||{limit}\n"));
        assert_eq!(site.metrics().node("n1"), expected);
    }
}

#[test]
fn limits_for_each_socket_and_gpu_leave_free_only_what_is_sure() {
    let states = |node_keys, partition_keys| site(&[], node_keys, partition_keys).metrics().node("n1");
    assert_eq!(states("", "MaxCPUsPerSocket=2 JobDefaults=DefCpuPerGPU=4"), "stranded=3 free=1");
    assert_eq!(states("", "MaxCPUsPerSocket=2"), "free=4");
    assert_eq!(states("RestrictedCoresPerGPU=4(0-15)", "JobDefaults=DefCpuPerGPU=4"), "free=4");
    assert_eq!(states("", "SelectTypeParameters=CR_SOCKET"), "stranded=2 free=2");
    assert_eq!(states("", "SelectTypeParameters=CR_SOCKET JobDefaults=DefCpuPerGPU=2"), "stranded=3 free=1");
}

#[test]
fn threads_that_a_job_leaves_unused_count_as_taken() {
    let site = site(&[("CoresPerSocket", "4"), HALF_USED], "", "");
    let eight = [GPU, ("cpus-per-task", "8"), ("tres", "cpu=8,mem=8000M,node=1")];
    assert_eq!(cause(&site, &eight), "fits");
    assert_eq!(cause(&site, &[&eight[..], &[("threads", "1")]].concat()), "cpus");
    let tasks = [GPU, ("ntasks", "6"), ("tres", "cpu=6,mem=6000M,node=1")];
    assert_eq!(cause(&site, &tasks), "fits");
    assert_eq!(cause(&site, &[&tasks[..], &[("tasks-per-core", "1")]].concat()), "cpus");
}

#[test]
fn task_is_not_split_over_nodes() {
    let site = site(&[], "", "");
    site.write(
        "nodes.txt",
        ["n1", "n2"].map(|name| node(&[("NodeName", name), ("CPUAlloc", "10")])).concat(),
    );
    let job = [
        GPU,
        ("nodes", "2"),
        ("max-nodes", "2"),
        ("ntasks", "3"),
        ("cpus-per-task", "4"),
        ("tres", "cpu=12,mem=12000M,node=2"),
    ];
    assert_eq!(cause(&site, &job), "cpus");
}

#[test]
fn job_needs_a_node_with_enough_temporary_disk() {
    let site = site(&[], "TmpDisk=1000", "");
    assert_eq!(
        [cause(&site, &[GPU, ("tmp", "1000M")]), cause(&site, &[GPU, ("tmp", "2G")])],
        ["fits", "impossible"]
    );
}

#[test]
fn memory_above_the_limit_for_a_cpu_takes_more_cpus() {
    let site = site(&[("CPUAlloc", "12")], "", "MaxMemPerCPU=4000");
    free(&site, "--gpus 1 --memory 16000M").ok();
    assert!(free(&site, "--gpus 1 --memory 17G").failed().stdout.contains("1 with too few CPUs left"));
}

#[test]
fn job_that_lacks_gpus_has_that_cause_and_is_told_all_that_is_short() {
    let site = site(&[("CPUAlloc", "10"), ("GresUsed", "gpu:a100:2(IDX:0-1)")], "", "");
    let job = [("per-node", "gres/gpu:4"), ("cpus-per-tres", "gres/gpu:4")];
    assert_eq!(cause(&site, &job), "fragmented");
    assert_eq!(site.metrics().sum("idle_wanted_cause_devices", &[("cause", "fragmented")]), Some(2));
    assert!(said(&site, &job).contains("n1, is short of GPUs and CPUs."));
}

#[test]
fn change_keeps_half_the_gpus_and_names_the_sites_gres() {
    let change = |used, gres: &str| {
        let (all, used) = (format!("{gres}:a100:8"), format!("{gres}:a100:{used}"));
        let site = site(&[("CPUAlloc", "1"), ("Gres", &all), ("GresUsed", &used)], "", "");
        site.set_jobs(&[&[("per-node", &format!("gres/{gres}:8"))]]);
        run(site.replay().args(["why", "1", "--format=json", "--slurm.gres", gres])).ok().rows()[0]["change"]
            .clone()
    };
    assert_eq!(change(4, "dcu")["options"], json!(["--gres=dcu:4"]));
    assert_eq!(change(6, "gpu"), Value::Null);
}

#[test]
fn change_is_not_certain_where_a_job_that_asks_for_binding_might_not_start() {
    let job = [GPU, ("cpus-per-task", "12"), ("tres", "cpu=12,mem=12000M,node=1")];
    let change = |changes| why(&site(changes, "", ""), &job)["change"].clone();
    assert_eq!(
        change(&[HALF_USED]),
        json!({ "options": ["--cpus-per-task=8"], "nodes": ["n1"], "certain": true })
    );
    assert_eq!(change(&[HALF_USED, BOUND])["certain"], false);
}

#[test]
fn partition_bars_accounts_with_their_sub_accounts_and_qos_in_any_case() {
    for (keys, is_barred) in [
        ("AllowAccounts=chem", true),
        ("AllowAccounts=chem,Physics", false),
        ("AllowAccounts=root", false),
        ("DenyAccounts=root", true),
        ("DenyQos=NORMAL", true),
        ("AllowQos=high", true),
        ("AllowQos=ALL DenyQos=high", false),
    ] {
        let site = site(&[], "", keys);
        let answer = why(&site, &[GPU]);
        assert_eq!(answer["cause"], if is_barred { "not_allowed" } else { "fits" }, "{keys}");
        assert_eq!(answer["never_starts"], is_barred, "{keys}");
        assert_eq!(site.metrics().sum("runnable_devices", &[]), Some((!is_barred).into()), "{keys}");
        let asked = free(&site, "--gpus 1 --account physics --qos normal");
        assert_eq!(
            (asked.succeeded, asked.stdout.contains("gpu is closed")),
            (!is_barred, is_barred),
            "{keys}"
        );
        free(&site, "--gpus 1").ok();
    }
}

#[test]
fn free_says_yes_only_if_the_default_time_and_memory_fit_too() {
    let reserved =
        format!("ReservationName=r StartTime={} EndTime={} Nodes=n1 State=INACTIVE\n", at(120), at(180));
    for (keys, fits) in [("DefaultTime=01:00:00", true), ("DefaultTime=03:00:00", false), ("", false)] {
        let site = site(&[], "", keys);
        let answer = free(site.write("reservations.txt", &reserved), "--gpus 1");
        assert_eq!((answer.succeeded, answer.stdout.contains("free until")), (fits, true), "{keys}");
        free(&site, "--time 1h").ok();
    }
    let site = site(&[("CPUAlloc", "1"), ("AllocMem", "1000")], "", "");
    site.configure("DefMemPerCPU", "").configure("DefMemPerNode", "UNLIMITED");
    site.write("partitions.txt", "PartitionName=gpu State=UP DefMemPerNode=UNLIMITED\n");
    assert!(free(&site, "--gpus 1").failed().stdout.contains("needs an empty node"));
    free(&site, "--gpus 1 --memory 8G").ok();
}

#[test]
fn free_says_from_when_there_is_room() {
    let site = site(&[("CPUAlloc", "2"), ("GresUsed", "gpu:a100:4(IDX:0-3)")], "", "");
    let (start, running) =
        (at(0), [("state", "RUNNING"), ("hosts", "n1"), ("tres", "cpu=1,node=1,gres/gpu=2")]);
    let job = |id, limit| [&running[..], &[("id", id), ("start", &start), ("time-limit", limit)]].concat();
    site.set_jobs(&[&job("1", "3:00:00"), &job("2", "1:00:00")]);
    for (gpus, time) in [("2", "13:00"), ("3", "15:00")] {
        let text = run(site.replay().env("TZ", "UTC").args(["free", "--gpus", gpus])).failed().stdout;
        assert!(
            text.contains("1 with no idle GPU") && text.contains(&format!("n1 has room from {time}")),
            "{text}"
        );
    }
}

/// The cases were reported against the product. Each names its source, and what must and must not be printed.
#[test]
fn reported_cases_have_their_right_answers() {
    let folders = Vec::from_iter(crate::site::fixture("../placement-cases").read_dir().unwrap());
    assert_eq!(folders.len(), 20);
    for folder in folders.into_iter().map(|entry| entry.unwrap().path()) {
        let case: Value = serde_json::from_str(&read(folder.join("case.json"))).unwrap();
        let texts = |key: &str| case[key].as_array().into_iter().flatten().map(|text| text.as_str().unwrap());
        let args = texts("args").map(|arg| arg.replace("{dir}", folder.to_str().unwrap()));
        let printed = run(crate::support::exporter().args(args));
        let is_right = printed.succeeded == (case["exit"] == json!([0]))
            && texts("expect").all(|text| printed.stdout.contains(text))
            && !texts("forbid").any(|text| printed.stdout.contains(text));
        assert!(is_right, "{}: {}{}", case["about"], printed.stdout, printed.stderr);
    }
}

#[test]
fn job_of_two_partitions_fits_only_with_room_for_the_larger_defaults() {
    let both = [GPU, ("partition", "gpu,big")];
    for (used, expected) in [("8", "fits"), ("12", "unknown")] {
        let site = site(&[("CPUAlloc", used), ("Partitions", "gpu,big")], "", "");
        let big = "PartitionName=big State=UP JobDefaults=DefCpuPerGPU=8\n";
        site.write("partitions.txt", read(site.path("partitions.txt")) + big);
        assert_eq!(cause(&site, &both), expected);
    }
}

#[test]
fn job_with_infinite_nodes_spoils_no_other() {
    let tres = "cpu=1,mem=3G,node=4294967295,gres/gpu=4294967295";
    let broken = [
        GPU,
        ("id", "2"),
        ("reason", "PartitionConfig"),
        ("nodes", "-1"),
        ("ntasks", "4294967295"),
        ("tres", tres),
    ];
    let site = site(&[], "", "");
    let listed =
        run(site.set_jobs(&[&[GPU], &broken]).replay().args(["jobs", "--pending", "--format=json"])).ok();
    assert_eq!(
        (&listed.column("cause")[0], site.metrics().sum("pending_devices", &[])),
        (&json!("fits"), Some(2))
    );
}

#[test]
fn node_that_a_user_holds_is_not_closed_to_that_user() {
    let site = site(&[("Owner", "alice(1001)"), ("CPUAlloc", "15")], "", "");
    let large = [GPU, ("cpus-per-task", "2")];
    assert_eq!(
        [cause(&site, &[GPU, ("user", "bob")]), cause(&site, &[GPU]), cause(&site, &large)],
        ["exclusive", "unknown", "cpus"]
    );
}

#[test]
fn job_behind_a_limit_fits_if_the_jobs_ahead_have_no_room() {
    let site = site(&[("CPUAlloc", "1"), ("GresUsed", "gpu:a100:1")], "", "");
    site.write("qos.txt", "normal|||cluster|gres/gpu=4|||||||\n");
    for (ahead, expected) in [("gres/gpu:4", ["fragmented", "fits"]), ("gres/gpu:3", ["fits", "limit"])] {
        site.set_jobs(&[
            &[("per-node", ahead), ("priority", "9")],
            &[("id", "2"), ("per-node", "gres/gpu:2")],
        ]);
        let listed = run(site.replay().args(["jobs", "--pending", "--format=json"])).ok();
        assert_eq!(listed.column("cause"), json!(expected));
    }
}

#[test]
fn job_that_slurm_refuses_in_a_partition_for_root_is_not_allowed_and_gets_no_change() {
    let answer = why(&site(&[], "", "RootOnly=YES"), &[GPU, ("reason", "PartitionConfig")]);
    assert_eq!((&answer["cause"], &answer["change"]), (&json!("not_allowed"), &Value::Null));
}

#[test]
fn layout_on_sockets_is_in_doubt_only_on_a_partly_used_node() {
    let job = [GPU, ("tasks-per-socket", "1")];
    assert_eq!(cause(&site(&[], "", ""), &job), "fits");
    assert!(said(&site(&[HALF_USED], "", ""), &job).contains("It asks for a layout on sockets"));
}

#[test]
fn oversubscribe_yes_is_a_gap_only_on_22_05_and_only_on_shared_nodes() {
    for (version, partitions, expected) in
        [("22.05.8", "gpu,cpu", "stranded=4"), ("22.05.8", "gpu", "free=4"), ("24.11.5", "gpu,cpu", "free=4")]
    {
        let site = site(&[HALF_USED, ("Partitions", partitions)], "", "OverSubscribe=YES:4");
        assert_eq!(site.configure("SLURM_VERSION", version).metrics().node("n1"), expected);
    }
}

#[test]
fn running_job_that_oversubscribes_leaves_its_node_in_doubt() {
    for (sharing, expected) in [("OK", "free=4"), ("YES", "stranded=4")] {
        let site = site(&[("CPUAlloc", "1")], "", "");
        site.set_jobs(&[&[
            ("state", "RUNNING"),
            ("hosts", "n1"),
            ("oversubscribe", sharing),
            ("exclusive", ""),
        ]]);
        assert_eq!(site.metrics().node("n1"), expected);
    }
}

#[test]
fn fewer_cpus_are_not_certain_where_slurm_may_have_raised_them_for_memory() {
    let job = [GPU, ("cpus-per-task", "4"), ("memory", "3500M"), ("tres", "cpu=4,mem=14000M,node=1")];
    for (keys, is_certain) in [("", true), ("MaxMemPerCPU=4000", false)] {
        let change = &why(&site(&[("CPUAlloc", "14")], "", keys), &job)["change"];
        assert_eq!(
            (&change["options"], &change["certain"]),
            (&json!(["--cpus-per-task=2"]), &json!(is_certain))
        );
    }
}

#[test]
fn range_of_nodes_with_a_task_for_each_counts_its_least() {
    let job = [GPU, ("nodes", "4"), ("max-nodes", "4"), ("ntasks", "4"), ("tres", "cpu=4,node=2,gres/gpu=2")];
    assert_eq!(site(&[], "", "").set_jobs(&[&job]).metrics().sum("pending_devices", &[]), Some(2));
}
