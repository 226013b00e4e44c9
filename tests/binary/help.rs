//! The examples in `--help`, and completions in real shells.

use std::{fs, sync::Arc};

use docket::{
    api::Command,
    cli::build_command,
    domain::{Caller, Role},
};

use crate::harness::*;

/// Returns the arguments of each example in the help of the subcommand at `path`.
fn extract_examples(path: &[&str]) -> Vec<Vec<String>> {
    let help =
        run_docket_expecting(create_temp_directory().path(), &[path, &["--help"]].concat(), 0);
    let (_, examples) = help
        .split_once("Examples:")
        .unwrap_or_else(|| panic!("{path:?} has no examples in its help"));
    let split_example = |example: &str| {
        let arguments = shell_words::split(&format!("docket {example}")).unwrap();
        arguments.into_iter().take_while(|word| word != ">").collect()
    };
    examples.split("\n  docket ").skip(1).map(split_example).collect()
}

/// Asserts that the examples of `command`, at `path`, and of its subcommands parse.
fn check_examples(path: &[&str], command: &clap::Command) {
    let examples = extract_examples(path);
    assert!(
        examples.iter().any(|arguments| arguments[1..].iter().take(path.len()).eq(path)),
        "{path:?}"
    );
    for arguments in examples {
        let matches = build_command().try_get_matches_from(&arguments);
        let matches = matches.unwrap_or_else(|error| panic!("{arguments:?}: {error}"));
        let Some(call) = matches.subcommand_matches("call") else { continue };
        let [method, params] =
            ["method", "params"].map(|name| call.get_one::<String>(name).unwrap());
        let method = Command::find_by_name(method).expect(method);
        let admin = Arc::new(Caller { role: Role::Admin, name: "admin".into() }.into());
        assert!(params.starts_with('@') || method.parse(params, admin).is_ok(), "{arguments:?}");
    }
    for subcommand in command.get_subcommands() {
        check_examples(&[path, &[subcommand.get_name()]].concat(), subcommand);
    }
}

#[test]
fn every_command_has_valid_examples() {
    check_examples(&[], &build_command());
}

/// Runs `script` in `shell`, with the completions in the file `_docket`. Returns its output.
fn run_in_shell(shell: &str, script: &str) -> String {
    let directory = create_temp_directory();
    let completions = run_docket_expecting(directory.path(), &["completions", shell], 0);
    fs::write(directory.path().join("_docket"), completions).unwrap();
    assert_exit_status(
        create_command(shell, directory.path())
            .env("HOME", directory.path())
            .args(["-c", script])
            .output()
            .unwrap(),
        0,
    )
}

#[test]
fn bash_completes_commands_flags_and_methods() {
    let script = r#"source ./_docket
        try() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _docket docket "${@: -1}" "${@: -2:1}"
            echo "${COMPREPLY[@]}"
        }
        try docket wal ti; try docket serve --log-seg; try docket call order.pl"#;
    assert_eq!(run_in_shell("bash", script), "timeline\n--log-segment-size\norder.place\n");
}

#[test]
fn fish_completes_commands_and_flags() {
    let script = "source ./_docket
        for line in 'docket wal ti' 'docket serve --log-seg'; complete -C $line | cut -f 1; end";
    assert_eq!(run_in_shell("fish", script), "timeline\n--log-segment-size\n");
}

#[test]
fn zsh_loads_completions() {
    let script = "fpath=($PWD $fpath); autoload compinit; compinit -u
        autoload +X $_comps[docket]; functions _docket";
    assert!(run_in_shell("zsh", script).contains("order.place"));
}
