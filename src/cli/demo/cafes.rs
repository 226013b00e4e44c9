//! The sample chain: its menu, its cafés and their settings, and random order lines.

use std::{cell::Cell, rc::Rc};

use rand::{Rng, RngExt, seq::IndexedRandom};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{context::DemoContext, retrying_client::RetryingClient};
use crate::{
    cli::client::CallError,
    domain::menu::{Item, Menu},
};

const MENU_JSON: &str = include_str!("../../../config/menu.json");
const STORE_JSON: &str = include_str!("../../../config/store.json");
/// After the rush, this café has no simulated terminal, so the user handles its orders.
pub const USER_OPERATED_CAFE: CafeDefinition =
    CafeDefinition { id: "gangnam", name: "강남역점" };
const CAFES: [CafeDefinition; 6] = [
    USER_OPERATED_CAFE,
    CafeDefinition { id: "yeouido", name: "여의도점" },
    CafeDefinition { id: "seongsu", name: "성수점" },
    CafeDefinition { id: "hongdae", name: "홍대입구점" },
    CafeDefinition { id: "pangyo", name: "판교점" },
    CafeDefinition { id: "haeundae", name: "해운대점" },
];
/// The only item whose stock is tracked.
const LIMITED_SKU: &str = "salt-bread";
/// Less than the demand of 5,000 customers, so that the item sells out.
const LIMITED_STOCK_PER_CAFE: u32 = 90;
/// An order's line count is a uniform choice from this list.
const LINE_COUNTS: [usize; 5] = [1, 1, 2, 2, 3];
const NOTES: [&str; 3] = ["포장해 주세요", "따로 담아 주세요", "No napkins, thanks"];

pub struct CafeDefinition {
    pub id: &'static str,
    pub name: &'static str,
}

/// The cafés, and the clients that act for the whole chain.
pub struct Chain {
    menu: Menu,
    pub cafes: Vec<Cafe>,
    pub admin: RetryingClient,
    pub payments: RetryingClient,
    pub is_rush: Cell<bool>,
}

pub struct Cafe {
    pub id: &'static str,
    name: &'static str,
    pub terminal: RetryingClient,
    /// Write-locked while the café has [`Timeouts::Short`].
    timeouts_lock: RwLock<()>,
}

#[derive(Clone, Copy)]
enum Timeouts {
    /// During the rush: longer than any delay that a slow machine causes.
    Long,
    /// During the rush, for one order that is meant to time out.
    Short,
    /// After the rush, with the breaker enabled.
    Realistic,
}

impl Chain {
    /// Creates the menu, the stores, their stock and the tokens on the server.
    pub async fn create(context: &Rc<DemoContext>) -> anyhow::Result<Chain> {
        let admin = RetryingClient::with_token(context, &context.admin_token);
        let menu: Value = serde_json::from_str(MENU_JSON)?;
        admin.call::<Value>("menu.put", menu.clone()).await?;
        let create_client = async |params| {
            let result: Value = admin.call("token.create", params).await?;
            anyhow::Ok(RetryingClient::with_token(
                context,
                result["token"].as_str().unwrap_or_default(),
            ))
        };
        let mut cafes = Vec::new();
        for CafeDefinition { id, name } in CAFES {
            admin.call::<Value>("store.put", build_settings(id, name, Timeouts::Long)).await?;
            let params = json!({"name": "counter", "role": "terminal", "store_id": id});
            let terminal = create_client(params).await?;
            cafes.push(Cafe { id, name, terminal, timeouts_lock: RwLock::default() });
        }
        let payments = create_client(json!({"name": "card-gateway", "role": "payments"})).await?;
        let menu = serde_json::from_value(json!({"items": menu["items"]}))?;
        let chain = Chain { menu, cafes, admin, payments, is_rush: Cell::new(true) };
        chain.restock_cafes().await?;
        Ok(chain)
    }

    /// Restocks every café, and gives it realistic timeouts.
    pub async fn end_rush(&self) -> Result<(), CallError> {
        self.is_rush.set(false);
        for cafe in &self.cafes {
            self.set_timeouts(cafe, Timeouts::Realistic).await?;
        }
        self.restock_cafes().await
    }

    /// Runs `command`, which moves one order of `cafe` to a status that has a deadline.
    ///
    /// The server reads a store's timeouts when a status is entered. If `should_expire`, they are
    /// short for this command only, so the rush does not wait for a realistic timeout, and no other
    /// order expires.
    pub async fn start_deadline<T>(
        &self,
        cafe: &Cafe,
        should_expire: bool,
        command: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        if !(should_expire && self.is_rush.get()) {
            let _guard = cafe.timeouts_lock.read().await;
            return command.await;
        }
        let _guard = cafe.timeouts_lock.write().await;
        self.set_timeouts(cafe, Timeouts::Short).await?;
        let result = command.await;
        self.set_timeouts(cafe, Timeouts::Long).await?;
        result
    }

    async fn set_timeouts(&self, cafe: &Cafe, timeouts: Timeouts) -> Result<(), CallError> {
        let settings = build_settings(cafe.id, cafe.name, timeouts);
        self.admin.call::<Value>("store.put", settings).await.map(drop)
    }

    async fn restock_cafes(&self) -> Result<(), CallError> {
        for cafe in &self.cafes {
            let params =
                json!({"store_id": cafe.id, "sku": LIMITED_SKU, "count": LIMITED_STOCK_PER_CAFE});
            self.admin.call::<Value>("stock.set", params).await?;
        }
        Ok(())
    }

    /// Returns random lines for one order, as parameters of `cart.add`.
    pub fn choose_lines(&self, rng: &mut impl Rng) -> Vec<Value> {
        let line_count = *LINE_COUNTS.choose(rng).expect("LINE_COUNTS is not empty");
        let items: Vec<&Item> = self.menu.items.sample(rng, line_count).collect();
        items.into_iter().map(|item| build_random_line(item, rng)).collect()
    }
}

fn build_random_line(item: &Item, rng: &mut impl Rng) -> Value {
    let mut options = Vec::new();
    for group in item.option_groups.iter() {
        let max_count = if rng.random_ratio(1, 4) { group.max } else { group.min };
        let option_count = rng.random_range(group.min.0..=max_count.0);
        options.extend((0..option_count).filter_map(|_| Some(&group.options.choose(rng)?.id)));
    }
    let quantity = if rng.random_ratio(1, 6) { rng.random_range(2..=4) } else { 1 };
    let note = NOTES.choose(rng).filter(|_| rng.random_ratio(1, 8));
    json!({"sku": item.sku, "quantity": quantity, "options": options, "note": note})
}

/// Returns the parameters of `store.put` for one café.
fn build_settings(store_id: &str, name: &str, timeouts: Timeouts) -> Value {
    let mut settings: Value =
        serde_json::from_str(STORE_JSON).expect("config/store.json is valid JSON");
    settings["store_id"] = store_id.into();
    settings["name"] = name.into();
    settings["timeouts"] = match timeouts {
        Timeouts::Long => json!({"payment": "1h", "accept": "1h", "pickup": "1h"}),
        Timeouts::Short => json!({"payment": "1s", "accept": "1500ms", "pickup": "1500ms"}),
        Timeouts::Realistic => json!({"payment": "2m", "accept": "3m", "pickup": "3m"}),
    };
    // During the rush, consecutive orders that are meant to time out would open the breaker.
    settings["breaker"] = json!({"enabled": matches!(timeouts, Timeouts::Realistic)});
    settings
}
