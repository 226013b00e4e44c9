//! Counters and histograms for `stats.get` and Prometheus. None of them is stored: startup counts the
//! open orders and the last hour again, and starts everything else from zero.

mod command_metrics;
mod engine_metrics;
mod histogram;
mod order_metrics;
mod series;
mod sync_metrics;
mod window;

pub use command_metrics::CommandMetrics;
pub use engine_metrics::EngineMetrics;
pub use order_metrics::HourWindow;
pub use sync_metrics::SyncMetrics;
