# Alerting rules for hpc-gpu-exporter, for Prometheus 2.42 or later. docs/alerts.md is the runbook.
#
# To tune an alert, change its `for` or a number on a line marked THRESHOLD. A description ends with the first step.
#
# The rules aggregate with `without`, so `cluster` and any other target label reach the alert.
# Recording rules share a group with the alerts that read them, which keeps them in step.
groups:
  - name: hpc-gpu-usage
    rules:
      - record: kind:hpc_gpu_usable_devices:sum
        expr: sum without (state) (hpc_gpu_devices{state!="unavailable"})

      - record: kind:hpc_gpu_runnable_devices:sum
        expr: sum without (job_size) (hpc_gpu_runnable_devices{gpu_type!="unknown"})

      # Devices that are unavailable because a maintenance reservation holds them. The total stands in where
      # reservations are withheld.
      - record: kind:hpc_gpu_maintenance_devices:sum
        expr: |
          sum without (reservation, state) (
            hpc_gpu_reservation_devices{state="unavailable"}
            and ignoring (gpu_type, mig_profile, state, kind)
            hpc_gpu_reservation_start_timestamp_seconds{kind="maintenance"}
          )
          or sum without (phase) (hpc_gpu_maintenance_devices{phase="active"} > 0)

      # Devices that a cluster drains for. A floating start never arrives, and a daily maintenance, which
      # has started once in the last day, is always near: either would mute a cluster for ever. Where
      # reservations are withheld, the exporter's total stands in, which always looks a day ahead.
      - record: kind:hpc_gpu_coming_maintenance_devices:sum
        expr: |
          sum without (reservation) (
            hpc_gpu_reservation_maintenance_devices
            and ignoring (gpu_type, mig_profile, kind) (
              hpc_gpu_reservation_start_timestamp_seconds - time()
                < 24 * 3600  # THRESHOLD: seconds before a maintenance
              and changes(hpc_gpu_reservation_start_timestamp_seconds[15m]) == 0
              and min_over_time(hpc_gpu_reservation_start_timestamp_seconds[1d]) > time() - 600
            )
          )
          or sum without (phase) (hpc_gpu_maintenance_devices{phase="coming"} > 0)
            unless ignoring (gpu_type, mig_profile, reservation, kind) hpc_gpu_reservation_start_timestamp_seconds

      # Present before and during a large maintenance. One node in repair must not mute a cluster.
      - record: instance:hpc_gpu_maintenance:present
        expr: |
          group without (when) (
            sum without (gpu_type, mig_profile) (
              label_replace(kind:hpc_gpu_coming_maintenance_devices:sum, "when", "coming", "", "")
              or kind:hpc_gpu_maintenance_devices:sum
            )
            / ignoring (when) group_left () sum without (gpu_type, mig_profile, state) (hpc_gpu_devices)
              >= 0.1  # THRESHOLD: share of devices in a large maintenance
          )

      # For each kind, the sizes of job that fit in what one node has free. No alert here reads it.
      - record: kind_job_size:hpc_gpu_room:present
        expr: |
          group without (node, state) (
            label_replace(hpc_gpu_devices{state="free"} >= 1, "job_size", "1", "", "")
            or label_replace(hpc_gpu_node_devices{state="free"} >= 4, "job_size", "2-4", "", "")
            or label_replace(hpc_gpu_node_devices{state="free"} >= 8, "job_size", "5-8", "", "")
          )

      # Idle

      - alert: HpcGpuFreeWhileJobsWait
        expr: |
          sum without (cause) (hpc_gpu_idle_wanted_cause_devices{cause="fits"})
            > 0.02 * kind:hpc_gpu_usable_devices:sum  # THRESHOLD: share of usable devices
          unless ignoring (gpu_type, mig_profile) instance:hpc_gpu_maintenance:present
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: GPUs are free while jobs that could use them wait.
          description: >-
            {{ $value }} {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices of
            {{ or $labels.cluster $labels.instance }} are free, and runnable jobs that fit on them are waiting.
            Check that the scheduler runs its cycles (`sdiag` on Slurm).
          runbook: docs/alerts.md#hpcgpufreewhilejobswait

      - alert: HpcGpuTypeIdle
        expr: |
          sum without (state) (hpc_gpu_devices{state="free"}) > 0
          and
          sum without (state) (hpc_gpu_devices{state="allocated"}) / kind:hpc_gpu_usable_devices:sum
            < 0.05  # THRESHOLD: allocated share of usable devices
          unless ignoring (gpu_type, mig_profile) instance:hpc_gpu_maintenance:present
        for: 1d
        labels:
          severity: info
        annotations:
          summary: A type of GPU has gone almost unused for a long time.
          description: >-
            {{ $value }} {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices of
            {{ or $labels.cluster $labels.instance }} are free, and few or none have been allocated.
            Submit a test job for the type.
          runbook: docs/alerts.md#hpcgputypeidle

      - alert: HpcGpuReservationIdle
        expr: |
          sum without (gpu_type, mig_profile, state) (hpc_gpu_reservation_devices{state="reserved"})
          / sum without (gpu_type, mig_profile, state) (hpc_gpu_reservation_devices{state!="unavailable"})
            > 0.75  # THRESHOLD: idle share of the reservation
          unless ignoring (kind) hpc_gpu_reservation_start_timestamp_seconds{kind="maintenance"}
          unless ignoring (reservation) instance:hpc_gpu_maintenance:present
        for: 4h
        labels:
          severity: info
        annotations:
          summary: A reservation holds GPUs that nobody uses.
          description: >-
            {{ $value | humanizePercentage }} of the devices in reservation {{ $labels.reservation }} of
            {{ or $labels.cluster $labels.instance }} are idle.
            Ask its owners whether their jobs name it.
          runbook: docs/alerts.md#hpcgpureservationidle

      - alert: HpcGpuStranded
        expr: |
          sum without (cause) (hpc_gpu_idle_wanted_cause_devices{cause=~"cpus|memory|exclusive"})
            > 0.15 * kind:hpc_gpu_usable_devices:sum  # THRESHOLD: share of usable devices
          unless ignoring (gpu_type, mig_profile) instance:hpc_gpu_maintenance:present
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: Jobs wait for GPUs whose nodes lack CPUs or memory, or are held exclusively.
          description: >-
            {{ $value }} {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices of
            {{ or $labels.cluster $labels.instance }} are stranded while runnable jobs want them.
            Run `hpc-gpu-exporter free --nodes` to see what each node has left.
          runbook: docs/alerts.md#hpcgpustranded

      # Oversubscribed

      # Requests that name no type compete with all others, so `any` stands for the whole cluster.
      - alert: HpcGpuDemandFarAboveCapacity
        expr: |
          (
            kind:hpc_gpu_runnable_devices:sum / (kind:hpc_gpu_usable_devices:sum > 0)
            or
            label_replace(
              sum without (gpu_type, mig_profile) (kind:hpc_gpu_runnable_devices:sum)
              / (sum without (gpu_type, mig_profile) (kind:hpc_gpu_usable_devices:sum) > 0),
              "gpu_type", "any", "", ""
            )
          )
            > 3  # THRESHOLD: runnable demand as a multiple of usable devices
          and (hpc_gpu_pending_users{gpu_type!="any"} or max without (mig_profile) (hpc_gpu_pending_users{gpu_type="any"}))
            >= 3  # THRESHOLD: users
          unless ignoring (gpu_type, mig_profile)
            last_over_time(instance:hpc_gpu_maintenance:present[12h])  # THRESHOLD: time to clear a backlog
        for: 2h
        labels:
          severity: warning
        annotations:
          summary: Several users want far more GPUs than there are.
          description: >-
            Runnable demand for {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices of
            {{ or $labels.cluster $labels.instance }} is {{ $value | printf "%.1f" }} times the usable capacity.
            Run `hpc-gpu-exporter free` to see whether another type has room.
          runbook: docs/alerts.md#hpcgpudemandfarabovecapacity

      # Silent without --collector.users.
      - alert: HpcGpuUserFloodsQueue
        expr: |
          sum without (reason) (hpc_gpu_user_pending_devices{reason=~"resources|priority"})
            >= 100  # THRESHOLD: devices that one user's runnable jobs ask for
          > ignoring (user) group_left ()
            3  # THRESHOLD: multiple of usable devices
            * (
              kind:hpc_gpu_usable_devices:sum
              or label_replace(sum without (gpu_type) (kind:hpc_gpu_usable_devices:sum), "gpu_type", "any", "", "")
            )
          unless ignoring (user, gpu_type, mig_profile)
            last_over_time(instance:hpc_gpu_maintenance:present[12h])  # THRESHOLD: time to clear a backlog
        for: 1h
        labels:
          severity: info
        annotations:
          summary: One user's jobs flood the queue.
          description: >-
            Runnable jobs of {{ $labels.user }} on {{ or $labels.cluster $labels.instance }} ask for {{ $value }}
            {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices, many times what is usable.
            Check that other users' jobs still start.
          runbook: docs/alerts.md#hpcgpuuserfloodsqueue

      - alert: HpcGpuNodeOversubscribed
        expr: hpc_gpu_node_oversubscribed_devices > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Jobs hold more GPUs on a node than it has.
          description: >-
            Node {{ $labels.node }} of {{ or $labels.cluster $labels.instance }} has {{ $value }} more claims on
            {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices than it has devices.
            Run `hpc-gpu-exporter jobs --running` to see the node's jobs.
          runbook: docs/alerts.md#hpcgpunodeoversubscribed

      - alert: HpcGpuJobWaitingTooLong
        expr: |
          time() - hpc_gpu_partition_oldest_runnable_timestamp_seconds
            > 3 * 24 * 3600  # THRESHOLD: seconds since the job became eligible
          unless ignoring (partition) hpc_gpu_recording_timestamp_seconds
          unless ignoring (partition)
            last_over_time(instance:hpc_gpu_maintenance:present[12h])  # THRESHOLD: time to clear a backlog
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A runnable GPU job has waited for days.
          description: >-
            A runnable job in partition {{ $labels.partition }} of {{ or $labels.cluster $labels.instance }}
            has waited {{ $value | humanizeDuration }}.
            Find it with `hpc-gpu-exporter jobs --pending`, and ask `hpc-gpu-exporter why JOB`.
          runbook: docs/alerts.md#hpcgpujobwaitingtoolong

      # Slurm plans whole nodes, so the idle instances beside an awaited one are often `planned`.
      - alert: HpcGpuMigProfileImbalance
        expr: |
          sum without (gpu_type) (kind:hpc_gpu_runnable_devices:sum{mig_profile!=""}) > 0
          unless ignoring (gpu_type, state) hpc_gpu_devices{state=~"free|planned"} > 0
          and ignoring (mig_profile)
          sum without (gpu_type, mig_profile, state) (
            hpc_gpu_mig_slices{state=~"free|planned", mig_profile!="unassigned"}
            unless ignoring (gpu_type, state) kind:hpc_gpu_runnable_devices:sum > 0
          )
            >= 7  # THRESHOLD: idle slices in profiles that nobody waits for; an A100 or H100 has 7
          unless ignoring (mig_profile) instance:hpc_gpu_maintenance:present
        for: 2h
        labels:
          severity: info
        annotations:
          summary: Jobs queue for one MIG profile while others stand idle.
          description: >-
            Jobs on {{ or $labels.cluster $labels.instance }} wait for {{ $value }} {{ $labels.mig_profile }}
            instances and none is free, while other profiles stand idle.
            Compare the profiles on the MIG dashboard.
          runbook: docs/alerts.md#hpcgpumigprofileimbalance

      # Health of the cluster

      - alert: HpcGpuManyUnavailable
        expr: |
          (
            sum without (state) (hpc_gpu_devices{state="unavailable"}) - kind:hpc_gpu_maintenance_devices:sum
            or sum without (state) (hpc_gpu_devices{state="unavailable"})
          )
          / sum without (state) (hpc_gpu_devices)
            > 0.25  # THRESHOLD: share of the type's devices
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A large share of one type of GPU is unavailable.
          description: >-
            {{ $value | humanizePercentage }} of the
            {{ $labels.gpu_type }}{{ with $labels.mig_profile }} (MIG {{ . }}){{ end }} devices of
            {{ or $labels.cluster $labels.instance }} are unavailable, outside any maintenance reservation.
            Look for a reason that many nodes share on the Nodes dashboard.
          runbook: docs/alerts.md#hpcgpumanyunavailable

      # Slurm shows COMPLETING whenever a job ends, so that alone is no failure. The last part is for
      # faulty devices on a node that still takes jobs.
      - record: node:hpc_gpu_failed:present
        expr: |
          group without (scheduler_state, scheduler_reason) (
            hpc_gpu_node_unavailable_info{
              scheduler_state!~".*(MAINT|REBOOT).*",
              scheduler_reason!~"(?i)(.*[^a-z])?(maint|planned|by calendar|in no queue).*"  # THRESHOLD: words for planned work
            }
            unless hpc_gpu_node_unavailable_info{
              scheduler_state=~".*COMPLETING.*", scheduler_state!~".*(DOWN|DRAIN|FAIL|NOT_RESPONDING).*"
            }
          )
          unless hpc_gpu_node_maintenance_info
          or
          group without (gpu_type, mig_profile, state) (hpc_gpu_node_devices{state="unavailable"} > 0)
          unless ignoring (scheduler_state, scheduler_reason) hpc_gpu_node_unavailable_info

      # The state and the reason are looked up for the text. As labels, each change would resolve the alert.
      - alert: HpcGpuNodeUnavailable
        expr: |
          hpc_gpu_node_unavailable_timestamp_seconds and node:hpc_gpu_failed:present
          or 0 * node:hpc_gpu_failed:present
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A GPU node takes no job, or has faulty devices.
          description: >-
            Node {{ $labels.node }} of {{ or $labels.cluster $labels.instance }}
            {{ with printf "hpc_gpu_node_unavailable_info{cluster=%q, job=%q, instance=%q, node=%q}"
            $labels.cluster $labels.job $labels.instance $labels.node | query -}}
            is {{ first . | label "scheduler_state" }}{{ with first . | label "scheduler_reason" }}: {{ . }}{{ end }}.
            {{- else }}has faulty devices.{{ end }}
            {{- if $value }} It has been unavailable since {{ $value | humanizeTimestamp }}.{{ end }}
            Run `nvidia-smi` and read the kernel log on the node.
          runbook: docs/alerts.md#hpcgpunodeunavailable

      # It fires before the nodes' own alerts, so that Alertmanager can hold those back.
      - alert: HpcGpuManyNodesUnavailable
        expr: |
          count without (node) (node:hpc_gpu_failed:present)
            >= 10  # THRESHOLD: nodes
            >= 0.1  # THRESHOLD: share of the GPU nodes
              * count without (node) (group without (gpu_type, mig_profile, state) (hpc_gpu_node_devices{state="unavailable"}))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Many GPU nodes have failed.
          description: >-
            {{ $value }} GPU nodes of {{ or $labels.cluster $labels.instance }} are unavailable or faulty,
            outside any planned work.
            Look on the Nodes dashboard for a rack, switch or health check that they share.
          runbook: docs/alerts.md#hpcgpumanynodesunavailable

      # MIG is counted in slices, so that cutting a card differently loses nothing.
      - record: gpu_type:hpc_gpu_inventory:sum
        expr: |
          sum without (state) (hpc_gpu_devices{mig_profile=""})
          or sum without (gpu_type, mig_profile, state) (hpc_gpu_mig_slices)

      - alert: HpcGpuInventoryShrank
        expr: |
          (
            max_over_time(gpu_type:hpc_gpu_inventory:sum[1d]) - gpu_type:hpc_gpu_inventory:sum
            or max_over_time(gpu_type:hpc_gpu_inventory:sum[1d])
          )
            > 0.02 * max_over_time(gpu_type:hpc_gpu_inventory:sum[1d])  # THRESHOLD: share lost in a day
          and ignoring (gpu_type, source) hpc_gpu_source_up{source="nodes"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The scheduler knows fewer GPUs than it did.
          description: >-
            {{ or $labels.cluster $labels.instance }} has {{ $value }} fewer
            {{ with $labels.gpu_type }}{{ . }} GPUs{{ else }}MIG slices{{ end }} than at its peak in the last day.
            Check recent changes to the scheduler's configuration.
          runbook: docs/alerts.md#hpcgpuinventoryshrank

  # Joins dcgm-exporter, or AMD's exporter, to the scheduler's nodes. Silent without either. hpc-gpu-jobs.rules.yml
  # builds on these records. `source` tells the vendor's exporters apart, and `host` is a machine's name up to its
  # first dot, or its IPv4 address.
  - name: hpc-gpu-dcgm
    interval: 1m  # These rules read a series for every GPU.
    rules:
      - record: node:hpc_gpu_devices:sum
        expr: max by (cluster, node) (sum without (gpu_type, mig_profile, state) (hpc_gpu_node_devices))

      # A node is known by its host, and by its own name unless that is some node's host.
      - record: host_node:hpc_gpu_names:info
        expr: |
          group by (cluster, host, node) (
            label_replace(hpc_gpu_node_host_info{host!~"localhost.*"},
              "host", "$1", "host", "([0-9]+(?:[.][0-9]+){3}|[^.:]+).*")
            or on (cluster, host) label_replace(node:hpc_gpu_devices:sum,
              "host", "$1", "node", "([0-9]+(?:[.][0-9]+){3}|[^.:]+).*")
          )

      # A MIG instance has only GR_ENGINE_ACTIVE. A partitioned AMD card has no activity for each partition.
      - record: source:hpc_gpu_activity:ratio
        expr: |
          max by (source, cluster, instance, Hostname, hostname, gpu, GPU_I_ID, minor, hpc_job) (
            label_join(label_replace(label_replace(
              DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""} / 100
              or DCGM_FI_PROF_GR_ENGINE_ACTIVE
              or label_replace(
                {__name__=~"(amd_)?gpu_gfx_activity", gpu_compute_partition_type=~"(?i)spx|none|"} / 100,
                "gpu", "$1", "gpu_id", "(.+)"
              ),
              "minor", "$1", "DCGM_FI_DEV_MINOR_NUMBER", "(.+)"),
              "minor", "$1", "DCGM_FI_DEV_GPU_MINOR_NUMBER", "(.+)"),
              "source", "/", "cluster", "instance", "Hostname", "hostname"
            )
          )

      - record: source:hpc_gpu_host_label:info
        expr: |
          label_replace(label_replace(
            group by (source, cluster, instance, Hostname, hostname) (source:hpc_gpu_activity:ratio),
            "host", "$1", "Hostname", "([0-9]+(?:[.][0-9]+){3}|[^.:]+).*"),
            "host", "$1", "hostname", "([0-9]+(?:[.][0-9]+){3}|[^.:]+).*")

      # Where the host label names no node, as `localhost` or a container's id, `instance` may.
      - record: source:hpc_gpu_host:info
        expr: |
          group by (source, cluster, host) (
            source:hpc_gpu_host_label:info and on (host) host_node:hpc_gpu_names:info
            or on (source) label_replace(source:hpc_gpu_host_label:info,
              "host", "$1", "instance", "([0-9]+(?:[.][0-9]+){3}|[^.:]+).*")
          )

      # A name that fits two nodes matches neither. A target without `cluster` takes it from its node.
      - record: source:hpc_gpu_node:info
        expr: |
          source:hpc_gpu_host:info * on (cluster, host) group_left (node) (
            host_node:hpc_gpu_names:info and on (cluster, host) count by (cluster, host) (host_node:hpc_gpu_names:info) == 1
          )
          or on (source) source:hpc_gpu_host:info{cluster=""} * on (host) group_left (cluster, node) (
            host_node:hpc_gpu_names:info and on (host) count by (host) (host_node:hpc_gpu_names:info) == 1
          )

      - record: device:hpc_gpu_activity:ratio
        expr: |
          max by (cluster, node, gpu, GPU_I_ID) (
            source:hpc_gpu_activity:ratio * on (source) group_left (cluster, node) source:hpc_gpu_node:info
          )

      # Reads the scraped samples, since a burst can fall between two evaluations. The last line keeps a device
      # that is no longer reported from being idle.
      - record: device:hpc_gpu_idle:bool
        expr: |
          max by (cluster, node, gpu, GPU_I_ID) (
            label_join(
              max_over_time(DCGM_FI_DEV_GPU_UTIL{GPU_I_ID=""}[10m]) / 100
              or max_over_time(DCGM_FI_PROF_GR_ENGINE_ACTIVE[10m])
              or label_replace(
                max_over_time({__name__=~"(amd_)?gpu_gfx_activity"}[10m]) / 100, "gpu", "$1", "gpu_id", "(.+)"
              ),
              "source", "/", "cluster", "instance", "Hostname", "hostname"
            )
            * on (source) group_left (cluster, node) source:hpc_gpu_node:info
          )
            < bool 0.05  # THRESHOLD: activity below which a device does nothing
          and device:hpc_gpu_activity:ratio

      - record: node:hpc_gpu_measured_devices:count
        expr: count by (cluster, node) (device:hpc_gpu_activity:ratio)

      # A device that is not reported may be busy.
      - record: node:hpc_gpu_maybe_busy_devices:sum
        expr: |
          (node:hpc_gpu_measured_devices:count > node:hpc_gpu_devices:sum or node:hpc_gpu_devices:sum)
          - sum by (cluster, node) (device:hpc_gpu_idle:bool)

      # The scheduler's GPU index need not be NVML's, so this alert only counts.
      - alert: HpcGpuAllocatedButIdle
        expr: |
          sum without (gpu_type, mig_profile, state) (hpc_gpu_node_devices{state="allocated"})
          - on (cluster, node) group_left () node:hpc_gpu_maybe_busy_devices:sum > 0
        for: 2h
        labels:
          severity: info
        annotations:
          summary: Jobs hold GPUs that do nothing.
          description: >-
            {{ $value }} allocated devices on node {{ $labels.node }} of {{ or $labels.cluster $labels.instance }}
            show no activity in dcgm-exporter.
            Run `hpc-gpu-exporter jobs --running` to see the node's jobs.
          runbook: docs/alerts.md#hpcgpuallocatedbutidle

      - record: cluster:hpc_gpu_activity:present
        expr: group by (cluster) (source:hpc_gpu_host:info)

      # The exporters whose nodes should have activity: in the last day there was some with their `cluster`, or
      # with one that no exporter has.
      - record: instance:hpc_gpu_activity_expected:present
        expr: |
          group without (version) (
            hpc_gpu_exporter_build_info and on (cluster) last_over_time(cluster:hpc_gpu_activity:present[1d])
            or hpc_gpu_exporter_build_info and on () (
              last_over_time(cluster:hpc_gpu_activity:present[1d])
              unless on (cluster) last_over_time(hpc_gpu_exporter_build_info[1d])
            )
          )

      - record: node:hpc_gpu_offered_devices:sum
        expr: sum without (gpu_type, mig_profile, state) (hpc_gpu_node_devices{state!~"unavailable|powered_down"}) > 0

      - record: node:hpc_gpu_activity_missing:present
        expr: |
          node:hpc_gpu_offered_devices:sum ^ 0
          and ignoring (node) instance:hpc_gpu_activity_expected:present
          unless on (cluster, node) node:hpc_gpu_measured_devices:count

      # One alert for each node, or one without `node` for many. Its value is 0 where the nodes are withheld.
      - alert: HpcGpuActivityMissing
        expr: |
          count without (node) (node:hpc_gpu_activity_missing:present)
            >= 10  # THRESHOLD: nodes that one alert stands for
          or ignoring (node) node:hpc_gpu_activity_missing:present
          or 0 * instance:hpc_gpu_activity_expected:present
            and ignoring (gap, detail) hpc_gpu_exporter_gap_info{gap="withheld", detail="nodes"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The alerts on idle GPUs cannot see some nodes.
          description: >-
            {{ if $value }}Prometheus has no GPU activity for
            {{ with $labels.node }}node {{ . }}{{ else }}{{ $value }} nodes{{ end }} of
            {{ or $labels.cluster $labels.instance }}. Check that dcgm-exporter runs there and is scraped, and that
            its host name and cluster label are those in hpc_gpu_node_host_info.
            {{- else }}The exporter of {{ or $labels.cluster $labels.instance }} withholds its nodes, so no GPU activity
            can be matched. Give Prometheus a password for the exporter.{{ end }}
          runbook: docs/alerts.md#hpcgpuactivitymissing

      # The first half also finds MIG instances that the scheduler's configuration passes off as whole GPUs.
      - alert: HpcGpuDeviceMismatch
        expr: |
          (
            sum without (gpu_type, mig_profile, state) (
              hpc_gpu_node_devices{mig_profile="", state!~"unavailable|powered_down"}
            )
            - on (cluster, node) group_left () (
              count by (cluster, node) (device:hpc_gpu_activity:ratio{GPU_I_ID=""})
              or 0 * node:hpc_gpu_measured_devices:count
            ) > 0
            or node:hpc_gpu_offered_devices:sum - on (cluster, node) group_left () node:hpc_gpu_measured_devices:count > 0
          )
          unless ignoring (scheduler_state, scheduler_reason) hpc_gpu_node_unavailable_info
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A node does not have the GPUs that the scheduler offers.
          description: >-
            Node {{ $labels.node }} of {{ or $labels.cluster $labels.instance }} takes jobs, but dcgm-exporter does not
            see {{ $value }} of the devices that the scheduler offers.
            {{- with printf "count(device:hpc_gpu_activity:ratio{cluster=%q, node=%q, GPU_I_ID!=''})"
            $labels.cluster $labels.node | query }} It sees {{ first . | value }} MIG instances there.{{ end }}
            Compare `nvidia-smi -L` on the node with the scheduler's configuration.
          runbook: docs/alerts.md#hpcgpudevicemismatch

  - name: hpc-gpu-exporter
    rules:
      - alert: HpcGpuSourceDown
        expr: hpc_gpu_source_up == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The exporter cannot read part of the scheduler.
          description: >-
            The {{ $labels.source }} source of {{ or $labels.cluster $labels.instance }} is down.
            Read the exporter's log for the cause and the remedy.
          runbook: docs/alerts.md#hpcgpusourcedown

      - alert: HpcGpuSourceStale
        expr: |
          time() - hpc_gpu_source_last_success_timestamp_seconds
            > 15 * 60  # THRESHOLD: seconds; keep it well above --interval
          and hpc_gpu_source_up == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A source reports no failure, but its data is old.
          description: >-
            The {{ $labels.source }} source of {{ or $labels.cluster $labels.instance }} was last read
            {{ $value | humanizeDuration }} ago.
            Check the clocks, then look for a command that hangs on the exporter's host.
          runbook: docs/alerts.md#hpcgpusourcestale

      - alert: HpcGpuAccountingBehind
        expr: |
          time() - hpc_gpu_accounting_position_timestamp_seconds
            > 3600  # THRESHOLD: seconds behind
          and ignoring (source) hpc_gpu_source_up{source="accounting"} == 1
          unless hpc_gpu_recording_timestamp_seconds
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The counters of GPU time lack the jobs that ended lately.
          description: >-
            The accounting of {{ or $labels.cluster $labels.instance }} is {{ $value | humanizeDuration }} behind.
            Read the exporter's log, which shows whether it is catching up.
          runbook: docs/alerts.md#hpcgpuaccountingbehind

      - alert: HpcGpuRecordsRejected
        expr: |
          increase(hpc_gpu_source_rejected_records_total[1h])
            > 0  # THRESHOLD: records an hour
          and hpc_gpu_source_up
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The exporter skips records that it cannot read.
          description: >-
            The {{ $labels.source }} source of {{ or $labels.cluster $labels.instance }} had records rejected
            in the last hour, so its figures may be too low.
            Read the exporter's log for the cause.
          runbook: docs/alerts.md#hpcgpurecordsrejected

      # A target is an exporter if its job's name says so, if it answered as one in the last day, or
      # if this alert already holds it for one.
      - record: instance:hpc_gpu_exporter:up
        expr: |
          up and on (cluster, job, instance) (
            up{job=~".*hpc.gpu.exporter.*|hpc.gpu"}
            or last_over_time(hpc_gpu_exporter_build_info[1d])
            or last_over_time(ALERTS{alertname="HpcGpuExporterDown"}[1h])
          )

      # The second half is for a target that service discovery dropped, which has no `up` at all.
      # Nor has a federated exporter, so that one is gone only when its series are.
      - alert: HpcGpuExporterDown
        expr: |
          instance:hpc_gpu_exporter:up == 0
          or
          group by (cluster) (last_over_time(hpc_gpu_exporter_build_info[1d]))
          unless on (cluster) (instance:hpc_gpu_exporter:up or hpc_gpu_exporter_build_info)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape hpc-gpu-exporter.
          description: >-
            The exporter{{ with or $labels.cluster $labels.instance }} of {{ . }}{{ end }} is gone,
            and no other GPU alert can fire for its cluster.
            Check its service, and the error on Prometheus's Targets page.
          runbook: docs/alerts.md#hpcgpuexporterdown
