//! Creates the engine's components from the recovered state, and connects them.
//!
//! This is the only file that references every component.

use std::{cell::RefCell, rc::Rc};

use futures_util::{FutureExt, future::LocalBoxFuture};
use rand::rngs::StdRng;
use tokio::sync::{Notify, Semaphore};

use super::{
    Clock, Engine, EngineHandle, Recovered, RequestContext, Settings, Shared, TokenCache,
    actors::{
        CartActor, CartDependencies, OrderActor, OrderClaimer, OrderDependencies, Registries,
        StoreActor, StoreDependencies, SubscriptionResponder,
    },
    archive_pool::{ArchivePool, THREADS_PER_READ_POOL},
    checkpoint_status::CheckpointStatus,
    dispatcher::Dispatcher,
    handlers::{AlertHandler, ListHandler, MenuHandler, SinkHandler, StatsHandler, TokenHandler},
    id_generator::IdGenerator,
    log_appender::LogAppender,
    metrics::{CommandMetrics, EngineMetrics, SyncMetrics},
    order_tracker::OrderTracker,
    pending_responses::PendingResponses,
    record_writer::RecordWriter,
    retention_clock::RetentionClock,
    storage_capacity::StorageCapacity,
    tasks::{
        CartCache, CheckpointTask, HealthMonitor, LogRetention, MetricsBackfill,
        PaymentReuseChecker, PeriodicTask, RetentionTask, TimerTask,
    },
    timer_queue::TimerQueue,
    unpaid_order_limit::UnpaidOrderLimiter,
    unsaved_orders::UnsavedOrders,
};
use crate::{
    outbox::{feeds::Feeds, sinks::Shipper},
    storage::{CachedOrder, StateMachine},
};

impl Engine {
    /// Creates an engine from `recovered`, inside an actix `System`. It handles no request until
    /// [`Engine::run`] is polled.
    ///
    /// `id_rng` supplies the random bits of ids. The engine fills `token_cache` with the recovered
    /// tokens, and keeps it up to date.
    pub fn start(
        recovered: Recovered,
        clock: Rc<dyn Clock>,
        id_rng: StdRng,
        settings: Settings,
        token_cache: TokenCache,
    ) -> Engine {
        let builder = EngineBuilder::new(recovered, clock, id_rng, settings, token_cache);
        builder.set_actor_factories();
        builder.register_recovered_state();
        builder.refresh_refund_alerts();
        let (handle, queue) = EngineHandle::create();
        let mut tasks = builder.build_background_tasks();
        tasks.push(builder.build_dispatcher().run(queue).boxed_local());
        let metrics_backfill = Rc::new(builder.build_metrics_backfill());
        let EngineBuilder {
            log, responses, archive, checkpoints, feeds, shipper, registries, ..
        } = builder;
        Engine {
            handle,
            log,
            responses,
            archive,
            checkpoints,
            feeds,
            shipper,
            registries,
            metrics_backfill,
            tasks: create_shared(tasks),
        }
    }
}

/// The components that more than one other component uses. It exists only during startup.
struct EngineBuilder {
    settings: Settings,
    clock: Rc<dyn Clock>,
    state: Shared<StateMachine>,
    log: Rc<LogAppender>,
    writer: Rc<RecordWriter>,
    responses: Rc<PendingResponses>,
    archive: Rc<ArchivePool>,
    checkpoints: Rc<CheckpointStatus>,
    capacity: Rc<StorageCapacity>,
    retention_clock: Rc<RetentionClock>,
    ids: Rc<IdGenerator>,
    timers: Rc<TimerQueue>,
    unpaid_orders: Rc<UnpaidOrderLimiter>,
    unsaved_orders: Rc<UnsavedOrders>,
    token_cache: TokenCache,
    feeds: Shared<Feeds>,
    shipper: Shared<Shipper>,
    metrics: Shared<EngineMetrics>,
    command_metrics: Shared<CommandMetrics>,
    sync_metrics: SyncMetrics,
    registries: Registries,
}

fn create_shared<T>(value: T) -> Shared<T> {
    Rc::new(RefCell::new(value))
}

impl EngineBuilder {
    fn new(
        recovered: Recovered,
        clock: Rc<dyn Clock>,
        id_rng: StdRng,
        settings: Settings,
        token_cache: TokenCache,
    ) -> EngineBuilder {
        let Recovered { log, sync_signal, sync_metrics, archive, archive_metadata, shipper, state } =
            recovered;
        let reset_row = state.alerts.clock_reset.map(|reset| reset.last_order_row);
        let ids = IdGenerator::new(id_rng, state.last_order_row.max(reset_row.unwrap_or_default()));
        let unsaved_orders = Rc::new(UnsavedOrders::new(&state));
        let state = create_shared(state);
        let feeds = create_shared(Feeds::new(log.reader()));
        let log = Rc::new(LogAppender::new(log, sync_signal));
        let checkpoints = Rc::new(CheckpointStatus::new(&archive_metadata));
        let timers = Rc::<TimerQueue>::default();
        let unpaid_orders = Rc::<UnpaidOrderLimiter>::default();
        let shipper = create_shared(shipper);
        let metrics = create_shared(EngineMetrics::new(clock.now()));
        let command_metrics = Shared::<CommandMetrics>::default();
        let writer = RecordWriter {
            clock: clock.clone(),
            log: log.clone(),
            state: state.clone(),
            checkpoints: checkpoints.clone(),
            feeds: feeds.clone(),
            metrics: metrics.clone(),
            order_tracker: OrderTracker {
                clock: clock.clone(),
                timers: timers.clone(),
                unpaid_orders: unpaid_orders.clone(),
                metrics: metrics.clone(),
                shipper: shipper.clone(),
            },
            token_cache: token_cache.clone(),
            unsaved_orders: unsaved_orders.clone(),
        };
        let capacity = StorageCapacity {
            state: state.clone(),
            log: log.clone(),
            checkpoints: checkpoints.clone(),
        };
        let retention_clock =
            RetentionClock::new(clock.clone(), state.clone(), settings.retention.keys);
        EngineBuilder {
            writer: Rc::new(writer),
            responses: Rc::new(PendingResponses::new(log.clone(), command_metrics.clone())),
            archive: Rc::new(ArchivePool::start(archive)),
            capacity: Rc::new(capacity),
            retention_clock: Rc::new(retention_clock),
            ids: Rc::new(ids),
            registries: Registries::new(),
            settings,
            clock,
            state,
            log,
            checkpoints,
            timers,
            unpaid_orders,
            unsaved_orders,
            token_cache,
            feeds,
            shipper,
            metrics,
            command_metrics,
            sync_metrics,
        }
    }

    /// Gives the recovered stores, open orders and tokens to the components that observe records.
    ///
    /// Recovery leaves open orders deserialized. They stay so until their first message, because
    /// serializing them would nearly double the startup time.
    fn register_recovered_state(&self) {
        let state = self.state.borrow();
        let now = self.clock.now();
        let mut feeds = self.feeds.borrow_mut();
        // Terminals get the usual timeout to reconnect, as if they had been connected until now.
        for store_id in state.stores.keys() {
            feeds.record_terminal(store_id, self.clock.get_uptime());
        }
        for order_state in state.orders.values().filter_map(CachedOrder::as_decoded) {
            let order = &order_state.order;
            feeds.register_order(order);
            self.writer.order_tracker.track_recovered_order(
                order,
                now,
                self.settings.restart_grace,
            );
        }
        let committed_lsn = self.log.get_committed_lsn();
        for token in state.tokens.tokens.by_id.values() {
            self.token_cache.stage_change(committed_lsn, token.clone());
        }
        self.token_cache.apply_committed(committed_lsn);
    }

    /// Updates the active `refund_failed` alerts of the recovered orders. In data from release 0.1.0,
    /// that alert does not reflect a pending replacement refund.
    fn refresh_refund_alerts(&self) {
        if self.settings.read_only {
            return;
        }
        let state = self.state.borrow();
        let alerts = &state.alerts.alerts;
        let changes = Vec::from_iter(
            (state.orders.values().filter_map(CachedOrder::as_decoded))
                .filter(|order_state| !order_state.order.refunds.is_empty())
                .map(|order_state| order_state.order.build_refund_failed_alert())
                .filter(|change| {
                    alerts.get(&change.alert).is_some() && alerts.changes_state(change)
                }),
        );
        drop(state);
        for change in changes {
            self.writer.append_alert_change(RequestContext::new_system(), change);
        }
    }

    fn set_actor_factories(&self) {
        let Registries { orders, carts, stores } = &self.registries;
        let dependencies = Rc::new(self.build_order_dependencies());
        orders.set_factory(move |activation| OrderActor::new(activation, dependencies.clone()));
        let dependencies = Rc::new(self.build_cart_dependencies());
        carts.set_factory(move |activation| CartActor::new(activation, dependencies.clone()));
        let dependencies = Rc::new(self.build_store_dependencies());
        stores.set_factory(move |activation| StoreActor::new(activation, dependencies.clone()));
    }

    fn build_subscription_responder(&self) -> SubscriptionResponder {
        SubscriptionResponder { log: self.log.clone(), responses: self.responses.clone() }
    }

    fn build_order_dependencies(&self) -> OrderDependencies {
        OrderDependencies {
            clock: self.clock.clone(),
            state: self.state.clone(),
            writer: self.writer.clone(),
            responses: self.responses.clone(),
            archive: self.archive.clone(),
            ids: self.ids.clone(),
            timers: self.timers.clone(),
            feeds: self.feeds.clone(),
            subscriptions: self.build_subscription_responder(),
            carts: self.registries.carts.clone(),
            stores: self.registries.stores.clone(),
        }
    }

    fn build_cart_dependencies(&self) -> CartDependencies {
        let claimer = OrderClaimer {
            state: self.state.clone(),
            log: self.log.clone(),
            responses: self.responses.clone(),
            archive: self.archive.clone(),
            ids: self.ids.clone(),
            orders: self.registries.orders.clone(),
            carts: self.registries.carts.clone(),
        };
        CartDependencies {
            clock: self.clock.clone(),
            state: self.state.clone(),
            writer: self.writer.clone(),
            responses: self.responses.clone(),
            archive: self.archive.clone(),
            capacity: self.capacity.clone(),
            retention_clock: self.retention_clock.clone(),
            claimer: Rc::new(claimer),
            stores: self.registries.stores.clone(),
            settings: self.settings,
        }
    }

    fn build_store_dependencies(&self) -> StoreDependencies {
        StoreDependencies {
            clock: self.clock.clone(),
            state: self.state.clone(),
            writer: self.writer.clone(),
            log: self.log.clone(),
            responses: self.responses.clone(),
            archive: self.archive.clone(),
            ids: self.ids.clone(),
            capacity: self.capacity.clone(),
            unpaid_orders: self.unpaid_orders.clone(),
            retention_clock: self.retention_clock.clone(),
            feeds: self.feeds.clone(),
            subscriptions: self.build_subscription_responder(),
            orders: self.registries.orders.clone(),
            stores: self.registries.stores.clone(),
            is_read_only: self.settings.read_only,
        }
    }

    fn build_dispatcher(&self) -> Dispatcher {
        Dispatcher {
            log: self.log.clone(),
            responses: self.responses.clone(),
            capacity: self.capacity.clone(),
            checkpoints: self.checkpoints.clone(),
            registries: self.registries.clone(),
            alerts: AlertHandler {
                clock: self.clock.clone(),
                state: self.state.clone(),
                writer: self.writer.clone(),
                retention_clock: self.retention_clock.clone(),
                ids: self.ids.clone(),
                timers: self.timers.clone(),
                stores: self.registries.stores.clone(),
            },
            lists: Rc::new(ListHandler {
                clock: self.clock.clone(),
                state: self.state.clone(),
                log: self.log.clone(),
                archive: self.archive.clone(),
                unsaved_orders: self.unsaved_orders.clone(),
                scan_permits: Semaphore::new(THREADS_PER_READ_POOL),
            }),
            menus: MenuHandler {
                clock: self.clock.clone(),
                state: self.state.clone(),
                writer: self.writer.clone(),
                capacity: self.capacity.clone(),
            },
            sinks: Rc::new(SinkHandler {
                clock: self.clock.clone(),
                state: self.state.clone(),
                writer: self.writer.clone(),
                log: self.log.clone(),
                shipper: self.shipper.clone(),
            }),
            stats: StatsHandler {
                clock: self.clock.clone(),
                state: self.state.clone(),
                log: self.log.clone(),
                checkpoints: self.checkpoints.clone(),
                metrics: self.metrics.clone(),
                command_metrics: self.command_metrics.clone(),
                sync_metrics: self.sync_metrics.clone(),
                orders: self.registries.orders.clone(),
                carts: self.registries.carts.clone(),
            },
            tokens: Rc::new(TokenHandler {
                clock: self.clock.clone(),
                state: self.state.clone(),
                writer: self.writer.clone(),
                log: self.log.clone(),
                ids: self.ids.clone(),
                token_cache: self.token_cache.clone(),
                is_read_only: self.settings.read_only,
            }),
            is_read_only: self.settings.read_only,
        }
    }

    fn build_background_tasks(&self) -> Vec<LocalBoxFuture<'static, ()>> {
        let timer_task = TimerTask {
            clock: self.clock.clone(),
            timers: self.timers.clone(),
            orders: self.registries.orders.clone(),
            grace_period: self.settings.restart_grace,
        };
        let retention_signal = Rc::new(Notify::new());
        vec![
            timer_task.run().boxed_local(),
            self.build_periodic_task(retention_signal.clone()).run().boxed_local(),
            self.log.clone().run_flush_loop().boxed_local(),
            self.log.clone().run_busy_poll().boxed_local(),
            self.build_checkpoint_task().run().boxed_local(),
            self.build_retention_task(retention_signal).run().boxed_local(),
        ]
    }

    fn build_periodic_task(&self, retention_signal: Rc<Notify>) -> PeriodicTask {
        PeriodicTask {
            clock: self.clock.clone(),
            state: self.state.clone(),
            feeds: self.feeds.clone(),
            stores: self.registries.stores.clone(),
            metrics: self.metrics.clone(),
            command_metrics: self.command_metrics.clone(),
            sync_metrics: self.sync_metrics.clone(),
            health: HealthMonitor {
                clock: self.clock.clone(),
                state: self.state.clone(),
                writer: self.writer.clone(),
                log: self.log.clone(),
                checkpoints: self.checkpoints.clone(),
                retention_clock: self.retention_clock.clone(),
                shipper: self.shipper.clone(),
            },
            checkpoints: self.checkpoints.clone(),
            retention_signal,
            is_read_only: self.settings.read_only,
        }
    }

    fn build_checkpoint_task(&self) -> CheckpointTask {
        let carts = self.registries.carts.clone();
        CheckpointTask {
            clock: self.clock.clone(),
            state: self.state.clone(),
            log: self.log.clone(),
            archive: self.archive.clone(),
            status: self.checkpoints.clone(),
            retention_clock: self.retention_clock.clone(),
            unsaved_orders: self.unsaved_orders.clone(),
            orders: self.registries.orders.clone(),
            cart_cache: CartCache::new(self.state.clone(), carts, self.settings.cart_cache_ttl),
        }
    }

    fn build_retention_task(&self, signal: Rc<Notify>) -> RetentionTask {
        RetentionTask {
            state: self.state.clone(),
            log: self.log.clone(),
            archive: self.archive.clone(),
            checkpoints: self.checkpoints.clone(),
            retention_clock: self.retention_clock.clone(),
            orders: self.registries.orders.clone(),
            carts: self.registries.carts.clone(),
            log_retention: LogRetention {
                state: self.state.clone(),
                log: self.log.clone(),
                archive: self.archive.clone(),
                retention_clock: self.retention_clock.clone(),
                shipper: self.shipper.clone(),
                retention_period: self.settings.retention.log,
                unexpired_segment_end: None,
                has_failed: false,
            },
            payment_checker: PaymentReuseChecker {
                writer: self.writer.clone(),
                log: self.log.clone(),
                archive: self.archive.clone(),
            },
            signal,
            settings: self.settings,
        }
    }

    fn build_metrics_backfill(&self) -> MetricsBackfill {
        MetricsBackfill {
            archive: self.archive.clone(),
            checkpoints: self.checkpoints.clone(),
            unsaved_orders: self.unsaved_orders.clone(),
            ids: self.ids.clone(),
            metrics: self.metrics.clone(),
            is_read_only: self.settings.read_only,
        }
    }
}
