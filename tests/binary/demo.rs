//! `docket demo`.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    process::Stdio,
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

/// Longer than the timeout of the orders that the demo lets expire.
const STALL_DURATION: Duration = Duration::from_secs(2);

/// Runs a demo that is too small to exhaust any stock, and returns the summary line of each
/// outcome. Sends SIGSTOP to the demo `stall_count` times while it has open orders.
fn run_demo(mut stall_count: usize) -> Vec<String> {
    let directory = create_temp_directory();
    let mut demo = create_command(DOCKET_BINARY, directory.path());
    demo.args(["demo", "--customers=300", "--duration=3s", "--exit", "--data-dir=data"]);
    // With this seed, the 300 customers cover every scenario.
    demo.arg("--seed=2");
    let mut demo = KillOnDrop(demo.stdout(Stdio::piped()).spawn().unwrap());
    let pid = Pid::from_child(&demo.0);
    let mut output = Vec::new();
    for line in BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let has_open_orders = line.ends_with('▪');
        if has_open_orders && stall_count > 0 {
            stall_count -= 1;
            thread::sleep(Duration::from_millis(200));
            kill_process(pid, Signal::STOP).unwrap();
            thread::sleep(STALL_DURATION);
            kill_process(pid, Signal::CONT).unwrap();
        }
        output.push(line);
    }
    assert!(demo.0.wait().unwrap().success(), "{output:#?}");
    assert_eq!(stall_count, 0, "{output:#?}");
    let summary = output.into_iter().skip_while(|line| !line.contains("300  orders, in"));
    summary.skip(1).take_while(|line| !line.contains("turned away")).collect()
}

#[test]
fn stalls_do_not_change_outcomes_for_fixed_seed() {
    let baseline = thread::spawn(|| run_demo(0));
    let outcomes = run_demo(2);
    assert_eq!(outcomes, baseline.join().unwrap());
    assert_eq!(outcomes.len(), 9, "expected every scenario: {outcomes:#?}");
    assert!(outcomes[0].ends_with("  picked up"), "{outcomes:#?}");
}

#[test]
fn demo_listens_on_given_addresses() {
    let directory = create_temp_directory();
    let tcp_address = format!("127.0.0.1:{}", find_unused_port());
    let http_address = format!("127.0.0.1:{}", find_unused_port());
    let mut demo = create_command(DOCKET_BINARY, directory.path());
    demo.args(["demo", "--customers=1", "--duration=100ms", "--data-dir=data"]);
    demo.args(["--tcp", &tcp_address, "--http", &http_address]);
    let mut demo = KillOnDrop(demo.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    // The last two lines are printed after the server restarts.
    let console_url = format!("http://{http_address}/console");
    for expected in [&console_url, &console_url, &format!("--tcp {tcp_address}")] {
        assert!(lines.any(|line| line.contains(expected)), "no line contains {expected}");
    }
    let stores =
        run_docket_expecting(directory.path(), &["call", "store.list", "--tcp", &tcp_address], 0);
    assert!(stores.contains("gangnam"), "{stores}");
}

#[test]
fn unusable_address_is_reported_before_any_file_is_written() {
    let directory = create_temp_directory();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let used_address = listener.local_addr().unwrap().to_string();
    for flag in ["--tcp", "--http"] {
        for (address, status) in [(used_address.as_str(), 1), ("7421", 2), ("0.0.0.0:0", 2)] {
            let arguments = ["demo", "--exit", "--data-dir=data", flag, address];
            let message = run_docket_expecting(directory.path(), &arguments, status);
            assert!(message.contains(flag) && message.contains(address), "{message}");
            assert!(!directory.path().join("data").exists());
        }
    }
}

#[test]
fn demo_survives_its_sigkill_and_exits_with_exit_flag() {
    let directory = create_temp_directory();
    let mut demo = create_command(DOCKET_BINARY, directory.path());
    demo.args(["demo", "--customers=300", "--duration=2s", "--exit"])
        .env("TMPDIR", directory.path());
    let output = assert_exit_status(demo.output().unwrap(), 0);
    for expected in
        ["kill -9", "Serving again", "picked up", "card declined", "no-show", "money adds up"]
    {
        assert!(output.contains(expected), "{expected}: {output}");
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[test]
fn demo_restarts_killed_server_and_server_exits_when_demo_is_killed() {
    let directory = create_temp_directory();
    let mut demo = create_command(DOCKET_BINARY, directory.path());
    demo.args(["demo", "--customers=20", "--duration=300ms", "--data-dir=kept"]);
    let mut demo = demo.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut read_word_after = |prefix: &str| {
        let line = lines.find(|line| line.contains(prefix)).expect(prefix);
        line.split_once(prefix).unwrap().1.split(' ').next().unwrap().to_string()
    };
    let first_address = read_word_after("--tcp ");
    let pid = Pid::from_raw(read_word_after("kill -9 ").parse().unwrap()).unwrap();
    kill_process(pid, Signal::KILL).unwrap();
    assert!(read_word_after("with all ").parse::<u32>().unwrap() >= 20);
    let address = read_word_after("--tcp ");
    assert_eq!(address, first_address);
    run_docket_expecting(
        directory.path(),
        &["call", "store.list", "--tcp", &address, "--data-dir=kept"],
        0,
    );

    demo.kill().unwrap();
    demo.wait().unwrap();
    wait_until("the server stops", || TcpStream::connect(&address).is_err());
    assert!(
        run_docket_expecting(directory.path(), &["demo", "--data-dir=kept"], 2)
            .contains("not empty")
    );
}
