//! Reads user-supplied files, and defines the error for invalid user input.

use std::path::Path;

use anyhow::{Context, ensure};

/// An invalid flag, setting or input file. As an error or as its context, it selects exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Reads the file at `path` as UTF-8, or as UTF-16 if it starts with that byte order mark.
pub fn read_text_file(path: &Path) -> anyhow::Result<String> {
    let bytes = std::fs::read(path)
        .with_context(|| UsageError(format!("cannot read {}", path.display())))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !is_malformed,
        UsageError(format!("{} is not UTF-8; save it in that encoding", path.display()))
    );
    Ok(text.into())
}
