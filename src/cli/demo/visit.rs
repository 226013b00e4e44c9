//! Simulates one customer, who orders over HTTP.

use std::rc::Rc;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    acknowledged_state::Receipt,
    cafes::{Cafe, Chain},
    order::{Order, POLL_INTERVAL},
    retrying_client::{RetryingClient, ignore_error_codes},
    scenario::Scenario,
};
use crate::{
    cli::client::CallError,
    domain::{OrderId, order::Status},
};

/// The errors of `order.cancel` for an order that has progressed too far.
const LATE_CANCEL_ERROR_CODES: [&str; 2] = ["invalid_transition", "cancel_not_allowed"];

pub struct Visit {
    chain: Rc<Chain>,
    client: RetryingClient,
    rng: Xoshiro256PlusPlus,
    scenario: Scenario,
}

impl Visit {
    /// `seed` determines the café, the order's lines and the scenario.
    pub fn new(chain: Rc<Chain>, seed: u64) -> Visit {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let scenario = Scenario::choose(&mut rng);
        Visit { client: RetryingClient::new_guest(&chain.admin.context), chain, rng, scenario }
    }

    /// Places an order, and returns when it has ended. Calls `on_checkout` after the checkout.
    pub async fn run(mut self, on_checkout: impl FnOnce()) -> anyhow::Result<()> {
        let chain = self.chain.clone();
        let cafe = chain.cafes.choose(&mut self.rng).expect("the chain has at least one café");
        self.fill_cart(cafe).await?;
        if self.rng.random_ratio(3, 5) {
            self.client.log_in(&format!("member-{:x}", self.rng.random::<u64>()))?;
            self.client.context.acknowledged.borrow_mut().login_count += 1;
        }
        let receipt = self.check_out(cafe).await?;
        on_checkout();
        match receipt {
            Some(receipt) => self.poll_until_ended(receipt.order_id).await?,
            None => self.client.context.acknowledged.borrow_mut().out_of_stock_count += 1,
        }
        Ok(())
    }

    async fn fill_cart(&mut self, cafe: &Cafe) -> Result<(), CallError> {
        // This read sets the guest cookie, so that a retried write addresses the same cart.
        self.client.call::<Value>("cart.get", json!({"cart_id": "me"})).await?;
        for mut params in self.chain.choose_lines(&mut self.rng) {
            params["cart_id"] = "me".into();
            params["store_id"] = cafe.id.into();
            self.client.send_write("cart.add", params).await?;
        }
        Ok(())
    }

    /// Returns `None` if an item is out of stock.
    async fn check_out(&self, cafe: &Cafe) -> Result<Option<Receipt>, CallError> {
        let metadata = self.scenario.to_metadata();
        let params = json!({"cart_id": "me", "channel": "app", "metadata": metadata});
        let should_expire = matches!(self.scenario, Scenario::NeverPaid | Scenario::PaidLate);
        let checkout = self.client.send_write("cart.checkout", params);
        let result = self.chain.start_deadline(cafe, should_expire, checkout).await;
        Ok(ignore_error_codes(&["out_of_stock"], result)?.flatten())
    }

    /// In [`Scenario::Canceled`], also cancels the order once it is accepted.
    async fn poll_until_ended(&self, order_id: OrderId) -> Result<(), CallError> {
        let mut should_cancel = self.scenario == Scenario::Canceled;
        loop {
            sleep(POLL_INTERVAL).await;
            let receipt = Order::fetch(&self.client, order_id).await?.receipt;
            self.client.context.acknowledged.borrow_mut().record_receipt(&receipt);
            if !receipt.status.is_active() {
                return Ok(());
            }
            if should_cancel && receipt.status >= Status::Accepted {
                should_cancel = false;
                let params = json!({"order_id": order_id, "reason": "wrong café"});
                let result = self.client.send_write("order.cancel", params).await;
                ignore_error_codes(&LATE_CANCEL_ERROR_CODES, result)?;
            }
        }
    }
}
