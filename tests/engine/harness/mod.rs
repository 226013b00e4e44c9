//! `TestEngine`: an engine on a fake clock and a simulated disk, driven as a client drives it.
//!
//! This file owns the engine's lifecycle and the request path, and is the only one that calls
//! [`Engine`]. The submodules add helpers on top of it.

mod archive;
mod carts;
mod clock;
mod faults;
mod fixtures;
mod json;
mod log;
mod orders;
mod seed;
mod storage;
mod stores;

use std::{
    cell::Cell,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use actix::{System, SystemRunner};
use docket::{
    api::{Command, redact_result},
    domain::{Caller, Identity, Role, Timestamp, cart::CartId},
    engine::{Engine, Recovered, Settings, TokenCache},
    outbox::feeds::Subscription,
    protocol::CommandResult,
};
use docket_wal::sim::SimDisk;
pub use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

pub use self::{
    archive::InMemoryCounts,
    clock::{get_start_time, parse_time, seconds},
    faults::inject_fault_at_each_operation,
    fixtures::*,
    json::*,
    storage::{Storage, create_temp_directory},
};
use self::{clock::FakeClock, seed::RunSeed};

/// The longest real time that a test waits for another thread.
const TEST_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// More event-loop iterations than the longest chain of actor messages takes.
const IDLE_YIELD_COUNT: usize = 100;

/// A command's result, or its error's `data` with the `message` added.
pub type CallResult = Result<Value, Value>;
pub type PendingResponse = oneshot::Receiver<CallResult>;

/// A running engine. Its actors run only while a method of this type is waiting.
pub struct TestEngine {
    pub disk: SimDisk,
    pub clock: Rc<FakeClock>,
    /// A change takes effect at the next restart.
    pub settings: Settings,
    pub token_cache: TokenCache,
    /// Holds the archive. The log is on `disk`.
    pub data_directory: Rc<TempDir>,
    engine: Engine,
    /// The caller of every request. A restart resets it to the admin.
    identity: Identity,
    has_failed: watch::Receiver<bool>,
    seed: RunSeed,
    /// The log's last LSN at startup, which keeps generated keys distinct across restarts.
    key_prefix: u64,
    generated_key_count: Cell<u64>,
    system: SystemRunner,
}

// Lifecycle.
impl TestEngine {
    /// Starts an engine on empty storage, and creates menu `m` and store `s`.
    pub fn with_store() -> TestEngine {
        TestEngine::with_seed(0)
    }

    /// Like [`Self::with_store`], with generated ids and simulated data loss derived from `seed`.
    pub fn with_seed(seed: u64) -> TestEngine {
        let storage = Storage::from_disk(SimDisk::new(seed));
        let seed = Some(RunSeed::new(seed));
        let engine =
            TestEngine::start_with_seed(storage, get_start_time(), DEFAULT_SETTINGS, seed).unwrap();
        engine.call_ok("menu.put", build_menu());
        engine.call_ok("store.put", build_store());
        engine
    }

    /// Starts an engine on `disk` with an empty archive, so that it replays the whole log.
    pub fn recover_from_log(disk: SimDisk, now: Timestamp) -> anyhow::Result<TestEngine> {
        TestEngine::start(Storage::from_disk(disk), now, DEFAULT_SETTINGS)
    }

    /// Starts an engine on `storage`, with the wall clock at `now`.
    pub fn start(
        storage: Storage,
        now: Timestamp,
        settings: Settings,
    ) -> anyhow::Result<TestEngine> {
        TestEngine::start_with_seed(storage, now, settings, None)
    }

    /// With no `seed`, the log's last LSN is the seed, so that no id in the log is generated again.
    fn start_with_seed(
        storage: Storage,
        now: Timestamp,
        settings: Settings,
        seed: Option<RunSeed>,
    ) -> anyhow::Result<TestEngine> {
        let Storage { disk, data_directory } = storage;
        let recovered = Recovered::open(
            Arc::new(disk.clone()),
            LOG_OPTIONS,
            data_directory.path(),
            Vec::new(),
        )?;
        let last_lsn = recovered.get_last_lsn();
        let seed = seed.unwrap_or(RunSeed::new(last_lsn.0));
        let clock = Rc::new(FakeClock::new(now));
        let token_cache = TokenCache::default();
        let (failure_sender, has_failed) = watch::channel(false);
        let system = System::new();
        let engine = system.block_on(async {
            let id_rng = seed.create_id_rng();
            let engine =
                Engine::start(recovered, clock.clone(), id_rng, settings, token_cache.clone());
            let task_engine = engine.clone();
            actix::spawn(async move {
                task_engine.run().await;
                failure_sender.send_replace(true);
            });
            engine
        });
        Ok(TestEngine {
            disk,
            clock,
            settings,
            token_cache,
            data_directory,
            engine,
            identity: Caller::admin().into(),
            has_failed,
            seed,
            key_prefix: last_lsn.0,
            generated_key_count: Cell::new(0),
            system,
        })
    }

    /// Stops the engine, after the archive writer has finished every job that is already queued.
    /// Returns the error if the log or the archive has failed.
    pub fn stop(&self) -> anyhow::Result<()> {
        self.disk.set_syncs_blocked(false);
        self.engine.close()
    }

    /// Stops the engine, and returns its storage as a power loss leaves it: the log may lose
    /// unsynced bytes, and the archive keeps its committed transactions.
    pub fn cut_power(&self) -> Storage {
        let loss_seed = self.seed.derive_power_loss_seed(self.generated_key_count.get());
        let disk = self.disk.fork_after_power_loss(loss_seed);
        let _ = self.stop();
        Storage { disk, data_directory: self.data_directory.clone() }
    }

    pub fn crash_and_restart(&mut self) {
        self.crash_and_restart_after(Duration::ZERO);
    }

    /// Cuts the power, and restarts with the wall clock advanced by `outage`.
    pub fn crash_and_restart_after(&mut self, outage: Duration) {
        let now = self.clock.now.get() + outage;
        let seed = Some(self.seed.with_next_restart());
        *self = TestEngine::start_with_seed(self.cut_power(), now, self.settings, seed).unwrap();
    }
}

impl Drop for TestEngine {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

// Background work.
impl TestEngine {
    /// Starts [`Self::checkpoint_and_evict`] as a task, which progresses during any later wait.
    pub fn begin_checkpoint(&self) {
        let engine = self.engine.clone();
        self.system
            .block_on(async { drop(actix::spawn(async move { engine.save_checkpoint().await })) });
    }

    /// Saves a checkpoint, and evicts every closed order and idle cart from memory.
    pub fn checkpoint_and_evict(&self) {
        self.system.block_on(self.engine.save_checkpoint()).unwrap();
        self.run_until_idle();
    }

    /// Advances both clocks by `duration`, without running the engine. Due timeouts fire during the next
    /// wait.
    pub fn advance_time_without_running(&self, duration: Duration) {
        self.clock.advance(duration);
    }

    /// Advances both clocks by `duration`, and handles the due timeouts.
    pub fn advance_time(&self, duration: Duration) {
        // Handling one timer can set another that is already due, so there is a second pass.
        for step in [duration, Duration::ZERO] {
            self.advance_time_without_running(step);
            self.run_until_idle();
        }
    }

    /// Runs the actors until they have handled their messages. Does not wait for other threads.
    pub fn run_until_idle(&self) {
        self.system.block_on(async {
            for _ in 0..IDLE_YIELD_COUNT {
                tokio::task::yield_now().await;
            }
        });
    }

    /// Runs the engine's background work until `condition` returns true.
    #[track_caller]
    pub fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + TEST_TIMEOUT;
        while !condition() {
            assert!(
                Instant::now() < deadline,
                "the condition is still false after {TEST_TIMEOUT:?}"
            );
            std::thread::sleep(POLL_INTERVAL);
            self.advance_time(Duration::ZERO);
        }
    }
}

// Requests.
impl TestEngine {
    /// Sends later requests as the caller `name` with `role`. Store roles belong to store `s`.
    pub fn act_as(&mut self, role: Role, name: &str) {
        let is_store_role = [Role::Terminal, Role::Kiosk, Role::Display].contains(&role);
        let store_id = is_store_role.then(|| "s".into());
        self.identity = match role {
            Role::Customer => Identity::from_cart_id(CartId::User(name.into())),
            Role::Guest => Identity::from_cart_id(CartId::parse(name).unwrap()),
            _ => Identity { store_id, ..Caller { role, name: name.into() }.into() },
        };
    }

    pub fn act_as_admin(&mut self) {
        self.identity = Caller::admin().into();
    }

    /// Parses `params` and submits the request. Passes the result or the parse error to `respond`.
    fn submit_request(
        &self,
        method: &str,
        params: &str,
        respond: impl FnOnce(CommandResult) + Send + 'static,
    ) {
        let command = Command::find_by_name(method).expect(method);
        match command.parse(params, Arc::new(self.identity.clone())) {
            Ok((context, request)) => self.engine.get_handle().submit(context, request, respond),
            Err(error) => respond(Err(error)),
        }
    }

    /// Submits the JSON text `params` unchanged, without running the actors.
    pub fn send_raw_request(&self, method: &str, params: &str) -> PendingResponse {
        let (sender, pending) = oneshot::channel();
        let role = self.identity.caller.role;
        self.submit_request(method, params, move |result| {
            let _ = sender.send(serialize_result(result, role));
        });
        pending
    }

    /// Submits a request without running the actors. Generates an idempotency key if `method`
    /// requires a key and `params` has none.
    pub fn send_request(&self, method: &str, mut params: Value) -> PendingResponse {
        if Command::find_by_name(method).expect(method).requires_key() {
            self.generated_key_count.update(|count| count + 1);
            let key = format!("auto-{}-{}", self.key_prefix, self.generated_key_count.get());
            params = with_fields(json!({"idempotency_key": key}), params);
        }
        self.send_raw_request(method, &params.to_string())
    }

    /// Returns `None` if the log or the archive fails before the response is sent.
    pub fn try_wait_for_response(&self, pending: PendingResponse) -> Option<CallResult> {
        let mut has_failed = self.has_failed.clone();
        self.system.block_on(async {
            tokio::select! {
                biased;
                // A failed engine drops the requests in its queue.
Ok(result) = pending => Some(result),
                _ = has_failed.wait_for(|has_failed| *has_failed) => None,
                () = tokio::time::sleep(TEST_TIMEOUT) => panic!("no response in {TEST_TIMEOUT:?}"),
            }
        })
    }

    pub fn wait_for_response(&self, pending: PendingResponse) -> CallResult {
        self.try_wait_for_response(pending).expect("the log or the archive failed")
    }

    /// Sends a request and waits for its response.
    pub fn call(&self, method: &str, params: Value) -> CallResult {
        self.wait_for_response(self.send_request(method, params))
    }

    /// Asserts that the call succeeds, and returns its result.
    #[track_caller]
    pub fn call_ok(&self, method: &str, params: Value) -> Value {
        self.call(method, params).expect(method)
    }

    /// Asserts that the call fails with `expected_code`, and returns the error.
    #[track_caller]
    pub fn call_expect_error(&self, method: &str, params: Value, expected_code: &str) -> Value {
        let error = self.call(method, params).expect_err(method);
        assert_eq!(error["code"], expected_code, "{method}: {error}");
        error
    }

    /// Submits all of `calls`, each a method and its parameters, before any of them runs.
    pub fn call_concurrently<'a>(
        &self,
        calls: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Vec<CallResult> {
        let responses: Vec<_> =
            calls.into_iter().map(|(method, params)| self.send_request(method, params)).collect();
        responses.into_iter().map(|pending| self.wait_for_response(pending)).collect()
    }

    /// Calls the subscription command `method`. Returns its first response and the subscription.
    pub fn subscribe(&self, method: &str, params: Value) -> (Value, Box<Subscription>) {
        let (sender, receiver) = oneshot::channel();
        self.submit_request(method, &params.to_string(), |result| drop(sender.send(result)));
        let response = self.system.block_on(receiver).unwrap().expect(method);
        let subscription = response.downcast::<Subscription>().expect(method);
        (json!(subscription.build_response()), subscription)
    }

    /// Receives batches from `subscription` until there are at least `min_count` events.
    pub fn receive_events(&self, subscription: &mut Subscription, min_count: usize) -> Value {
        let mut events = Vec::<Value>::new();
        while events.len() < min_count {
            let receive = async { timeout(TEST_TIMEOUT, subscription.receive_events()).await };
            let Ok(batch) = self.system.block_on(receive) else {
                panic!("received {} of {min_count} events before the timeout", events.len())
            };
            for event in batch.expect("the subscription was closed").iter() {
                events.push(serde_json::from_slice(&event.json).unwrap());
            }
        }
        events.into()
    }
}

/// Returns the JSON that a listener sends for `result` to a caller with `role`.
fn serialize_result(result: CommandResult, role: Role) -> CallResult {
    match redact_result(result, role) {
        Ok(response) => {
            let mut output = Vec::new();
            response.write_json(&mut output);
            Ok(serde_json::from_slice(&output).unwrap())
        }
        Err(error) => Err(with_fields(json!(error), json!({"message": error.to_string()}))),
    }
}
