"""Each test describes a cluster and names every alert that fires on it; any other alert fails the test."""

import unittest

import promtool
from clusters import DAY, DCGM_HOSTS, HOUR, Cluster, during

RULES = promtool.RULE_FILES[0]
ALERTS = promtool.alerts(RULES)
MIG_3G = {"gpu_type": "a100_3g.20gb", "mig_profile": "3g.20gb"}


def alert(name, description, **labels):
    return name, description, labels


def stalled(**target):
    return Cluster(**target).devices(allocated=80, free=20).wanted(fits=20)


def free_while_waiting(count=20, where="alpha"):
    text = f"{count} a100 devices of {where} are free, and runnable jobs that fit on them are waiting."
    return alert("HpcGpuFreeWhileJobsWait", text, gpu_type="a100")


def exporter_down(where=" of alpha", **labels):
    text = f"The exporter{where} is gone, and no other GPU alert can fire for its cluster."
    return alert("HpcGpuExporterDown", text, **labels)


class RuleTest(unittest.TestCase):
    def fires(self, cluster, *expected, at=5 * HOUR, beside=None, ever=True):
        """With nothing expected, no alert may fire at the minute `at`, nor `ever` before."""
        by_name = {name: [] for name in ALERTS}
        for name, description, labels in expected:
            severity, summary, first_step = ALERTS[name]
            labels = cluster.target | {"severity": severity} | labels
            annotations = {
                "summary": summary,
                # A first step that depends on the case is in the test.
                "description": description if "{{" in first_step else f"{description} {first_step}",
                "runbook": f"docs/alerts.md#{name.lower()}",
            }
            present = {key: value for key, value in labels.items() if value}
            by_name[name].append({"exp_labels": present, "exp_annotations": annotations})
        now = {"eval_time": f"{at}m"}
        test = {
            "input_series": promtool.input_series(cluster.series | (beside.series if beside else {}), at),
            "alert_rule_test": [now | {"alertname": n, "exp_alerts": a} for n, a in by_name.items()],
        }
        if ever and not expected:
            fired = f'count_over_time(ALERTS{{alertstate="firing"}}[{at}m])'
            test["promql_expr_test"] = [now | {"expr": fired, "exp_samples": []}]
        promtool.check(self, test, [RULES])

    def quiet(self, cluster, at=5 * HOUR):
        self.fires(cluster, at=at)


class Ordinary(RuleTest):
    def test_healthy_busy_cluster_raises_nothing(self):
        self.quiet(Cluster().node("n1", allocated=4).dcgm([90] * 4, hostname="n1"), at=DAY + HOUR)

    def test_held_jobs_and_a_throttled_array_raise_nothing(self):
        cluster = Cluster().devices(allocated=40, free=60).wanted().demand(0, users=0)
        for reason in ("held", "limit"):
            cluster.set("pending_devices", 5000, gpu_type="a100", reason=reason)
        self.quiet(cluster)

    def test_nodes_planned_for_a_large_job_raise_nothing(self):
        self.quiet(Cluster().devices(allocated=60, planned=40).wanted(backfill=40).demand(64, size="9-64"))

    def test_free_gpus_that_no_waiting_job_fits_raise_nothing(self):
        self.quiet(stalled().wanted(fragmented=20, time=20, unknown=20))

    def test_brief_blips_raise_nothing(self):
        cluster = Cluster().demand(during(60, 80, 900, 10), users=9)
        cluster.devices(
            allocated=during(60, 100, 50, 100), free=during(60, 80, 50), unavailable=during(80, 100, 50)
        )
        cluster.wanted(fits=during(60, 80, 50))
        cluster.set("source_up", during(150, 160, 0, 1), source="jobs")
        cluster.set("node_oversubscribed_devices", during(60, 70, 1), node="n1", gpu_type="a100")
        self.quiet(cluster.die(200, 205))

    def test_planned_maintenance_raises_nothing_before_during_or_just_after(self):
        start, end = 6 * HOUR, 12 * HOUR
        down = during(start, end, 100)
        cluster = Cluster().demand(900, users=9).wanted(fits=during(0, start, 100))
        cluster.devices(free=during(0, start, 100), unavailable=down, allocated=during(end, DAY, 100))
        cluster.set("partition_oldest_runnable_timestamp_seconds", -3 * DAY * 60, partition="gpu")
        cluster.maintenance("upgrade", start * 60, 100, unavailable=down)
        self.quiet(cluster.vanish("hpc_gpu_reservation", end), at=end + 6 * HOUR)

    def test_maintenance_mutes_where_reservations_are_withheld(self):
        start, end = 6 * HOUR, 12 * HOUR
        coming, down = during(0, start, 100), during(start, end, 100)
        cluster = Cluster().demand(900, users=9).wanted(fits=coming)
        cluster.devices(free=coming, unavailable=down, allocated=during(end, DAY, 100))
        for phase, devices in (("coming", coming), ("active", down)):
            cluster.set("maintenance_devices", devices, gpu_type="a100", phase=phase)
        self.quiet(cluster, at=end + 6 * HOUR)
        small = stalled().set("maintenance_devices", 8, gpu_type="a100", phase="coming")
        self.fires(small, free_while_waiting())

    def test_named_reservations_outrank_the_total_so_that_the_threshold_holds(self):
        cluster = stalled().maintenance("distant", 9 * DAY * 60, 100)
        self.fires(
            cluster.set("maintenance_devices", 100, gpu_type="a100", phase="coming"), free_while_waiting()
        )

    def test_one_node_in_maintenance_mutes_nothing(self):
        self.fires(stalled().maintenance("repair", -3600, 4, unavailable=4), free_while_waiting())

    def test_coming_maintenance_mutes_by_the_share_that_it_will_hold(self):
        soon = 6 * HOUR * 60
        self.fires(stalled().maintenance("login-node", soon, 0), free_while_waiting())
        cluster = stalled().maintenance("rack1", soon, 8)
        self.fires(cluster, free_while_waiting())
        self.quiet(cluster.maintenance("rack2", soon, 8))

    def test_daily_maintenance_does_not_mute_the_day_before_it(self):
        def start(minute):
            return (HOUR if minute < HOUR + 10 else DAY + HOUR) * 60

        cluster = stalled().maintenance("daily", start, 100, unavailable=during(HOUR, HOUR + 10, 100))
        self.fires(cluster, free_while_waiting(), at=DAY)

    def test_floating_or_distant_maintenance_mutes_nothing(self):
        cluster = stalled().maintenance("floating", lambda minute: (minute + 12 * HOUR) * 60, 100)
        self.fires(cluster.maintenance("distant", 9 * DAY * 60, 100), free_while_waiting())

    def test_maintenance_of_one_cluster_does_not_mute_another(self):
        other = stalled(cluster="beta").maintenance("upgrade", 6 * HOUR * 60, 100)
        self.fires(stalled(), free_while_waiting(), beside=other)

    def test_clusters_without_a_cluster_label_are_told_apart_by_instance(self):
        other = Cluster(cluster="", instance="other:10077")
        self.fires(stalled(cluster=""), free_while_waiting(where="head:10077"), beside=other)


class Idle(RuleTest):
    def test_free_gpus_beside_waiting_jobs_fire_after_half_an_hour(self):
        self.quiet(stalled(), at=25)
        self.fires(stalled(), free_while_waiting(), at=35)

    def test_type_unused_for_a_day(self):
        text = "8 v100 devices of alpha are free, and few or none have been allocated."
        expected = alert("HpcGpuTypeIdle", text, gpu_type="v100")
        self.fires(Cluster().devices("v100", free=8), expected, at=DAY + HOUR)

    def test_type_used_once_a_day_or_asleep_is_not_idle(self):
        cluster = Cluster().devices("v100", allocated=during(600, 660, 1), free=during(600, 660, 7, 8))
        self.quiet(cluster.devices("t4", powered_down=8), at=DAY + HOUR)

    def test_idle_reservation(self):
        text = "87.5% of the devices in reservation course of alpha are idle."
        cluster = Cluster().reservation("course", "other", 0, allocated=1, reserved=7)
        self.fires(cluster, alert("HpcGpuReservationIdle", text, reservation="course"))

    def test_used_or_future_reservation_is_not_idle(self):
        cluster = Cluster().reservation("course", "other", 0, allocated=4, reserved=4)
        self.quiet(cluster.reservation("later", "other", DAY * 60))

    def test_stranded_gpus_fire_only_when_wanted(self):
        cluster = Cluster().devices(allocated=70, stranded=30)
        self.quiet(cluster.wanted())
        text = "30 a100 devices of alpha are stranded while runnable jobs want them."
        cluster.wanted(cpus=10, memory=12, exclusive=8)
        self.fires(cluster, alert("HpcGpuStranded", text, gpu_type="a100"))


class AllocatedButIdle(RuleTest):
    def expected(self, node="n1"):
        text = f"2 allocated devices on node {node} of alpha show no activity in dcgm-exporter."
        return alert("HpcGpuAllocatedButIdle", text, node=node)

    def test_every_spelling_of_the_host_joins(self):
        for node, labels in (*(("n1", each) for each in DCGM_HOSTS), ("n1.example.org", DCGM_HOSTS[0])):
            with self.subTest(node=node, **labels):
                cluster = Cluster().node(node, allocated=3, free=1).node("n2", powered_down=1)
                self.fires(cluster.dcgm([95, 0, 1, 0], **labels), self.expected(node), at=3 * HOUR)

    def test_node_is_joined_through_its_host_or_else_its_own_name(self):
        for host, labels in (
            ("worker-17", {"Hostname": "worker-17"}),
            ("worker-17.example.org", {"hostname": "localhost", "instance": "worker-17:9400"}),
            ("10.0.10.5", {"Hostname": "10.0.10.5"}),
            ("n1-ib", {"Hostname": "n1"}),
        ):
            with self.subTest(host=host, **labels):
                cluster = Cluster().node("n1", allocated=2).host("n1", host).dcgm([0, 0], **labels)
                cluster.node("n2", allocated=2).host("n2", "10.0.10.6").dcgm([90, 90], Hostname="10.0.10.6")
                self.fires(cluster, self.expected(), at=3 * HOUR)

    def test_host_outranks_a_node_of_that_name(self):
        cluster = Cluster().node("n1", allocated=2).host("n1", "n2").node("n2", allocated=2).host("n2", "n3")
        self.fires(cluster.dcgm([0, 0], Hostname="n2").dcgm([90, 90], Hostname="n3"), self.expected())

    def test_cards_that_the_scheduler_does_not_manage_are_not_blamed_on_jobs(self):
        self.quiet(Cluster().node("n1", allocated=2).dcgm([0, 90, 90, 0], hostname="n1"))

    def test_restarted_container_is_the_same_node(self):
        cluster = Cluster().node("n1", allocated=2)
        cluster.dcgm([during(0, HOUR, 0, None)] * 2, hostname="3f2a9c1b7d4e", instance="n1:9400")
        cluster.dcgm([during(0, HOUR, None)] * 2, hostname="8be0d5a61c27", instance="n1:9400")
        self.fires(cluster, self.expected(), at=2 * HOUR + 10)

    def test_mig_instances_are_judged_by_engine_activity(self):
        cluster = Cluster().by_state("node_devices", {"allocated": 3}, node="n1", **MIG_3G)
        cluster.dcgm([0.6, 0, 0], "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "GPU_I_ID", hostname="n1")
        self.fires(cluster, self.expected())

    def test_gpu_with_both_metrics_counts_once(self):
        cluster = Cluster().node("n1", allocated=2).dcgm([0, 0], hostname="n1")
        self.fires(cluster.dcgm([0, 0], "DCGM_FI_PROF_GR_ENGINE_ACTIVE", hostname="n1"), self.expected())

    def test_same_node_name_in_another_cluster_is_kept_apart(self):
        cluster = Cluster().node("n1", allocated=2).dcgm([0, 0], hostname="n1", cluster="alpha")
        other = Cluster("beta").node("n1", allocated=2).dcgm([80, 80], hostname="n1", cluster="beta")
        self.fires(cluster, self.expected(), beside=other)

    def test_unallocated_gpus_may_be_idle(self):
        cluster = Cluster().node("n1", allocated=1, free=3).dcgm([95, 0, 0, 0], hostname="n1")
        self.quiet(cluster.node("n2", free=1).dcgm([0, 0], hostname="n2"))

    def test_silent_without_dcgm_exporter(self):
        self.quiet(Cluster().node("n1", allocated=4))


class ActivityMissing(RuleTest):
    def missing(self, what, **labels):
        text = (
            f"Prometheus has no GPU activity for {what} of alpha. Check that dcgm-exporter runs there and is "
            "scraped, and that its host name and cluster label are those in hpc_gpu_node_host_info."
        )
        return alert("HpcGpuActivityMissing", text, **labels)

    def test_name_that_matches_nothing(self):
        cluster = Cluster().node("slinky-0", free=1).dcgm([0], Hostname="worker-17")
        self.fires(cluster, self.missing("node slinky-0", node="slinky-0"), at=20)
        self.quiet(cluster.host("slinky-0", "worker-17"), at=HOUR)

    def test_host_of_two_nodes_matches_neither(self):
        cluster = Cluster().dcgm([0], Hostname="big")
        for node in ("n1", "n2"):
            cluster.node(node, allocated=1).host(node, "big")
        self.fires(cluster, *(self.missing(f"node {node}", node=node) for node in ("n1", "n2")))

    def test_cluster_label_that_matches_nothing(self):
        cluster = Cluster().node("n1", free=1).dcgm([0], Hostname="n1", cluster="kubernetes")
        self.fires(cluster, self.missing("node n1", node="n1"), at=20)

    def test_last_dcgm_exporter_dies(self):
        cluster = Cluster().node("n1", free=1).dcgm([0], Hostname="n1").vanish("DCGM", HOUR)
        self.quiet(cluster, at=HOUR + 10)
        self.fires(cluster, self.missing("node n1", node="n1"), at=HOUR + 20)
        self.fires(cluster, at=DAY + 2 * HOUR, ever=False)

    def test_many_nodes_are_one_alert(self):
        cluster = Cluster().dcgm([0], Hostname="elsewhere")
        for number in range(12):
            cluster.node(f"n{number}", free=4)
        self.fires(cluster, self.missing("12 nodes"), at=20)

    def test_nodes_out_of_service_need_none(self):
        cluster = Cluster().node("asleep", powered_down=4).out_of_service("off", "DOWN", "planned")
        self.quiet(cluster.dcgm([0], Hostname="elsewhere"), at=HOUR)

    def test_cluster_without_dcgm_exporter_beside_one_that_has_its_own(self):
        other = Cluster("beta").node("n1", free=1).dcgm([0], Hostname="n1", cluster="beta")
        self.fires(Cluster().node("n1", free=1), beside=other, at=HOUR)

    def test_withheld_nodes(self):
        cluster = Cluster().set("exporter_gap_info", 1, gap="withheld", detail="nodes")
        self.quiet(cluster, at=HOUR)
        text = (
            "The exporter of alpha withholds its nodes, so no GPU activity can be matched. "
            "Give Prometheus a password for the exporter."
        )
        self.fires(cluster.dcgm([0], Hostname="n1"), alert("HpcGpuActivityMissing", text), at=20)


class DeviceMismatch(RuleTest):
    def mismatch(self, count, more=""):
        text = f"Node n1 of alpha takes jobs, but dcgm-exporter does not see {count} of the devices"
        return alert("HpcGpuDeviceMismatch", f"{text} that the scheduler offers.{more}", node="n1")

    def instances(self, cluster, count):
        return cluster.dcgm([0] * count, "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "GPU_I_ID", Hostname="n1", gpu="3")

    def test_card_that_has_gone(self):
        self.fires(Cluster().node("n1", free=4).dcgm([0] * 3, Hostname="n1"), self.mismatch(1), at=20)

    def test_instances_that_pass_for_whole_gpus(self):
        only = self.instances(Cluster().node("n1", free=8), 8)
        self.fires(only, self.mismatch(8, " It sees 8 MIG instances there."), at=20)
        mixed = self.instances(Cluster().node("n1", free=4).dcgm([0, 0], Hostname="n1"), 2)
        self.fires(mixed, self.mismatch(2, " It sees 2 MIG instances there."), at=20)

    def test_instances_that_are_declared_must_be_seen(self):
        cluster = Cluster().node("n1", free=2).dcgm([0, 0], Hostname="n1")
        cluster.by_state("node_devices", {"free": 2}, node="n1", **MIG_3G)
        self.fires(cluster, self.mismatch(2), at=20)
        self.quiet(self.instances(cluster, 2), at=HOUR)

    def test_node_that_drains_takes_no_jobs(self):
        cluster = Cluster().out_of_service("n1", "MIXED+DRAIN", "planned").node("n1", allocated=4)
        self.quiet(cluster.dcgm([90] * 3, Hostname="n1"), at=HOUR)


class Oversubscribed(RuleTest):
    def far_above(self, gpu_type, times):
        text = f"Runnable demand for {gpu_type} devices of alpha is {times} times the usable capacity."
        return alert("HpcGpuDemandFarAboveCapacity", text, gpu_type=gpu_type)

    def test_demand_of_several_users_far_above_usable_capacity(self):
        self.fires(Cluster().demand(480, users=3), self.far_above("a100", "5.0"))

    def test_requests_for_any_type_add_to_the_typed_ones(self):
        cluster = Cluster().devices("h100", allocated=4).demand(250, users=3, gpu_type="any")
        self.fires(cluster, self.far_above("any", "4.0"))

    def test_one_user_with_a_huge_array_is_no_crowd(self):
        self.quiet(Cluster().demand(9000, users=1).demand(9000, users=1, gpu_type="any"))

    def test_user_who_floods_the_queue_is_named(self):
        cluster = Cluster().mig("1g.5gb", allocated=700)
        for user, gpu_type, reason, devices in (
            ("alice", "a100", "priority", 400),
            ("alice", "a100", "resources", 1),
            ("bob", "any", "priority", 300),
            ("modest", "a100", "priority", 250),
            ("throttled", "a100", "limit", 9000),
        ):
            cluster.set("user_pending_devices", devices, user=user, gpu_type=gpu_type, reason=reason)
        text = "Runnable jobs of {} on alpha ask for {} devices, many times what is usable."
        self.fires(
            cluster,
            alert("HpcGpuUserFloodsQueue", text.format("alice", "401 a100"), user="alice", gpu_type="a100"),
            alert("HpcGpuUserFloodsQueue", text.format("bob", "300 any"), user="bob", gpu_type="any"),
        )

    def test_small_array_for_a_rare_type_is_no_flood(self):
        cluster = Cluster().devices("t4", allocated=2)
        self.quiet(cluster.set("user_pending_devices", 50, user="alice", gpu_type="t4", reason="priority"))

    def test_node_with_more_claims_than_devices(self):
        labels = {"node": "n1", "gpu_type": "a100"}
        self.quiet(Cluster().set("node_oversubscribed_devices", 0, **labels))
        text = "Node n1 of alpha has 2 more claims on a100 devices than it has devices."
        cluster = Cluster().set("node_oversubscribed_devices", 2, **labels)
        self.fires(cluster, alert("HpcGpuNodeOversubscribed", text, **labels))

    def test_job_waiting_for_more_than_three_days(self):
        cluster = Cluster()
        cluster.set("partition_oldest_runnable_timestamp_seconds", (HOUR - 3 * DAY) * 60, partition="gpu")
        self.quiet(cluster, at=HOUR)
        text = "A runnable job in partition gpu of alpha has waited 3d 4h 0m 0s."
        self.fires(cluster, alert("HpcGpuJobWaitingTooLong", text, partition="gpu"))
        self.quiet(cluster.set("recording_timestamp_seconds", 0))

    def test_mig_profile_queues_while_others_are_idle(self):
        cluster = Cluster().mig("3g.20gb", allocated=4).demand(6, **MIG_3G)
        self.quiet(cluster.mig("1g.5gb", allocated=13, free=1))
        text = "Jobs on alpha wait for 6 3g.20gb instances and none is free, while other profiles stand idle."
        expected = alert("HpcGpuMigProfileImbalance", text, mig_profile="3g.20gb")
        self.fires(cluster.mig("1g.5gb", allocated=4, free=10), expected)
        self.fires(cluster.mig("1g.5gb", allocated=4, planned=10), expected)
        self.quiet(cluster.demand(14, size="9-64", gpu_type="a100_1g.5gb", mig_profile="1g.5gb"))


class Nodes(RuleTest):
    def unavailable(self, node, text):
        return alert("HpcGpuNodeUnavailable", f"Node {node} of alpha {text}", node=node)

    def test_drained_node_is_named_with_its_reason_and_since_when(self):
        reason = 'Xid 79 {{ $value }} "GPU 2"'
        cluster = Cluster().out_of_service("n1", "IDLE+DRAIN", reason)
        cluster.set("node_unavailable_timestamp_seconds", 90, node="n1")
        self.quiet(cluster, at=10)
        text = f"is IDLE+DRAIN: {reason}. It has been unavailable since 1970-01-01 00:01:30 +0000 UTC."
        other = Cluster("beta").out_of_service("n1", "DOWN", "planned upgrade")
        self.fires(cluster, self.unavailable("n1", text), at=20, beside=other)

    def test_reason_and_time_may_be_unknown(self):
        self.fires(Cluster().out_of_service("n1", "unreach"), self.unavailable("n1", "is unreach."))

    def test_new_state_or_reason_is_the_same_alert(self):
        cluster = Cluster().out_of_service("n1", "MIXED+DRAIN", "Xid 79", during(0, HOUR, 1, None))
        cluster.out_of_service("n1", "IDLE+DRAIN", "unplanned repair", during(0, HOUR, None, 1))
        self.fires(cluster, self.unavailable("n1", "is IDLE+DRAIN: unplanned repair."), at=HOUR)

    def test_working_node_with_a_faulty_device(self):
        self.fires(Cluster().node("n1", free=3, unavailable=1), self.unavailable("n1", "has faulty devices."))

    def test_planned_work_and_ending_jobs_are_quiet(self):
        cluster = Cluster().out_of_service("flagged", "DOWN+MAINTENANCE+RESERVED", "Not responding")
        cluster.out_of_service("reserved", "unavail").set("node_maintenance_info", 1, node="reserved")
        cluster.out_of_service("rebooting", "MIXED+DRAIN+REBOOT_REQUESTED", "Reboot ASAP")
        cluster.out_of_service("said", "IDLE+DRAIN", "Scheduled Maintenance")
        cluster.out_of_service("orphan", "IDLE", "in maintenance, or in no partition that is up")
        cluster.out_of_service("calendar", "D", "disabled by calendar")
        self.quiet(cluster.out_of_service("busy", "MIXED+COMPLETING"))

    def test_node_that_hangs_while_a_job_ends_is_not_quiet(self):
        cluster = Cluster().out_of_service("n1", "IDLE+COMPLETING+DRAIN", "Kill task failed")
        self.fires(cluster, self.unavailable("n1", "is IDLE+COMPLETING+DRAIN: Kill task failed."))

    def test_coming_maintenance_does_not_hide_a_broken_node(self):
        cluster = Cluster().maintenance("upgrade", 6 * HOUR * 60, 100).out_of_service("n1", "DOWN")
        self.fires(cluster, self.unavailable("n1", "is DOWN."))

    def test_many_nodes_raise_one_alert_before_their_own(self):
        def cluster(failed, working):
            built = Cluster()
            for number in range(failed):
                built.out_of_service(f"failed{number}", "DOWN", "Not responding")
            for number in range(working):
                built.set("node_devices", 0, node=f"n{number}", gpu_type="a100", state="unavailable")
            return built

        text = "12 GPU nodes of alpha are unavailable or faulty, outside any planned work."
        self.fires(cluster(12, 20), alert("HpcGpuManyNodesUnavailable", text), at=10)
        self.quiet(cluster(9, 0), at=10)
        self.quiet(cluster(12, 200), at=10)


class Health(RuleTest):
    def test_large_share_unavailable_beyond_what_is_in_maintenance(self):
        cluster = Cluster().devices(allocated=65, unavailable=35)
        text = "30% of the a100 devices of alpha are unavailable, outside any maintenance reservation."
        cluster.maintenance("repair", -3600, 5, unavailable=5)
        self.fires(cluster, alert("HpcGpuManyUnavailable", text, gpu_type="a100"))

    def test_inventory_that_shrinks_or_loses_a_whole_type(self):
        cluster = Cluster().devices(allocated=during(0, HOUR, 100, 92))
        cluster.set("devices", during(0, HOUR, 4, None), gpu_type="v100", state="allocated")
        cluster.mig("1g.5gb", allocated=during(0, HOUR, 14, 7))
        text = "alpha has {} than at its peak in the last day."
        self.fires(
            cluster,
            alert("HpcGpuInventoryShrank", text.format("8 fewer a100 GPUs"), gpu_type="a100"),
            alert("HpcGpuInventoryShrank", text.format("4 fewer v100 GPUs"), gpu_type="v100"),
            alert("HpcGpuInventoryShrank", text.format("7 fewer MIG slices")),
        )

    def test_cutting_cards_differently_is_no_loss(self):
        cluster = Cluster().mig("1g.5gb", allocated=during(0, HOUR, 6))
        self.quiet(cluster.mig("3g.20gb", allocated=during(0, HOUR, 0, 2)))

    def test_source_that_is_down_is_neither_stale_nor_a_loss_of_inventory(self):
        cluster = Cluster().set("source_up", during(0, HOUR, 1), source="nodes")
        cluster.set("source_last_success_timestamp_seconds", lambda at: min(at, HOUR) * 60, source="nodes")
        text = "The nodes source of alpha is down."
        self.fires(cluster.vanish("hpc_gpu_devices", HOUR), alert("HpcGpuSourceDown", text, source="nodes"))

    def test_source_that_is_up_with_old_data(self):
        cluster = Cluster().set("source_last_success_timestamp_seconds", 0, source="jobs")
        text = "The jobs source of alpha was last read 5h 0m 0s ago."
        self.fires(cluster, alert("HpcGpuSourceStale", text, source="jobs"))

    def test_accounting_that_stays_behind(self):
        cluster = Cluster().set("accounting_position_timestamp_seconds", 3600)
        self.fires(cluster, alert("HpcGpuAccountingBehind", "The accounting of alpha is 4h 0m 0s behind."))
        text = "The accounting source of alpha is down."
        cluster.set("source_up", 0, source="accounting")
        self.fires(cluster, alert("HpcGpuSourceDown", text, source="accounting"))

    def test_accounting_that_catches_up_within_the_hour_or_is_a_recording_is_quiet(self):
        name = "accounting_position_timestamp_seconds"
        self.quiet(Cluster().set(name, lambda minute: (minute if minute > 50 else minute - 90 * DAY) * 60))
        self.quiet(Cluster().set(name, 0).set("recording_timestamp_seconds", 0))

    def test_one_rejected_record(self):
        cluster = Cluster().set("source_rejected_records_total", during(0, HOUR, 0, 1), source="accounting")
        text = (
            "The accounting source of alpha had records rejected in the last hour, "
            "so its figures may be too low."
        )
        self.fires(cluster, alert("HpcGpuRecordsRejected", text, source="accounting"), at=HOUR + 20)

    def test_dead_exporter_of_a_troubled_cluster_raises_one_alert(self):
        cluster = stalled().demand(900, users=9).node("n1", allocated=2).dcgm([0, 0], hostname="n1")
        cluster.set("source_rejected_records_total", lambda minute: minute, source="jobs")
        cluster.set("source_up", 0, source="accounting").die(3 * HOUR)
        for at in (3 * HOUR + 10, 2 * DAY):
            self.fires(cluster, exporter_down(), at=at)

    def test_exporter_that_never_answered_is_known_by_its_job(self):
        self.fires(Cluster(job="hpc-gpu-exporter").die(0), exporter_down())

    def test_dead_target_of_another_kind_is_not_ours(self):
        self.quiet(Cluster(job="node").die(0))

    def test_exporter_dropped_by_service_discovery(self):
        self.fires(Cluster().vanish("", HOUR), exporter_down(job="", instance=""), beside=Cluster("beta"))

    def test_federated_exporter_has_no_up_and_is_gone_only_when_its_series_are(self):
        self.quiet(Cluster().vanish("up", 0))
        self.fires(Cluster().vanish("up", 0).vanish("", HOUR), exporter_down(job="", instance=""))

    def test_exporter_that_moved_is_not_gone(self):
        cluster = Cluster().vanish("", HOUR)
        cluster.series |= Cluster(instance="new:10077").vanish("", 0, HOUR).series
        self.quiet(cluster)
