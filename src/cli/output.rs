//! Terminal output: result lines, progress bars and the note about debug builds.

use std::{
    fmt,
    io::{self, Write},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

const PROGRESS_TICK_INTERVAL: Duration = Duration::from_millis(200);

/// The note that accompanies a measured speed. `None` in a release build.
pub const DEBUG_BUILD_NOTE: Option<&str> = if cfg!(debug_assertions) {
    Some("This is a debug build, which is many times slower than `cargo run --release`.")
} else {
    None
};

/// Prints `line` to standard output. A broken pipe, as in `docket … | head`, is not an error.
pub fn print_line(line: impl fmt::Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Returns a progress bar that is drawn only on a terminal, and is cleared when dropped.
pub fn create_progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg}: {optional_percent}{elapsed}")
        .expect("the progress bar template is valid")
        .with_key("optional_percent", write_optional_percent);
    let progress_bar = ProgressBar::new(0).with_style(style).with_message("Reading");
    progress_bar.enable_steady_tick(PROGRESS_TICK_INTERVAL);
    progress_bar.with_finish(ProgressFinish::AndClear)
}

/// Writes nothing while the total length is unknown.
fn write_optional_percent(state: &ProgressState, output: &mut dyn fmt::Write) {
    if state.len().is_some_and(|length| length > 0) {
        let _ = write!(output, "{:.0}%, ", state.fraction() * 100.0);
    }
}
