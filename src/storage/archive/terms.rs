//! The search terms of the archive's indexes. An index stores only a 64-bit hash of each term, so
//! a search must check each row that it finds. The hash function and its seeds are part of the
//! stored format.

use compact_str::ToCompactString;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    domain::{
        LocalDate, StoreId,
        cart::CartId,
        order::{Order, Status},
    },
    storage::ScopedKey,
};

/// A value by which rows can be found.
pub enum Term<'a> {
    /// Every open order.
    Open,
    /// Orders by store id.
    Store(&'a str),
    /// Orders by customer id.
    Customer(&'a str),
    /// Orders by payment id.
    Payment(&'a str),
    /// Orders by external id.
    External(&'a str),
    /// Orders by guest id.
    Guest(Uuid),
    /// Orders by status and, optionally, store id. `COMPLETED` is not indexed, because nearly every
    /// order has that status.
    Status(Status, Option<&'a str>),
    /// Orders with a ledger entry for a store id and a business day.
    Ledger(&'a str, LocalDate),
    /// A cart by its id.
    Cart(&'a CartId),
    /// An idempotency key that was sent to a store.
    Key(&'a StoreId, &'a ScopedKey),
}

impl Term<'_> {
    /// Returns the hash that the index stores for this term.
    pub fn compute_hash(&self) -> i64 {
        let hash_text = |text: &str, seed| xxh3_64_with_seed(text.as_bytes(), seed) as i64;
        match *self {
            Term::Open => hash_text("", 0),
            Term::Store(store_id) => hash_text(store_id, 1),
            Term::Customer(customer_id) => hash_text(customer_id, 2),
            Term::Payment(payment_id) => hash_text(payment_id, 3),
            Term::External(external_id) => hash_text(external_id, 4),
            Term::Guest(guest_id) => hash_text(&CartId::Guest(guest_id).to_compact_string(), 5),
            Term::Cart(cart_id) => hash_text(&cart_id.to_compact_string(), 6),
            Term::Status(status, store_id) => {
                hash_text(store_id.unwrap_or(""), 100 + status as u64)
            }
            Term::Ledger(store_id, LocalDate(day)) => {
                // The offset makes every year positive, and keeps the seed above the fixed seeds.
                let offset_year = (i64::from(day.year()) + 10_000) as u64;
                hash_text(store_id, 1000 * offset_year + day.day_of_year() as u64)
            }
            Term::Key(store_id, scoped_key) => hash_text(store_id, scoped_key[0]),
        }
    }

    /// Returns the hashes of all terms of `order`, sorted and without duplicates.
    pub fn compute_order_hashes(order: &Order) -> Vec<i64> {
        let details = &order.details;
        let store_id = &*details.store_id;
        let indexed_status = Some(order.status).filter(|status| *status != Status::Completed);
        let terms = [
            Some(Term::Store(store_id)),
            (!order.is_closed()).then_some(Term::Open),
            details.customer.customer_id.as_deref().map(Term::Customer),
            details.external_id.as_deref().map(Term::External),
            details.customer.guest_id.map(Term::Guest),
            indexed_status.map(|status| Term::Status(status, None)),
            indexed_status.map(|status| Term::Status(status, Some(store_id))),
        ];
        let mut hashes = Vec::with_capacity(8);
        hashes.extend(terms.iter().flatten().map(Term::compute_hash));
        for payment in &order.payments {
            hashes.push(Term::Payment(&payment.approval.payment_id).compute_hash());
        }
        for entry in order.iter_ledger_entries() {
            hashes.push(Term::Ledger(store_id, entry.business_day).compute_hash());
        }
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }
}
