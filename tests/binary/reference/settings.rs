//! The settings table, generated from the flags of `docket serve` and checked against the sample.

use super::{check_generated_section, format_code, format_table};

const SAMPLE: &str = include_str!("../../../config/docket.toml");

/// Returns the dotted name of each setting in `SAMPLE`, with its value unless it is commented out.
fn parse_sample() -> Vec<(String, Option<&'static str>)> {
    let mut section = String::new();
    let mut settings = vec![("sink".into(), None)];
    for line in SAMPLE.lines().take_while(|line| !line.contains("[[sink]]")) {
        if let Some(name) = line.strip_prefix('[') {
            section = name.replace(']', ".");
        } else if let Some((name, value)) = line.trim_start_matches("# ").split_once(" = ") {
            let value = (!line.starts_with('#')).then(|| value.trim_matches('"'));
            settings.push((format!("{section}{name}"), value));
        }
    }
    settings
}

#[test]
fn settings_table_is_up_to_date() {
    let docket = docket::cli::build_command();
    let mut sample = parse_sample();
    let flags = docket.find_subcommand("serve").unwrap().get_arguments();
    let build_row = |flag: &clap::Arg| {
        let flag_name = flag.get_long().unwrap();
        let help = flag.get_help().unwrap().to_string();
        let (description, default) = help.split_once(" [default: ").unwrap_or((&help, ""));
        let default = default.trim_end_matches(']');
        let index = sample.iter().position(|(name, _)| name.replace(['.', '_'], "-") == flag_name);
        let (name, value) = sample.remove(
            index.unwrap_or_else(|| panic!("config/docket.toml has no setting for --{flag_name}")),
        );
        // A unit test of `Config` asserts that the sample's values equal the server's defaults.
        // A flag takes a list without TOML's punctuation.
        let value = &*value.unwrap_or_default().replace(['[', ']', '"', ' '], "");
        assert_eq!(
            default.trim_start_matches("./"),
            value,
            "the default in the help of --{flag_name}"
        );
        let variable = format!("DOCKET_{}", name.replace('.', "_").to_uppercase());
        assert_eq!(flag.get_env().unwrap(), &*variable);
        vec![format_code(name), format_code(value), description.into()]
    };
    let is_setting = |flag: &&clap::Arg| {
        !flag.is_hide_set() && !["config", "trace"].contains(&flag.get_id().as_str())
    };
    let settings = format_table(
        &["Setting", "Default", "Description"],
        flags.filter(is_setting).map(build_row),
    );
    assert!(sample.is_empty(), "settings in config/docket.toml have no flag: {sample:?}");
    check_generated_section("reference/configuration.md", "settings", |_| settings);
}
