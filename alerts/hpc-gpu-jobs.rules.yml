# Names the jobs that hold GPUs and do not use them, for Prometheus 2.42 or later. It needs --collector.jobs, and
# dcgm-exporter or AMD's exporter in the same Prometheus. docs/job-gpus.md says how to turn it on.
#
# Blaming the wrong job is worse than blaming none, so a device that is not reported is never idle.
#
# `host` is a node's name up to its first dot. `pci` is the number that the vendor's exporter gives a device: 2 for
# a card, and 2.1 for a MIG instance on it. `source` tells those exporters apart.
groups:
  - name: hpc-gpu-jobs
    interval: 1m  # The counts of samples, here and in the dashboard, rely on it.
    rules:
      # What the scheduler says

      - record: node:hpc_gpu_devices:sum
        expr: |
          max by (cluster, host, node) (
            label_replace(
              sum without (gpu_type, mig_profile, state) (hpc_gpu_node_devices), "host", "$1", "node", "([^.]+).*"
            )
          )

      # Nodes whose names differ only after the dot cannot be told apart.
      - record: host:hpc_gpu_devices:sum
        expr: |
          sum by (cluster, host) (node:hpc_gpu_devices:sum) and count by (cluster, host) (node:hpc_gpu_devices:sum) == 1

      - record: job_node:hpc_gpu_devices:sum
        expr: |
          max by (cluster, host, job_id, user, account) (
            label_replace(hpc_gpu_job_node_devices{hold="running"}, "host", "$1", "node", "([^.]+).*")
          )

      # With the id that a prolog gives to dcgm-exporter, which for an array's task is not `job_id`.
      - record: job_label:hpc_gpu_devices:sum
        expr: |
          max by (cluster, host, hpc_job, job_id, user, account, hold) (
            label_replace(label_replace(
              hpc_gpu_job_node_devices * on (cluster, job, instance, job_id) group_left (raw_job_id) hpc_gpu_job_info,
              "host", "$1", "node", "([^.]+).*"),
              "hpc_job", "$1", "raw_job_id", "(.+)"
            )
          )

      # What the devices do

      # GPU_UTIL is absent for MIG instances. A partitioned AMD card has no activity for each partition.
      - record: source:hpc_gpu_activity:ratio
        expr: |
          max by (source, cluster, instance, Hostname, hostname, pci, minor, hpc_job) (
            label_join(label_replace(label_replace(label_replace(label_join(
              DCGM_FI_DEV_GPU_UTIL / 100
              or DCGM_FI_PROF_GR_ENGINE_ACTIVE
              or label_replace(
                {__name__=~"(amd_)?gpu_gfx_activity", gpu_compute_partition_type=~"(?i)spx|none|"} / 100,
                "gpu", "$1", "gpu_id", "(.+)"
              ),
              "pci", ".", "gpu", "GPU_I_ID"),
              "pci", "$1", "pci", "(.*)[.]"),
              "minor", "$1", "DCGM_FI_DEV_MINOR_NUMBER", "(.+)"),
              "minor", "$1", "DCGM_FI_DEV_GPU_MINOR_NUMBER", "(.+)"),
              "source", "/", "cluster", "instance", "Hostname", "hostname"
            )
          )

      - record: source:hpc_gpu_host_label:info
        expr: |
          group by (source, cluster, instance, host) (
            label_replace(label_replace(source:hpc_gpu_activity:ratio,
              "host", "$1", "Hostname", "([^.]+).*"), "host", "$1", "hostname", "([^.]+).*")
          )

      # Where the host label names no node, as `localhost` or a container's id, `instance` may.
      - record: source:hpc_gpu_host:info
        expr: |
          source:hpc_gpu_host_label:info and on (host) node:hpc_gpu_devices:sum
          or on (source) label_replace(source:hpc_gpu_host_label:info, "host", "$1", "instance", "([^.:]+).*")

      # Targets without `cluster` take it from the scheduler, unless two clusters have a node of that name.
      - record: source:hpc_gpu_node:info
        expr: |
          source:hpc_gpu_host:info and on (cluster, host) host:hpc_gpu_devices:sum
          or on (source)
          source:hpc_gpu_host:info{cluster=""} * on (host) group_left (cluster) group by (cluster, host) (
            node:hpc_gpu_devices:sum and on (host) count by (host) (node:hpc_gpu_devices:sum) == 1
          )

      - record: device:hpc_gpu_activity:ratio
        expr: |
          max by (cluster, host, pci, minor) (
            source:hpc_gpu_activity:ratio * on (source) group_left (cluster, host) source:hpc_gpu_node:info
          )

      # The last line keeps a device that is no longer reported from being idle.
      - record: device:hpc_gpu_idle:bool
        expr: |
          max by (cluster, host, pci) (max_over_time(device:hpc_gpu_activity:ratio[10m]))
            < bool 0.05  # THRESHOLD: activity below which a device does nothing
          and on (cluster, host, pci) device:hpc_gpu_activity:ratio

      - record: device:hpc_gpu_in_use:info
        expr: |
          group by (cluster, host, pci) (
            (
              source:hpc_gpu_activity:ratio
                >= 0.05  # THRESHOLD: activity below which a device does nothing
              or source:hpc_gpu_activity:ratio and on (cluster, instance, Hostname, hostname, pci) (
                label_replace(DCGM_FI_DEV_FB_USED{GPU_I_ID=""}, "pci", "$1", "gpu", "(.+)")
                or label_replace({__name__=~"(amd_)?gpu_used_vram"}, "pci", "$1", "gpu_id", "(.+)")
              )
                > 1024  # THRESHOLD: MiB, above what the driver takes for itself
            )
            * on (source) group_left (cluster, host) source:hpc_gpu_node:info
          )

      - record: host:hpc_gpu_measured_devices:count
        expr: count by (cluster, host) (device:hpc_gpu_idle:bool)

      # A device that is not reported may be busy.
      - record: host:hpc_gpu_maybe_busy_devices:sum
        expr: |
          (host:hpc_gpu_measured_devices:count > host:hpc_gpu_devices:sum or host:hpc_gpu_devices:sum)
          - sum by (cluster, host) (device:hpc_gpu_idle:bool)

      # Which job holds which device

      - record: device:hpc_gpu_job_label:info
        expr: |
          group by (cluster, host, pci, hpc_job) (
            source:hpc_gpu_activity:ratio{hpc_job!=""} * on (source) group_left (cluster, host) source:hpc_gpu_node:info
          )

      # A label outlives its job if an epilog fails. So a job's labels count only if they name no other job,
      # are on as many devices as it holds there, and share none of those with another label.
      - record: job_device:hpc_gpu_labelled:info
        expr: |
          device:hpc_gpu_job_label:info * on (cluster, host, hpc_job) group_left (job_id, user, account, hold) (
            job_label:hpc_gpu_devices:sum == on (cluster, host, hpc_job) group_left ()
              count by (cluster, host, hpc_job) (device:hpc_gpu_job_label:info)
            and on (cluster, host, hpc_job) count by (cluster, host, hpc_job) (job_label:hpc_gpu_devices:sum) == 1
          ) ^ 0
          unless on (cluster, host, hpc_job) (
            device:hpc_gpu_job_label:info
            and on (cluster, host, pci) count by (cluster, host, pci) (device:hpc_gpu_job_label:info) > 1
          )

      # By label on a node that has any. Else by index, if both sides count the same devices: a card that one
      # of them lacks shifts the numbers. So does MIG, beside which a plain number names no card.
      - record: job_device:hpc_gpu_located:info
        expr: |
          group by (cluster, host, pci, job_id, user, account, hold, numbering) (
            label_replace(job_device:hpc_gpu_labelled:info, "numbering", "hpc_job", "", "")
            or on (cluster, host) (
              label_replace(label_replace(hpc_gpu_job_device_info{numbering="pci"},
                "host", "$1", "node", "([^.]+).*"), "pci", "$1", "index", "(.+)")
              or
              label_replace(label_replace(hpc_gpu_job_device_info{numbering="minor"},
                "host", "$1", "node", "([^.]+).*"), "minor", "$1", "index", "(.+)")
              * on (cluster, host, minor) group_left (pci) device:hpc_gpu_activity:ratio{minor!="", pci!~".*[.].*"}
            )
            and on (cluster, host) host:hpc_gpu_measured_devices:count == host:hpc_gpu_devices:sum
            and on (cluster, host, pci) (
              device:hpc_gpu_activity:ratio{pci=~".*[.].*"}
              or device:hpc_gpu_activity:ratio unless on (cluster, host) device:hpc_gpu_activity:ratio{pci=~".*[.].*"}
            )
          )

      # Devices in use that no job holds, if they are more than the jobs whose devices are unknown could explain.
      # This can refute a numbering, never prove it.
      - record: host:hpc_gpu_unexplained_devices:count
        expr: |
          (
            count by (cluster, host) (
              device:hpc_gpu_in_use:info unless on (cluster, host, pci) job_device:hpc_gpu_located:info
            )
            > sum by (cluster, host) (
              job_label:hpc_gpu_devices:sum unless on (cluster, host, job_id) job_device:hpc_gpu_located:info
              or 0 * job_device:hpc_gpu_located:info
            )
          )
          * on (cluster, host) group_right () group by (cluster, host, numbering) (job_device:hpc_gpu_located:info)

      # The two exporters disagree for a minute or so whenever a job starts or ends.
      - record: host:hpc_gpu_numbering_refuted:info
        expr: group by (cluster, host, numbering) (count_over_time(host:hpc_gpu_unexplained_devices:count[20m]) >= 15)

      # A refutation is remembered, as a full node gives no evidence.
      - record: job_device:hpc_gpu_trusted:info
        expr: |
          group by (cluster, host, pci, job_id, user, account) (
            job_device:hpc_gpu_located:info{hold="running"}
            unless on (cluster, host) host:hpc_gpu_unexplained_devices:count
            unless on (cluster, host, numbering) max_over_time(host:hpc_gpu_numbering_refuted:info[7d])
          )

      # Idle devices. There is no series for none, or for unknown.

      # By device where that is trusted. Else the least that can be true: a job with 6 devices, on a node where
      # 2 may be busy, has 4 idle under any numbering.
      - record: job_node:hpc_gpu_idle_devices:min
        expr: |
          sum by (cluster, host, job_id, user, account) (
            job_device:hpc_gpu_trusted:info * on (cluster, host, pci) group_left () device:hpc_gpu_idle:bool
          ) > 0
          or
          job_node:hpc_gpu_devices:sum - on (cluster, host) group_left () host:hpc_gpu_maybe_busy_devices:sum > 0

      # A job with any MIG instance counts under one of its profiles, so that no instance passes for a whole GPU.
      - record: job:hpc_gpu_idle_devices:min
        expr: |
          sum without (host) (job_node:hpc_gpu_idle_devices:min)
          * on (cluster, job_id) group_left (mig_profile)
            topk by (cluster, job_id) (1, group by (cluster, job_id, mig_profile) (hpc_gpu_job_devices{mig_profile!=""}))
          or ignoring (mig_profile) sum without (host) (job_node:hpc_gpu_idle_devices:min)

      - record: user:hpc_gpu_idle_devices:min
        expr: sum without (job_id) (job:hpc_gpu_idle_devices:min)

      - record: account:hpc_gpu_idle_devices:min
        expr: sum without (user) (user:hpc_gpu_idle_devices:min)

      # Activity, as the mean over devices

      # A job that holds all of a node's devices needs no index.
      - record: job_node:hpc_gpu_activity:avg
        expr: |
          (
            job_node:hpc_gpu_devices:sum == on (cluster, host) group_left ()
              (host:hpc_gpu_devices:sum == host:hpc_gpu_measured_devices:count)
          ) ^ 0 * on (cluster, host) group_left () avg by (cluster, host) (device:hpc_gpu_activity:ratio)
          or
          avg by (cluster, host, job_id, user, account) (
            job_device:hpc_gpu_trusted:info
            * on (cluster, host, pci) group_left () max by (cluster, host, pci) (device:hpc_gpu_activity:ratio)
          )

      # Only for a job whose activity is known on all its nodes.
      - record: job:hpc_gpu_activity:avg
        expr: |
          sum without (host) (job_node:hpc_gpu_activity:avg * job_node:hpc_gpu_devices:sum)
          / sum without (host) (job_node:hpc_gpu_devices:sum)
          unless ignoring (host) (job_node:hpc_gpu_devices:sum unless job_node:hpc_gpu_activity:avg)

      - record: user:hpc_gpu_activity:avg
        expr: |
          sum without (host, job_id) (job_node:hpc_gpu_activity:avg * job_node:hpc_gpu_devices:sum)
          / sum without (host, job_id) (job_node:hpc_gpu_devices:sum and job_node:hpc_gpu_activity:avg)

      - record: account:hpc_gpu_activity:avg
        expr: |
          sum without (host, job_id, user) (job_node:hpc_gpu_activity:avg * job_node:hpc_gpu_devices:sum)
          / sum without (host, job_id, user) (job_node:hpc_gpu_devices:sum and job_node:hpc_gpu_activity:avg)

      # Counting the job's own samples gives each job a full hour, and bears five minutes without data. Any
      # activity takes ten samples away.
      - alert: HpcGpuJobIdle
        expr: |
          sum without (host) (
            job_node:hpc_gpu_idle_devices:min
            and count_over_time(job_node:hpc_gpu_idle_devices:min[64m30s]) >= 60  # THRESHOLD: minutes; change both
          )
        labels:
          severity: info
        annotations:
          summary: A job holds GPUs and does not use them.
          description: >-
            Job {{ $labels.job_id }} of {{ $labels.user }}{{ with $labels.cluster }} on {{ . }}{{ end }} has left at
            least {{ $value }} of its devices idle for an hour.
          runbook: docs/alerts.md#hpcgpujobidle

      - alert: HpcGpuNumberingRefuted
        expr: group by (cluster, host) (host:hpc_gpu_numbering_refuted:info)
        labels:
          severity: info
        annotations:
          summary: A GPU is in use that no job seems to hold.
          description: >-
            On node {{ $labels.host }}{{ with $labels.cluster }} of {{ . }}{{ end }}, the GPUs are not numbered as
            declared, or something outside a job uses one.
          runbook: docs/alerts.md#hpcgpunumberingrefuted
