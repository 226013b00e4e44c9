//! Lets a long loop on the engine thread yield to requests at intervals.

/// The number of orders or carts that a loop handles between two yields. It exceeds the number of
/// requests in one iteration of the event loop, or a checkpoint would never catch up.
const BUDGET: usize = 2048;

#[derive(Default)]
pub struct YieldBudget {
    consumed: usize,
}

impl YieldBudget {
    /// Counts work that costs as much as `cost` orders, and yields if the budget is used up.
    pub async fn consume(&mut self, cost: usize) {
        self.consumed += cost;
        if self.consumed >= BUDGET {
            self.consumed = 0;
            tokio::task::yield_now().await;
        }
    }
}
