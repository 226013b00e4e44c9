#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    abort_on_panic();
    docket::cli::main()
}

/// A panic would otherwise end only one actor or thread, and leave the rest serving inconsistent
/// state. A restart replays the log instead.
///
/// `panic = "abort"` in the dev profile would make `cargo test` build every crate twice.
fn abort_on_panic() {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |info| {
        print_panic(info);
        std::process::abort();
    }));
}
