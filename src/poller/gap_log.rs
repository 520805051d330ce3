//! Logs each gap once, when it appears.

use crate::metrics::Figures;

/// The `effect` of each gap in the last figures. Remedies are not compared, as they can quote an error with a time.
#[derive(Default)]
pub struct GapLog(Vec<String>);

impl GapLog {
    pub fn update(&mut self, figures: &Figures) {
        let logged = std::mem::take(&mut self.0);
        for gap in figures.gaps() {
            if !logged.contains(&gap.effect) && !self.0.contains(&gap.effect) {
                tracing::warn!(gap = gap.gap.word(), "{gap}");
            }
            self.0.push(gap.effect);
        }
    }
}
