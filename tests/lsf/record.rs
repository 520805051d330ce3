//! Writes records of `lsb.acct`.

use crate::site::fixture;
use crate::support::read;

pub const START: u64 = 1_750_000_000;

/// By default one whole A100 on `hostB-001`, for 100 seconds.
#[derive(Clone)]
pub struct Record {
    pub job: u64,
    pub index: i64,
    pub start: u64,
    pub seconds: u64,
    pub project: &'static str,
    pub command: &'static str,
    /// With their count.
    pub hosts: &'static str,
    pub status: u8,
    pub exit_info: u8,
    pub gpu_option: &'static str,
    pub requirement: &'static str,
    pub destination: &'static str,
    pub index_ranges: &'static str,
    /// The key and value that `gpuRusage` has, if any.
    pub gpu_usage: Option<(&'static str, String)>,
}

pub fn compat(name: &str) -> Option<(&'static str, String)> {
    Some(("GPU_ALLOC_COMPAT", read(fixture(&format!("compat/{name}.txt"))).trim().to_owned()))
}

pub fn job(job: u64) -> Record {
    Record {
        job,
        index: 0,
        start: START,
        seconds: 100,
        project: "optics",
        command: "python train.py",
        hosts: r#"1 "4*hostB-001""#,
        status: 64,
        exit_info: 0,
        gpu_option: "",
        requirement: "select[type == local] rusage[ngpus_physical=1.00] ",
        destination: "",
        index_ranges: "0",
        gpu_usage: compat("whole_gpu"),
    }
}

impl Record {
    pub fn line(&self) -> String {
        let Self { job, index, start, seconds, project, hosts, status, exit_info, .. } = self;
        let Self { gpu_option, requirement, destination, index_ranges, .. } = self;
        let (submit, end) = (START - 60, START.max(*start) + seconds);
        let command = self.command.replace('"', "\"\"");
        let usage = self.gpu_usage.as_ref().map_or("0".to_owned(), |(key, value)| {
            format!(r#"1 "hostB-001" 1 "{key}" "{}""#, value.replace('"', "\"\""))
        });
        let rusage = ["0"; 19].join(" ");
        let parts = [
            format!(
                r#""JOB_FINISH" "10.108" {end} {job} 1001 0 4 {submit} 0 0 {start} "ann" "gpu" "" "" """#
            ),
            format!(
                r#""login1" "/home/ann" "" "" "" "1.{job}" 0 {hosts} {status} 1.0 "train" "{command}" {rusage}"#
            ),
            format!(
                r#""" "{project}" 0 4 "" "" {index} 0 0 "" "" "" "" 0 "" {exit_info} "" -1 "" "" "" "" -1 "" """#
            ),
            format!(
                r#"0 "" 0 "" "" 1 1042 "{gpu_option}" 0 -1 0 0 "{requirement}" "" -1 "{destination}" -1 0 """#
            ),
            format!(
                r#"0 0 "" {seconds} "" 0 "" 0.0 0.0 0.0 0.0 0.0 {hosts} -1 {index_ranges} 0 {usage} 0 0"#
            ),
        ];
        parts.join(" ") + "\n"
    }
}
