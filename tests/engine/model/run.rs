//! One seeded run: rounds of generated calls, each with a random fault or other disruption.

use std::time::Duration;

use docket_wal::sim::Fault;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};

use super::{
    generator::generate_batch,
    reference_model::{Call, INITIAL_STOCK, PRODUCTS, ReferenceModel},
};
use crate::harness::*;

const ROUND_COUNT: usize = 120;
/// After each round, this many of the latest calls are retried.
const RECENT_RETRY_COUNT: usize = 8;
/// After each round, this many of the earlier calls are also retried.
const OLD_RETRY_COUNT: usize = 2;

#[derive(Clone, Copy)]
pub enum CallMode {
    /// A round's calls are in flight together, and faults interrupt them.
    Concurrent,
    /// Each call is acknowledged before the next is sent, and a crash comes after the round's
    /// last call. Thread timing then has no effect on any result.
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    /// No sync completes during the round, and then the engine crashes.
    BlockedSync,
    /// The disk loses power after `operation_count` more operations, and the engine restarts.
    DiskCrash {
        operation_count: u64,
    },
    /// The disk returns an error after `operation_count` more operations, and the engine restarts.
    DiskError {
        operation_count: u64,
    },
    CrashAfterResponses,
    /// Every unpaid order times out, and then the engine is compared with the model.
    PaymentTimeout,
    Checkpoint,
}

#[derive(Debug, PartialEq)]
pub struct RoundTrace {
    methods: Vec<&'static str>,
    disruption: Option<Disruption>,
}

/// What a run did, for comparison with another run.
pub struct RunTrace {
    pub rounds: Vec<RoundTrace>,
    pub order_ids: Vec<String>,
    pub refund_ids: Vec<String>,
}

struct AcknowledgedCall {
    call: Call,
    result: Value,
}

pub struct ModelRun {
    engine: TestEngine,
    mode: CallMode,
    rng: Xoshiro256PlusPlus,
    model: ReferenceModel,
    acknowledged: Vec<AcknowledgedCall>,
}

impl ModelRun {
    /// Runs every round for `seed`. Panics if the engine differs from the reference model.
    pub fn execute(seed: u64, mode: CallMode) -> RunTrace {
        let mut run = ModelRun {
            engine: start_engine(seed),
            mode,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            model: ReferenceModel::default(),
            acknowledged: Vec::new(),
        };
        let rounds = (0..ROUND_COUNT).map(|_| run.run_round()).collect();
        run.engine.crash_and_restart();
        run.model.assert_matches(&run.engine);
        assert_eq!(run.engine.stop_and_audit(), json!([]));
        let refund_ids =
            run.acknowledged.iter().filter_map(|call| call.result["refund_id"].as_str());
        RunTrace {
            rounds,
            order_ids: run.model.orders.iter().map(|order| order.id.clone()).collect(),
            refund_ids: refund_ids.map(String::from).collect(),
        }
    }

    fn run_round(&mut self) -> RoundTrace {
        use Disruption::*;
        let calls = generate_batch(&self.model, &mut self.rng, self.acknowledged.len());
        let methods = calls.iter().map(|call| call.method).collect();
        let disruption = self.choose_disruption();
        if self.rng.random_ratio(1, 3) {
            self.engine.begin_checkpoint();
        }
        let responses = match self.mode {
            CallMode::Concurrent => self.send_concurrently(&calls, disruption),
            CallMode::Sequential => self.send_sequentially(&calls),
        };
        if let Some(BlockedSync | DiskCrash { .. } | DiskError { .. } | CrashAfterResponses) =
            disruption
        {
            self.engine.crash_and_restart();
        }
        for (call, response) in calls.into_iter().zip(responses) {
            // Like a client, retry a call that got no response.
            let result = match response {
                Some(result) => result.expect(call.method),
                None => self.engine.call_ok(call.method, call.params.clone()),
            };
            self.model.apply_call(&call, &result);
            self.acknowledged.push(AcknowledgedCall { call, result });
        }
        self.assert_retries_are_replayed();
        if disruption == Some(PaymentTimeout) {
            self.engine.advance_time(seconds(61));
            self.model.time_out_unpaid_orders();
            self.model.assert_matches(&self.engine);
        } else if disruption == Some(Checkpoint) {
            self.engine.checkpoint_and_evict();
        }
        RoundTrace { methods, disruption }
    }

    fn choose_disruption(&mut self) -> Option<Disruption> {
        match self.rng.random_range(0..12) {
            0 => Some(Disruption::BlockedSync),
            1 => Some(Disruption::DiskCrash { operation_count: self.rng.random_range(0..4) }),
            2 => Some(Disruption::DiskError { operation_count: self.rng.random_range(0..4) }),
            3 => Some(Disruption::CrashAfterResponses),
            4 => Some(Disruption::PaymentTimeout),
            5 => Some(Disruption::Checkpoint),
            _ => None,
        }
    }

    /// Returns the response to each of `calls`, or `None` if `disruption` prevented it.
    fn send_concurrently(
        &self,
        calls: &[Call],
        disruption: Option<Disruption>,
    ) -> Vec<Option<CallResult>> {
        let engine = &self.engine;
        let disk = &engine.disk;
        match disruption {
            Some(Disruption::BlockedSync) => disk.set_syncs_blocked(true),
            Some(Disruption::DiskCrash { operation_count }) => {
                disk.inject_fault_at(disk.operation_count() + operation_count, Fault::Crash)
            }
            Some(Disruption::DiskError { operation_count }) => {
                disk.inject_fault_at(disk.operation_count() + operation_count, Fault::IoError)
            }
            _ => {}
        }
        let pending_responses: Vec<_> = calls
            .iter()
            .map(|call| engine.send_request(call.method, call.params.clone()))
            .collect();
        engine.run_until_idle();
        let receive_response = |mut pending: PendingResponse| match disruption {
            Some(Disruption::BlockedSync) => pending.try_recv().ok(),
            _ => engine.try_wait_for_response(pending),
        };
        pending_responses.into_iter().map(receive_response).collect()
    }

    fn send_sequentially(&self, calls: &[Call]) -> Vec<Option<CallResult>> {
        calls.iter().map(|call| Some(self.engine.call(call.method, call.params.clone()))).collect()
    }

    fn assert_retries_are_replayed(&mut self) {
        let old_count = self.acknowledged.len().saturating_sub(RECENT_RETRY_COUNT);
        let (old_calls, recent_calls) = self.acknowledged.split_at(old_count);
        let retries = recent_calls.iter().chain(old_calls.sample(&mut self.rng, OLD_RETRY_COUNT));
        for AcknowledgedCall { call, result } in retries {
            let retry_result = self.engine.call_ok(call.method, call.params.clone());
            assert_eq!(
                retry_result["replayed"], true,
                "{} ran twice: {}",
                call.method, call.params
            );
            // A replayed cart command returns the current cart, which may have changed.
            if !result["lines"].is_array() {
                assert_eq!(retry_result, as_replayed(result));
            }
        }
    }
}

/// Starts an engine in which only the payment timeout can expire. Even seeds trim the log.
fn start_engine(seed: u64) -> TestEngine {
    let mut engine = TestEngine::with_seed(seed);
    engine.settings.retention.log = seed.is_multiple_of(2).then_some(Duration::ZERO);
    engine.crash_and_restart();
    let timeouts = json!({"accept": "9d", "pickup": "9d"});
    engine.configure_store(json!({"timeouts": timeouts, "shortcuts": {"skip_start": true}}));
    for product in PRODUCTS {
        engine.set_stock(product.sku, INITIAL_STOCK);
    }
    engine
}
