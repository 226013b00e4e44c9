//! A connection's feed subscriptions. Each has a task that forwards its events to the write queue.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::{sync::oneshot, task::spawn_local};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use crate::{
    domain::CommandError,
    outbox::feeds::{Subscription, Topic},
};

const MAX_SUBSCRIPTIONS: usize = 10_000;

/// The forwarding task of each topic. Dropping the set aborts all of the tasks.
#[derive(Default)]
pub struct SubscriptionSet {
    tasks: HashMap<Topic, AbortOnDropHandle<()>>,
}

/// Passes the engine's subscription to its forwarding task. Dropping the sender ends the task.
pub type SubscriptionSender = oneshot::Sender<Box<Subscription>>;

impl SubscriptionSet {
    /// Starts a task that forwards the events of `topic` to `connection`, replacing any earlier one.
    ///
    /// The task is registered before the engine responds, so that a pipelined `feed.unsubscribe`
    /// cancels it. Fails if the connection already has `MAX_SUBSCRIPTIONS`.
    pub fn add_topic(
        &mut self,
        topic: Topic,
        connection: &Arc<Connection>,
    ) -> Result<SubscriptionSender, CommandError> {
        self.remove_topic(&topic);
        // Failed subscriptions are removed only when the table is full, to amortize the scan.
        if self.tasks.len() >= self.tasks.capacity().min(MAX_SUBSCRIPTIONS) {
            self.tasks.retain(|_, task| !task.is_finished());
        }
        if self.tasks.len() >= MAX_SUBSCRIPTIONS {
            return Err(CommandError::RateLimited {
                message: "a connection is limited to 10,000 subscriptions; call feed.unsubscribe",
                retry_after_seconds: 1,
            });
        }
        let (sender, receiver) = oneshot::channel();
        let connection = connection.clone();
        let task = spawn_local(async move {
            if let Ok(subscription) = receiver.await {
                forward_events(subscription, &connection).await;
            }
        });
        self.tasks.insert(topic, AbortOnDropHandle::new(task));
        Ok(sender)
    }

    /// Cancels the subscription to `topic`, if there is one.
    pub fn remove_topic(&mut self, topic: &Topic) {
        self.tasks.remove(topic);
    }
}

/// Forwards events until `subscription` is closed, for example because the client reads too slowly.
/// Then closes `connection`, so that the client reconnects and resumes.
async fn forward_events(mut subscription: Box<Subscription>, connection: &Connection) {
    let wait_for_close = subscription.wait_until_closed();
    let forward_loop = async {
        while let Some(events) = subscription.receive_events().await {
            for event in events {
                connection.write_queue.push_event(&event.json).await;
            }
        }
    };
    tokio::select! {
        biased;
        () = forward_loop => {}
        () = wait_for_close => {}
    }
    connection.close_signal.notify_one();
}
