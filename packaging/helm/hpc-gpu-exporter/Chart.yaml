apiVersion: v2
name: hpc-gpu-exporter
description: Prometheus exporter for the GPUs of a Slurm cluster, read through slurmrestd
version: 0.2.0
appVersion: 0.2.0
keywords: [prometheus, slurm, gpu, hpc]
