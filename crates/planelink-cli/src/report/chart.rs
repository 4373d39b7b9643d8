//! The report as an SVG bar chart.
//!
//! The scale is linear, so that lengths compare truly. The chart brings its own background, which follows the reader's
//! colour scheme where the viewer says what that is, and so stays legible on any page where it does not.

use super::{Report, Row, figure};

const MARGIN: f64 = 24.0;
const ROW_HEIGHT: f64 = 30.0;
const BAR_HEIGHT: f64 = 18.0;
const LONGEST_BAR: f64 = 520.0;
const COLOURS: usize = 6;

const STYLE: &str = "\
text{font-family:-apple-system,'Segoe UI',Helvetica,Arial,sans-serif;font-size:14px;fill:#1f2328}
.title{font-size:18px;font-weight:600}.value{font-weight:600}.quiet{font-size:13px;fill:#59636e}
.card{fill:#ffffff;stroke:#d1d9e0}.grid{stroke:#e6eaef}
.c0{fill:#1a9e6e}.c1{fill:#3b82e6}.c2{fill:#dd9222}.c3{fill:#8b949e}.c4{fill:#a371f7}.c5{fill:#db61a2}
@media (prefers-color-scheme:dark){
text{fill:#f0f6fc}.quiet{fill:#9198a1}.card{fill:#0d1117;stroke:#3d444d}.grid{stroke:#21262d}
}";

pub(super) fn svg(report: &Report) -> String {
    let rows: Vec<(&Row, f64)> =
        report.rows.iter().filter_map(|row| Some((row, row.measured.as_ref()?.value))).collect();
    let mut groups: Vec<&str> = Vec::new();
    for (row, _) in &rows {
        if !groups.contains(&row.group.as_str()) {
            groups.push(&row.group);
        }
    }
    let colour = |group: &str| groups.iter().position(|&name| name == group).unwrap_or(0) % COLOURS;

    let mut body = Vec::new();
    let mut right = MARGIN + text_width(&report.title, 19.0).max(text_width(&report.subtitle, 13.0));
    let mut y = MARGIN + 14.0;
    body.push(text(MARGIN, y, "class=\"title\"", &report.title));
    if !report.subtitle.is_empty() {
        y += 22.0;
        body.push(text(MARGIN, y, "class=\"quiet\"", &report.subtitle));
    }

    let left = MARGIN + rows.iter().map(|(row, _)| text_width(&row.label, 14.0)).fold(0.0, f64::max).ceil() + 12.0;
    let top = y + 18.0;
    let bottom = top + ROW_HEIGHT * rows.len() as f64;
    let largest = if report.largest() > 0.0 { report.largest() } else { 1.0 };
    let length = |value: f64| value / largest * LONGEST_BAR;
    right = right.max(left + LONGEST_BAR);

    for (tick, label) in ticks(largest) {
        let x = (left + length(tick)).round() - 0.5;
        body.push(format!("<path class=\"grid\" d=\"M{x} {top}V{bottom}\"/>"));
        body.push(text(x, bottom + 17.0, "class=\"quiet\" text-anchor=\"middle\"", &label));
    }

    for (index, &(row, value)) in rows.iter().enumerate() {
        let middle = top + ROW_HEIGHT * (index as f64 + 0.5);
        let (bar, baseline) = (length(value).max(1.0), middle + 5.0);
        let value = format!("{} {}", figure(value), report.unit);
        body.push(text(left - 12.0, baseline, "text-anchor=\"end\"", &row.label));
        body.push(format!(
            "<rect class=\"bar c{}\" x=\"{left}\" y=\"{}\" width=\"{bar:.2}\" height=\"{BAR_HEIGHT}\" rx=\"2\"/>",
            colour(&row.group),
            middle - BAR_HEIGHT / 2.0,
        ));
        body.push(format!(
            "<text x=\"{:.1}\" y=\"{baseline}\"><tspan class=\"value\">{}</tspan>\
             <tspan class=\"quiet\" dx=\"10\">{}</tspan></text>",
            left + bar + 8.0,
            escaped(&value),
            escaped(&row.remark),
        ));
        right = right.max(left + bar + 18.0 + text_width(&value, 15.0) + text_width(&row.remark, 13.0));
    }

    y = bottom + 17.0;
    let mut x = f64::INFINITY;
    for group in groups.iter().filter(|group| !group.is_empty()) {
        let width = 18.0 + text_width(group, 13.0);
        if x + width > right {
            (x, y) = (MARGIN, y + 26.0);
        }
        let class = colour(group);
        body.push(format!("<circle class=\"c{class}\" cx=\"{:.1}\" cy=\"{}\" r=\"6\"/>", x + 6.0, y - 4.5));
        body.push(text(x + 18.0, y, "class=\"quiet\"", group));
        right = right.max(x + width);
        x += width + 16.0;
    }

    let (width, height) = ((right + MARGIN).ceil(), y + MARGIN - 4.0);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\">\n<title>{}</title>\n<style>\n{STYLE}\n</style>\n\
         <rect class=\"card\" x=\"0.5\" y=\"0.5\" width=\"{}\" height=\"{}\" rx=\"8\"/>\n{}\n</svg>\n",
        escaped(&report.title),
        width - 1.0,
        height - 1.0,
        body.join("\n"),
    )
}

/// Round values from zero up to `largest`, seven at most, with their labels.
fn ticks(largest: f64) -> impl Iterator<Item = (f64, String)> {
    let decade = 10f64.powf((largest / 6.0).log10().floor());
    let step = decade * [1.0, 2.0, 5.0].into_iter().find(|times| largest <= 6.0 * times * decade).unwrap_or(10.0);
    let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
    let values = (0..=6).map(move |index| f64::from(index) * step).filter(move |&tick| tick <= largest);
    values.map(move |tick| (tick, format!("{tick:.decimals$}")))
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y}\" {attributes}>{}</text>", escaped(content))
}

/// An estimate, on the wide side: the viewer picks the font.
fn text_width(text: &str, font_size: f64) -> f64 {
    text.chars().count() as f64 * font_size * 0.54
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}
