//! SIGHUP reloads the TLS certificate, and never stops the server.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use rustls::{ClientConnection, StreamOwned};

use crate::harness::*;

/// Writes a new self-signed certificate to `<name>.crt`, and its key to `<name>.key`.
fn generate_certificate(directory: &Path, name: &str) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    fs::write(directory.join(format!("{name}.crt")), identity.cert.pem()).unwrap();
    fs::write(directory.join(format!("{name}.key")), identity.signing_key.serialize_pem()).unwrap();
}

/// The handshake fails unless the server presents the certificate in `certificate_file`.
fn connect_tls(address: &str, certificate_file: &Path) -> StreamOwned<ClientConnection, TcpStream> {
    let config = Arc::new(docket::api::tls::build_client_config(Some(certificate_file)).unwrap());
    let connection = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap();
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    StreamOwned::new(connection, socket)
}

#[track_caller]
fn assert_call_succeeds(stream: &mut StreamOwned<ClientConnection, TcpStream>, request: &str) {
    stream.write_all(request.as_bytes()).unwrap();
    let response = BufReader::new(stream).lines().next().unwrap().unwrap();
    assert!(response.contains("\"result\""), "{response}");
}

#[test]
fn sighup_reloads_certificate_on_both_listeners_and_keeps_old_one_on_error() {
    let temp_directory = create_temp_directory();
    let directory = temp_directory.path().to_owned();
    for name in ["live", "new", "other"] {
        generate_certificate(&directory, name);
    }
    let flags = ["--tls-certificate-file=live.crt", "--tls-key-file=live.key"];
    let server = TestServer::start(temp_directory, flags.map(String::from).into());
    let hello = format_request(1, "hello", json!({"token": server.read_admin_token()}));
    let mut open_connection = connect_tls(&server.process.tcp_address, &directory.join("live.crt"));
    assert_call_succeeds(&mut open_connection, &hello);

    let read_file = |name: &str| fs::read(directory.join(name)).unwrap();
    let other_certificate = read_file("other.crt");
    let truncated_certificate = other_certificate[..200].to_vec();
    for (certificate, key, expected_log) in [
        (read_file("new.crt"), read_file("new.key"), "reloaded the TLS certificate"),
        (truncated_certificate, read_file("other.key"), "cannot read live.crt"),
        (other_certificate.clone(), Vec::new(), "cannot read a private key in PEM from live.key"),
        (other_certificate, read_file("new.key"), "cannot use live.crt with the key in live.key"),
    ] {
        fs::write(directory.join("live.crt"), certificate).unwrap();
        fs::write(directory.join("live.key"), key).unwrap();
        kill_process(server.process.pid(), Signal::HUP).unwrap();
        let log_line = server.process.wait_for_log("SIGHUP");
        assert!(log_line.contains(expected_log), "{log_line}");

        let expected_certificate = directory.join("new.crt");
        assert_call_succeeds(
            &mut connect_tls(&server.process.tcp_address, &expected_certificate),
            &hello,
        );
        let http_stream = connect_tls(&server.process.http_address, &expected_certificate);
        assert_eq!(send_http_request(http_stream, "GET /readyz", &[], "").status, 200);
        assert_call_succeeds(&mut open_connection, &format_request(2, "ping", json!({})));
    }
}

#[test]
fn sighup_without_tls_interrupts_neither_recovery_nor_serving() {
    let server = TestServer::start_with_store(&[]);
    server.place_orders(0..1000);
    let TestServer { process, directory, flags } = server;
    drop(process);

    // The server blocks on this FIFO while it reads its settings, so the first signal arrives then.
    let config_file = directory.path().join("docket.toml");
    assert_exit_status(
        create_command("mkfifo", directory.path()).arg(&config_file).output().unwrap(),
        0,
    );
    let mut serve = create_command("sh", directory.path());
    serve.args(["-c", r#"echo $$ >pid && exec "$0" "$@""#, DOCKET_BINARY]);
    serve.args(["serve", "--config=docket.toml", SMALL_SEGMENTS_FLAG]).args(ANY_PORT_FLAGS);
    let startup = thread::spawn(move || ServerProcess::spawn(&mut serve));
    let config_writer = fs::File::create(config_file).unwrap();
    let pid = fs::read_to_string(directory.path().join("pid")).unwrap();
    let pid = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    kill_process(pid, Signal::HUP).unwrap();
    drop(config_writer);
    while !startup.is_finished() {
        kill_process(pid, Signal::HUP).unwrap();
        thread::sleep(Duration::from_millis(2));
    }

    let mut server = TestServer { process: startup.join().unwrap(), directory, flags };
    kill_process(pid, Signal::HUP).unwrap();
    server.process.wait_for_log("no TLS certificate to reload");
    assert_eq!(server.connect().call_ok("order.place", build_order("next"))["pickup_number"], 1001);
    assert!(server.process.terminate().success());
}
