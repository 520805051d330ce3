//! Records of our own making, for what the lab's workload does not show.

use crate::site::{Fields, Site, node};
use crate::support::{Printed, read, run};

fn with_nodes(nodes: &[String]) -> Printed {
    Site::new().write("nodes.txt", nodes.concat()).metrics()
}

fn with_jobs(jobs: &[Fields<'_>]) -> Printed {
    Site::new().set_jobs(jobs).metrics()
}

const GOOD: Fields<'static> = &[("id", "2"), ("per-node", "gres/gpu:h100:1")];

#[test]
fn booting_node_takes_its_allocation_from_the_tres() {
    let booting = [("State", "MIXED+CLOUD+NOT_RESPONDING+POWERING_UP"), ("AllocTRES", "cpu=2,gres/gpu=3")];
    assert_eq!(with_nodes(&[node(&booting)]).node("n1"), "allocated=3 powered_down=1");
}

#[test]
fn claims_beyond_the_devices_are_oversubscription() {
    let metrics = with_nodes(&[node(&[("Gres", "gpu:a100:3"), ("GresUsed", "gpu:a100:4(IDX:0-3)")])]);
    assert_eq!(
        (metrics.node("n1").as_str(), metrics.sum("node_oversubscribed_devices", &[])),
        ("allocated=3", Some(1))
    );
}

#[test]
fn a_job_takes_whole_cores() {
    let threads = [("CPUTot", "32"), ("CPUAlloc", "28"), ("State", "MIXED")];
    assert_eq!(with_nodes(&[node(&threads)]).node("n1"), "stranded=2 free=2");
}

#[test]
fn memory_counts_only_where_slurm_allocates_it() {
    let site = Site::new();
    site.write("nodes.txt", node(&[("RealMemory", "1000")]));
    assert_eq!(site.metrics().node("n1"), "stranded=3 free=1");
    assert_eq!(
        run(site.replay().args(["metrics", "--memory-per-gpu", "500M"])).node("n1"),
        "stranded=2 free=2"
    );
    assert_eq!(run(site.replay().args(["metrics", "--cpus-per-gpu", "32"])).node("n1"), "stranded=4");
    assert_eq!(site.configure("SelectTypeParameters", "CR_CORE").metrics().node("n1"), "free=4");
}

#[test]
fn least_demanding_partition_that_is_up_sets_the_divisors() {
    let site = Site::new();
    site.write(
        "nodes.txt",
        node(&[("Partitions", "a,b,c")]) + &node(&[("NodeName", "n2"), ("Partitions", "c")]),
    );
    site.write(
        "partitions.txt",
        "PartitionName=a State=UP JobDefaults=DefCpuPerGPU=16\nPartitionName=b State=UP JobDefaults=DefCpuPerGPU=8\n\
         PartitionName=c State=DOWN JobDefaults=(null)\n",
    );
    assert_eq!(
        [site.metrics().node("n1"), site.metrics().node("n2")],
        ["stranded=2 free=2", "unavailable=4"]
    );
}

#[test]
fn shards_on_a_gpu_that_is_held_whole_are_stranded() {
    let shared =
        [("Gres", "gpu:l40s:3,shard:l40s:12"), ("GresUsed", "gpu:l40s:1(IDX:2),shard:l40s:3(3/4,0/4,0/4)")];
    let metrics = with_nodes(&[node(&shared)]);
    assert_eq!(metrics.node("n1"), "allocated=2 free=1");
    assert_eq!(metrics.states("node_shares", &[]), "allocated=3 stranded=4 free=5");
}

#[test]
fn mig_instances_count_their_slices_also_under_a_declared_name() {
    let site = Site::new();
    site.write(
        "nodes.txt",
        node(&[("Gres", "gpu:small:2,gpu:a100_3g.20gb:1"), ("GresUsed", "gpu:small:1(IDX:0)")]),
    );
    let metrics = run(site.replay().args(["metrics", "--mig-type", "small=2g.10gb", "--no-collector.nodes"]));
    assert_eq!(metrics.states("mig_slices", &[]), "allocated=2 free=5");
    assert_eq!(metrics.sum("node_devices", &[]), None);
}

#[test]
fn comments_forge_no_node_and_change_no_state() {
    let commented =
        node(&[]).replace('\n', " Comment=State=DOWN Gres=gpu:99 Reason=x\nNodeName=ghost Gres=gpu:99\n");
    let metrics = with_nodes(&[commented]);
    assert_eq!((metrics.states("devices", &[]).as_str(), metrics.rejected("nodes")), ("free=4", 0));
}

#[test]
fn one_bad_node_is_counted_and_the_rest_stand() {
    for bad in [
        node(&[("NodeName", "bad"), ("CPUAlloc", "many")]),
        node(&[("NodeName", "bad"), ("Gres", "gpu:99999999999")]),
        node(&[("NodeName", "bad"), ("AllocTRES", "cpu=2,node=")]),
        node(&[("NodeName", "bad"), ("CPUAlloc", "1")]).replace("GresUsed=", "Other="),
        node(&[("NodeName", "bad")]).replace("State=IDLE", ""),
        node(&[]),
    ] {
        let metrics = with_nodes(&[node(&[]), bad]).saying("bad record: node ");
        assert_eq!((metrics.states("devices", &[]).as_str(), metrics.rejected("nodes")), ("free=4", 1));
    }
}

#[test]
fn bytes_that_are_not_utf8_and_crlf_change_no_figure() {
    let site = Site::new();
    let line = node(&[("State", "IDLE+DRAIN")]).replace('\n', " Reason=caf");
    site.write("nodes.txt", [line.as_bytes(), b"\xe9 [root@1700000000]\r\n"].concat());
    assert_eq!(site.metrics().sum("node_unavailable_info", &[("scheduler_reason", "caf\u{fffd}")]), Some(1));
}

#[test]
fn one_bad_job_is_counted_and_the_rest_stand() {
    let gpu = ("per-node", "gres/gpu:1");
    let bad: [Fields<'_>; 6] = [
        &[("per-node", "gres:gpu:99999999999")],
        &[("per-node", "gres/gpu:1000"), ("nodes", "2000"), ("tres", "node=2000")],
        &[gpu, ("tasks", "1,3,5,...")],
        &[gpu, ("tasks", "0-99999999999")],
        &[gpu, ("excluded", "n[0-99999999999]")],
        &[gpu, ("state", "NOVEL")],
    ];
    for bad in bad {
        let metrics = with_jobs(&[bad, GOOD]).saying("bad record: job 1");
        assert_eq!((metrics.sum("pending_devices", &[]), metrics.rejected("jobs")), (Some(1), 1), "{bad:?}");
    }
}

#[test]
fn what_users_type_forges_no_job_and_becomes_no_label() {
    let site = Site::new();
    let forged = format!(
        "EVIL\"}} 1\n{}",
        read(site.path("jobs.txt")).lines().next().unwrap().replace(['~', ','], "|")
    );
    let gres = format!("gres/gpu:{}:1", forged.replace([':', '='], ""));
    site.configure("AccountingStorageEnforce", "none").write("accounts.txt", "physics\n");
    site.set_jobs(&[
        &[("per-node", &gres), ("features", &forged), ("account", &forged), ("partition", "gpu,EVIL")],
        &[("state", "RUNNING"), ("hosts", "a100-1"), ("per-node", "gres/gpu:EVIL:1"), ("account", "EVIL")],
        GOOD,
    ]);
    let metrics = run(site.live().args(["metrics", "--collector.jobs"])).ok();
    assert!(!metrics.stdout.to_uppercase().contains("EVIL"));
    assert_eq!(
        metrics.by("account", "account_pending_devices", &[]),
        [("physics".into(), 1), ("unknown".into(), 1)].into()
    );
    assert_eq!(metrics.sum("job_devices", &[("account", "unknown"), ("gpu_type", "unknown")]), Some(1));
}

#[test]
fn throttle_leaves_room_for_the_tasks_that_are_not_running() {
    let gpu = ("per-node", "gres/gpu:1");
    let running = [gpu, ("tasks", "1"), ("state", "RUNNING"), ("hosts", "a100-1")];
    let metrics = with_jobs(&[&[gpu, ("tasks", "3-12%4")], &running, &[gpu, ("tasks", "2")]]);
    assert_eq!(
        metrics.by("reason", "pending_jobs", &[]),
        [("limit".into(), 8), ("priority".into(), 3)].into()
    );
}

#[test]
fn exclusive_job_counts_the_gpus_of_the_smallest_node_that_would_do() {
    let demand = |partition, exclusive: Fields<'_>| {
        let job = [&[("per-node", "gres/gpu:1"), ("partition", partition)], exclusive].concat();
        with_jobs(&[&job]).sum("pending_devices", &[])
    };
    assert_eq!(demand("plan", &[("exclusive", "NODE")]), Some(4));
    assert_eq!(demand("plan", &[("exclusive", ""), ("oversubscribe", "NO")]), Some(4));
    assert_eq!(demand("plan", &[("exclusive", "USER")]), Some(1));
    assert_eq!(demand("busy", &[("exclusive", "NODE")]), Some(4));
}

#[test]
fn job_that_wants_two_types_on_a_node_wants_no_node_with_one() {
    let metrics = with_jobs(&[&[("per-node", "gres/gpu:a100:2,gres/gpu:v100:2")]]);
    // Only mixed1 has both, and one of each is idle there.
    assert_eq!(metrics.states("idle_wanted_devices", &[]), "planned=2");
}

#[test]
fn empty_queue_is_zero_for_every_kind() {
    let metrics = with_jobs(&[]);
    for (labels, _) in metrics.series("devices", &[("state", "free")]) {
        for family in ["pending_devices", "pending_users", "runnable_devices", "idle_wanted_devices"] {
            assert_eq!(metrics.sum(family, &[("gpu_type", labels["gpu_type"])]), Some(0), "{family}");
        }
    }
}

#[test]
fn without_reservations_a_flagged_node_is_never_free() {
    let metrics = Site::new().write("reservations.txt", "").metrics();
    assert!(!metrics.is_up("reservations"));
    assert_eq!([metrics.node("resvgpu1"), metrics.node("maint1")], ["reserved=4", "unavailable=4"]);
}
