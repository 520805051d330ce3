# An example for Alertmanager 0.25 or later. It sends nothing until a receiver has an integration:
# uncomment the webhooks and give them your addresses, or use email_configs, slack_configs and so on.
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
