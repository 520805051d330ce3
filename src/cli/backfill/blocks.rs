//! Writes samples as OpenMetrics text, in one file for each of Prometheus's blocks.
//!
//! promtool reads a file once for each block in it, so a year in one file would take it hours.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use foldhash::HashSet;
use jiff::Timestamp;

use super::folder::Folder;
use crate::metrics::{HISTORY_HEADER, HistorySample};

/// promtool rounds a duration down to 2h × 3ⁿ, and aligns the blocks to multiples of it since 1970.
pub const BLOCK_HOURS: i64 = 486;

pub struct Blocks<'a> {
    folder: &'a Folder,
    /// The files of the present step and of the one before, by the start of their blocks.
    open: BTreeMap<i64, BufWriter<File>>,
    /// The last two steps: the time of each, and the text that ends its lines.
    previous: Option<(i64, String)>,
    present: Option<(i64, String)>,
    counters: HashSet<String>,
    pub files: Vec<PathBuf>,
    pub bytes: u64,
}

fn block(time: i64) -> i64 {
    time - time.rem_euclid(BLOCK_HOURS * 3600)
}

impl<'a> Blocks<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        let (open, counters) = Default::default();
        Self { folder, open, previous: None, present: None, counters, files: Vec::new(), bytes: 0 }
    }

    pub fn move_to(&mut self, time: i64) -> io::Result<()> {
        self.previous = self.present.replace((time, format!(" {time}\n")));
        self.close_before(self.previous.as_ref().map_or(i64::MIN, |&(previous, _)| block(previous)))
    }

    /// `increase()` does not count a first value, so a new counter gets a 0 one step earlier.
    pub fn write(&mut self, sample: &HistorySample<'_>) -> io::Result<()> {
        let is_new = sample.is_counter && !self.counters.contains(sample.series);
        if is_new {
            self.counters.insert(sample.series.to_owned());
        }
        let zero = self.previous.as_ref().filter(|_| is_new).map(|step| (step, 0));
        for ((time, ending), value) in
            zero.into_iter().chain(self.present.as_ref().map(|step| (step, sample.value)))
        {
            let file = match self.open.entry(block(*time)) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(place) => {
                    let start = Timestamp::from_second(*place.key()).map_err(io::Error::other)?;
                    let path = self.folder.file(start);
                    let file = place.insert(BufWriter::with_capacity(1 << 18, File::create_new(&path)?));
                    self.files.push(path);
                    file.write_all(HISTORY_HEADER.as_bytes())?;
                    file
                }
            };
            file.write_all(sample.series.as_bytes())?;
            write!(file, " {value}{ending}")?;
        }
        Ok(())
    }

    /// promtool refuses a file without its last line, so one that was cut off cannot be loaded.
    pub fn close_before(&mut self, time: i64) -> io::Result<()> {
        while let Some(oldest) = self.open.first_entry().filter(|oldest| *oldest.key() < time) {
            let mut file = oldest.remove();
            file.write_all(b"# EOF\n")?;
            self.bytes += file.into_inner()?.metadata()?.len();
        }
        Ok(())
    }
}
