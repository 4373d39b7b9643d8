//! The report as aligned text.

use std::fmt;
use std::iter::once;

use super::{Report, Row};

const BAR_CELLS: usize = 30;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings: Vec<&str> = self.headings.iter().map(String::as_str).collect();
        let rows: Vec<Vec<&str>> = self.rows.iter().map(columns).collect();
        let mut widths = Vec::new();
        for line in once(&headings).chain(&rows) {
            widths.resize(widths.len().max(line.len()), 0);
            for (width, cell) in widths.iter_mut().zip(line) {
                *width = cell.chars().count().max(*width);
            }
        }

        writeln!(out, "{}", self.title)?;
        if !self.subtitle.is_empty() {
            writeln!(out, "{}", self.subtitle)?;
        }
        write!(out, "\n{}", aligned(&headings, &widths).trim_end())?;
        let largest = self.largest();
        for (row, columns) in self.rows.iter().zip(&rows) {
            let start = match &row.measured {
                Some(measured) => format!("{}{} ", aligned(columns, &widths), bar(measured.value, largest)),
                None => aligned(columns, &widths[..1]),
            };
            write!(out, "\n{}", (start + &row.remark).trim_end())?;
        }
        Ok(())
    }
}

fn columns(row: &Row) -> Vec<&str> {
    let cells = row.measured.iter().flat_map(|measured| &measured.cells);
    once(&row.label).chain(cells).map(String::as_str).collect()
}

/// The label to the left, and figures to the right.
fn aligned(cells: &[&str], widths: &[usize]) -> String {
    let padded = widths.iter().enumerate().map(|(column, &width)| match cells.get(column).unwrap_or(&"") {
        label if column == 0 => format!("{label:<width$}  "),
        cell => format!("{cell:>width$}  "),
    });
    padded.collect()
}

fn bar(value: f64, largest: f64) -> String {
    if value == 0.0 {
        return String::new();
    }
    let eighths = ((value / largest * (BAR_CELLS * 8) as f64).round() as usize).max(1);
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}
