//! Rejects misspelled `DOCKET_*` variables, which would otherwise leave a setting at its default.
//!
//! Other unknown variables are ignored: scripts define their own, and Kubernetes defines
//! `DOCKET_PORT` and the like for a service named `docket`.

use clap::{Arg, Command};

use super::UsageError;

const PREFIX: &str = "DOCKET_";
/// The maximum edit distance of a near miss is 2 for a name of at least this length, and else 1.
const LONG_NAME_BYTES: usize = 8;
/// Words match if they share a prefix of this length: `CERT` matches `CERTIFICATE`.
const WORD_STEM_BYTES: usize = 3;

/// Checks this process's environment against the variables of `command` and its subcommands.
pub fn check_variable_names(command: &Command) -> Result<(), UsageError> {
    let known_names = list_known_names(command);
    for (variable, _) in std::env::vars_os() {
        let variable = variable.to_string_lossy();
        let Some(name) = variable.strip_prefix(PREFIX) else { continue };
        if known_names.contains(&name) {
            continue;
        }
        let uppercase_name = name.to_ascii_uppercase();
        let closest_name = known_names
            .iter()
            .filter(|known_name| is_near_miss(&uppercase_name, known_name))
            .min_by_key(|known_name| count_edits(&uppercase_name, known_name));
        if let Some(closest_name) = closest_name {
            return Err(UsageError(format!(
                "unknown variable {variable}; did you mean {PREFIX}{closest_name}?"
            )));
        }
    }
    Ok(())
}

/// Returns the variable names of `command` and its subcommands, without `PREFIX`.
fn list_known_names(command: &Command) -> Vec<&str> {
    let variables = command.get_arguments().filter_map(Arg::get_env);
    let names = variables.filter_map(|variable| variable.to_str()?.strip_prefix(PREFIX));
    names.chain(command.get_subcommands().flat_map(list_known_names)).collect()
}

fn is_near_miss(name: &str, known_name: &str) -> bool {
    // `TOKEN2` and `HTTP_PORT` add a deliberate suffix to a known name.
    let suffix = name.strip_prefix(known_name).unwrap_or_default();
    if suffix.starts_with(char::is_numeric) || (suffix.len() > 1 && suffix.starts_with('_')) {
        return false;
    }
    let max_edits = if known_name.len() < LONG_NAME_BYTES { 1 } else { 2 };
    count_edits(name, known_name) <= max_edits || has_same_words(name, known_name)
}

/// Returns the edit distance without separators: 0 for `AUTH__JWT__ISSUER` and `AUTH_JWT_ISSUER`.
fn count_edits(name: &str, known_name: &str) -> usize {
    let remove_separators = |name: &str| name.replace(['_', '-', '.'], "");
    strsim::damerau_levenshtein(&remove_separators(name), &remove_separators(known_name))
}

/// Returns true if `name` has variants of the last two or more words of `known_name`, as
/// `TLS_CERT_FILE` does, or `JWT_ISSUER`, which lacks its section.
fn has_same_words(name: &str, known_name: &str) -> bool {
    let stems = list_word_stems(name);
    stems.len() >= 2 && list_word_stems(known_name).ends_with(&stems)
}

fn list_word_stems(name: &str) -> Vec<&str> {
    name.split('_').map(|word| word.get(..WORD_STEM_BYTES).unwrap_or(word)).collect()
}
