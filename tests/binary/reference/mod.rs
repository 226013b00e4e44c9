//! Checks the manual's generated sections against the code. `UPDATE_DOCS=1` rewrites them.

mod api;
mod events;
mod schema_notation;
mod settings;
mod statuses;

use std::{fs, path::Path};

/// Asserts that the text between `<!-- generated: {name} -->` and `<!-- end -->` in `docs/{page}`
/// equals the result of `generate`, which receives the existing text. Tests run in parallel, so
/// only one test may use each page.
#[track_caller]
fn check_generated_section(page: &str, name: &str, generate: impl FnOnce(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page);
    let text = fs::read_to_string(&path).unwrap();
    let start_marker = format!("<!-- generated: {name} -->\n");
    let (prefix, remainder) = text.split_once(&start_marker).expect(&start_marker);
    let (old_section, suffix) = remainder.split_at(remainder.find("<!-- end -->").unwrap());
    let new_section = format!("\n{}\n\n", generate(old_section).trim_end());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, [prefix, &start_marker, &new_section, suffix].concat()).unwrap();
    } else {
        let update_command = "UPDATE_DOCS=1 cargo test --test binary reference";
        assert!(
            old_section == new_section,
            "docs/{page} has an outdated section {name:?}. Run: {update_command}"
        );
    }
    assert!(
        !new_section.contains(PLACEHOLDER),
        "docs/{page}: replace each {PLACEHOLDER} with a description"
    );
}

/// Marks a cell of a new row that must be written by hand.
const PLACEHOLDER: &str = "TO BE WRITTEN";

fn format_table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let format_row = |cells: Vec<String>| {
        format!(
            "| {} |\n",
            Vec::from_iter(cells.iter().map(|cell| cell.replace('|', "\\|"))).join(" | ")
        )
    };
    let rows = String::from_iter(rows.into_iter().map(format_row));
    format!("| {} |\n|{}\n{rows}", headings.join(" | "), "---|".repeat(headings.len()))
}

/// Formats a table whose trailing columns are written by hand. Those cells are copied from the row
/// of `old_table` that has the same first cell.
fn format_annotated_table(
    old_table: &str,
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let annotate_row = |mut row: Vec<String>| {
        let old_row = old_table.lines().find(|line| line.starts_with(&format!("| {} |", row[0])));
        let old_cells =
            old_row.into_iter().flat_map(|line| line.trim_end_matches(" |").split(" | "));
        row.extend(old_cells.skip(row.len()).map(|cell| cell.trim().to_string()));
        row.resize(headings.len(), PLACEHOLDER.into());
        row
    };
    format_table(headings, rows.into_iter().map(annotate_row))
}

/// Formats `text` as inline code, unless it is empty.
fn format_code(text: impl AsRef<str>) -> String {
    if text.as_ref().is_empty() { String::new() } else { format!("`{}`", text.as_ref()) }
}
