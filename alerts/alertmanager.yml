# An example for Alertmanager 0.25 or later. It sends nothing until a receiver has an integration:
# uncomment those below and give them your addresses, or use slack_configs and so on.
route:
  receiver: admins
  # One message for all the types or nodes of a cluster that share a problem.
  group_by: [alertname, cluster, instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: on-call
      repeat_interval: 4h
    # One mail to the owner of an idle job, with all its nodes. Name the partitions and QOS to spare, such as
    # those of groups that own their nodes.
    - matchers: ['alertname="HpcGpuJobIdle"', 'partition!~"owner-.*"', 'qos!="interactive"']
      receiver: job-owner
      group_by: [alertname, cluster, job_id, user]
      repeat_interval: 24h
      continue: true
    # Waste and shortage call for a change of policy or hardware, and can wait for office hours.
    - matchers: ['alertname=~"HpcGpu(DemandFarAboveCapacity|Stranded)"']
      receiver: capacity
      repeat_interval: 24h
    - matchers: ['severity="info"']
      receiver: capacity
      repeat_interval: 24h

inhibit_rules:
  - source_matchers: ['alertname="HpcGpuExporterDown"']
    target_matchers: ['alertname=~"HpcGpu.+"', 'alertname!="HpcGpuExporterDown"']
    equal: [cluster, instance]

  # A controller that is down takes the other sources with it.
  - source_matchers: ['alertname="HpcGpuSourceDown"', 'source="nodes"']
    target_matchers: ['alertname=~"HpcGpuSource(Down|Stale)"', 'source!="nodes"']
    equal: [cluster, instance]

  # When a rack or a switch fails, one alert stands for all its nodes.
  - source_matchers: ['alertname="HpcGpuManyNodesUnavailable"']
    target_matchers: ['alertname="HpcGpuNodeUnavailable"']
    equal: [cluster, instance]

  # An alert that names the job says more than one that names its node.
  - source_matchers: ['alertname="HpcGpuJobIdle"']
    target_matchers: ['alertname="HpcGpuAllocatedButIdle"']
    equal: [cluster, node]

  # Lost capacity explains the queue for it.
  - source_matchers: ['alertname=~"HpcGpu(ManyUnavailable|InventoryShrank)"']
    target_matchers: ['alertname="HpcGpuDemandFarAboveCapacity"']
    equal: [cluster, instance, gpu_type, mig_profile]

receivers:
  - name: on-call
    # webhook_configs:
    #   - url: https://hooks.example.org/on-call
  - name: admins
    # webhook_configs:
    #   - url: https://hooks.example.org/admins
  - name: capacity
    # webhook_configs:
    #   - url: https://hooks.example.org/capacity
  - name: job-owner
    # email_configs:
    #   - to: '{{ .GroupLabels.user }}@example.org'
    #     from: hpc@example.org
    #     smarthost: mail.example.org:587
    #     require_tls: true
    #     headers: { Subject: 'Your job {{ .GroupLabels.job_id }} leaves GPUs idle' }
    #     html: ''
    #     text: "{{ range .Alerts.Firing }}{{ .Annotations.description }}\n{{ end }}"
