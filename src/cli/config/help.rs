//! Adds each setting's default value to the help text of its flag.
//!
//! The flags have no clap default, because a clap default would override the file.

use clap::{Arg, Command};
use confique::{
    Config as _,
    meta::{Expr, FieldKind, LeafKind, Meta},
};

use super::Config;

/// Appends `[default: …]` to the help of every setting of `command` and its subcommands.
pub fn add_defaults_to_help(command: Command) -> Command {
    command.mut_args(add_default_to_help).mut_subcommands(add_defaults_to_help)
}

fn add_default_to_help(argument: Arg) -> Arg {
    let default_value = argument
        .get_env()
        .and_then(|variable| variable.to_str()?.strip_prefix("DOCKET_"))
        .and_then(|name| find_default_value(&Config::META, &name.to_ascii_lowercase()))
        .map(|value| format_flag_value(&value))
        .filter(|value| !value.is_empty());
    match default_value.zip(argument.get_help()) {
        Some((value, help)) => {
            let help = format!("{help} [default: {value}]");
            argument.help(help)
        }
        None => argument,
    }
}

/// Looks in `section` for `setting_name`, whose components are joined with `_`: `log_retain`.
fn find_default_value(section: &Meta, setting_name: &str) -> Option<Expr> {
    section.fields.iter().find_map(|field| match field.kind {
        FieldKind::Leaf { kind: LeafKind::Required { default }, .. } => {
            default.filter(|_| field.name == setting_name)
        }
        FieldKind::Leaf { kind: LeafKind::Optional, .. } => None,
        FieldKind::Nested { meta } => {
            find_default_value(meta, setting_name.strip_prefix(field.name)?.strip_prefix('_')?)
        }
    })
}

/// Formats `value` in the syntax of a flag: no quotes, and commas between the elements of a list.
fn format_flag_value(value: &Expr) -> String {
    match value {
        Expr::Str(text) => text.to_string(),
        Expr::Array(elements) => Vec::from_iter(elements.iter().map(format_flag_value)).join(","),
        scalar => serde_json::to_string(scalar).expect("a number or a boolean serializes to JSON"),
    }
}
