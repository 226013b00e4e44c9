//! Types and validators for the settings that several kinds of sink use.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;

use crate::domain::ConfigDuration;

/// The `start` setting: where a sink without a cursor file starts reading.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartPosition {
    Beginning,
    Now,
}

/// Returns the `timeout` setting, or `default` if `setting` is `None`. Rejects zero.
pub fn resolve_timeout(
    setting: Option<&ConfigDuration>,
    default: Duration,
) -> anyhow::Result<Duration> {
    let timeout = setting.map_or(default, ConfigDuration::to_duration);
    ensure!(!timeout.is_zero(), "timeout must be above zero");
    Ok(timeout)
}

/// Reads the `ca_file` at `path`, which must contain at least one PEM certificate.
pub fn read_ca_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        CertificateDer::from_pem_slice(&pem).is_ok(),
        "{} contains no PEM certificate",
        path.display()
    );
    Ok(pem)
}
