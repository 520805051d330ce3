//! Reads the string by its lengths where they all fit, and otherwise by its counts.

use super::{Allocation, Card, Gpu, GpuOptions, HostPart, Instance, Place, Task};
use crate::scheduler::BadRecord;

/// Reads `97:0,1,...,1,EFFECTIVE_GPU_REQ:num=1:mode=shared,`.
pub fn decode(text: &str) -> Result<Allocation<'_>, BadRecord> {
    let read = |trust_lengths| {
        let mut reader = Reader { rest: text, trust_lengths };
        let allocation = reader.record(Reader::job)?;
        if reader.rest.is_empty() { Ok(allocation) } else { Err(reader.expected("the end")) }
    };
    read(true).or_else(|_| read(false)).map_err(|Expected { what, bytes_left }| match bytes_left {
        0 => BadRecord::new(format!("the string is cut off where {what} should be")),
        _ => BadRecord::new(format!("expected {what} at byte {}", text.len() - bytes_left + 1)),
    })
}

struct Expected {
    what: &'static str,
    bytes_left: usize,
}

type Read<T> = Result<T, Expected>;

/// The input cannot make this reader run away: the functions below fix the nesting, and every entry consumes bytes.
struct Reader<'a> {
    rest: &'a str,
    /// Follow the stated lengths, which lets the reader skip fields that a later fix pack adds.
    trust_lengths: bool,
}

impl<'a> Reader<'a> {
    fn job(&mut self) -> Read<Allocation<'a>> {
        Ok(Allocation {
            lengths_exact: self.trust_lengths,
            unknown: self.numbers()?,
            hosts: self.list(Self::host)?,
            settings: self.settings(true)?,
        })
    }

    fn host(&mut self) -> Read<HostPart<'a>> {
        let length: usize = self.number_before(b':', "the length of a host name")?;
        let host = self.text_before(b',', "a host name")?;
        if self.trust_lengths && host.len() != length {
            return Err(self.expected("a host name of the stated length"));
        }
        let [unknown, gpu_entries, memory_reserved] = self.numbers()?;
        let (tasks, settings) = (self.list(Self::task)?, self.settings(false)?);
        Ok(HostPart { host, gpu_entries, memory_reserved, tasks, settings, unknown: [unknown] })
    }

    fn task(&mut self) -> Read<Task<'a>> {
        Ok(Task {
            task: self.number_before(b',', "a task number")?,
            gpus: self.list(Self::gpu)?,
            settings: self.settings(false)?,
            mig_instances: self.list(Self::instance)?,
        })
    }

    fn gpu(&mut self) -> Read<Gpu<'a>> {
        let gpu_index = self.number_before(b',', "a GPU index")?;
        Ok(Gpu { gpu_index, card: self.card()?, unknown: self.numbers()? })
    }

    fn instance(&mut self) -> Read<Instance<'a>> {
        let gpu_index = self.number_before(b',', "a GPU index")?;
        let [a, gpu_instance, compute_instance, b, c, d] = self.numbers()?;
        let place = |packed: i64| Place { placement: packed >> 8, size: packed.max(0) as u8 };
        Ok(Instance {
            gpu_index,
            gpu_instance: place(gpu_instance),
            compute_instance: place(compute_instance),
            card: self.card()?,
            unknown: [a, b, c, d],
        })
    }

    fn card(&mut self) -> Read<Option<Card<'a>>> {
        if self.number_before::<u8>(b',', "0 or 1")? == 0 {
            return Ok(None);
        }
        self.record(|card| {
            let model = card.text_before(b',', "a model")?;
            let [memory_mib, compute_capability_major, compute_capability_minor, usable_memory_mib] =
                card.numbers()?;
            let unknown = card.numbers()?;
            Ok(Some(Card {
                model,
                memory_mib,
                compute_capability_major,
                compute_capability_minor,
                usable_memory_mib,
                unknown,
            }))
        })
    }

    /// Reads `KEY:value,` settings. A value may have commas, as in `mps=yes,shared`. The job's last runs to the end.
    fn settings(&mut self, ends_the_string: bool) -> Read<GpuOptions<'a>> {
        let count: u64 = self.number_before(b',', "a count of settings")?;
        let mut settings = Vec::new();
        for left in (0..count).rev() {
            let key = self.text_before(b':', "the name of a setting")?;
            let mut commas = self.rest.match_indices(',').map(|(at, _)| at);
            let end = match (left, ends_the_string) {
                (0, true) => self.rest.strip_suffix(',').map(str::len),
                (0, false) => commas.next(),
                _ => commas.find(|at| self.rest[at + 1..].starts_with(|c: char| c.is_ascii_uppercase())),
            };
            let end = end.ok_or(Expected { what: "the comma after a setting", bytes_left: 0 })?;
            settings.push((key, self.value(end)?));
            self.rest = &self.rest[end + 1..];
        }
        Ok(GpuOptions(settings))
    }

    /// The value up to `end`. Without lengths, fails if the value seems to run on into a second string.
    fn value(&self, end: usize) -> Read<&'a str> {
        let value = &self.rest[..end];
        let begins_a_record =
            |part: &str| part.split_once(':').is_some_and(|(n, _)| n.parse::<u64>().is_ok());
        if !self.trust_lengths && value.split(',').skip(1).any(begins_a_record) {
            let first = value.find(',').map_or(0, |at| at + 1);
            return Err(Expected { what: "the end", bytes_left: self.rest.len() - first });
        }
        Ok(value)
    }

    fn list<T>(&mut self, entry: impl Fn(&mut Self) -> Read<T>) -> Read<Vec<T>> {
        let count: u64 = self.number_before(b',', "a count")?;
        (0..count).map(|_| self.record(&entry)).collect()
    }

    fn record<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let length = self.number_before(b':', "the length of a record")?;
        if !self.trust_lengths {
            return read(self);
        }
        let (inside, after) = self.rest.split_at_checked(length).ok_or(self.expected("a longer record"))?;
        if !inside.ends_with(',') {
            return Err(self.expected("a record that ends in a comma"));
        }
        self.rest = after;
        read(&mut Self { rest: inside, trust_lengths: true })
    }

    fn numbers<const N: usize>(&mut self) -> Read<[i64; N]> {
        let mut numbers = [0; N];
        for number in &mut numbers {
            *number = self.number_before(b',', "a number")?;
        }
        Ok(numbers)
    }

    fn number_before<T: std::str::FromStr>(&mut self, end: u8, what: &'static str) -> Read<T> {
        let here = self.expected(what);
        let digits = self.rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b'-').count();
        let (number, rest) = self.rest.split_at(digits);
        if rest.is_empty() {
            return Err(Expected { what, bytes_left: 0 });
        }
        let Some(rest) = rest.strip_prefix(char::from(end)) else { return Err(here) };
        self.rest = rest;
        number.parse().map_err(|_| here)
    }

    fn text_before(&mut self, end: u8, what: &'static str) -> Read<&'a str> {
        let at = memchr::memchr(end, self.rest.as_bytes()).ok_or(Expected { what, bytes_left: 0 })?;
        let text = &self.rest[..at];
        self.rest = &self.rest[at + 1..];
        Ok(text)
    }

    fn expected(&self, what: &'static str) -> Expected {
        Expected { what, bytes_left: self.rest.len() }
    }
}
