//! A benchmark's results, shown as a table with bars or as a chart.

mod chart;
mod table;

use std::path::Path;

use crate::staged;

/// Rows of measurements that share one unit. Its `Display` is the table.
pub struct Report {
    title: String,
    subtitle: String,
    unit: &'static str,
    headings: Vec<String>,
    rows: Vec<Row>,
}

/// One case of a benchmark.
pub struct Row {
    label: String,
    group: String,
    remark: String,
    measured: Option<Measured>,
}

struct Measured {
    /// What the bar shows.
    value: f64,
    cells: Vec<String>,
}

impl Report {
    /// `headings` names the label column and then each of a row's cells. `unit` is that of the bars.
    pub fn new(title: impl Into<String>, unit: &'static str, headings: &[&str]) -> Self {
        let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
        Self { title: title.into(), subtitle: String::new(), unit, headings, rows: Vec::new() }
    }

    /// The line under the title: the card, the driver, the sizes.
    pub fn subtitle(mut self, subtitle: impl Into<String>) -> Self {
        self.subtitle = subtitle.into();
        self
    }

    pub fn push(&mut self, row: Row) {
        self.rows.push(row);
    }

    /// Writes the chart, as SVG.
    pub fn plot(&self, path: &Path) -> anyhow::Result<()> {
        staged::write(path, chart::svg(self).as_bytes())
    }

    /// The value of the longest bar.
    fn largest(&self) -> f64 {
        self.rows.iter().filter_map(|row| Some(row.measured.as_ref()?.value)).fold(0.0, f64::max)
    }
}

impl Row {
    /// A case that ran. `value` gives the bar its length, and `cells` fill the table's columns.
    pub fn measured(label: impl Into<String>, value: f64, cells: impl IntoIterator<Item = String>) -> Self {
        let value = if value.is_finite() { value.max(0.0) } else { 0.0 };
        let measured = Some(Measured { value, cells: cells.into_iter().collect() });
        Self { label: label.into(), group: String::new(), remark: String::new(), measured }
    }

    /// A case that did not run, and why. The table shows it and the chart leaves it out.
    pub fn absent(label: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { label: label.into(), group: String::new(), remark: reason.into(), measured: None }
    }

    /// Rows of one group share a colour, which the chart's legend explains with this name.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.group = group.into();
        self
    }

    /// A few words after the bar, such as "40× faster".
    pub fn remark(mut self, remark: impl Into<String>) -> Self {
        self.remark = remark.into();
        self
    }
}

pub fn median(values: &[f64]) -> Option<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    Some(f64::midpoint(*values.get(values.len() / 2)?, values[(values.len() - 1) / 2]))
}

/// A measurement to three significant digits, or to its last whole digit.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 99.95 || size == 0.0 => 0,
        size if size >= 9.995 => 1,
        size if size >= 0.9995 => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report() -> Report {
        let mut report = Report::new("Gap <a frame>", "µs", &["route", "median µs", "p99"]).subtitle("A & B");
        report.push(Row::measured("near", 24.0, [figure(24.0), figure(9.996)]).group("inline").remark("100× faster"));
        report.push(Row::absent("not here", "no driver"));
        report.push(Row::measured("far", 2400.0, [figure(2400.0), figure(0.25)]).group("worker"));
        report
    }

    #[test]
    fn the_table_lines_up() {
        let expected = "\
Gap <a frame>
A & B

route     median µs    p99
near           24.0   10.0  ▎ 100× faster
not here  no driver
far            2400  0.250  ██████████████████████████████";
        assert_eq!(report().to_string(), expected);
    }

    #[test]
    fn the_chart_draws_measured_rows_to_scale_and_escapes_text() {
        let svg = chart::svg(&report());
        assert!(svg.contains("Gap &lt;a frame&gt;") && svg.contains("A &amp; B") && !svg.contains("not here"), "{svg}");
        let width = |line: &str| line.split_once("width=\"")?.1.split_once('"')?.0.parse::<f64>().ok();
        let bars: Vec<f64> = svg.lines().filter(|line| line.contains("class=\"bar")).filter_map(width).collect();
        assert!(bars.len() == 2 && (bars[1] / bars[0] - 100.0).abs() < 1.0, "{bars:?}");
    }

    #[test]
    fn nothing_to_measure_still_draws() {
        for values in [&[][..], &[0.0], &[f64::NAN, f64::INFINITY, -1.0]] {
            let mut report = Report::new("", "ms", &[]);
            values.iter().for_each(|&value| report.push(Row::measured("x", value, ["surplus".to_owned()])));
            let drawn = chart::svg(&report) + &report.to_string();
            assert!(!drawn.contains("NaN") && !drawn.contains("\"inf"), "{drawn}");
        }
    }
}
