#![no_main]

hpc_gpu_exporter_fuzz::target!(dates_and_units);
