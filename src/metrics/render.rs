//! Writes the catalogue in both text formats.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabel, EncodeLabelSet, LabelSetEncoder, MetricEncoder, NoLabelSet,
    prometheus_text, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::family::{Family, Kind, Value};
use super::label::without_controls;
use super::{CATALOGUE, Collectors, Figures};
use crate::ledger::usage::WAIT_BUCKETS;

const ENCODABLE: &str = "every value is encodable, and memory takes any text";

pub struct Exposition {
    /// The gauges are nearly all of the text, and read the same in both formats.
    gauges: Registry,
    others: Registry,
    /// The families that were left out for having too many series.
    pub refused: Vec<&'static str>,
}

impl Exposition {
    /// Writes both formats, and encodes the gauges only once.
    pub fn write(&self, classic: &mut impl fmt::Write, open_metrics: &mut impl fmt::Write) {
        text::encode_registry(&mut Both(classic, open_metrics), &self.gauges)
            .and_then(|()| prometheus_text::encode(classic, &self.others))
            .and_then(|()| text::encode(open_metrics, &self.others))
            .expect(ENCODABLE);
    }

    pub fn classic(&self) -> String {
        let mut page = String::new();
        text::encode_registry(&mut page, &self.gauges)
            .and_then(|()| prometheus_text::encode(&mut page, &self.others))
            .expect(ENCODABLE);
        page
    }

    pub fn log_refusals(&self) {
        for name in &self.refused {
            tracing::error!(
                "left out {name}, which has too many series; turn its collector off, or raise --max-series"
            );
        }
    }
}

pub fn render(figures: &Arc<Figures>, collectors: Collectors) -> Exposition {
    let (mut gauges, mut others, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    let is_served = |family: &&Family| {
        family.switch.is_on(collectors) && !family.reveals().any(|subject| figures.withheld.hides(subject))
    };
    for family in CATALOGUE.iter().flat_map(|(_, families)| *families).filter(is_served) {
        let mut series = 0;
        (family.samples)(figures, &mut |_, _| series += 1);
        match series {
            0 => {}
            _ if series > collectors.max_series => refused.push(family.name),
            _ if family.kind == Kind::Gauge => gauges.push(family),
            _ => others.push(family),
        }
    }
    let registry = |families| {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Constant { figures: Arc::clone(figures), families }));
        registry
    };
    Exposition { gauges: registry(gauges), others: registry(others), refused }
}

struct Both<'a>(&'a mut dyn fmt::Write, &'a mut dyn fmt::Write);

impl fmt::Write for Both<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write_str(text).and_then(|()| self.1.write_str(text))
    }
}

struct Constant {
    figures: Arc<Figures>,
    families: Vec<&'static Family>,
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.families.iter().map(|family| family.name)).finish()
    }
}

impl Collector for Constant {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in &self.families {
            let (name, metric_type) = match family.kind {
                Kind::Gauge => (family.name, MetricType::Gauge),
                Kind::Counter => (family.name.trim_end_matches("_total"), MetricType::Counter),
                Kind::Histogram => (family.name, MetricType::Histogram),
            };
            let mut series = encoder.encode_descriptor(name, family.help, None, metric_type)?;
            let mut result = Ok(());
            (family.samples)(&self.figures, &mut |values, value| {
                debug_assert_eq!(values.len(), family.labels.len(), "{}", family.name);
                result = result.and_then(|()| match values {
                    [] => encode_value(&mut series, family.kind, &value),
                    _ => encode_value(
                        &mut series.encode_family(&Labels(family.labels, values))?,
                        family.kind,
                        &value,
                    ),
                });
            });
            result?;
        }
        Ok(())
    }
}

fn encode_value(encoder: &mut MetricEncoder<'_>, kind: Kind, value: &Value<'_>) -> fmt::Result {
    match (kind, value) {
        (_, Value::Waits(waits)) => {
            let bounds = WAIT_BUCKETS.iter().map(|&bound| bound as f64).chain([f64::INFINITY]);
            // The encoder adds the buckets up, and a state file can hold any numbers.
            let runs = waits.runs.map(|runs| runs.min(u64::MAX / waits.runs.len() as u64));
            let buckets: Vec<_> = bounds.zip(runs).collect();
            encoder.encode_histogram::<NoLabelSet>(waits.seconds as f64, runs.iter().sum(), &buckets, None)
        }
        (Kind::Counter, Value::Whole(count)) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
        (Kind::Counter, Value::Real(amount)) => encoder.encode_counter::<NoLabelSet, _, u64>(amount, None),
        (_, Value::Whole(count)) => encoder.encode_gauge(&i64::try_from(*count).unwrap_or(i64::MAX)),
        (_, Value::Real(amount)) => encoder.encode_gauge(amount),
    }
}

struct Labels<'a>(&'a [&'a str], &'a [&'a str]);

impl EncodeLabelSet for Labels<'_> {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> fmt::Result {
        self.0
            .iter()
            .zip(self.1)
            .try_for_each(|(&name, &value)| (name, without_controls(value)).encode(encoder.encode_label()))
    }
}
