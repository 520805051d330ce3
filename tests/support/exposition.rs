//! Reads the text format. Families are named without `hpc_gpu_`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

pub struct Exposition {
    pub text: String,
}

type Labels<'a> = &'a [(&'a str, &'a str)];

impl Exposition {
    /// The labels and value of each series that has these labels.
    pub fn series(&self, family: &str, wanted: Labels<'_>) -> Vec<(BTreeMap<&str, &str>, f64)> {
        static LABEL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u:(\w+))="((?:[^"\\]|\\.)*)""#).unwrap());
        let name = format!("hpc_gpu_{family}");
        let needles: Vec<_> = wanted.iter().map(|(key, value)| format!("{key}=\"{value}\"")).collect();
        (self.text.lines())
            .filter_map(|line| line.strip_prefix(&name).filter(|rest| rest.starts_with(['{', ' '])))
            .filter(|rest| needles.iter().all(|needle| rest.contains(needle)))
            .map(|rest| {
                let (labels, value) = rest.rsplit_once(' ').unwrap();
                let labels = LABEL
                    .captures_iter(labels)
                    .map(|found| found.extract().1)
                    .map(|[key, value]| (key, value));
                (labels.collect::<BTreeMap<_, _>>(), value.parse().unwrap())
            })
            .filter(|(labels, _)| wanted.iter().all(|(key, value)| labels.get(key) == Some(value)))
            .collect()
    }

    /// `None` where no series matches, since missing is not zero.
    pub fn sum(&self, family: &str, labels: Labels<'_>) -> Option<u64> {
        self.series(family, labels).iter().map(|(_, value)| *value as u64).reduce(|a, b| a + b)
    }

    /// The sums for each value of a label, without those that are 0.
    pub fn by(&self, label: &str, family: &str, labels: Labels<'_>) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for (labels, value) in self.series(family, labels).into_iter().filter(|(_, value)| *value > 0.0) {
            *sums.entry(labels[label].to_owned()).or_default() += value as u64;
        }
        sums
    }

    pub fn is_up(&self, source: &str) -> bool {
        self.sum("source_up", &[("source", source)]).unwrap() == 1
    }

    pub fn rejected(&self, source: &str) -> u64 {
        self.sum("source_rejected_records_total", &[("source", source)]).unwrap()
    }

    /// The states that have anything in them, as in `allocated=3 free=1`.
    pub fn states(&self, family: &str, labels: Labels<'_>) -> String {
        let sums = self.by("state", family, labels);
        let states = ["allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free"];
        states
            .map(|state| Some(format!("{state}={}", sums.get(state)?)))
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// What each job has on each node, as in `12_3 gpu01 running 2 [0, 3]`.
    pub fn holdings(&self) -> Vec<String> {
        let describe = |(labels, count): (BTreeMap<&str, &str>, f64)| {
            let same = ["job_id", "node", "hold"].map(|label| (label, labels[label]));
            let indices =
                self.by("index", "job_device_info", &same).into_keys().collect::<Vec<_>>().join(", ");
            format!("{} {count} [{indices}]", same.map(|(_, value)| value).join(" "))
        };
        let mut all: Vec<_> = self.series("job_node_devices", &[]).into_iter().map(describe).collect();
        all.sort();
        all
    }

    pub fn node(&self, name: &str) -> String {
        self.states("node_devices", &[("node", name)])
    }
}
