# A rate card for the demo:
#   hpc-gpu-exporter report --demo --since 2026-11 --until 2026-12 --by department,account --rates examples/rates.yml
#
# The first rule that matches gives the price of one device for an hour, so exceptions go first.
rates:
  - { qos: scavenger, price: 0 }
  - { account: radiology, partition: viz, price: 0 }   # its owner
  - { outcome: node_failure, price: 0 }
  - { type: h100, from: 2026-11-15, price: 4.50 }
  - { type: h100, price: 4 }
  - { type: a100, price: 1.50 }
  - { type: [l40s, 3g.40gb], price: 0.80 }
  - { type: 1g.10gb, price: 0.25 }
