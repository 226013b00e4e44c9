//! `docket call`: sends one command, and prints its result to standard output.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use indexmap::IndexMap;
use rustls::ClientConfig;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::value::RawValue;
use tokio::{sync::mpsc, time::timeout};

use super::{
    UsageError,
    client::{CallError, TcpClient},
    config::{Config, ServerLocationArgs, TokenArgs},
    print_line, read_text_file,
};
use crate::{
    api::{COMMANDS, Command, tls},
    domain::ConfigDuration,
};

#[derive(clap::Args)]
#[command(after_help = list_commands())]
pub struct Args {
    /// A command, such as order.get
    method: String,
    /// The command's parameters: a JSON object, or @ and the path of a file that contains one
    #[arg(value_name = "JSON|@FILE", default_value = "{}")]
    params: String,
    #[command(flatten)]
    location: ServerLocationArgs,
    #[command(flatten)]
    credentials: TokenArgs,
    /// Use TLS. Implied if the --config file sets a certificate
    #[arg(long, env = "DOCKET_TLS")]
    tls: bool,
    /// Use TLS, and trust the certificates in this PEM file in addition to the system's
    #[arg(long, env = "DOCKET_TLS_CA_FILE", value_name = "FILE")]
    tls_ca_file: Option<PathBuf>,
    /// How long to wait for the response
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    timeout: ConfigDuration,
    /// After a subscription's result, print one event per line until interrupted
    #[arg(long)]
    follow: bool,
}

fn list_commands() -> String {
    let mut names: Vec<_> = COMMANDS.iter().map(|command| command.name).collect();
    names.sort_unstable();
    format!("Commands: {}", names.join(", "))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let params = match args.params.strip_prefix('@') {
        Some(path) => parse_single_line_object(&read_text_file(Path::new(path))?, path)?,
        None => parse_single_line_object(&args.params, "the parameters")?,
    };
    let config = Config::from_overrides(args.location.load_layer()?);
    let token = args.credentials.resolve_token(&config.data_dir)?;
    let ca_file = args.tls_ca_file.as_deref().or(config.tls.certificate_file.as_deref());
    let tls_config = build_tls_config(args.tls, ca_file)?;
    let is_streaming =
        Command::find_by_name(&args.method).is_some_and(|command| command.is_streaming);
    ensure!(
        is_streaming || !args.follow,
        UsageError("--follow requires feed.subscribe or order.subscribe".into())
    );
    let call = async {
        let client = TcpClient::connect_with_tls(&config.tcp, tls_config, &token).await?;
        let events = args.follow.then(|| client.open_event_stream());
        match client.call::<Box<RawValue>>(&args.method, params).await {
            // The method is not validated locally, because the server may be a newer release.
            Err(CallError::UnknownCommand(message)) => {
                bail!(UsageError(format!("{message}; `docket call --help` lists the commands")))
            }
            result => anyhow::Ok((result?, events, client)),
        }
    };
    let (result, events, client) =
        timeout(args.timeout.to_duration(), call).await.map_err(|_| {
            anyhow!(
                "no response from {} within --timeout; the call may still take effect",
                config.tcp
            )
        })??;
    let Some(events) = events else {
        return Ok(print_line(serde_json::to_string_pretty(&OrderedJson(&result))?)?);
    };
    tokio::select! {
        print_result = print_subscription(result, events) => print_result,
        error = client.run_keepalive_loop() => Err(error.into()),
    }
}

/// Returns `None`, which selects plain text, unless `use_tls` is true or `ca_file` is set.
fn build_tls_config(use_tls: bool, ca_file: Option<&Path>) -> anyhow::Result<Option<ClientConfig>> {
    if !use_tls && ca_file.is_none() {
        return Ok(None);
    }
    tls::build_client_config(ca_file).map(Some).context(UsageError("tls".into()))
}

/// Prints `result`, then each of `events`, one per line. Returns `Ok` when standard output closes.
async fn print_subscription(
    result: Box<RawValue>,
    mut events: mpsc::Receiver<Box<RawValue>>,
) -> anyhow::Result<()> {
    let mut next_line = Some(result);
    while let Some(json) = next_line {
        if writeln!(std::io::stdout(), "{json}").is_err() {
            return Ok(());
        }
        next_line = events.recv().await;
    }
    bail!("the server closed the connection; to resume, set `after` to the last sequence")
}

/// Checks that `text` is a JSON object, and removes its line breaks. Errors name `source_name`.
///
/// The text is not re-serialized, so that the server can reject a duplicate field.
fn parse_single_line_object(text: &str, source_name: &str) -> anyhow::Result<Box<RawValue>> {
    let json: &RawValue = serde_json::from_str(text)
        .with_context(|| UsageError(format!("{source_name}: not valid JSON")))?;
    ensure!(
        json.get().starts_with('{'),
        UsageError(format!("{source_name}: expected a JSON object"))
    );
    // In valid JSON, a line break and the whitespace around it are never inside a string.
    let line = json.get().split(['\r', '\n']).map(str::trim_ascii).collect();
    Ok(RawValue::from_string(line)?)
}

/// Re-serializes raw JSON, for pretty-printing, and preserves the order of its fields.
struct OrderedJson<'a>(&'a RawValue);

impl Serialize for OrderedJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.0.get();
        if text.starts_with('{') {
            let fields: IndexMap<String, _> = serde_json::from_str(text).map_err(Error::custom)?;
            serializer
                .collect_map(fields.into_iter().map(|(name, value)| (name, OrderedJson(value))))
        } else if text.starts_with('[') {
            let elements: Vec<_> = serde_json::from_str(text).map_err(Error::custom)?;
            serializer.collect_seq(elements.into_iter().map(OrderedJson))
        } else {
            self.0.serialize(serializer)
        }
    }
}
