//! Formatting and printing of results.

/// Prints `description`, with a suffix if its target was missed. Returns `is_target_met`.
pub fn print_result(description: &str, is_target_met: bool) -> bool {
    println!("{description}{}", if is_target_met { "" } else { "  missed" });
    is_target_met
}

/// Formats `value` with three significant digits and thousands separators.
pub fn format_number(value: f64) -> String {
    let magnitude = if value == 0.0 { 0 } else { value.abs().log10().floor() as i32 };
    if magnitude < 3 {
        let decimal_places = (2 - magnitude.max(-1)) as usize;
        return format!("{value:.decimal_places$}");
    }
    let rounding_unit = 10f64.powi(magnitude - 2);
    indicatif::HumanCount(((value / rounding_unit).round() * rounding_unit) as u64).to_string()
}

/// Formats `seconds` in microseconds, milliseconds or seconds.
pub fn format_duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", format_number(seconds * 1e6)),
        ..1.0 => format!("{} ms", format_number(seconds * 1e3)),
        _ => format!("{} s", format_number(seconds)),
    }
}
