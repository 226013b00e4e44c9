//! The requests whose target is a store: reads, `order.place`, and changes to settings and stock.

use actix::Context;
use docket_wal::Lsn;

use super::{
    registry::VirtualActor,
    store::{StoreActor, StoreDependencies},
};
use crate::{
    domain::{
        CommandError, Role, StoreId,
        store::{ListSlots, PlaceOrder, Store, StoreCommand, StoreEvent},
    },
    engine::{RequestContext, StoreRequest, pending_responses::RequestId},
    outbox::feeds::{SubscribeRequest, Subscription},
    protocol::{
        CommandResult, Returns, WriteResult,
        outputs::{PlacedOutput, SlotsOutput, StockOutput, StoreChangeOutput, StoreOutput},
        store::StoreMenu,
    },
    storage::{RecordPayload, StoreReceipt},
};

/// The receipt stored under the request's idempotency key, or a conflict with that key.
type CachedReceipt = Result<Option<StoreReceipt>, CommandError>;

impl StoreActor {
    /// Looks up the request's idempotency key, and then executes the request. If the key may be in
    /// the archive, the mailbox is locked during the read.
    pub(super) fn handle_request(
        &mut self,
        request_context: RequestContext,
        request: StoreRequest,
        request_id: RequestId,
        context: &mut Context<Self>,
    ) {
        // Memory is read first: a key leaves it only after the archive has it.
        let cached_receipt = self.find_receipt_in_memory(&request_context);
        let archive = &self.dependencies.archive;
        let archived_keys = Vec::from_iter(
            request_context
                .list_scoped_keys()
                .filter(|key| archive.bloom_filters.may_have_key(self.get_id(), key))
                .copied(),
        );
        if archived_keys.is_empty() || !matches!(cached_receipt, Ok(None)) {
            return self.execute_request(request_context, request, request_id, cached_receipt);
        }
        let store_id = self.get_id().clone();
        let read =
            archive.run_point_read(move |archive| archive.find_keys(&store_id, &archived_keys));
        self.lock_until(context, read, |actor, keys| {
            let cached_receipt =
                request_context.find_cached_result(&keys).map(Option::<&_>::cloned);
            actor.execute_request(request_context, request, request_id, cached_receipt);
        });
    }

    fn find_receipt_in_memory(&self, request_context: &RequestContext) -> CachedReceipt {
        let Ok(state) = self.get_store() else { return Ok(None) };
        let mut tables = [&state.keys].into_iter().chain(state.checkpointing_keys.as_deref());
        let receipt = tables.find_map(|keys| request_context.find_cached_result(keys).transpose());
        Ok(receipt.transpose()?.cloned())
    }

    fn execute_request(
        &self,
        context: RequestContext,
        request: StoreRequest,
        request_id: RequestId,
        cached_receipt: CachedReceipt,
    ) {
        use StoreCommand as Command;
        let result = match request {
            StoreRequest::Subscribe(request, returns) => {
                return self.subscribe(context.identity.caller.role, request, returns, request_id);
            }
            StoreRequest::Get(returns) => returns.wrap(self.read_settings()),
            StoreRequest::GetMenu(returns) => returns.wrap(self.read_priced_menu()),
            StoreRequest::GetStock(returns) => returns.wrap(self.read_stock()),
            StoreRequest::ListSlots(query, returns) => returns.wrap(self.list_slots(&query)),
            StoreRequest::PlaceOrder(request, returns) => {
                returns.wrap(self.place_order(context, *request, cached_receipt))
            }
            StoreRequest::Put(config, returns) => {
                returns.wrap(self.execute_command(context, Command::Put(config), cached_receipt))
            }
            StoreRequest::SetStock(params, returns) => returns.wrap(self.execute_command(
                context,
                Command::SetStock(params),
                cached_receipt,
            )),
            StoreRequest::AdjustStock(params, returns) => returns.wrap(self.execute_command(
                context,
                Command::AdjustStock(params),
                cached_receipt,
            )),
            StoreRequest::Suspend(params, returns) => returns.wrap(self.execute_command(
                context,
                Command::Suspend(params),
                cached_receipt,
            )),
            StoreRequest::Resume(params, returns) => {
                returns.wrap(self.execute_command(context, Command::Resume(params), cached_receipt))
            }
            StoreRequest::Pause(params, returns) => {
                returns.wrap(self.execute_command(context, Command::Pause(params), cached_receipt))
            }
            StoreRequest::EndPause(returns) => {
                returns.wrap(self.execute_command(context, Command::EndPause, cached_receipt))
            }
        };
        self.respond(request_id, result);
    }

    fn respond(&self, request_id: RequestId, result: CommandResult) {
        self.dependencies.responses.respond_after_commit(
            self.get_dependency_lsn(),
            request_id,
            result,
        );
    }

    /// Brings the pause of `require_terminal` up to date, and calls `read` with the store and its id.
    fn read_store<T>(
        &self,
        read: impl FnOnce(&Store, StoreId) -> Result<T, CommandError>,
    ) -> Result<T, CommandError> {
        self.update_terminal_pause(false);
        read(&self.get_store()?.store, self.get_id().clone())
    }

    fn read_settings(&self) -> Result<StoreOutput, CommandError> {
        self.read_store(|store, store_id| {
            let status = store.get_status(self.dependencies.clock.now());
            Ok(StoreOutput { store_id, config: store.config.clone(), status })
        })
    }

    fn read_priced_menu(&self) -> Result<StoreMenu, CommandError> {
        self.read_store(|store, store_id| {
            Ok(StoreMenu {
                store_id,
                config: store.config.clone(),
                menu: self.read_menu(&store.config.menu_id)?,
                inventory: store.inventory.clone(),
                at: self.dependencies.clock.now(),
            })
        })
    }

    fn read_stock(&self) -> Result<StockOutput, CommandError> {
        self.read_store(|store, store_id| {
            Ok(StockOutput { store_id, inventory: store.inventory.clone() })
        })
    }

    fn list_slots(&self, query: &ListSlots) -> Result<SlotsOutput, CommandError> {
        self.read_store(|store, store_id| {
            Ok(SlotsOutput {
                store_id,
                slots: store.list_slots(query, self.dependencies.clock.now())?,
            })
        })
    }

    /// Subscribes a caller with `role` to the store's feed.
    fn subscribe(
        &self,
        role: Role,
        request: SubscribeRequest,
        returns: Returns<Subscription>,
        request_id: RequestId,
    ) {
        let StoreDependencies { clock, state, feeds, subscriptions, .. } = &*self.dependencies;
        if role == Role::Terminal && self.get_store().is_ok() {
            feeds.borrow_mut().record_terminal(self.get_id(), clock.get_uptime());
        }
        match self.read_store(|store, _| Ok(store.get_status(clock.now()))) {
            Ok(status) => {
                subscriptions.subscribe_and_respond(request, returns, request_id, |lsn| {
                    let feed_lsn = state.borrow().get_feed_head(self.get_id());
                    feeds.borrow_mut().subscribe_to_store(
                        self.get_id().clone(),
                        status,
                        role,
                        feed_lsn,
                        lsn,
                    )
                })
            }
            Err(error) => self.respond(request_id, Err(error)),
        }
    }

    fn place_order(
        &self,
        context: RequestContext,
        request: PlaceOrder,
        cached_receipt: CachedReceipt,
    ) -> Result<WriteResult<PlacedOutput>, CommandError> {
        let build_output = |receipt| PlacedOutput { store_id: self.get_id().clone(), receipt };
        match cached_receipt? {
            Some(StoreReceipt::Placed(receipt)) => {
                return Ok(WriteResult::new_replayed(build_output(receipt)));
            }
            Some(StoreReceipt::Changed(_)) => return Err(CommandError::IdempotencyConflict),
            None => {}
        }
        self.read_store(|_, _| self.check_order_limits(&context, 1))?;
        let now = self.dependencies.clock.now();
        let order = self.decide_placement(&context.identity, now, |store, menu, placement| {
            store.place_order(placement, request, menu)
        })?;
        let output = build_output(order.to_receipt());
        self.append_and_apply(context.into_record(now, RecordPayload::Placed(order)))?;
        Ok(WriteResult::new(output))
    }

    /// Executes `command`, whose result is the view `V` of its event.
    fn execute_command<V>(
        &self,
        context: RequestContext,
        command: StoreCommand,
        cached_receipt: CachedReceipt,
    ) -> Result<WriteResult<StoreChangeOutput<V>>, CommandError> {
        let store_id = self.get_id().clone();
        let build_output = |event: StoreEvent| StoreChangeOutput::new(self.get_id().clone(), event);
        match cached_receipt? {
            Some(StoreReceipt::Changed(event)) => {
                return Ok(WriteResult::new_replayed(build_output(*event)));
            }
            Some(StoreReceipt::Placed(_)) => return Err(CommandError::IdempotencyConflict),
            None => {}
        }
        let now = self.dependencies.clock.now();
        let decide = |store: &Store, command| {
            let menu_id = match &command {
                StoreCommand::Put(config) => &config.menu_id,
                _ => &store.config.menu_id,
            };
            let menu = self.read_menu(menu_id)?;
            let event = store.decide(command, &menu, now)?;
            let previous_feed_lsn = store.changes_pause(&event, now).then(Lsn::default);
            Ok((event, previous_feed_lsn))
        };
        let (event, previous_feed_lsn) = if let StoreCommand::Put(config) = &command {
            let state = self.get_store().ok();
            let current_store = state.as_deref().map(|state| &state.store);
            let menu = self.read_menu(&config.menu_id)?;
            config.validate(&menu, current_store.map(|store| &*store.config))?;
            match current_store {
                Some(store) => decide(store, command)?,
                None => decide(&Store::new(config.clone()), command)?,
            }
        } else {
            self.read_store(|store, _| decide(store, command))?
        };
        let output = build_output(event.clone());
        let payload = RecordPayload::Store { store_id, event, previous_feed_lsn };
        self.append_and_apply(context.into_record(now, payload))?;
        Ok(WriteResult::new(output))
    }
}
