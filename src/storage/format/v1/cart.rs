//! Carts in version 1.

use crate::{
    domain::{
        Member, Money, Note, OptionId, Quantity, Sku, StoreId, Timestamp,
        cart::{self, CartLineId},
    },
    storage::format::upgrade::{Upgrade, frozen_enums, frozen_structs},
};

frozen_structs! {
    Cart => cart::Cart {
        version: u64,
        expires_at: Option<Timestamp>,
        lines: Box<Vec<CartLine>>,
        last_line_id: u32,
    }

    CartLine => cart::CartLine {
        line_id: CartLineId,
        list: CartList,
        key: LineKey,
        quantity: Quantity,
        price_at_add: Money,
    } + { price_snapshot: None }

    LineKey => cart::LineKey {
        sku: Sku,
        store_id: StoreId,
        options: Vec<OptionId>,
        note: Option<Note>,
        added_by: Option<Member>,
    }

    CartChange => cart::CartChange {
        upserted: Vec<CartLine>,
        removed: Vec<CartLineId>,
        expires_at: Option<Timestamp>,
        from_version: u64,
    }

    MergeChange => cart::MergeChange {
        guest: CartChange,
        member: CartChange,
        adjustments: Vec<Adjustment>,
    }

    Adjustment => cart::Adjustment {
        kind: AdjustmentKind,
        line_id: CartLineId,
        store_id: StoreId,
        sku: Sku,
        guest_quantity: Quantity,
        member_quantity: Option<Quantity>,
        quantity: Quantity,
    }
}

frozen_enums! {
    CartList => cart::CartList { Cart, Saved, Wishlist }
    AdjustmentKind => cart::AdjustmentKind { Capped, GuestWon, MemberWon, MovedToSaved, LeftBehind }
}
