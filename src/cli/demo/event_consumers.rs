//! Receives events for the simulated terminals and payment service, and starts a task for each.

use std::{cell::Cell, collections::HashSet, rc::Rc, time::Duration};

use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};

use super::{
    cafes::{Cafe, Chain, USER_OPERATED_CAFE},
    order_task::handle_event,
    retrying_client::RETRY_INTERVAL,
};

const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct EventConsumers {
    chain: Rc<Chain>,
    started_task_count: Cell<u64>,
    finished_task_count: Cell<u64>,
    error_sender: mpsc::UnboundedSender<anyhow::Error>,
}

impl EventConsumers {
    /// Starts a terminal for each café of `chain`, and a payment service that consumes `webhooks`.
    /// The returned channel receives the errors of their tasks.
    pub fn start(
        chain: &Rc<Chain>,
        webhooks: mpsc::UnboundedReceiver<Value>,
    ) -> (Rc<EventConsumers>, mpsc::UnboundedReceiver<anyhow::Error>) {
        let (error_sender, error_receiver) = mpsc::unbounded_channel();
        let consumers = Rc::new(EventConsumers {
            chain: chain.clone(),
            started_task_count: Cell::default(),
            finished_task_count: Cell::default(),
            error_sender,
        });
        for cafe_index in 0..chain.cafes.len() {
            let consumers = consumers.clone();
            actix::spawn(async move {
                consumers.consume_feed(&consumers.chain.cafes[cafe_index]).await;
            });
        }
        actix::spawn(consumers.clone().consume_webhooks(webhooks));
        (consumers, error_receiver)
    }

    async fn consume_webhooks(self: Rc<Self>, mut webhooks: mpsc::UnboundedReceiver<Value>) {
        // Delivery is at least once, so some events are repeated after the crash.
        let mut received_event_ids = HashSet::new();
        while let Some(event) = webhooks.recv().await {
            if received_event_ids.insert(event["id"].to_string()) {
                self.spawn_handler(event);
            }
        }
    }

    /// Subscribes to the feed of `cafe`. After a disconnection, resumes from the last event.
    async fn consume_feed(self: &Rc<Self>, cafe: &Cafe) {
        // The café is new, so its feed is read from the beginning.
        let mut last_sequence = json!("0");
        loop {
            let params = json!({"store_id": cafe.id, "after": last_sequence});
            let Ok((client, mut events)) = cafe.terminal.subscribe_to_feed(params).await else {
                sleep(RETRY_INTERVAL).await;
                continue;
            };
            let receive_loop = async {
                while let Some(event) = events.recv().await {
                    let mut event: Value = serde_json::from_str(event.get()).unwrap_or_default();
                    last_sequence = event["sequence"].take();
                    let is_simulated = self.chain.is_rush.get() || cafe.id != USER_OPERATED_CAFE.id;
                    if is_simulated && event["type"] == "order.paid" {
                        self.spawn_handler(event);
                    }
                }
            };
            tokio::select! {
                () = receive_loop => {}
                _ = client.run_keepalive_loop() => {}
            }
        }
    }

    fn spawn_handler(self: &Rc<Self>, event: Value) {
        let consumers = self.clone();
        self.started_task_count.update(|count| count + 1);
        actix::spawn(async move {
            if let Err(error) = handle_event(&consumers.chain, &event).await {
                let _ = consumers.error_sender.send(error);
            }
            consumers.finished_task_count.update(|count| count + 1);
        });
    }

    /// Waits until the payment service's sink has no lag and every task has finished.
    pub async fn wait_until_idle(&self) -> anyhow::Result<()> {
        loop {
            let finished_count = self.finished_task_count.get();
            let sinks: Value = self.chain.admin.call("sink.list", json!({})).await?;
            sleep(IDLE_POLL_INTERVAL).await;
            let is_idle = self.started_task_count.get() == finished_count;
            if is_idle && sinks["sinks"][0]["lag"]["records"] == 0 {
                return Ok(());
            }
        }
    }
}
