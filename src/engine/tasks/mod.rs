//! The background tasks on the engine thread.

mod cart_cache;
mod checkpoint;
mod health;
mod log_retention;
mod metrics_backfill;
mod payment_reuse;
mod periodic;
mod retention;
mod timers;
mod yield_budget;

pub use cart_cache::CartCache;
pub use checkpoint::CheckpointTask;
pub use health::HealthMonitor;
pub use log_retention::LogRetention;
pub use metrics_backfill::MetricsBackfill;
pub use payment_reuse::PaymentReuseChecker;
pub use periodic::PeriodicTask;
pub use retention::RetentionTask;
pub use timers::TimerTask;
