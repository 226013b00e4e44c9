//! The groups of flags from which commands load their settings.

use std::path::{Path, PathBuf};

use anyhow::Context;
use confique::Layer;

use super::{Config, ConfigLayer, file};
use crate::{
    cli::{UsageError, paths::check_local_path},
    storage::secrets::ADMIN_TOKEN,
};

/// The flags of every command that opens a data directory.
#[derive(clap::Args)]
pub struct DataDirectoryArgs {
    /// A TOML file of settings; config/docket.toml is a commented sample
    #[arg(long, env = "DOCKET_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The directory that contains the log, the archive and the admin token
    #[arg(long, env = "DOCKET_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl DataDirectoryArgs {
    /// Returns the settings from these flags, the file and the defaults.
    pub fn load_config(self) -> anyhow::Result<Config> {
        self.load_layer().map(Config::from_overrides)
    }

    fn load_layer(self) -> anyhow::Result<ConfigLayer> {
        let mut layer = match &self.config {
            Some(path) => file::read_layer(path)?,
            None => ConfigLayer::empty(),
        };
        layer.data_dir = self.data_dir.or(layer.data_dir);
        if let Some(data_dir) = &layer.data_dir {
            check_local_path("data_dir", data_dir)?;
        }
        Ok(layer)
    }
}

/// The flags that a server and its clients share.
#[derive(clap::Args)]
pub struct ServerLocationArgs {
    #[command(flatten)]
    directory: DataDirectoryArgs,
    /// The address of the JSON-RPC gateway
    #[arg(long, env = "DOCKET_TCP", value_name = "ADDR")]
    tcp: Option<String>,
}

impl ServerLocationArgs {
    /// Returns the settings from these flags and the file, without the defaults.
    pub fn load_layer(self) -> anyhow::Result<ConfigLayer> {
        let mut layer = self.directory.load_layer()?;
        layer.tcp = self.tcp.or(layer.tcp);
        Ok(layer)
    }
}

/// The flags that only a server takes.
#[derive(clap::Args)]
pub struct ServerSettingArgs {
    #[command(flatten)]
    layer: ConfigLayer,
    /// Sinks that replace those in the file, as TOML:
    /// [{name = "events", kind = "redis", url = "redis://127.0.0.1"}]
    #[arg(long, env = "DOCKET_SINK", value_name = "LIST", hide_env_values = true)]
    sink: Option<String>,
}

impl ServerSettingArgs {
    /// Returns the validated settings from these flags, `fallback` and the defaults.
    pub fn build_config(self, fallback: ConfigLayer) -> anyhow::Result<Config> {
        let sink = self.sink.as_deref().map(file::parse_sink_flag).transpose()?;
        let overrides = ConfigLayer { sink, ..self.layer };
        let config = Config::from_overrides(overrides.with_fallback(fallback));
        config.validate_server_settings()?;
        Ok(config)
    }
}

/// The flags that only a client takes.
#[derive(clap::Args)]
pub struct TokenArgs {
    /// The caller's token [default: admin.token in the data directory]
    #[arg(long, env = "DOCKET_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl TokenArgs {
    /// Returns the value of `--token`, or else the admin token in `data_dir`.
    pub fn resolve_token(&self, data_dir: &Path) -> anyhow::Result<String> {
        match &self.token {
            Some(token) => Ok(token.clone()),
            None => ADMIN_TOKEN.read(data_dir).context(UsageError(
                "no token; pass the server's --data-dir, or set DOCKET_TOKEN".into(),
            )),
        }
    }
}
