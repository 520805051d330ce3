# Names the jobs that hold GPUs and do not use them, for Prometheus 2.42 or later. It needs hpc-gpu.rules.yml,
# --collector.jobs, and dcgm-exporter or AMD's exporter. docs/job-gpus.md says how to turn it on.
#
# Blaming the wrong job is worse than blaming none. Where it is in doubt which card a job has, the rules only count.
groups:
  - name: hpc-gpu-jobs
    interval: 1m  # The counts of samples, here and in the dashboard, rely on it.
    rules:
      # What the scheduler says

      - record: job_node:hpc_gpu_devices:sum
        expr: max by (cluster, node, job_id, user, account) (hpc_gpu_job_node_devices{hold="running"})

      # With the id that a prolog gives to dcgm-exporter, which for an array's task is not `job_id`.
      - record: job_label:hpc_gpu_devices:sum
        expr: |
          max by (cluster, node, hpc_job, job_id, user, account, hold) (
            label_replace(
              hpc_gpu_job_node_devices * on (cluster, job, instance, job_id) group_left (raw_job_id) hpc_gpu_job_info,
              "hpc_job", "$1", "raw_job_id", "(.+)"
            )
          )

      # What the vendor's exporter says

      - record: device:hpc_gpu_in_use:info
        expr: |
          group by (cluster, node, gpu) (
            (
              source:hpc_gpu_activity:ratio
                >= 0.05  # THRESHOLD: activity below which a device does nothing
              or source:hpc_gpu_activity:ratio and on (cluster, instance, Hostname, hostname, gpu) (
                DCGM_FI_DEV_FB_USED or label_replace({__name__=~"(amd_)?gpu_used_vram"}, "gpu", "$1", "gpu_id", "(.+)")
              )
                > 1024  # THRESHOLD: MiB, above what the driver takes for itself
            )
            * on (source) group_left (cluster, node) source:hpc_gpu_node:info
          )

      - record: device:hpc_gpu_job_label:info
        expr: |
          group by (cluster, node, gpu, hpc_job) (
            source:hpc_gpu_activity:ratio{hpc_job!=""} * on (source) group_left (cluster, node) source:hpc_gpu_node:info
          )

      # After the labels, so that a node that the other file has just matched never has labels without these.
      - record: device:hpc_gpu_minor:info
        expr: |
          topk by (cluster, node, minor) (1, group by (cluster, node, gpu, minor) (
            source:hpc_gpu_activity:ratio{minor!=""} * on (source) group_left (cluster, node) source:hpc_gpu_node:info
          ))

      # Which job holds which card

      # The nodes where the scheduler's index can name a card. That goes for labels too, as stock prologs make them
      # from the index. MIG shifts the numbers, and so does a card that either side leaves out: n cards must start
      # at 0 and stop short of n.
      - record: node:hpc_gpu_numbered:present
        expr: |
          node:hpc_gpu_measured_devices:count == node:hpc_gpu_devices:sum
          and on (cluster, node) device:hpc_gpu_activity:ratio{gpu="0"}
          unless on (cluster, node) (
            device:hpc_gpu_activity:ratio{GPU_I_ID!=""}
            or hpc_gpu_node_devices{mig_profile!="", state="allocated"}
            or device:hpc_gpu_activity:ratio
              and count_values by (cluster, node) ("gpu", node:hpc_gpu_measured_devices:count)
          )

      - record: job_device:hpc_gpu_indexed:info
        expr: |
          group by (cluster, node, gpu, job_id, user, account, hold, numbering) (
            label_replace(hpc_gpu_job_device_info{numbering="pci"}, "gpu", "$1", "index", "(.+)")
            or label_replace(hpc_gpu_job_device_info{numbering="minor"}, "minor", "$1", "index", "(.+)")
              * on (cluster, node, minor) group_left (gpu) device:hpc_gpu_minor:info
          )

      # A label outlives its job if an epilog fails. So a job's labels count only if they name no other job,
      # are on as many devices as it holds there, and share none of those with another label.
      - record: job_device:hpc_gpu_labelled:info
        expr: |
          device:hpc_gpu_job_label:info * on (cluster, node, hpc_job) group_left (job_id, user, account, hold) (
            job_label:hpc_gpu_devices:sum == on (cluster, node, hpc_job) group_left ()
              count by (cluster, node, hpc_job) (device:hpc_gpu_job_label:info)
            and on (cluster, node, hpc_job) count by (cluster, node, hpc_job) (job_label:hpc_gpu_devices:sum) == 1
          ) ^ 0
          unless on (cluster, node, hpc_job) (
            device:hpc_gpu_job_label:info
            and on (cluster, node, gpu) count by (cluster, node, gpu) (device:hpc_gpu_job_label:info) > 1
          )

      # The nodes where a label needs an index to confirm it: their minor numbers are out of PCI order, or are
      # not shown on a cluster that goes by them.
      - record: node:hpc_gpu_labels_doubted:present
        expr: |
          group by (cluster, node) (
            device:hpc_gpu_minor:info unless
              label_replace(group by (cluster, node, gpu) (device:hpc_gpu_minor:info), "minor", "$1", "gpu", "(.+)")
            or node:hpc_gpu_numbered:present and on (cluster) hpc_gpu_job_device_info{numbering="minor"}
              unless on (cluster, node) device:hpc_gpu_minor:info
          )

      # By index, or else by label. Where a label contradicts the index, by neither.
      - record: job_device:hpc_gpu_located:info
        expr: |
          (
            job_device:hpc_gpu_indexed:info
            or on (cluster, node) label_replace(job_device:hpc_gpu_labelled:info, "numbering", "hpc_job", "", "")
              unless on (cluster, node) node:hpc_gpu_labels_doubted:present
          )
          and on (cluster, node) node:hpc_gpu_numbered:present
          unless on (cluster, node) (
            job_device:hpc_gpu_labelled:info and on (cluster, node) job_device:hpc_gpu_indexed:info
            unless on (cluster, node, gpu, job_id) job_device:hpc_gpu_indexed:info
          )

      # Devices in use that no job holds, if they are more than the jobs whose devices are unknown could explain.
      # This can refute a numbering, never prove it.
      - record: node:hpc_gpu_unexplained_devices:count
        expr: |
          (
            count by (cluster, node) (
              device:hpc_gpu_in_use:info unless on (cluster, node, gpu) job_device:hpc_gpu_located:info
            )
            > sum by (cluster, node) (
              job_label:hpc_gpu_devices:sum unless on (cluster, node, job_id) job_device:hpc_gpu_located:info
              or 0 * job_device:hpc_gpu_located:info
            )
          )
          * on (cluster, node) group_right () group by (cluster, node, numbering) (job_device:hpc_gpu_located:info)

      # The two exporters disagree for a minute or so whenever a job starts or ends.
      - record: node:hpc_gpu_numbering_refuted:info
        expr: group by (cluster, node, numbering) (count_over_time(node:hpc_gpu_unexplained_devices:count[20m]) >= 15)

      # A refutation is remembered, as a full node gives no evidence.
      - record: job_device:hpc_gpu_trusted:info
        expr: |
          group by (cluster, node, gpu, job_id, user, account) (
            job_device:hpc_gpu_located:info{hold="running"}
            unless on (cluster, node) node:hpc_gpu_unexplained_devices:count
            unless on (cluster, node, numbering) max_over_time(node:hpc_gpu_numbering_refuted:info[7d])
          )

      # Idle devices. There is no series for none, or for unknown.

      # By device where that is trusted. Else the least that can be true: a job with 6 devices, on a node where
      # 2 may be busy, has 4 idle under any numbering.
      - record: job_node:hpc_gpu_idle_devices:min
        expr: |
          sum by (cluster, node, job_id, user, account) (
            job_device:hpc_gpu_trusted:info * on (cluster, node, gpu, GPU_I_ID) group_left () device:hpc_gpu_idle:bool
          ) > 0
          or
          job_node:hpc_gpu_devices:sum - on (cluster, node) group_left () node:hpc_gpu_maybe_busy_devices:sum > 0

      # A job with any MIG instance counts under one of its profiles, so that no instance passes for a whole GPU.
      - record: job:hpc_gpu_idle_devices:min
        expr: |
          sum without (node) (job_node:hpc_gpu_idle_devices:min)
          * on (cluster, job_id) group_left (mig_profile)
            topk by (cluster, job_id) (1, group by (cluster, job_id, mig_profile) (hpc_gpu_job_devices{mig_profile!=""}))
          or ignoring (mig_profile) sum without (node) (job_node:hpc_gpu_idle_devices:min)

      - record: user:hpc_gpu_idle_devices:min
        expr: sum without (job_id) (job:hpc_gpu_idle_devices:min)

      - record: account:hpc_gpu_idle_devices:min
        expr: sum without (user) (user:hpc_gpu_idle_devices:min)

      # Activity, as the mean over devices

      # A job that holds all of a node's devices needs no index.
      - record: job_node:hpc_gpu_activity:avg
        expr: |
          (
            job_node:hpc_gpu_devices:sum == on (cluster, node) group_left ()
              (node:hpc_gpu_devices:sum == node:hpc_gpu_measured_devices:count)
          ) ^ 0 * on (cluster, node) group_left () avg by (cluster, node) (device:hpc_gpu_activity:ratio)
          or
          avg by (cluster, node, job_id, user, account) (
            job_device:hpc_gpu_trusted:info * on (cluster, node, gpu, GPU_I_ID) group_left () device:hpc_gpu_activity:ratio
          )

      # Only for a job whose activity is known on all its nodes.
      - record: job:hpc_gpu_activity:avg
        expr: |
          sum without (node) (job_node:hpc_gpu_activity:avg * job_node:hpc_gpu_devices:sum)
          / sum without (node) (job_node:hpc_gpu_devices:sum)
          unless ignoring (node) (job_node:hpc_gpu_devices:sum unless job_node:hpc_gpu_activity:avg)

      - record: user:hpc_gpu_activity:avg
        expr: |
          sum without (node, job_id) (job_node:hpc_gpu_activity:avg * job_node:hpc_gpu_devices:sum)
          / sum without (node, job_id) (job_node:hpc_gpu_devices:sum and job_node:hpc_gpu_activity:avg)

      # The devices behind the next mean, by which the dashboard weighs it over time.
      - record: account:hpc_gpu_measured_devices:sum
        expr: sum without (node, job_id, user) (job_node:hpc_gpu_devices:sum and job_node:hpc_gpu_activity:avg)

      - record: account:hpc_gpu_activity:avg
        expr: |
          sum without (node, job_id, user) (job_node:hpc_gpu_activity:avg * job_node:hpc_gpu_devices:sum)
          / account:hpc_gpu_measured_devices:sum

      # One alert for each node of a job. Counting the job's own samples gives each job a full hour, and bears five
      # minutes without data. Any activity takes ten samples away.
      - alert: HpcGpuJobIdle
        expr: |
          (
            job_node:hpc_gpu_idle_devices:min
            and count_over_time(job_node:hpc_gpu_idle_devices:min[64m30s]) >= 60  # THRESHOLD: minutes; change both
          )
          * on (cluster, job_id) group_left (partition, qos)
            topk by (cluster, job_id) (1, group by (cluster, job_id, partition, qos) (hpc_gpu_job_info))
        labels:
          severity: info
        annotations:
          summary: A job holds GPUs and does not use them.
          description: >-
            Job {{ $labels.job_id }} of {{ $labels.user }}{{ with $labels.cluster }} on {{ . }}{{ end }} has left at
            least {{ $value }} of its devices on node {{ $labels.node }} idle for an hour.
            Check with `nvidia-smi` there, then end the job or ask for fewer GPUs.
          runbook: docs/alerts.md#hpcgpujobidle

      - alert: HpcGpuNumberingRefuted
        expr: |
          group by (cluster, host) (label_replace(node:hpc_gpu_numbering_refuted:info, "host", "$1", "node", "([^.]+).*"))
        labels:
          severity: info
        annotations:
          summary: A GPU is in use that no job seems to hold.
          description: >-
            On node {{ $labels.host }}{{ with $labels.cluster }} of {{ . }}{{ end }}, the GPUs are not numbered as
            declared, or something outside a job uses one.
            Find the process with `nvidia-smi` there.
          runbook: docs/alerts.md#hpcgpunumberingrefuted
