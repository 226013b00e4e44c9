//! The outputs of commands whose JSON has a different shape from the data that the engine returns.
//! Each is cheap to create on the engine thread: it copies or shares data, and formats nothing.

use std::{marker::PhantomData, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    CommandOutput, cart, order,
    store::{self, StoreChange, StoreMenu, WithStoreId},
    token,
};
use crate::{
    domain::{
        MenuId, StoreId,
        cart::{Adjustment, PricedCart},
        menu::Menu,
        order::{Order, OrderDetails, Refund},
        store::{Inventory, Slot, StoreConfig, StoreEvent, StoreStatus},
        token::Token,
    },
    storage::{OrderReceipt, PlacedReceipt, archive::OrderPage},
};

/// The output of `order.place`.
pub struct PlacedOutput {
    pub store_id: StoreId,
    pub receipt: PlacedReceipt,
}

impl CommandOutput for PlacedOutput {
    type View<'a> = order::OrderSummary<'a>;

    fn to_view(&self) -> Self::View<'_> {
        order::build_placed_summary(&self.store_id, &self.receipt)
    }

    fn write_json(&self, buffer: &mut Vec<u8>) {
        self.to_view().write_json(buffer);
    }
}

/// The output of every write to an existing order.
pub struct OrderWriteOutput {
    pub details: Arc<OrderDetails>,
    pub receipt: OrderReceipt,
    /// The refund that the command requested or reported.
    pub refund: Option<Box<Refund>>,
}

impl CommandOutput for OrderWriteOutput {
    type View<'a> = order::OrderWriteResult<'a>;

    fn to_view(&self) -> Self::View<'_> {
        order::build_write_result(&self.details, &self.receipt, self.refund.as_deref())
    }

    fn write_json(&self, buffer: &mut Vec<u8>) {
        self.to_view().write_json(buffer);
    }
}

impl CommandOutput for Order {
    type View<'a> = order::FullOrderView<'a>;

    fn to_view(&self) -> Self::View<'_> {
        order::build_full_view(self)
    }
}

impl CommandOutput for OrderPage {
    type View<'a> = order::OrderList<'a>;

    fn to_view(&self) -> Self::View<'_> {
        order::build_list(self)
    }
}

/// The output of every cart command except `cart.checkout`.
pub struct CartOutput {
    pub cart: PricedCart,
    pub adjustments: Option<Box<[Adjustment]>>,
    pub replayed: bool,
}

impl CommandOutput for CartOutput {
    type View<'a> = cart::Cart<'a>;

    fn to_view(&self) -> Self::View<'_> {
        cart::build_cart(&self.cart, self.adjustments.as_deref(), self.replayed)
    }
}

/// The output of `cart.checkout`: one order for each store.
pub struct CheckoutOutput(pub Box<[(StoreId, PlacedReceipt)]>);

impl CommandOutput for CheckoutOutput {
    type View<'a> = cart::CheckoutResult<'a>;

    fn to_view(&self) -> Self::View<'_> {
        cart::build_checkout_result(&self.0)
    }
}

/// The output of `menu.get`.
pub struct MenuOutput {
    pub menu_id: MenuId,
    pub menu: Arc<Menu>,
}

impl CommandOutput for MenuOutput {
    type View<'a> = store::MenuView<'a>;

    fn to_view(&self) -> Self::View<'_> {
        store::MenuView { menu_id: &self.menu_id, menu: &self.menu }
    }
}

/// The output of `menu.put`.
pub struct MenuPutOutput {
    pub menu_id: MenuId,
    pub item_count: usize,
}

impl CommandOutput for MenuPutOutput {
    type View<'a> = store::MenuPutResult<'a>;

    fn to_view(&self) -> Self::View<'_> {
        store::MenuPutResult { menu_id: &self.menu_id, item_count: &self.item_count }
    }
}

/// The output of `store.get`.
pub struct StoreOutput {
    pub store_id: StoreId,
    pub config: Arc<StoreConfig>,
    pub status: StoreStatus,
}

impl CommandOutput for StoreOutput {
    type View<'a> = WithStoreId<'a, store::Store<'a>>;

    fn to_view(&self) -> Self::View<'_> {
        let body = store::Store { config: &self.config, state: &self.status };
        WithStoreId { store_id: &self.store_id, body }
    }
}

/// The output of `store.list`.
pub struct StoreListOutput(pub Vec<(StoreId, Arc<StoreConfig>)>);

impl CommandOutput for StoreListOutput {
    type View<'a> = store::Stores<'a>;

    fn to_view(&self) -> Self::View<'_> {
        store::build_list(&self.0)
    }
}

impl CommandOutput for StoreMenu {
    type View<'a> = WithStoreId<'a, store::PricedMenu<'a>>;

    fn to_view(&self) -> Self::View<'_> {
        store::build_priced_menu(self)
    }
}

/// The output of `stock.get`.
pub struct StockOutput {
    pub store_id: StoreId,
    pub inventory: Inventory,
}

impl CommandOutput for StockOutput {
    type View<'a> = WithStoreId<'a, store::Stock<'a>>;

    fn to_view(&self) -> Self::View<'_> {
        let body = store::Stock { stock: self.inventory.iter_counts().collect() };
        WithStoreId { store_id: &self.store_id, body }
    }
}

/// The output of `store.slots`.
pub struct SlotsOutput {
    pub store_id: StoreId,
    pub slots: Vec<Slot>,
}

impl CommandOutput for SlotsOutput {
    type View<'a> = WithStoreId<'a, store::Slots<'a>>;

    fn to_view(&self) -> Self::View<'_> {
        WithStoreId { store_id: &self.store_id, body: store::Slots { slots: &self.slots } }
    }
}

/// The output of a store command: its event, which is of the kind `K`.
pub struct StoreChangeOutput<K> {
    store_id: StoreId,
    event: StoreEvent,
    kind: PhantomData<fn() -> K>,
}

/// Selects one variant of [`StoreChange`].
pub trait StoreChangeKind: 'static {
    type Body<'a>: Serialize + JsonSchema;

    fn select_body(change: StoreChange<'_>) -> Option<Self::Body<'_>>;
}

impl<K> StoreChangeOutput<K> {
    pub fn new(store_id: StoreId, event: StoreEvent) -> StoreChangeOutput<K> {
        StoreChangeOutput { store_id, event, kind: PhantomData }
    }
}

impl<K: StoreChangeKind> CommandOutput for StoreChangeOutput<K> {
    type View<'a> = WithStoreId<'a, K::Body<'a>>;

    fn to_view(&self) -> Self::View<'_> {
        let Some(body) = store::build_change(&self.event).and_then(K::select_body) else {
            unreachable!("{:?} is not a {}", self.event, std::any::type_name::<K>())
        };
        WithStoreId { store_id: &self.store_id, body }
    }
}

/// Declares the type `$output`, whose view is the `$body` in `StoreChange::$variant`.
macro_rules! declare_store_change_output {
    ($output:ident, $kind:ident, $variant:ident, $body:ident) => {
        pub type $output = StoreChangeOutput<$kind>;

        pub struct $kind;

        impl StoreChangeKind for $kind {
            type Body<'a> = store::$body<'a>;

            fn select_body(change: StoreChange<'_>) -> Option<Self::Body<'_>> {
                let StoreChange::$variant(body) = change else { return None };
                Some(body)
            }
        }
    };
}

declare_store_change_output!(SettingsOutput, SettingsKind, Settings, Settings);
declare_store_change_output!(StockCountOutput, StockCountKind, StockCount, StockCount);
declare_store_change_output!(SuspensionOutput, SuspensionKind, Suspension, Suspension);
declare_store_change_output!(PauseOutput, PauseKind, Pause, PauseState);

/// The output of `token.create`, `token.rotate` and `token.revoke`.
pub struct TokenOutput {
    pub token: Box<Token>,
    /// Set only in the first response after the secret is generated.
    pub secret: Option<String>,
}

impl CommandOutput for TokenOutput {
    type View<'a> = token::Token<'a>;

    fn to_view(&self) -> Self::View<'_> {
        token::build_token(&self.token, self.secret.as_deref())
    }
}

/// The output of `token.list`.
pub struct TokenListOutput(pub Vec<Token>);

impl CommandOutput for TokenListOutput {
    type View<'a> = token::Tokens<'a>;

    fn to_view(&self) -> Self::View<'_> {
        token::build_list(&self.0)
    }
}
