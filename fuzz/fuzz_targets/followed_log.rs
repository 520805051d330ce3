#![no_main]

hpc_gpu_exporter_fuzz::target!(followed_log);
