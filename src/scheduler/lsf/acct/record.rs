//! The layout of a `JOB_FINISH` record, under IBM's names for its fields.

use super::fields::{Field, Fields};
use crate::scheduler::BadRecord;
use crate::scheduler::lsf::compat;

/// The key under which `submitExt` has the argument of `bsub -gpu`.
const GPU_OPTION_KEY: &[u8] = b"1042";

pub const START: &[u8] = b"\"JOB_FINISH\" \"";

pub const RUN_TOGETHER: &str =
    "another record follows on the same line; each needs a line that ends in LF or CRLF";

pub const OLD_STYLE_PREFIX: &[u8] = b"GPU_ALLOC=";

/// The fields that matter here. Times are 0 where there is none.
#[derive(Debug, Default)]
pub struct Record<'a> {
    pub version: Field<'a>,
    pub event_time: i64,
    pub job_id: i64,
    pub processors: i64,
    pub submit_time: i64,
    pub begin_time: i64,
    pub start_time: i64,
    pub user: Field<'a>,
    pub queue: Field<'a>,
    pub res_req: Field<'a>,
    /// The hosts as text, for `Fields` to split. A host is listed once for each slot.
    pub exec_hosts: &'a [u8],
    pub status: i64,
    pub project: Field<'a>,
    pub index: i64,
    pub reservation: Field<'a>,
    pub exit_info: i64,
    /// In a job that was never resized, 0 or about its start.
    pub last_resize_time: i64,
    pub gpu_option: Field<'a>,
    pub effective_res_req: Field<'a>,
    pub destination_cluster: Field<'a>,
    pub run_time: Option<i64>,
    pub ineligible_time: i64,
    pub requeue_time: i64,
    pub compat: Vec<Field<'a>>,
    pub old_style: Vec<Field<'a>>,
    /// An error in the later fields. The earlier ones, which say who ran for how long, are still good.
    pub damage: Option<BadRecord>,
}

impl<'a> Record<'a> {
    /// Reads what follows `"JOB_FINISH"`. Releases only add fields, so the version is no guide to the layout.
    pub fn read(mut fields: Fields<'a>) -> Result<Self, BadRecord> {
        let mut record = Self::default();
        record.read_lsf_7(&mut fields)?;
        let has_gpu_fields = matches!(record.version.0, [b'1'..=b'9', b'0'..=b'9', b'.', ..]);
        match record.read_lsf_9(&mut fields) {
            Err(_) if fields.is_empty() && !has_gpu_fields => {}
            Err(cause) => return Err(cause),
            Ok(()) if has_gpu_fields => record.damage = record.read_lsf_10(&mut fields).err(),
            Ok(()) => {}
        }
        // Extra fields from a later fix pack are ignored, but a second record on the line is an error.
        if fields.rest().windows(START.len()).any(|bytes| bytes == START) {
            record.damage = Some(BadRecord::new(RUN_TOGETHER));
        }
        Ok(record)
    }

    fn read_lsf_7(&mut self, fields: &mut Fields<'a>) -> Result<(), BadRecord> {
        self.version = fields.field("the version")?;
        self.event_time = fields.number("eventTime")?;
        self.job_id = fields.number("jobId")?;
        fields.skip(2, "numProcessors")?;
        self.processors = fields.number("numProcessors")?;
        self.submit_time = fields.number("submitTime")?;
        self.begin_time = fields.number("beginTime")?;
        fields.number("termTime")?;
        self.start_time = fields.number("startTime")?;
        self.user = fields.field("userName")?;
        self.queue = fields.field("queue")?;
        self.res_req = fields.field("resReq")?;
        fields.skip(8, "askedHosts")?;
        fields.skip_list(1, "askedHosts")?;
        self.exec_hosts = fields.list("execHosts")?;
        self.status = fields.number("jStatus")?;
        fields.skip(3 + 19 + 1, "projectName")?;
        self.project = fields.field("projectName")?;
        fields.number("exitStatus")?;
        fields.skip(3, "idx")?;
        self.index = fields.number("idx")?;
        fields.skip(4, "rsvId")?;
        self.reservation = fields.field("rsvId")?;
        fields.skip(3, "exitInfo")?;
        self.exit_info = fields.number("exitInfo")?;
        Ok(())
    }

    fn read_lsf_9(&mut self, fields: &mut Fields<'a>) -> Result<(), BadRecord> {
        fields.skip(11, "lastResizeTime")?;
        self.last_resize_time = fields.field("lastResizeTime")?.number().unwrap_or(0);
        fields.skip(2, "submitExt")?;
        for _ in 0..fields.count("submitExt")? {
            let (key, value) = (fields.field("submitExt")?, fields.field("submitExt")?);
            if key.0 == GPU_OPTION_KEY {
                self.gpu_option = value;
            }
        }
        fields.skip_list(6, "hostRusage")?;
        fields.skip(3, "effectiveResReq")?;
        self.effective_res_req = fields.field("effectiveResReq")?;
        fields.skip(2, "dstCluster")?;
        self.destination_cluster = fields.field("dstCluster")?;
        fields.skip(6, "runTime")?;
        let run_time = fields.number("runTime")?;
        // Trust runTime only if a field follows, as a number at the very end may have lost digits.
        fields.skip(1, "subcwd")?;
        self.run_time = Some(run_time);
        Ok(())
    }

    fn read_lsf_10(&mut self, fields: &mut Fields<'a>) -> Result<(), BadRecord> {
        fields.skip_list(2, "networks")?;
        fields.skip(6, "allocSlots")?;
        fields.skip_list(1, "allocSlots")?;
        self.ineligible_time = fields.number("ineligiblePendTime")?;
        // From here on, an early fix pack may end the record.
        if !fields.is_empty() {
            fields.skip_list(3, "indexRanges")?;
        }
        if !fields.is_empty() {
            self.requeue_time = fields.number("requeueTime")?;
        }
        if !fields.is_empty() {
            for _ in 0..fields.count("gpuRusage")? {
                fields.skip(1, "gpuRusage")?;
                self.read_pairs(fields, "gpuRusage")?;
            }
        }
        if !fields.is_empty() {
            fields.skip_list(1, "storageInfo")?;
        }
        if !fields.is_empty() {
            self.read_pairs(fields, "finishKVP")?;
        }
        Ok(())
    }

    /// Collects the GPU values of a list of pairs, by key or by form: the only public GPU records have scrubbed keys.
    fn read_pairs(&mut self, fields: &mut Fields<'a>, name: &str) -> Result<(), BadRecord> {
        for _ in 0..fields.count(name)? {
            let (key, value) = (fields.field(name)?, fields.field(name)?);
            let digits = value.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let looks_like_it = digits > 0 && matches!(value.0[digits..], [b':', b'0'..=b'9', b',', ..]);
            if looks_like_it || key.0 == compat::KEY.as_bytes() && !value.0.is_empty() {
                self.compat.push(value);
            } else if value.0.starts_with(OLD_STYLE_PREFIX) {
                self.old_style.push(value);
            }
        }
        Ok(())
    }
}
