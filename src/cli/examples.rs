//! The examples at the end of each command's `--help`.

/// Pairs of a command's full name and its examples. Lines are short enough not to wrap.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "docket",
        "# Simulate a lunch rush, and print the URL of the console
docket demo
# Run a server; then call it from another terminal
docket serve
docket call store.list",
    ),
    (
        "docket demo",
        "# Keep the server and the console running until Ctrl-C
docket demo
# Keep the data directory of a short run, for use with `docket wal`
docket demo --customers 500 --duration 3s --exit --data-dir lunch
# On fixed ports, instead of free ports
docket demo --tcp 127.0.0.1:7420 --http 127.0.0.1:7421",
    ),
    (
        "docket serve",
        "# On loopback, with data in ./data. The first startup creates admin.token there
docket serve
# Flags override DOCKET_* variables, which override the file
docket serve --config docket.toml --trace warn
# On all interfaces, which requires a certificate or --behind-tls-proxy
docket serve --tcp 0.0.0.0:7420 --http 0.0.0.0:7421 \\
  --tls-certificate-file fullchain.pem --tls-key-file key.pem",
    ),
    (
        "docket call",
        r#"# As the admin of the server whose data is in ./data
docket call menu.put @menu.json
docket call order.place '{"idempotency_key": "a1", "store_id": "gangnam",
  "lines": [{"sku": "salt-bread", "quantity": 2}]}'
# Subscribe to a store's paid orders
docket call --follow feed.subscribe '{"store_id": "gangnam"}'
# A remote server, with a token in DOCKET_TOKEN
docket call --tls --tcp orders.example.com:7420 alert.list"#,
    ),
    (
        "docket backup",
        "# Repeat the command to update the backup
docket backup --data-dir data --to /mnt/backups/2027-02",
    ),
    (
        "docket restore",
        "# Into a new directory, as of noon
docket restore --from /mnt/backups/2027-02 --data-dir restored \\
  --until 2027-02-06T12:00:00+09:00
# Refunds and sinks are then held until restore.release is called
docket serve --data-dir restored
docket call --data-dir restored restore.release",
    ),
    (
        "docket wal",
        "# --data-dir may be live, a copy or a backup. Only repair modifies it
docket wal dump --data-dir data --store gangnam
docket wal timeline 01945f6e-3c00-7000-8000-000000000000 --data-dir data",
    ),
    (
        "docket wal timeline",
        "docket wal timeline 01945f6e-3c00-7000-8000-000000000000
docket wal timeline user:1042 --json",
    ),
    (
        "docket wal state",
        "# At a time, or after the record with a given log sequence number (LSN)
docket wal state user:1042 --at 2027-02-06T12:00:00+09:00
docket wal state 01945f6e-3c00-7000-8000-000000000000 --at 8204 --json",
    ),
    (
        "docket wal dump",
        "# One store's records since noon, for a spreadsheet
docket wal dump --store gangnam --since 2027-02-06T12:00:00+09:00 --csv
# Records from LSN 8204, then new records as they are written
docket wal dump --since 8204 --follow",
    ),
    (
        "docket wal serve",
        "# Serves a copy in TMPDIR, and prints the URL of the console
docket wal serve --at 2027-02-06T12:00:00+09:00",
    ),
    ("docket wal stats", "# Includes the time range that the log covers\ndocket wal stats"),
    (
        "docket wal verify",
        "# The exit status is 1 if any data is corrupt
docket wal verify --data-dir /mnt/backups/2027-02",
    ),
    (
        "docket wal audit",
        "# The exit status is 1 if an invariant is violated\ndocket wal audit --json",
    ),
    (
        "docket wal repair",
        "# Stop the server first, and run as the server's user\ndocket wal repair --data-dir data",
    ),
    (
        "docket bench",
        "# Maximum throughput of a temporary server, on the disk that contains /srv
docket bench --scratch /srv
# Latency at a fixed rate
docket bench --rate 20000 --duration 30s
# Carts over HTTP
docket bench cart-add --http --connections 64",
    ),
    (
        "docket completions",
        "# The Debian package and the archive include these scripts
docket completions bash > ~/.local/share/bash-completion/completions/docket
docket completions fish > ~/.config/fish/completions/docket.fish
# For zsh, into a directory that is in $fpath
docket completions zsh > ~/.zfunc/_docket",
    ),
];

/// Appends examples to the help of `command` and its subcommands. `full_name` includes the parent
/// commands, as in `docket wal dump`.
pub fn add_examples(command: clap::Command, full_name: &str) -> clap::Command {
    let command = command.mut_subcommands(|subcommand| {
        let subcommand_name = format!("{full_name} {}", subcommand.get_name());
        add_examples(subcommand, &subcommand_name)
    });
    let Some((_, examples)) = EXAMPLES.iter().find(|(name, _)| *name == full_name) else {
        return command;
    };
    let existing_help =
        command.get_after_help().map_or(String::new(), |text| format!("{text}\n\n"));
    command.after_help(format!("{existing_help}Examples:\n  {}", examples.replace('\n', "\n  ")))
}
