//! Conversion of decoded values to the current types, and the macros that declare frozen types.
//!
//! bincode encodes a map or a set like a `Vec`, so frozen types declare all three as a `Vec`.

use std::{collections::BTreeMap, hash::Hash, sync::Arc};

use docket_wal::Lsn;
use foldhash::{HashMap, HashSet};

use crate::{
    domain::{
        cart::{CartId, CartLineId},
        menu::ChoiceCount,
        order::LineId,
        store::Threshold,
        validation::List,
        *,
    },
    storage::{IdempotencyTable, idempotency::ScopedKey},
};

/// Converts a value of an earlier format version to `T`, a current type.
pub trait Upgrade<T> {
    fn upgrade(self) -> T;
}

/// Declares frozen structs. Each field becomes the current type's field of the same name, and the
/// fields after `+` get the given values.
macro_rules! frozen_structs {
    ($(
        $name:ident => $current:path { $($field:ident: $type:ty),* $(,)? }
        $(+ { $($added:ident: $value:expr),* $(,)? })?
    )*) => {$(
        #[derive(serde::Deserialize)]
        pub struct $name {
            $($field: $type,)*
        }

        impl Upgrade<$current> for $name {
            fn upgrade(self) -> $current {
                $current { $($field: self.$field.upgrade(),)* $($($added: $value,)*)? }
            }
        }
    )*};
}
pub(super) use frozen_structs;

/// Declares frozen enums. Each variant becomes the current type's variant of the same name.
macro_rules! frozen_enums {
    ($(
        $name:ident => $current:path {
            $($variant:ident $(($value:ident: $inner:ty))? $({ $($field:ident: $type:ty),* })?),* $(,)?
        }
    )*) => {$(
        #[derive(serde::Deserialize)]
        pub enum $name {
            $($variant $(($inner))? $({ $($field: $type),* })?,)*
        }

        impl Upgrade<$current> for $name {
            fn upgrade(self) -> $current {
                type Current = $current;
                match self {$(
                    $name::$variant $(($value))? $({ $($field),* })? => {
                        Current::$variant $(($value.upgrade()))? $({ $($field: $field.upgrade()),* })?
                    }
                )*}
            }
        }
    )*};
}
pub(super) use frozen_enums;

/// Implements [`Upgrade`] as the identity for scalar types, whose bytes are the same in every
/// version.
macro_rules! impl_identity_upgrade {
    ($($type:ty),* $(,)?) => {$(
        impl Upgrade<$type> for $type {
            fn upgrade(self) -> $type {
                self
            }
        }
    )*};
}

impl_identity_upgrade!(
    (),
    bool,
    u32,
    u64,
    usize,
    i64,
    u128,
    [u8; 32],
    [i128; 3],
    String,
    ScopedKey,
    Lsn
);
impl_identity_upgrade!(
    StoreId, MenuId, Sku, GroupId, OptionId, PaymentId, CustomerId, CartId, Member
);
impl_identity_upgrade!(Label, CallerName, Name, Note, Metadata, OrderId, RefundId, TokenId);
impl_identity_upgrade!(
    Money,
    Currency,
    Quantity,
    Count,
    ChoiceCount,
    Threshold,
    LineId,
    CartLineId
);
impl_identity_upgrade!(Timestamp, LocalDate, TimeOfDay, ConfigDuration, Zone);

impl<Old: Upgrade<New>, New> Upgrade<Option<New>> for Option<Old> {
    fn upgrade(self) -> Option<New> {
        self.map(Old::upgrade)
    }
}

impl<Old: Upgrade<New>, New> Upgrade<Box<New>> for Box<Old> {
    fn upgrade(self) -> Box<New> {
        Box::new((*self).upgrade())
    }
}

impl<Old: Upgrade<New>, New> Upgrade<Arc<New>> for Box<Old> {
    fn upgrade(self) -> Arc<New> {
        Arc::new((*self).upgrade())
    }
}

impl<A: Upgrade<X>, B: Upgrade<Y>, X, Y> Upgrade<(X, Y)> for (A, B) {
    fn upgrade(self) -> (X, Y) {
        (self.0.upgrade(), self.1.upgrade())
    }
}

impl<A: Upgrade<X>, B: Upgrade<Y>, C: Upgrade<Z>, X, Y, Z> Upgrade<(X, Y, Z)> for (A, B, C) {
    fn upgrade(self) -> (X, Y, Z) {
        (self.0.upgrade(), self.1.upgrade(), self.2.upgrade())
    }
}

/// Implements [`Upgrade`] from a `Vec` to each listed collection, element by element.
macro_rules! impl_collection_upgrade {
    ($(<$($parameter:ident $(: $($bound:path),+)?);*> $collection:ty, of $item:ty;)*) => {$(
        impl<Old: Upgrade<$item>, $($parameter $(: $($bound +)+)?),*> Upgrade<$collection> for Vec<Old> {
            fn upgrade(self) -> $collection {
                self.into_iter().map(Old::upgrade).collect()
            }
        }
    )*};
}

impl_collection_upgrade! {
    <T> Vec<T>, of T;
    <T> Box<[T]>, of T;
    <T: Eq, Hash> HashSet<T>, of T;
    <K: Eq, Hash; V> HashMap<K, V>, of (K, V);
    <K: Ord; V> BTreeMap<K, V>, of (K, V);
}

impl<Old: Upgrade<T>, T, const MIN: usize, const MAX: usize> Upgrade<List<T, MIN, MAX>>
    for Vec<Old>
{
    fn upgrade(self) -> List<T, MIN, MAX> {
        List(self.upgrade())
    }
}

impl<Old: Upgrade<(ScopedKey, (u64, R))>, R> Upgrade<IdempotencyTable<R>> for Vec<Old> {
    fn upgrade(self) -> IdempotencyTable<R> {
        IdempotencyTable(self.upgrade())
    }
}
