//! Schedules the arrivals of customers on a bell curve, and delays them if the server is slow.

use std::{rc::Rc, sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tokio::{
    sync::{Notify, Semaphore},
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval_at, sleep},
};

use super::{acknowledged_state, args::Args, cafes::Chain, visit::Visit};
use crate::cli::print_line;

/// The maximum number of customers between arrival and checkout. Each has one call in flight, so
/// the arrival rate falls as the server's latency rises.
const MAX_SHOPPING_CUSTOMERS: usize = 64;
/// The maximum number of customers whose visit has not ended. Bounds the polling load.
const MAX_ACTIVE_CUSTOMERS: usize = 1500;

/// Returns when every order has ended, and prints a line of progress each second until then.
/// Notifies `halfway_signal` when half of the customers have arrived.
pub async fn run_rush(
    args: &Args,
    chain: &Rc<Chain>,
    halfway_signal: &Notify,
) -> anyhow::Result<()> {
    tokio::select! {
        result = admit_customers(args, chain, halfway_signal) => result,
        result = print_progress(chain) => result?,
    }
}

async fn admit_customers(
    args: &Args,
    chain: &Rc<Chain>,
    halfway_signal: &Notify,
) -> anyhow::Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(args.seed);
    let offsets = generate_arrival_offsets(args, &mut rng);
    let shopping_limit = Arc::new(Semaphore::new(MAX_SHOPPING_CUSTOMERS));
    let mut visits = JoinSet::<anyhow::Result<()>>::new();
    let started_at = Instant::now();
    for (index, offset) in offsets.iter().enumerate() {
        // Even a zero sleep waits for the timer's next tick, which would cap the arrival rate.
        if let Some(remaining) = offset.checked_sub(started_at.elapsed()) {
            sleep(remaining).await;
        }
        while let Some(result) = visits.try_join_next() {
            result??;
        }
        if visits.len() >= MAX_ACTIVE_CUSTOMERS
            && let Some(result) = visits.join_next().await
        {
            result??;
        }
        let permit = shopping_limit.clone().acquire_owned().await?;
        visits.spawn_local(Visit::new(chain.clone(), rng.random()).run(|| drop(permit)));
        if index == offsets.len() / 2 {
            halfway_signal.notify_one();
        }
    }
    while let Some(result) = visits.join_next().await {
        result??;
    }
    Ok(())
}

/// Returns each customer's earliest arrival, from the start of the rush, in ascending order.
fn generate_arrival_offsets(args: &Args, rng: &mut Xoshiro256PlusPlus) -> Vec<Duration> {
    let mut offsets = Vec::from_iter((0..args.customers).map(|_| {
        // The mean of three uniform samples approximates a normal distribution.
        let fraction = (0..3).map(|_| rng.random::<f64>()).sum::<f64>() / 3.0;
        args.duration.to_duration().mul_f64(fraction)
    }));
    offsets.sort_unstable();
    offsets
}

async fn print_progress(chain: &Chain) -> std::io::Result<!> {
    print_line(acknowledged_state::PROGRESS_HEADER)?;
    let started_at = Instant::now();
    let period = Duration::from_secs(1);
    let mut ticks = interval_at(started_at + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        print_line(
            chain.admin.context.acknowledged.borrow().format_progress(started_at.elapsed()),
        )?;
    }
}
