"""Which jobs hpc-gpu-jobs.rules.yml blames. A case lists every alert at the minutes that it names."""

import unittest

import promtool
from clusters import DCGM_HOSTS

ALERTS = promtool.alerts(promtool.RULE_FILES[1])
# Values are in promtool's notation, a minute apart.
ALWAYS = "Vx150"
BUSY, IDLE = "90x150", "0x150"
HALF = (BUSY, IDLE, BUSY, IDLE)
SWAPPED = (2, 3, 0, 1)
ONE, NOBODY = {70: {"1": 1}}, {70: {}}
PLACE = {"partition": "gpu", "qos": "normal"}
ACTIVE, MEMORY = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_DEV_FB_USED"


def series(name, labels, values):
    return [{"series": promtool.selector(name, {k: str(v) for k, v in labels.items()}), "values": values}]


def target(**labels):
    return {"cluster": "main", "job": "gpus", "instance": "head:10077", "node": "n1"} | labels


def node(count, **labels):
    return series("hpc_gpu_node_devices", target(state="allocated", **labels), f"{count}x150")


def job(job_id, indices, numbering="pci", when=ALWAYS, raw_id=None, mig_profile="", **labels):
    """With no `numbering`, the exporter does not know the job's indices."""
    held = target(job_id=job_id, user="alice", account="physics", hold="running") | labels
    ids = {key: held[key] for key in ("cluster", "job", "instance", "job_id")}
    count, one = when.replace("V", str(len(indices))), when.replace("V", "1")
    found = series("hpc_gpu_job_node_devices", held, count)
    found += series("hpc_gpu_job_info", ids | PLACE | {"raw_job_id": raw_id or job_id}, one)
    found += series("hpc_gpu_job_devices", ids | {"mig_profile": mig_profile}, count)
    for index in indices if numbering else ():
        found += series("hpc_gpu_job_device_info", held | {"numbering": numbering, "index": index}, one)
    return found


def two(numbering="pci", **labels):
    """Of four devices, job 1 has the indices 0 and 1, and job 2 has 2."""
    return node(4, **labels) + job("1", [0, 1], numbering, **labels) + job("2", [2], numbering, **labels)


def dcgm(*values, metric="DCGM_FI_DEV_GPU_UTIL", host=DCGM_HOSTS[0], minors=None, jobs=None, **labels):
    """A value for each GPU, or None where it is not reported. `minors` and `jobs` have a label for each."""
    found = []
    for gpu, each in enumerate(values):
        card = {"cluster": "main", "job": "dcgm", "gpu": gpu, "UUID": f"GPU-{gpu}"} | host | labels
        card |= {"DCGM_FI_DEV_MINOR_NUMBER": minors[gpu]} if minors else {}
        for hpc_job in (jobs[gpu] if jobs else "").split(",") if each else ():
            found += series(metric, card | {"hpc_job": hpc_job}, each)
    return found


def mig(*values):
    return [
        each for i, value in enumerate(values) for each in dcgm(f"{value}x150", metric=ACTIVE, GPU_I_ID=i + 1)
    ]


def amd(name, mode, *values):
    labels = {"cluster": "main", "hostname": "n1", "gpu_compute_partition_type": mode}
    return [
        each for gpu, value in enumerate(values) for each in series(name, labels | {"gpu_id": gpu}, value)
    ]


def alert(name, description, cluster, **labels):
    severity, summary, first_step = ALERTS[name]
    runbook, description = f"docs/alerts.md#{name.lower()}", f"{description} {first_step}"
    return {
        "exp_labels": {"severity": severity} | ({"cluster": cluster} if cluster else {}) | labels,
        "exp_annotations": {"summary": summary, "description": description, "runbook": runbook},
    }


def job_idle(job, count, cluster):
    """`job` is an id, with `@NODE` for another node than n1."""
    job_id, node = f"{job}@n1".split("@")[:2]
    text = f"Job {job_id} of alice{cluster and ' on main'} has left at least {count} of its devices"
    labels = PLACE | {"job_id": job_id, "node": node, "user": "alice", "account": "physics"}
    return alert("HpcGpuJobIdle", f"{text} on node {node} idle for an hour.", cluster, **labels)


def numbering_refuted():
    text = "On node n1 of main, the GPUs are not numbered as declared, or something outside a job uses one."
    return alert("HpcGpuNumberingRefuted", text, "main", host="n1")


def figures(query, label, values, minute=70):
    samples = [{"labels": f'{{{label}="{key}"}}', "value": value} for key, value in values.items()]
    return {"expr": f"round(sum by ({label}) ({query}))", "eval_time": f"{minute}m", "exp_samples": samples}


class JobRuleTest(unittest.TestCase):
    def blames(self, inputs, idle, refuted=(), activity=None, cluster="main", queries=()):
        """`idle` maps a minute to the jobs that alert then, with their idle devices. `activity` is in percent."""
        checks = []
        for minute, jobs in idle.items():
            expected = {
                "HpcGpuJobIdle": [job_idle(*each, cluster) for each in jobs.items()],
                "HpcGpuNumberingRefuted": [numbering_refuted()] * (minute in refuted),
            }
            checks += [
                {"eval_time": f"{minute}m", "alertname": n, "exp_alerts": a} for n, a in expected.items()
            ]
        if activity is not None:
            queries = [*queries, figures("100 * job:hpc_gpu_activity:avg", "job_id", activity)]
        # A job on two nodes has its info only once.
        unique = list({each["series"]: each for each in inputs}.values())
        test = {"input_series": unique, "alert_rule_test": checks, "promql_expr_test": queries}
        promtool.check(self, test, promtool.RULE_FILES, step="1m")


class Hosts(JobRuleTest):
    def test_every_spelling_of_the_host_joins(self):
        for host in DCGM_HOSTS:
            with self.subTest(**host):
                self.blames(two() + node(4, node="n2") + dcgm(*HALF, host=host), ONE)
        self.blames(two(node="n1.example.org") + dcgm(*HALF), {70: {"1@n1.example.org": 1}})

    def test_node_is_joined_through_its_host(self):
        host = series("hpc_gpu_node_host_info", target(host="worker-17"), "1x150")
        self.blames(two() + host + dcgm(*HALF, host={"Hostname": "worker-17"}), ONE)

    def test_nodes_that_all_call_themselves_localhost_are_kept_apart(self):
        first, second = ({"Hostname": "localhost", "instance": f"{name}:9400"} for name in ("n1", "n2"))
        other = node(4, node="n2") + job("3", range(4), node="n2") + dcgm(*[BUSY] * 4, host=second)
        self.blames(two() + dcgm(*HALF, host=first) + other, ONE)

    def test_nodes_that_differ_only_after_the_dot_blame_nobody(self):
        both = two(node="n1.a") + node(4, node="n1.b")
        self.blames(both + dcgm(*[IDLE] * 4, jobs=("1", "1", "2", "")), NOBODY, activity={})

    def test_cluster_label_may_be_missing(self):
        self.blames(two() + dcgm(*HALF, cluster=""), ONE)
        self.blames(two(cluster="") + dcgm(*HALF, cluster=""), ONE, cluster="")

    def test_one_name_in_two_clusters_needs_the_label(self):
        both = two() + two(cluster="b")
        self.blames(both + dcgm(*HALF) + dcgm(BUSY, BUSY, BUSY, IDLE, cluster="b"), ONE)
        self.blames(both + dcgm(*[IDLE] * 4, cluster=""), NOBODY)

    def test_two_exporters_or_two_fields_count_once(self):
        self.blames(two() + two(instance="spare:10077") + dcgm(*HALF), ONE)
        self.blames(two() + dcgm(*HALF) + dcgm(*HALF, metric=ACTIVE), ONE)


class MissingData(JobRuleTest):
    def test_gpus_that_are_not_reported_are_not_idle(self):
        self.blames(two(), NOBODY, activity={})
        self.blames(two() + dcgm(None, None, BUSY, IDLE), NOBODY, activity={})

    def test_data_that_stops(self):
        self.blames(two() + dcgm(*["0x54 stale"] * 4), {59: {}, 62: {}, 70: {}})
        self.blames(two() + dcgm(*["0x79 stale"] * 4), {79: {"1": 2, "2": 1}, 80: {}})

    def test_only_a_long_gap_starts_the_hour_again(self):
        self.blames(two() + dcgm(*["0x29 stale _x2 0x100"] * 4), {70: {"1": 2, "2": 1}})
        self.blames(two() + dcgm(*["0x9 stale _x29 0x100"] * 4), {70: {}, 99: {"1": 2, "2": 1}})

    def test_card_that_one_side_lacks_shifts_the_numbers(self):
        self.blames(two() + dcgm(BUSY, IDLE, BUSY), NOBODY, activity={})
        self.blames(node(2) + job("1", [0, 1]) + dcgm(IDLE, BUSY, BUSY), NOBODY, activity={})

    def test_card_that_both_sides_lack_shifts_them_too(self):
        jobs = node(3) + job("1", [0]) + job("2", [1]) + job("3", [2])
        self.blames(jobs + dcgm(None, BUSY, IDLE, BUSY, jobs=("", "2", "3", "")), NOBODY, activity={})
        self.blames(jobs + dcgm(BUSY, None, IDLE, BUSY, jobs=("1", "", "3", "")), NOBODY, activity={})


class Time(JobRuleTest):
    def test_job_is_named_after_an_hour(self):
        self.blames(two() + dcgm(*HALF), {58: {}, 59: {"1": 1}} | ONE, activity={"1": 45, "2": 90})

    def test_new_job_inherits_no_idle_time(self):
        jobs = job("1", [0], when="Vx69 stale") + job("2", [0], when="_x70 Vx80")
        self.blames(
            node(4) + jobs + dcgm(*[IDLE] * 4), {69: {"1": 1}, 70: {}, 75: {}, 128: {}, 129: {"2": 1}}
        )

    def test_one_burst_starts_the_hour_again(self):
        burst = dcgm("0x39 80 0x110", IDLE, IDLE, IDLE)
        self.blames(node(4) + job("1", [0]) + burst, {70: {}, 100: {}, 110: {"1": 1}})

    def test_burst_between_two_evaluations_counts(self):
        scraped = node(1) + job("1", [0])
        scraped = [each | {"values": each["values"].replace("x150", "x300")} for each in scraped]
        idle = {"expr": "job:hpc_gpu_idle_devices:min", "eval_time": "20m", "exp_samples": []}
        test = {"interval": "30s", "input_series": scraped + dcgm("0 90 " * 30), "promql_expr_test": [idle]}
        promtool.check(self, test, promtool.RULE_FILES, step="1m")


class Holds(JobRuleTest):
    def test_suspended_job_is_not_blamed(self):
        self.blames(node(4) + job("1", [0], hold="suspended") + dcgm(*[IDLE] * 4), NOBODY, activity={})

    def test_shards_explain_a_busy_gpu_and_are_not_blamed(self):
        jobs = job("1", [0]) + job("2", [1, 2], hold="shared") + job("3", [1], hold="shared")
        self.blames(node(4) + jobs + dcgm(IDLE, BUSY, IDLE, IDLE), ONE, activity={"1": 0})


class Numbering(JobRuleTest):
    def test_unknown_numbering_gives_the_least_that_must_be_idle(self):
        self.blames(two("unknown") + dcgm(*HALF), NOBODY, activity={})
        self.blames(two("unknown") + dcgm(*[IDLE] * 4), {70: {"1": 2, "2": 1}})
        self.blames(two("unknown") + dcgm(IDLE, IDLE, IDLE, BUSY), ONE)

    def test_job_with_a_whole_node_needs_no_numbering(self):
        self.blames(node(4) + job("1", range(4), None) + dcgm(*HALF), {70: {"1": 2}}, activity={"1": 45})

    def test_minor_numbers(self):
        self.blames(two("minor") + dcgm(*HALF, minors=SWAPPED), ONE, activity={"1": 45, "2": 90})
        busy = dcgm(IDLE, IDLE, BUSY, IDLE, minors=SWAPPED)
        self.blames(node(4) + job("1", [0], "minor") + busy, NOBODY, activity={"1": 90})

    def test_minor_numbers_need_their_label(self):
        self.blames(two("minor") + dcgm(*HALF), NOBODY, activity={})

    def test_wrong_numbering_is_refuted_and_charges_nothing_meanwhile(self):
        nothing = figures("user:hpc_gpu_idle_devices:min", "user", {}, minute=5)
        inputs = node(4) + job("1", [0]) + dcgm(IDLE, IDLE, BUSY, IDLE)
        self.blames(inputs, {5: {}, 70: {}}, refuted=[70], queries=[nothing])

    def test_refutation_by_memory_is_remembered_when_the_node_fills(self):
        jobs = job("1", [0]) + job("2", [1, 2, 3], when="_x30 Vx120")
        memory = dcgm("3x150", "3x150", "30000x150", "3x150", metric=MEMORY)
        self.blames(
            node(4) + jobs + dcgm(IDLE, *["0x29 90x120"] * 3) + memory, {20: {}, 120: {}}, refuted=[20]
        )

    def test_corrected_numbering_is_believed_at_once(self):
        jobs = job("1", [0], when="Vx29 stale") + job("2", [0], "minor", "_x30 Vx120")
        jobs += job("3", [1], "minor", "_x30 Vx120")
        inputs = node(4) + jobs + dcgm(IDLE, IDLE, BUSY, IDLE, minors=SWAPPED)
        self.blames(inputs, {20: {}, 90: {"3": 1}}, refuted=[20])

    def test_end_of_a_neighbour_refutes_nothing(self):
        jobs = job("1", [0]) + job("2", [1], when="Vx29 stale")
        self.blames(node(4) + jobs + dcgm(IDLE, "90x31 0x118", IDLE, IDLE), ONE)

    def test_known_limit_wrong_numbering_on_a_node_that_was_always_full_blames_the_wrong_job(self):
        jobs = job("1", [0, 1]) + job("2", [2, 3])
        self.blames(node(4) + jobs + dcgm(IDLE, IDLE, BUSY, BUSY), {70: {"1": 2}})


class JobLabels(JobRuleTest):
    def test_label_that_contradicts_the_declared_numbering_leaves_only_the_count(self):
        jobs = node(4) + job("1", [0, 1]) + job("2", [2, 3])
        self.blames(jobs + dcgm(IDLE, IDLE, BUSY, BUSY, jobs="2211"), NOBODY, activity={})
        self.blames(jobs + dcgm(IDLE, IDLE, BUSY, BUSY, jobs="1122"), {70: {"1": 2}})

    def test_minor_numbers_out_of_order_leave_only_the_count(self):
        # Job 1 has /dev/nvidia0 and 1, which are the busy cards 2 and 3. A stock prolog labels the cards 0 and 1.
        def inputs(numbering, minors):
            jobs = job("1", [0, 1], numbering) + job("2", [2, 3], numbering)
            return node(4) + jobs + dcgm(IDLE, IDLE, BUSY, BUSY, jobs="1122", minors=minors)

        for numbering, minors in (("unknown", SWAPPED), (None, SWAPPED), ("minor", SWAPPED), ("minor", None)):
            with self.subTest(numbering=numbering, minors=minors):
                self.blames(inputs(numbering, minors), NOBODY, activity={})
        self.blames(inputs("unknown", "0123"), {70: {"1": 2}})

    def test_labels_say_nothing_of_a_node_with_mig(self):
        # Slurm lists whole GPUs first, so job 2 has the busy card 2, and its label lands on the idle card 1.
        jobs = job("1", [0], "unknown") + job("2", [1], "unknown") + job("3", [2], "unknown")
        cards = dcgm(None, IDLE, BUSY, jobs=("", "2", "3"))
        self.blames(node(3) + jobs + mig(0) + cards, NOBODY, activity={})
        self.blames(node(3) + jobs + cards, NOBODY, activity={})

    def test_array_task_is_found_by_its_raw_id(self):
        jobs = job("7_1", [0], None, raw_id="8") + job("7_2", [1], None, raw_id="7")
        self.blames(node(2) + jobs + dcgm(IDLE, BUSY, jobs="87"), {70: {"7_1": 1}})

    def test_raw_id_of_two_jobs_names_neither_and_spoils_nothing_else(self):
        jobs = job("7[1]", [0], None, raw_id="7") + job("7[2]", [1], None, raw_id="7") + job("1", [2], None)
        self.blames(node(3) + jobs + dcgm(IDLE, BUSY, IDLE, jobs=("7", "", "1")), ONE)

    def test_job_without_labels_explains_a_busy_gpu(self):
        self.blames(two(None) + dcgm(*HALF, jobs=("1", "1", "", "")), ONE, activity={"1": 45})

    def test_gpu_with_two_labels_leaves_it_to_the_index(self):
        self.blames(two() + dcgm(*HALF, jobs=["1,2"] * 4), ONE)
        self.blames(two(None) + dcgm(*HALF, jobs=("1", "1,9", "2", "")), NOBODY)

    def test_labels_that_were_left_behind_blame_nobody(self):
        self.blames(two(None) + dcgm(BUSY, BUSY, BUSY, IDLE, jobs="1122"), NOBODY)
        self.blames(two(None) + dcgm(BUSY, BUSY, BUSY, IDLE, jobs="1129"), NOBODY)

    def test_prolog_that_labels_the_wrong_gpu_is_refuted(self):
        inputs = node(2) + job("1", [0], None) + dcgm(IDLE, BUSY, jobs=("1", ""))
        self.blames(inputs, NOBODY, refuted=[70])


class Devices(JobRuleTest):
    def test_mig_instances_are_judged_by_count(self):
        self.blames(node(2) + job("1", [0], "unknown") + job("2", [1], "unknown") + mig(0, 0.4), NOBODY)
        self.blames(node(2) + job("1", [0], "unknown") + mig(0, 0), ONE)

    def test_declared_numbering_says_nothing_of_a_node_with_mig(self):
        # Slurm lists whole GPUs first, so job 2 has the busy card 2, and job 3 the instance on card 0.
        jobs = job("2", [1]) + job("3", [2])
        self.blames(node(3) + jobs + mig(0) + dcgm(None, IDLE, BUSY), NOBODY, activity={})
        self.blames(node(2) + job("1", [0]) + mig(0.4, 0), NOBODY, activity={})

    def test_mig_without_the_profiling_field(self):
        self.blames(node(3) + job("1", [1], "unknown") + dcgm(None, IDLE), NOBODY)

    def test_amd(self):
        self.blames(two() + amd("amd_gpu_gfx_activity", "spx", *HALF), ONE)
        self.blames(two() + amd("gpu_gfx_activity", "none", *HALF), ONE)

    def test_partitioned_amd_card_is_not_measured(self):
        self.blames(two() + amd("gpu_gfx_activity", "cpx", *[IDLE] * 4), NOBODY)


class Sums(JobRuleTest):
    def test_users_and_accounts_weigh_each_device_alike(self):
        second = node(2, node="n2") + dcgm(IDLE, "30x150", host={"Hostname": "n2"})
        second += job("1", [0], node="n2") + job("3", [1], node="n2", user="bob")
        queries = [
            figures("user:hpc_gpu_idle_devices:min", "user", {"alice": 2}),
            figures("account:hpc_gpu_idle_devices:min", "account", {"physics": 2}),
            figures("account:hpc_gpu_measured_devices:sum", "account", {"physics": 5}),
            figures("100 * user:hpc_gpu_activity:avg", "user", {"alice": 45, "bob": 30}),
            figures("100 * account:hpc_gpu_activity:avg", "account", {"physics": 42}),
        ]
        activity = {"1": 30, "2": 90, "3": 30}
        self.blames(
            two() + dcgm(*HALF) + second, {70: {"1": 1, "1@n2": 1}}, activity=activity, queries=queries
        )

    def test_job_with_a_node_that_is_not_measured_has_no_activity(self):
        second = node(4, node="n2") + job("1", [0], node="n2")
        self.blames(two() + dcgm(*HALF) + second, ONE, activity={"2": 90})

    def test_idle_instance_is_no_whole_gpu(self):
        profiles = figures("account:hpc_gpu_idle_devices:min", "mig_profile", {"1g.10gb": 1})
        self.blames(node(2) + job("1", [0], None, mig_profile="1g.10gb") + mig(0, 0), ONE, queries=[profiles])
