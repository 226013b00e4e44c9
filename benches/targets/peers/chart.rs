//! Renders throughput results as an SVG bar chart that is legible on light and dark backgrounds.

use super::{comparisons::Target, row_result::RowResult};
use crate::{output::format_number, statistics::compute_max};

// Lengths are in pixels.
const CHART_WIDTH: usize = 840;
const HEADER_HEIGHT: usize = 44;
const HEADER_TEXT_Y: usize = 22;
const ROW_HEIGHT: usize = 52;
const BAR_HEIGHT: usize = 17;
const BAR_X: usize = 250;
const MAX_BAR_WIDTH: f64 = 360.0;
const RATIO_X: usize = CHART_WIDTH - 8;

const TITLE: &str = "Commands per second, each synced to disk before its response";
const STYLE: &str = "
text { font: 13px -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #747d88 }
.strong { font-weight: 600 }
.end { text-anchor: end }
.docket { fill: #2f81f7 }
rect.peer { fill: #8b949e }
";

/// Renders `results` on one scale. Omits fixed-rate rows, whose rate is an input.
pub fn render_svg(results: &[RowResult]) -> String {
    let results = Vec::from_iter(
        results.iter().filter(|result| matches!(result.row.target, Target::MinRatio(_))),
    );
    let max_rate =
        compute_max(results.iter().flat_map(|result| [result.docket_rate, result.baseline_rate]));
    let render_bar = |y: usize, class: &str, label: &str, rate: f64| {
        let width = (rate / max_rate * MAX_BAR_WIDTH).ceil() as usize;
        let rectangle = format!(
            "<rect x=\"{BAR_X}\" y=\"{y}\" width=\"{width}\" height=\"{BAR_HEIGHT}\" rx=\"2\" \
             class=\"{class}\"/>\n"
        );
        let caption = format!("{} {label}", format_number(rate));
        rectangle + &render_text(BAR_X + width + 6, y + 13, class, &caption)
    };
    let mut body = render_text(BAR_X, HEADER_TEXT_Y, "strong", TITLE);
    body += &render_text(RATIO_X, HEADER_TEXT_Y, "strong end", "Ratio");
    for (index, result) in results.iter().enumerate() {
        let row_y = HEADER_HEIGHT + index * ROW_HEIGHT;
        let text_y = row_y + BAR_HEIGHT + 5;
        let ratio = format!("{}×", format_number(result.ratio));
        body += &render_text(BAR_X - 12, text_y, "strong end", result.row.workload);
        body += &render_bar(row_y, "docket", "Docket", result.docket_rate);
        body +=
            &render_bar(row_y + BAR_HEIGHT + 2, "peer", result.row.baseline, result.baseline_rate);
        body += &render_text(RATIO_X, text_y, "strong end", &ratio);
    }
    let height = HEADER_HEIGHT + results.len() * ROW_HEIGHT;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{CHART_WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {CHART_WIDTH} {height}\" role=\"img\">\n\
         <title>{TITLE}</title>\n<style>{STYLE}</style>\n{body}</svg>\n"
    )
}

fn render_text(x: usize, y: usize, class: &str, text: &str) -> String {
    format!("<text x=\"{x}\" y=\"{y}\" class=\"{class}\">{text}</text>\n")
}
