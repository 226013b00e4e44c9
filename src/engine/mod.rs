//! The engine: the actors, and everything else that runs on their thread.
//!
//! A request enters through an [`EngineHandle`], and the dispatcher sends it to its target's actor.
//! The actor decides on a record, the record writer appends and applies it, and the actor takes its
//! next message. Only the response waits for the log's sync, so many commands share one sync.
//!
//! No component holds the whole engine. `startup` creates each one, and gives it the others that
//! it uses.

mod actors;
mod archive_pool;
mod checkpoint_status;
mod clock;
mod dispatcher;
mod failed_commands;
mod handle;
mod handlers;
mod id_generator;
mod lifecycle;
mod log_appender;
mod metrics;
mod order_timers;
mod order_tracker;
mod pending_responses;
mod record_writer;
mod recovered;
mod request;
mod request_context;
mod retention_clock;
mod settings;
mod startup;
mod storage_capacity;
mod tasks;
mod timer_queue;
mod token_cache;
mod unpaid_order_limit;
mod unsaved_orders;

use std::{cell::RefCell, rc::Rc};

pub use clock::{Clock, StoppedClock, SystemClock};
pub use dispatcher::MAX_PENDING_REQUESTS;
pub use handle::EngineHandle;
pub use lifecycle::Engine;
pub use recovered::Recovered;
pub use request::{CartRequest, InvalidReport, OrderRequest, Request, RequestClass, StoreRequest};
pub use request_context::RequestContext;
pub use settings::{CART_CACHE_TTL, Retention, Settings};
pub use token_cache::{RevocationSignal, TokenCache};

/// A mutable value that several components on the engine thread use. A borrow of one never spans
/// an `await`.
type Shared<T> = Rc<RefCell<T>>;
