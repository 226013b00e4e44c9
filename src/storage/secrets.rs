//! The secrets that a server generates and stores in its data directory.

use std::{fs, path::Path};

use anyhow::{Context, ensure};

use super::files::{IfExists, write_atomically};

/// Returns 256 random bits as hexadecimal.
pub fn generate_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// The name of a file in the data directory that contains one secret.
pub struct SecretFile(pub &'static str);

/// The bearer token of the built-in admin.
pub const ADMIN_TOKEN: SecretFile = SecretFile("admin.token");
/// The key that signs guest cookies.
pub const GUEST_KEY: SecretFile = SecretFile("guest.key");

impl SecretFile {
    /// Reads the secret from `data_dir`, without surrounding whitespace.
    pub fn read(&self, data_dir: &Path) -> anyhow::Result<String> {
        let path = data_dir.join(self.0);
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            !text.trim().is_empty(),
            "{} is empty; delete the file to generate a new secret",
            path.display()
        );
        Ok(text.trim().into())
    }

    /// Reads the secret from `data_dir`, after generating it if the file does not exist.
    pub fn read_or_create(&self, data_dir: &Path) -> anyhow::Result<String> {
        let path = data_dir.join(self.0);
        if !path.exists() {
            write_atomically(&path, (generate_secret() + "\n").as_bytes(), IfExists::Fail)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.read(data_dir)
    }
}
