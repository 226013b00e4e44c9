//! The requests that listeners send to the engine.
//!
//! Each variant has a [`Returns`] marker with the type of its result. Its handler can build a
//! response only through that marker, and the command table takes the result's schema from it.

use std::sync::Arc;

use crate::{
    domain::{
        CommandError, Label, MenuId, OrderId, StoreId,
        alert::{AlertId, ClearAlert, UnrecordedMoney},
        cart::{CartEdit, CartId, MergeCart},
        menu::Menu,
        order::{
            Order, OrderCommand,
            ledger::{Ledger, ListLedger},
            search::ListOrders,
        },
        store::{
            AdjustStock, CheckOut, ListSlots, PauseStore, PlaceOrder, Resume, SetStock,
            StoreConfig, Suspend,
        },
        token::TokenCommand,
    },
    outbox::{
        feeds::{SubscribeRequest, Subscription, Topic},
        sinks::{DeadLetterCommand, DeadLetterResult, SinkList},
    },
    protocol::{
        Returns, WriteResult,
        alert::AlertList,
        outputs::{
            CartOutput, CheckoutOutput, MenuOutput, MenuPutOutput, OrderWriteOutput, PauseOutput,
            PlacedOutput, SettingsOutput, SlotsOutput, StockCountOutput, StockOutput,
            StoreListOutput, StoreOutput, SuspensionOutput, TokenListOutput, TokenOutput,
        },
        stats::{CallerInfo, CommandKind, GetStats, Stats},
        store::StoreMenu,
    },
    storage::archive::OrderPage,
};

#[derive(Debug)]
pub enum Request {
    Order(OrderId, OrderRequest),
    Store(StoreId, StoreRequest),
    Cart(CartId, CartRequest),
    /// Merges a guest's cart into the cart with this id.
    MergeCart(CartId, MergeCart, Returns<CartOutput>),
    PutMenu(MenuId, Arc<Menu>, Returns<WriteResult<MenuPutOutput>>),
    GetMenu(MenuId, Returns<MenuOutput>),
    ListStores(Returns<StoreListOutput>),
    ListOrders(Box<ListOrders>, Returns<OrderPage>),
    ListLedger(ListLedger, Returns<Ledger>),
    WriteToken(TokenCommand, Returns<WriteResult<TokenOutput>>),
    ListTokens(Returns<TokenListOutput>),
    ListAlerts(Returns<AlertList>),
    ClearAlert(ClearAlert, Returns<WriteResult<AlertId>>),
    ListSinks(Returns<SinkList>),
    ResolveDeadLetters(Label, DeadLetterCommand, Returns<WriteResult<DeadLetterResult>>),
    GetStats(GetStats, Returns<Stats>),
    GetCaller(Returns<CallerInfo>),
    /// An invalid report that has no valid order id.
    InvalidReport(Box<InvalidReport>),
}

#[derive(Debug)]
pub enum OrderRequest {
    Get(Returns<Order>),
    Subscribe(SubscribeRequest, Returns<Subscription>),
    Write(OrderCommand, Returns<WriteResult<OrderWriteOutput>>),
    InvalidReport(Box<InvalidReport>),
}

#[derive(Debug)]
pub enum StoreRequest {
    Get(Returns<StoreOutput>),
    GetMenu(Returns<StoreMenu>),
    GetStock(Returns<StockOutput>),
    ListSlots(ListSlots, Returns<SlotsOutput>),
    Subscribe(SubscribeRequest, Returns<Subscription>),
    PlaceOrder(Box<PlaceOrder>, Returns<WriteResult<PlacedOutput>>),
    Put(Arc<StoreConfig>, Returns<WriteResult<SettingsOutput>>),
    SetStock(SetStock, Returns<WriteResult<StockCountOutput>>),
    AdjustStock(AdjustStock, Returns<WriteResult<StockCountOutput>>),
    Suspend(Suspend, Returns<WriteResult<SuspensionOutput>>),
    Resume(Resume, Returns<WriteResult<SuspensionOutput>>),
    Pause(PauseStore, Returns<WriteResult<PauseOutput>>),
    EndPause(Returns<WriteResult<PauseOutput>>),
}

#[derive(Debug)]
pub enum CartRequest {
    Get(Returns<CartOutput>),
    Edit(CartEdit, Returns<CartOutput>),
    CheckOut(Box<CheckOut>, Returns<WriteResult<CheckoutOutput>>),
}

/// A report of a charge or a refund whose parameters are invalid. It raises an alert about `money`,
/// and fails with `error`.
#[derive(Debug)]
pub struct InvalidReport {
    pub money: UnrecordedMoney,
    pub error: CommandError,
}

/// What admission control, the listeners and the metrics need to know about a request.
pub struct RequestClass {
    pub kind: CommandKind,
    /// Whether the request adds an order or a cart line, and so is rejected under overload.
    pub is_sheddable: bool,
    /// Whether the response's size depends on the amount of stored data.
    pub has_large_response: bool,
}

impl RequestClass {
    fn new(kind: CommandKind) -> RequestClass {
        RequestClass { kind, is_sheddable: false, has_large_response: false }
    }

    fn new_sheddable(kind: CommandKind) -> RequestClass {
        RequestClass { is_sheddable: true, ..RequestClass::new(kind) }
    }

    fn new_large(kind: CommandKind) -> RequestClass {
        RequestClass { has_large_response: true, ..RequestClass::new(kind) }
    }
}

impl Request {
    /// Returns the feed that the request subscribes to, if it is a subscription.
    pub fn get_subscription_topic(&self) -> Option<Topic> {
        match self {
            Request::Store(store_id, StoreRequest::Subscribe(..)) => {
                Some(Topic::StoreId(store_id.clone()))
            }
            Request::Order(order_id, OrderRequest::Subscribe(..)) => {
                Some(Topic::OrderId(*order_id))
            }
            _ => None,
        }
    }

    pub fn classify(&self) -> RequestClass {
        use Request::*;
        match self {
            Order(_, request) => request.classify(),
            Store(_, request) => request.classify(),
            Cart(_, request) => request.classify(),
            MergeCart(..) => RequestClass::new(CommandKind::Cart),
            InvalidReport(_) => RequestClass::new(CommandKind::Order),
            PutMenu(..) | WriteToken(..) | ClearAlert(..) | ResolveDeadLetters(..) => {
                RequestClass::new(CommandKind::Manage)
            }
            GetMenu(..) | GetCaller(_) => RequestClass::new(CommandKind::Read),
            ListStores(_) | ListTokens(_) | ListAlerts(_) | ListSinks(_) | GetStats(..) => {
                RequestClass::new_large(CommandKind::Read)
            }
            ListOrders(..) | ListLedger(..) => RequestClass::new_large(CommandKind::List),
        }
    }
}

impl OrderRequest {
    fn classify(&self) -> RequestClass {
        use OrderRequest::*;
        match self {
            Get(_) | Subscribe(..) => RequestClass::new(CommandKind::Read),
            Write(..) | InvalidReport(_) => RequestClass::new(CommandKind::Order),
        }
    }
}

impl StoreRequest {
    fn classify(&self) -> RequestClass {
        use StoreRequest::*;
        match self {
            Get(_) => RequestClass::new(CommandKind::Read),
            GetMenu(_) | GetStock(_) | ListSlots(..) | Subscribe(..) => {
                RequestClass::new_large(CommandKind::Read)
            }
            PlaceOrder(..) => RequestClass::new_sheddable(CommandKind::Place),
            Put(..) | SetStock(..) | AdjustStock(..) | Suspend(..) | Resume(..) | Pause(..)
            | EndPause(_) => RequestClass::new(CommandKind::Manage),
        }
    }
}

impl CartRequest {
    fn classify(&self) -> RequestClass {
        use {CartEdit::*, CartRequest::*};
        match self {
            Get(_) => RequestClass::new(CommandKind::Read),
            Edit(Add(_), _) => RequestClass::new_sheddable(CommandKind::Cart),
            Edit(Set(_) | Move(_) | Clear, _) => RequestClass::new(CommandKind::Cart),
            CheckOut(..) => RequestClass::new_sheddable(CommandKind::Checkout),
        }
    }
}
