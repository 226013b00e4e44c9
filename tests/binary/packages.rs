//! The Debian package and the tar archive, built from the test binary and unpacked elsewhere.

use std::{fs, path::Path};

use crate::harness::*;

fn run_program(directory: &Path, program: &str, arguments: &[&str]) -> String {
    assert_exit_status(create_command(program, directory).args(arguments).output().unwrap(), 0)
}

/// Checks the files under `prefix`, which corresponds to /usr or /usr/local, and `config_file`.
fn assert_installation_works(prefix: &Path, config_file: &Path) {
    let directory = create_temp_directory();
    let binary = prefix.join("bin/docket");
    let directory = directory.path();
    let binary = binary.to_str().unwrap();
    let demo_output =
        run_program(directory, binary, &["demo", "--customers=20", "--duration=300ms", "--exit"]);
    assert!(demo_output.contains("money adds up"), "{demo_output}");

    assert!(
        fs::read_to_string(config_file)
            .unwrap()
            .contains("\ndata_dir = \"/var/lib/docket/data\"\n")
    );
    let mut serve = create_command(binary, directory);
    serve.args(["serve", "--data-dir=data", SMALL_SEGMENTS_FLAG]).args(ANY_PORT_FLAGS);
    let process = ServerProcess::spawn(serve.arg("--config").arg(config_file));
    let docs = prefix.join("share/doc/docket");
    for (method, sample) in [("menu.put", "menu.json"), ("store.put", "store.json")] {
        let sample = format!("@{}", docs.join("config").join(sample).display());
        run_program(directory, binary, &["call", "--tcp", &process.tcp_address, method, &sample]);
    }
    assert_eq!(find_broken_links(&docs), [""; 0]);
    for file in ["lib/sysusers.d/docket.conf", "share/bash-completion/completions/docket"] {
        assert!(fs::read_to_string(prefix.join(file)).unwrap().contains("docket"));
    }

    // `systemd-analyze` requires that the program exists, and only warns about an invalid line.
    let unit = fs::read_to_string(prefix.join("lib/systemd/system/docket.service")).unwrap();
    assert!(unit.contains("\nExecReload=kill -HUP $MAINPID\n"));
    fs::write(
        directory.join("docket.service"),
        unit.replace("=docket serve", &format!("={binary} serve")),
    )
    .unwrap();
    let verify = create_command("systemd-analyze", directory)
        .args(["verify", "./docket.service"])
        .output()
        .unwrap();
    let warnings = String::from_utf8_lossy(&verify.stderr);
    assert!(verify.status.success() && !warnings.contains("docket"), "{warnings}");
}

#[test]
fn package_and_archive_each_run_demo_and_server() {
    let directory = create_temp_directory();
    let directory = directory.path();
    let mut build =
        create_command(concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/build"), directory);
    build.args([DOCKET_BINARY, "dist"]).env("DPKG_DEB_COMPRESSOR_TYPE", "none");
    let output_paths = assert_exit_status(build.output().unwrap(), 0);
    let (archive, package) = output_paths.trim().split_once('\n').unwrap();

    fs::create_dir(directory.join("local")).unwrap();
    run_program(directory, "tar", &["-xf", archive, "-C", "local", "--strip-components=1"]);
    assert_installation_works(
        &directory.join("local"),
        &directory.join("local/share/docket/docket.toml"),
    );

    run_program(directory, "dpkg-deb", &["--raw-extract", package, "root"]);
    assert_installation_works(
        &directory.join("root/usr"),
        &directory.join("root/etc/docket/docket.toml"),
    );
    let read_field = |name| run_program(directory, "dpkg-deb", &["--field", package, name]);
    assert_eq!(read_field("Version").trim(), env!("CARGO_PKG_VERSION"));
    assert!(read_field("Depends").contains("libc6 (>= "));
    assert_eq!(
        run_program(directory, "dpkg-deb", &["--info", package, "conffiles"]),
        "/etc/docket/docket.toml\n"
    );
}
