//! Rejects path settings that the file system would accept but misinterpret.
//!
//! To the file system, `s3://bucket/x` and `~/data` are relative paths, and an empty path is the
//! working directory.

use std::{
    any::TypeId,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use clap::{Arg, Command, builder::TypedValueParser, error::ErrorKind, parser::ValueSource};

use super::UsageError;

/// Checks that `path`, the value of `setting_name`, names a local file or directory.
pub fn check_local_path(setting_name: &str, path: &Path) -> Result<(), UsageError> {
    let text = path.to_string_lossy();
    let first_component = text.split('/').next().unwrap_or_default();
    let reason = if text.trim().is_empty() {
        "is empty; expected a path".into()
    } else if first_component.starts_with('~') {
        format!("is {text:?}, but ~ is not expanded here; use an absolute path")
    } else if is_remote_location(first_component) {
        format!(
            "is {:?}, a URL or a remote location; expected a local path, such as a mount point. \
             For a local path of that name, begin with ./",
            redact_credentials(&text)
        )
    } else {
        return Ok(());
    };
    Err(UsageError(format!("{setting_name} {reason}")))
}

/// Backup tools read `name:path` as a remote location. A colon between two digits is part of a
/// time, as in `backup@2027-02-06T12:00`.
fn is_remote_location(first_component: &str) -> bool {
    first_component.split_once(':').is_some_and(|(prefix, suffix)| {
        !(prefix.ends_with(char::is_numeric) && suffix.starts_with(char::is_numeric))
    })
}

/// Keeps only the scheme of a `location` with user information or a query, which may be secret.
fn redact_credentials(location: &str) -> String {
    match location.split_once(':') {
        Some((scheme, rest)) if rest.contains(['@', '?']) => format!("{scheme}:…"),
        _ => location.into(),
    }
}

/// Applies [`check_local_path`] to every `PathBuf` argument of `command` and its subcommands.
pub fn add_path_checks(command: Command) -> Command {
    let add_check = |argument: Arg| {
        if argument.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            argument.value_parser(LocalPathParser)
        } else {
            argument
        }
    };
    command.mut_args(add_check).mut_subcommands(add_path_checks)
}

/// A clap value parser that calls [`check_local_path`].
#[derive(Clone)]
struct LocalPathParser;

impl TypedValueParser for LocalPathParser {
    type Value = PathBuf;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        value: &OsStr,
    ) -> Result<PathBuf, clap::Error> {
        self.parse_ref_(command, argument, value, ValueSource::CommandLine)
    }

    fn parse_ref_(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        value: &OsStr,
        source: ValueSource,
    ) -> Result<PathBuf, clap::Error> {
        let mut setting_name = argument.map(Arg::to_string).unwrap_or_default();
        if source == ValueSource::EnvVariable
            && let Some(variable_name) = argument.and_then(Arg::get_env)
        {
            setting_name = format!("{} ({setting_name})", variable_name.display());
        }
        match check_local_path(&setting_name, Path::new(value)) {
            Ok(()) => Ok(value.into()),
            Err(error) => Err(command.clone().error(ErrorKind::ValueValidation, error)),
        }
    }
}
