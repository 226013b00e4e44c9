//! Runs the console's browser tests, in `tests/console`, against the test binary.

use std::{fs, path::Path};

use crate::harness::*;

#[test]
fn console_browser_tests_pass() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert!(
        root.join("node_modules").exists(),
        "node_modules is missing; run tests/run to install it"
    );
    let paths =
        fs::read_dir(root.join("tests/console")).unwrap().map(|entry| entry.unwrap().path());
    let test_files =
        Vec::from_iter(paths.filter(|path| path.to_string_lossy().ends_with(".test.js")));
    assert!(!test_files.is_empty());

    let directory = create_temp_directory();
    let mut node = create_command("node", directory.path());
    node.args(["--test", "--test-reporter=tap", "--test-concurrency=2"]).args(test_files);
    node.env("CONSOLE_TEST_BINARY", DOCKET_BINARY);
    let output = node.output().expect("cannot run node; the console tests require Node.js");
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(report.contains("\n# skipped 0\n") && !report.contains("\n# pass 0\n"), "{report}");
}
