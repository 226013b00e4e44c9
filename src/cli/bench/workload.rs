//! Generates the benchmark's commands. Every item has tracked stock, and every write has a new
//! idempotency key.

use anyhow::{Context, ensure};
use compact_str::{CompactString, ToCompactString};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;
use uuid::Uuid;

use super::{
    args::{Args, WorkloadKind},
    connection::Connection,
};
use crate::{
    cli::client::TcpClient,
    domain::{Money, OrderId, cart::CartId, order::Status},
};

/// Each step's method, and the expected status of the order after it.
const ORDER_STEPS: [(&str, Status); 6] = [
    ("order.place", Status::PendingPayment),
    ("payment.approve", Status::PendingStoreAccept),
    ("order.accept", Status::Accepted),
    ("order.start", Status::InPreparation),
    ("order.ready", Status::ReadyForPickup),
    ("order.pickup", Status::Completed),
];
const MENU_ID: &str = "docket-bench";
const SKU_COUNT: usize = 100;
const INITIAL_STOCK: u64 = 1_000_000_000_000;
const MAX_PREFILL_REQUESTS_IN_FLIGHT: usize = 256;

pub struct Workload {
    kind: WorkloadKind,
    /// The commands that are sent for each order or cart, in order.
    pub methods: Vec<&'static str>,
    pub store_ids: Vec<String>,
    skus: Vec<String>,
    line_count: u8,
    /// The number of carts that are created before the measurement.
    prefilled_cart_count: u64,
    /// Part of every cart id, so that two runs against one server use different carts.
    salt: u64,
}

/// The fields of an order command's result that the next step needs.
#[derive(Clone, Copy, Deserialize)]
pub struct Receipt {
    pub order_id: OrderId,
    status: Status,
    total: Money,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Params<'a> {
    Place {
        idempotency_key: Uuid,
        store_id: &'a str,
        customer_id: CompactString,
        lines: Vec<Line<'a>>,
    },
    Pay {
        idempotency_key: Uuid,
        order_id: OrderId,
        payment_id: CompactString,
        amount: Money,
    },
    Step {
        idempotency_key: Uuid,
        order_id: OrderId,
    },
    Add {
        idempotency_key: Uuid,
        cart_id: CartId,
        store_id: &'a str,
        sku: &'a str,
        quantity: u8,
        note: Option<&'a str>,
    },
    Merge {
        idempotency_key: Uuid,
        cart_id: CartId,
        from: CartId,
    },
    Read {
        cart_id: CartId,
    },
}

#[derive(Serialize)]
struct Line<'a> {
    sku: &'a str,
    quantity: u8,
}

impl Workload {
    pub fn new(args: &Args) -> Workload {
        let methods = match args.workload {
            WorkloadKind::Orders => {
                ORDER_STEPS[..args.steps.into()].iter().map(|(method, _)| *method).collect()
            }
            WorkloadKind::CartAdd => vec!["cart.add"],
            WorkloadKind::CartMerge => vec!["cart.merge"],
            WorkloadKind::CartRead => vec!["cart.get"],
        };
        let prefilled_cart_count = match args.workload {
            WorkloadKind::Orders | WorkloadKind::CartAdd => 0,
            WorkloadKind::CartMerge => args.count.unwrap_or_default(),
            WorkloadKind::CartRead => args.carts,
        };
        Workload {
            kind: args.workload,
            methods,
            store_ids: (0..args.stores).map(|index| format!("{MENU_ID}-{index}")).collect(),
            skus: (0..SKU_COUNT).map(|index| index.to_string()).collect(),
            line_count: args.lines,
            prefilled_cart_count,
            salt: args.salt.unwrap_or_else(rand::random),
        }
    }

    /// Creates the menu, the stores, their stock and the prefilled carts through `client`.
    pub async fn create_fixtures(&self, client: &TcpClient) -> anyhow::Result<()> {
        let send_command = |method, params| client.call::<IgnoredAny>(method, params);
        let build_item = |sku| json!({"sku": sku, "name": format!("Item {sku}"), "price": 4500});
        let items: Vec<_> = self.skus.iter().map(build_item).collect();
        send_command("menu.put", json!({"menu_id": MENU_ID, "items": items})).await?;
        for store_id in &self.store_ids {
            let settings = json!({
                "store_id": store_id,
                "name": store_id,
                "currency": "KRW",
                "time_zone": "Asia/Seoul",
                "menu_id": MENU_ID,
                "timeouts": {"payment": "1h", "accept": "1h", "pickup": "1h"},
            });
            let mut responses = vec![send_command("store.put", settings)];
            for sku in &self.skus {
                let params = json!({"store_id": store_id, "sku": sku, "count": INITIAL_STOCK});
                responses.push(send_command("stock.set", params));
            }
            try_join_all(responses).await?;
        }
        self.prefill_carts(client).await
    }

    async fn prefill_carts(&self, client: &TcpClient) -> anyhow::Result<()> {
        let requests = (0..self.prefilled_cart_count).flat_map(|cart_index| {
            let guest_lines = (0..self.line_count).map(move |line_index| {
                self.build_add_params(self.get_guest_cart_id(cart_index), cart_index, line_index)
            });
            let member_line = (self.kind == WorkloadKind::CartMerge)
                .then(|| self.build_add_params(self.get_member_cart_id(cart_index), cart_index, 0));
            guest_lines.chain(member_line)
        });
        let responses = stream::iter(requests)
            .map(|params| client.call::<IgnoredAny>("cart.add", params))
            .buffered(MAX_PREFILL_REQUESTS_IN_FLIGHT);
        Ok(responses.try_for_each(async |IgnoredAny| Ok(())).await?)
    }

    fn get_guest_cart_id(&self, cart_index: u64) -> CartId {
        CartId::Guest(Uuid::from_u64_pair(self.salt, cart_index))
    }

    fn get_member_cart_id(&self, cart_index: u64) -> CartId {
        CartId::User(format!("{:x}-{cart_index}", self.salt).as_str().into())
    }

    /// For one `cart_index`, each `line_index` gives a distinct line: a different SKU, or a note
    /// once the SKUs repeat.
    fn build_add_params(&self, cart_id: CartId, cart_index: u64, line_index: u8) -> Params<'_> {
        let cart_index = cart_index as usize;
        let line_index = usize::from(line_index);
        let store_count = self.store_ids.len();
        Params::Add {
            idempotency_key: Uuid::new_v4(),
            cart_id,
            store_id: &self.store_ids[cart_index % store_count],
            sku: &self.skus[(cart_index / store_count + line_index) % SKU_COUNT],
            quantity: 1,
            note: (line_index >= SKU_COUNT).then_some("to go"),
        }
    }

    /// Sends `methods[step_index]` for the order or cart at `item_index`, and returns the receipt
    /// if that is an order. `previous_receipt` is the result of the previous step.
    pub async fn run_step(
        &self,
        connection: &Connection,
        item_index: u64,
        step_index: usize,
        previous_receipt: Option<Receipt>,
    ) -> anyhow::Result<Option<Receipt>> {
        let params = match self.kind {
            WorkloadKind::Orders => {
                return self
                    .run_order_step(connection, step_index, previous_receipt)
                    .await
                    .map(Some);
            }
            WorkloadKind::CartAdd => {
                self.build_add_params(self.get_guest_cart_id(item_index), item_index, 0)
            }
            WorkloadKind::CartMerge => Params::Merge {
                idempotency_key: Uuid::new_v4(),
                cart_id: self.get_member_cart_id(item_index),
                from: self.get_guest_cart_id(item_index),
            },
            WorkloadKind::CartRead => {
                let cart_index = rand::random_range(..self.prefilled_cart_count);
                Params::Read { cart_id: self.get_guest_cart_id(cart_index) }
            }
        };
        let method = self.methods[step_index];
        connection.call_ignoring_result(method, params).await.context(method)?;
        Ok(None)
    }

    async fn run_order_step(
        &self,
        connection: &Connection,
        step_index: usize,
        previous_receipt: Option<Receipt>,
    ) -> anyhow::Result<Receipt> {
        let idempotency_key = Uuid::new_v4();
        let params = match previous_receipt {
            None => Params::Place {
                idempotency_key,
                store_id: choose_random(&self.store_ids),
                customer_id: rand::random_range(0..1_000_000).to_compact_string(),
                lines: (0..self.line_count)
                    .map(|_| Line { sku: choose_random(&self.skus), quantity: 1 })
                    .collect(),
            },
            Some(Receipt { order_id, status: Status::PendingPayment, total: amount }) => {
                let payment_id = rand::random::<u64>().to_compact_string();
                Params::Pay { idempotency_key, order_id, payment_id, amount }
            }
            Some(Receipt { order_id, .. }) => Params::Step { idempotency_key, order_id },
        };
        let (method, expected_status) = ORDER_STEPS[step_index];
        let receipt: Receipt = connection.call(method, params).await.context(method)?;
        ensure!(
            receipt.status == expected_status,
            "after {method}, order {} is {}; expected {expected_status}",
            receipt.order_id,
            receipt.status
        );
        Ok(receipt)
    }
}

fn choose_random(ids: &[String]) -> &str {
    &ids[rand::random_range(..ids.len())]
}
