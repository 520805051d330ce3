//! Writes records of the accounting log.

use jiff::Timestamp;

/// 2026-03-02 00:00 UTC.
pub const START: u64 = 1_772_409_600;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub id: u64,
    pub start: u64,
    /// What stands between the group and the job's name.
    pub names: &'a str,
    /// The job has this many hosts from `gpu01` on, with one GPU on each.
    pub hosts: u64,
    /// The server's local time less UTC, in seconds.
    pub offset: i64,
}

pub const JOB: Job<'_> = Job { id: 1, start: START, names: "project=vision", hosts: 1, offset: 0 };

impl Job<'_> {
    pub fn line(&self, kind: char, time: u64, text: &str) -> String {
        let local = Timestamp::from_second(time as i64 + self.offset)
            .unwrap()
            .strftime("%m/%d/%Y %H:%M:%S")
            .to_string();
        format!("{local};{kind};{}.pbs01;{text}\n", self.id)
    }

    fn fields(&self) -> String {
        let Self { start, names, hosts, .. } = self;
        let each = |form: fn(u64) -> String| Vec::from_iter((1..=*hosts).map(form)).join("+");
        format!(
            "user=alice group=lab {names} jobname=train queue=gpu ctime={start} qtime={start} etime={start} start={start} \
            exec_host={} exec_vnode={} Resource_List.ngpus={hosts} ",
            each(|host| format!("gpu{host:02}/0")),
            each(|host| format!("(gpu{host:02}:ncpus=1:ngpus=1)")),
        )
    }

    pub fn begin(&self) -> String {
        self.line('S', self.start, &self.fields())
    }

    pub fn end(&self, time: u64) -> String {
        self.finish('E', time, 0, time - self.start)
    }

    pub fn finish(&self, kind: char, time: u64, status: i32, walltime: u64) -> String {
        let walltime = format!("{:02}:{:02}:{:02}", walltime / 3600, walltime / 60 % 60, walltime % 60);
        let ending = format!(
            "session=1 end={time} Exit_status={status} resources_used.walltime={walltime} run_count=1"
        );
        self.line(kind, time, &(self.fields() + &ending))
    }

    /// The job keeps its first `hosts`.
    pub fn release(&self, time: u64, hosts: u64) -> String {
        self.line('u', time, &self.fields()) + &self.line('c', time, &Self { hosts, ..*self }.fields())
    }
}
