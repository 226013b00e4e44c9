//! The manual's examples run, its links resolve, and it documents every alert.

use std::{fs, path::Path};

use docket::domain::alert::AlertKind;
use strum::VariantArray;

use crate::harness::*;

const INCIDENT: &str = include_str!("../../docs/guides/incident.md");
const TUTORIAL: &str = include_str!("../../docs/guides/tutorial.md");

/// Runs `blocks` against a new server in a temporary directory, and returns their output.
fn run_on_new_server(blocks: &[&str]) -> String {
    let directory = create_temp_directory();
    let process = ServerProcess::start(directory.path(), &[SMALL_SEGMENTS_FLAG]);
    run_script(directory.path(), &process, &blocks.concat())
}

#[test]
fn tutorial_output_matches_documented_output() {
    // The first block starts the server.
    let output = run_on_new_server(&extract_code_blocks(TUTORIAL, "sh")[1..]);
    let mut remaining_output = output.as_str();
    for expected in extract_code_blocks(TUTORIAL, "text") {
        remaining_output = remaining_output
            .split_once(expected)
            .unwrap_or_else(|| panic!("{expected} is not in {remaining_output}"))
            .1;
    }
    assert!(remaining_output.contains("refund.complete"), "{remaining_output}");
}

#[test]
fn incident_guide_output_matches_documented_timeline() {
    let output = run_on_new_server(&extract_code_blocks(INCIDENT, "sh"));
    // Times and ids differ between runs, and so do the column widths.
    let normalize_line = |line: &str| {
        let words = line
            .split_whitespace()
            .filter(|word| !word.contains(|character: char| character.is_ascii_digit()));
        Vec::from_iter(words.filter(|word| !["s", "s,", "ms"].contains(word))).join(" ")
    };
    let expected = INCIDENT.split("(+09)\n").nth(1).unwrap().split("```").next().unwrap();
    let actual = output.split("(+09)\n").nth(1).unwrap();
    assert_eq!(
        Vec::from_iter(actual.lines().take(expected.lines().count()).map(normalize_line)),
        Vec::from_iter(expected.lines().map(normalize_line))
    );
    assert!(
        actual.contains("is PENDING_STORE_ACCEPT, at version 2")
            && actual.ends_with("Every rule holds.\n"),
        "{actual}"
    );
}

#[test]
fn other_pages_examples_run_against_tutorial_store() {
    let pages = [
        include_str!("../../docs/reference/api.md"),
        include_str!("../../docs/reference/authentication.md"),
        include_str!("../../docs/operations/monitoring.md"),
        include_str!("../../docs/operations/backups.md"),
    ];
    let mut script = vec![extract_code_blocks(TUTORIAL, "sh")[1]];
    script.extend(pages.iter().flat_map(|page| extract_code_blocks(page, "sh")));
    let output = run_on_new_server(&script);
    for expected in ["PENDING_PAYMENT", "till-1", "can restore any point", "Restored restored"] {
        assert!(output.contains(expected), "{expected}: {output}");
    }
}

#[test]
fn documented_settings_start_a_server() {
    let directory = create_temp_directory();
    let settings =
        extract_code_blocks(include_str!("../../docs/reference/configuration.md"), "toml").concat();
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    fs::write(directory.path().join("fullchain.pem"), identity.cert.pem()).unwrap();
    fs::write(directory.path().join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
    let local_settings = settings.replace("/etc/docket/", "").replace("/var/lib/docket/", "");
    fs::write(directory.path().join("docket.toml"), local_settings).unwrap();
    let mut process =
        ServerProcess::start(directory.path(), &["--config=docket.toml", SMALL_SEGMENTS_FLAG]);
    assert!(process.terminate().success());
}

#[test]
fn every_alert_and_prometheus_rule_is_documented() {
    let rules = include_str!("../../config/alerts.yml").lines();
    let rules = rules.filter_map(|line| line.trim().strip_prefix("- alert: ")).map(String::from);
    for name in AlertKind::VARIANTS.iter().map(AlertKind::to_string).chain(rules) {
        let row = format!("\n| `{name}`");
        assert!(include_str!("../../docs/operations/alerts.md").contains(&row), "{name}");
    }
}

#[test]
fn every_relative_link_resolves() {
    assert_eq!(find_broken_links(Path::new(env!("CARGO_MANIFEST_DIR"))), [""; 0]);
}
