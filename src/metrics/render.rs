//! Writes the catalogue in both text formats.

use std::sync::Arc;

use compact_str::{ToCompactString, format_compact};

use super::family::{Family, Kind, Value};
use super::sample::{Format, histogram_series, start_series};
use super::{CATALOGUE, Collectors, Figures};

/// Text is handed on in pieces of about this size.
const CHUNK_BYTES: usize = 1 << 15;

pub struct Exposition {
    figures: Arc<Figures>,
    /// The gauges are nearly all of the text, and read the same in both formats.
    gauges: Vec<&'static Family>,
    others: Vec<&'static Family>,
    /// The families that were left out for having too many series.
    pub refused: Vec<&'static str>,
}

impl Exposition {
    /// Writes both formats, and encodes the gauges only once.
    pub fn write(&self, mut classic: impl FnMut(&str), mut open_metrics: impl FnMut(&str)) {
        self.write_families(&self.gauges, Format::Classic, &mut |text| {
            classic(text);
            open_metrics(text);
        });
        self.write_families(&self.others, Format::Classic, &mut classic);
        self.write_families(&self.others, Format::OpenMetrics, &mut open_metrics);
        open_metrics("# EOF\n");
    }

    pub fn classic(&self) -> String {
        let mut page = String::new();
        self.write(|text| page.push_str(text), |_| {});
        page
    }

    fn write_families(&self, families: &[&Family], format: Format, write: &mut dyn FnMut(&str)) {
        let mut text = String::new();
        for family in families {
            let (name, kind) = match family.kind {
                Kind::Gauge => (family.name, "gauge"),
                Kind::Counter if format == Format::Classic => (family.name, "counter"),
                Kind::Counter => (family.name.trim_end_matches("_total"), "counter"),
                Kind::Histogram => (family.name, "histogram"),
            };
            text += &format!("# HELP {name} {}\n# TYPE {name} {kind}\n", family.help);
            (family.samples)(&self.figures, &mut |values, value| {
                let mut line = |suffix: &str, bound: Option<&str>, number: &str| {
                    start_series(&mut text, [family.name, suffix], family.labels, values, bound);
                    // The last label's comma becomes the brace. Without labels, the opening brace goes.
                    let ending = if text.pop() == Some(',') { "} " } else { " " };
                    text.push_str(ending);
                    text.push_str(number);
                    text.push('\n');
                };
                match value {
                    Value::Whole(count) => line("", None, &count.to_compact_string()),
                    Value::Real(amount) => line("", None, &format_compact!("{amount:?}")),
                    Value::Waits(waits) => histogram_series(waits, format, |suffix, bound, number| {
                        line(
                            suffix,
                            bound,
                            &format_compact!("{number}{}", if suffix == "_sum" { ".0" } else { "" }),
                        );
                    }),
                }
                if text.len() > CHUNK_BYTES {
                    write(&text);
                    text.clear();
                }
            });
        }
        write(&text);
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
    Exposition { figures: Arc::clone(figures), gauges, others, refused }
}
