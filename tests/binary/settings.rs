//! Invalid paths and variable names, which are rejected before a command writes any file.

use std::{fs, path::Path, process::Command};

use crate::harness::*;

const INVALID_PATHS: [&str; 9] = [
    "",
    " ",
    "s3://bucket/x",
    "s3:bucket/x",
    "nas:backups",
    "host:/backups",
    "me@host:backups",
    "~/data",
    "~root/data",
];

/// Asserts that `docket` exits with status 2, names `expected_name`, and leaves its working
/// directory empty. Returns the message.
#[track_caller]
fn assert_usage_error(
    arguments: &str,
    expected_name: &str,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> String {
    let directory = create_temp_directory();
    let mut docket = create_command(DOCKET_BINARY, directory.path());
    // `--until-stdin-ends` makes `serve` exit if it wrongly accepts the input.
    let arguments = match arguments {
        "serve" => "serve --until-stdin-ends --tcp=127.0.0.1:0 --http=127.0.0.1:0",
        _ => arguments,
    };
    let message =
        assert_exit_status(configure(docket.args(arguments.split(' '))).output().unwrap(), 2);
    assert!(message.contains(expected_name), "{docket:?}: {message}");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0, "{docket:?}");
    message
}

#[test]
fn non_local_path_in_flag_is_rejected() {
    for (arguments, flag) in [
        ("backup", "--to"),
        ("backup --to=copy", "--data-dir"),
        ("restore", "--from"),
        ("restore --from=copy", "--data-dir"),
        ("serve", "--data-dir"),
        ("serve", "--config"),
        ("serve", "--auth-jwt-jwks-file"),
        ("wal verify", "--data-dir"),
        ("call store.list", "--tls-ca-file"),
        ("demo --exit --customers=1", "--data-dir"),
        ("bench --count=1", "--scratch"),
    ] {
        for path in INVALID_PATHS {
            let message = assert_usage_error(arguments, flag, |docket| docket.args([flag, path]));
            assert!(message.contains(path), "{message}");
        }
    }
    let url = "s3://user:hunter2@bucket/x";
    let message = assert_usage_error("backup --to", "--to", |docket| docket.arg(url));
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn non_local_path_in_file_or_variable_is_rejected() {
    let config_directory = create_temp_directory();
    let config_file = config_directory.path().join("docket.toml");
    for (arguments, setting_name) in [
        ("serve", "data_dir"),
        ("restore --from=copy", "data_dir"),
        ("wal verify", "data_dir"),
        ("serve", "tls.certificate_file"),
        ("serve", "tls.key_file"),
        ("serve", "auth.jwt.public_key_file"),
        ("serve", "auth.jwt.jwks_file"),
    ] {
        let variable = format!("DOCKET_{}", setting_name.replace('.', "_").to_uppercase());
        for path in INVALID_PATHS {
            assert_usage_error(arguments, &variable, |docket| docket.env(&variable, path));
            fs::write(&config_file, format!("{setting_name} = {path:?}")).unwrap();
            assert_usage_error(arguments, &format!("{setting_name} is"), |docket| {
                docket.arg("--config").arg(&config_file)
            });
        }
    }
}

#[test]
fn local_path_may_contain_colon_or_tilde() {
    let server = TestServer::start_with_store(&[]);
    for path in ["2027-02-06T12:00:00", "daily@2027-02-06T12:00", "./s3:/bucket", "./~old"] {
        run_docket_expecting(server.directory.path(), &["backup", "--to", path], 0);
        assert!(server.directory.path().join(Path::new(path)).join("backup.json").exists());
    }
}

#[test]
fn misspelled_variable_is_rejected_with_suggestion() {
    for (variable, expected_suggestion) in [
        ("DOCKET_ARCHIVE_RETIAN", "DOCKET_ARCHIVE_RETAIN"),
        ("DOCKET_ARCHIVE_RETENTION", "DOCKET_ARCHIVE_RETAIN"),
        ("DOCKET_DATADIR", "DOCKET_DATA_DIR"),
        ("DOCKET_data_dir", "DOCKET_DATA_DIR"),
        ("DOCKET_AUTH__JWT__ISSUER", "DOCKET_AUTH_JWT_ISSUER"),
        ("DOCKET_JWT_ISSUER", "DOCKET_AUTH_JWT_ISSUER"),
        ("DOCKET_TLS_CERT_FILE", "DOCKET_TLS_CERTIFICATE_FILE"),
        ("DOCKET_SINKS", "DOCKET_SINK"),
        ("DOCKET_TOKNE", "DOCKET_TOKEN"),
    ] {
        for arguments in ["serve", "backup --to=copy", "restore --from=copy", "wal verify"] {
            let message =
                assert_usage_error(arguments, variable, |docket| docket.env(variable, "hunter2"));
            assert!(message.contains(&format!("mean {expected_suggestion}?")), "{message}");
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

#[test]
fn variables_of_kubernetes_scripts_and_other_commands_are_ignored() {
    let directory = create_temp_directory();
    let mut serve = create_command(DOCKET_BINARY, directory.path());
    serve.args(["serve", SMALL_SEGMENTS_FLAG]).args(ANY_PORT_FLAGS);
    for name in [
        "PORT",
        "SERVICE_HOST",
        "SERVICE_PORT",
        "SERVICE_PORT_HTTP",
        "PORT_7420_TCP",
        "PORT_7420_TCP_ADDR",
        "HTTP_PORT",
        "TCP_SERVICE_HOST",
        "HOST",
        "URL",
        "VERSION",
        "TOKEN",
        "TOKEN2",
        "TOKEN_A",
    ] {
        serve.env(format!("DOCKET_{name}"), "unused");
    }
    let server =
        TestServer { process: ServerProcess::spawn(&mut serve), directory, flags: Vec::new() };
    assert_eq!(server.request_http("GET /readyz", &[], "").status, 200);
}
