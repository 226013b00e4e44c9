//! `docket wal serve`: a read-only server with a stopped clock, on a temporary copy of past state.

use std::path::Path;

use anyhow::{Context, bail};
use futures_util::FutureExt;

use crate::{
    backup,
    cli::{
        config::{Config, DataDirectoryArgs},
        create_progress_bar, register_stop_and_hangup_signals,
        serve::{Mode, serve},
    },
    domain::Timestamp,
    storage::{
        files::{IfExists, write_atomically},
        offline::{DataDirectoryReader, LsnOrTime},
        secrets::ADMIN_TOKEN,
    },
};

/// The temporary log's segment size. The only records appended to it are cart expirations.
const SEGMENT_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// A time such as 2027-02-06T12:00:00+09:00, or an LSN
    #[arg(long, value_name = "TIME|LSN")]
    at: LsnOrTime,
    #[command(flatten)]
    directory: DataDirectoryArgs,
    /// The address of the JSON-RPC gateway. Port 0 selects a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    tcp: String,
    /// The address of the HTTP API and the console
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    http: String,
}

pub async fn run(Args { at, directory, tcp, http }: Args) -> anyhow::Result<()> {
    let source_config = directory.load_config()?;
    let stop_signal = register_stop_and_hangup_signals()?.shared();
    let temporary_directory = tempfile::TempDir::with_prefix("docket-past-")
        .context("cannot create a temporary directory")?;
    let source_dir = source_config.data_dir.clone();
    let target_dir = temporary_directory.path().to_owned();
    let (result_sender, result_receiver) = tokio::sync::oneshot::channel();
    // Not `spawn_blocking`, because the runtime would wait for that task after an interrupt.
    std::thread::spawn(move || {
        let _ = result_sender.send(rebuild_data_directory(&source_dir, at, &target_dir));
    });
    let clock_time = tokio::select! {
        result = result_receiver => result??,
        () = stop_signal.clone() => bail!("interrupted"),
    };
    let Config { tls, behind_tls_proxy, trusted_proxies, .. } = source_config;
    let mut config = Config {
        data_dir: temporary_directory.path().into(),
        tcp,
        http,
        tls,
        behind_tls_proxy,
        trusted_proxies,
        ..Config::default()
    };
    config.log.segment_size = bytesize::ByteSize::b(SEGMENT_BYTES);
    serve(config, "warn".parse()?, Mode::Historical(clock_time), None, stop_signal).await
}

/// Writes the state of `source_dir` as of `at` to `target_dir`. Returns the time for the server's
/// stopped clock.
fn rebuild_data_directory(
    source_dir: &Path,
    at: LsnOrTime,
    target_dir: &Path,
) -> anyhow::Result<Timestamp> {
    let mut reader = DataDirectoryReader::open(source_dir, create_progress_bar())?;
    reader.check_not_past_end(at)?;
    let has_deleted_records = reader.last_deleted_lsn.0 > 0;
    if !has_deleted_records
        && let Some(first_position) = reader.get_first_position()
        && at < first_position
    {
        bail!("there is no record at or before {at}: the log begins at {first_position}");
    }
    let (_, last_position) = reader.rebuild_archive(at, target_dir)?;
    backup::create_log(target_dir, reader.log_id, last_position.lsn, SEGMENT_BYTES)?.close()?;
    // With the same admin token, `docket call --data-dir <source_dir>` can authenticate.
    if let Ok(token) = ADMIN_TOKEN.read(source_dir) {
        write_atomically(&target_dir.join(ADMIN_TOKEN.0), token.as_bytes(), IfExists::Fail)?;
    }
    reader.progress.finish_and_clear();
    Ok(match at {
        LsnOrTime::Time(time) => time.min(jiff::Timestamp::now().into()).max(last_position.time),
        LsnOrTime::Lsn(_) => last_position.time,
    })
}
