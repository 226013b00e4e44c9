//! The archive's rows in version 1.

use docket_wal::Lsn;
use serde::Deserialize;

use super::{
    cart::{Adjustment, Cart},
    order::Order,
    record::{AlertKind, OrderReceipt, Token},
    store::{Menu, Store, StoreEvent},
};
use crate::{
    domain::{
        Currency, Label, Money, OrderId, StoreId, Timestamp, TokenId, alert, order::ledger, token,
    },
    storage::{
        self, archive,
        format::upgrade::{Upgrade, frozen_enums, frozen_structs},
    },
};

/// Entries of (idempotency key scoped to its caller, (request fingerprint, result)).
type IdempotencyTable<R> = Vec<([u64; 2], (u64, R))>;
pub type StoreKeyEntry = (StoreId, [u64; 2], (u64, StoreReceipt));

frozen_structs! {
    ArchiveMetadata => archive::ArchiveMetadata {
        log_id: u128,
        checkpoint_lsn: Lsn,
        max_snapshot_lsn: Lsn,
        checkpoint_time: Option<Timestamp>,
        orders: TableMetadata,
        carts: TableMetadata,
        keys: TableMetadata,
        open_order_count: usize,
        max_id_skews_ms: MaxIdSkew,
        deleted_before: Option<Timestamp>,
    } + { deleted_through_lsn: Lsn(0) }

    TableMetadata => archive::TableMetadata {
        item_count: u64,
        last_row: i64,
        generations: Vec<Generation>,
        last_generation_id: i64,
        pending_merge_id: Option<i64>,
    }

    Generation => archive::Generation { id: i64, first_row: i64, size: u64 }

    OrderState => storage::OrderState {
        order: Order,
        keys: IdempotencyTable<OrderReceipt>,
        last_lsn: Lsn,
        last_change_lsn: Lsn,
    }

    PlacedReceipt => storage::PlacedReceipt {
        order_id: OrderId,
        pickup_number: u32,
        total: Money,
        order: OrderReceipt,
    }

    CartState => storage::CartState {
        cart: Cart,
        adjustments: Option<Vec<Adjustment>>,
        keys: IdempotencyTable<(Timestamp, CartReceipt)>,
        delete_at: Option<Timestamp>,
        last_lsn: Lsn,
    } + { merged_guests: Vec::new() }

    StoreState => storage::StoreState {
        id: StoreId,
        store: Store,
        last_lsn: Lsn,
    } + { keys: storage::IdempotencyTable::default(), checkpointing_keys: None }

    MenuState => storage::MenuState {
        menu: Box<Menu>,
        keys: IdempotencyTable<usize>,
        last_lsn: Lsn,
    }

    TokensState => storage::TokensState {
        tokens: Tokens,
        keys: IdempotencyTable<Box<Token>>,
        last_lsn: Lsn,
    }

    Tokens => token::Tokens { by_id: Vec<(TokenId, Token)>, names: Vec<(Option<StoreId>, Label)> }

    AlertsState => storage::AlertsState {
        alerts: Alerts,
        keys: IdempotencyTable<()>,
        last_lsn: Lsn,
    } + { clock_reset: None, sinks: Default::default() }

    Alert => alert::Alert { kind: AlertKind, subject: Label, detail: String, raised_at: Timestamp }
}

frozen_enums! {
    CartReceipt => storage::CartReceipt {
        Edited,
        Merged(adjustments: Vec<Adjustment>),
        CheckedOut(orders: Vec<(StoreId, PlacedReceipt)>),
    }

    StoreReceipt => storage::StoreReceipt {
        Placed(receipt: PlacedReceipt),
        Changed(event: Box<StoreEvent>),
    }
}

/// The only element of `max_id_skews_ms`: every order of version 1 has order id epoch 0.
#[derive(Deserialize)]
pub struct MaxIdSkew(i64);

impl Upgrade<Vec<i64>> for MaxIdSkew {
    fn upgrade(self) -> Vec<i64> {
        vec![self.0]
    }
}

#[derive(Deserialize)]
pub struct Alerts(Vec<(AlertKind, Vec<(Label, Alert)>)>);

impl Upgrade<alert::Alerts> for Alerts {
    fn upgrade(self) -> alert::Alerts {
        alert::Alerts(self.0.upgrade())
    }
}

/// A currency and a payment method.
type TotalsKey = (Currency, Option<Label>);

/// The paid, refunded and pending sums for each currency and payment method.
#[derive(Deserialize)]
pub struct Totals(Vec<(TotalsKey, [i128; 3])>);

impl Upgrade<ledger::Totals> for Totals {
    fn upgrade(self) -> ledger::Totals {
        ledger::Totals(self.0.upgrade())
    }
}
