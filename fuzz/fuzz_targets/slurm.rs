#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hpc_gpu_exporter_fuzz::slurm(data));
