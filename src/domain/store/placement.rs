//! Validates and prices an order request, and builds the new order's details.

use super::{PlaceOrder, Store, timing::ReadyTimeEstimate};
use crate::domain::{
    CommandError, Identity, Money, OptionId, OrderId, Quantity, Role, Sku, StoreId, Timestamp,
    cart::CartId,
    menu::{LinePath, Menu},
    order::{Charges, Customer, Discount, Fee, Line, LineId, OrderDetails},
    pricing::{self, PricingInputs},
};

/// The inputs to a new order that come from the engine, not from the request.
#[derive(Clone, Copy)]
pub struct PlacementContext<'a> {
    pub store_id: &'a StoreId,
    pub order_id: OrderId,
    pub id_epoch: u8,
    pub identity: &'a Identity,
    pub now: Timestamp,
}

impl Store {
    /// Validates `request` against this store and `menu`, and returns the new order's details. The
    /// store is unchanged until [`Store::apply_placed`].
    pub fn place_order(
        &self,
        placement: PlacementContext<'_>,
        request: PlaceOrder,
        menu: &Menu,
    ) -> Result<OrderDetails, CommandError> {
        let PlacementContext { store_id, order_id, id_epoch, identity, now } = placement;
        let config = &self.config;
        let role = identity.caller.role;
        let fulfillment = request.fulfillment.unwrap_or_default();
        if role.is_shopper()
            && let Some(channel) = &request.channel
            && !config.customer_channels.contains(channel)
        {
            let message =
                format!("channel {:?} is not in this store's customer_channels", &**channel);
            return Err(CommandError::forbidden(message));
        } else if !config.offers_fulfillment(fulfillment, role) {
            return Err(CommandError::FulfillmentUnavailable {
                store_id: store_id.clone(),
                fulfillment,
            });
        }
        // Staff have already decided to serve a customer at the counter, so hours, pauses, slot
        // capacity and the minimum order do not apply.
        let is_counter_sale = role == Role::Terminal && request.pickup_at.is_none();
        let estimate = if is_counter_sale {
            ReadyTimeEstimate {
                ready_at: now + config.prep_time.to_duration(),
                schedule: None,
                is_half_open_probe: false,
            }
        } else {
            self.estimate_ready_time(store_id, request.pickup_at, fulfillment, now)?
        };
        let due_at = estimate.schedule.as_ref().map_or(now, |schedule| schedule.due_at);
        let mut lines = Vec::with_capacity(request.lines.len());
        for (index, requested) in request.lines.0.into_iter().enumerate() {
            let path = LinePath(Some(requested.cart_index.map_or(index, usize::from)));
            let line = self.build_line(
                &requested.sku,
                &requested.options,
                requested.quantity,
                menu,
                path,
            )?;
            self.check_offered(&line, path, due_at)?;
            let took_stock = self.inventory.get_count(&line.sku).is_some();
            let line_id = LineId(index as u8 + 1);
            lines.push(Line { line_id, note: requested.note, took_stock, ..line });
        }
        self.check_stock(&lines)?;

        let tip = request.tip.unwrap_or(Money::ZERO);
        let fees =
            Box::from_iter(config.get_fees(fulfillment).iter().cloned().chain(request.fees.0));
        let inputs = PricingInputs {
            discount: request.discount.unwrap_or(Money::ZERO),
            tax_method: config.get_tax().get_method(),
            fees: Fee::sum_amounts(&fees),
            tip,
        };
        let charges = pricing::compute_charges(&mut lines, &inputs)?;
        let Charges { subtotal, total, .. } = charges;
        let expected_total = request.expected_total;
        let minimum_order = config.get_minimum_order(fulfillment).filter(|_| !is_counter_sale);
        if let Some(minimum_order) = minimum_order.filter(|minimum| subtotal < *minimum) {
            return Err(CommandError::BelowMinimum {
                store_id: store_id.clone(),
                minimum_order,
                subtotal,
            });
        } else if expected_total.is_some_and(|expected| total > expected) {
            return Err(CommandError::PriceChanged { total, expected_total, changes: None });
        }

        // A pickup number must be unique on the day of pickup, not the day of placement.
        let business_day = self.get_business_day(request.pickup_at.unwrap_or(now));
        let is_auto_accepted =
            total == Money::ZERO && config.auto_accepts(request.channel.as_ref());
        Ok(OrderDetails {
            id_epoch,
            order_id,
            store_id: store_id.clone(),
            business_day,
            pickup_number: self.get_last_number(business_day) + 1,
            placed_at: now,
            promised_at: estimate.ready_at,
            stock_epoch: self.inventory.epoch,
            currency: config.currency,
            lines: lines.into(),
            charges,
            discounts: Discount::list_manual(inputs.discount),
            fees,
            tip,
            fulfillment,
            customer: Customer {
                customer_id: request.customer_id,
                guest_id: identity.cart_id.as_ref().and_then(CartId::get_guest_id),
                cart_id: None,
            },
            channel: request.channel,
            external_id: request.external_id,
            note: request.note,
            metadata: request.metadata,
            schedule: estimate.schedule,
            checkout_id: None,
            is_half_open_probe: estimate.is_half_open_probe && !is_auto_accepted,
        })
    }

    /// Returns a line for `quantity` of `sku` with `option_ids` at this store's price, before
    /// discount and tax. The caller assigns its `line_id`. Errors name the line at `path`.
    pub(in crate::domain) fn build_line(
        &self,
        sku: &Sku,
        option_ids: &[OptionId],
        quantity: Quantity,
        menu: &Menu,
        path: LinePath,
    ) -> Result<Line, CommandError> {
        let entry = menu.find_item(sku, format_args!("{path}sku"))?;
        let options = entry.resolve_options(option_ids, path)?;
        let options_price: u128 = options.iter().map(|option| option.price.to_u128()).sum();
        let unit_price =
            Money::from_u128(self.config.get_price(entry.item).to_u128() + options_price);
        Ok(Line {
            line_id: LineId(1),
            sku: sku.clone(),
            name: entry.item.name.clone(),
            quantity,
            options,
            note: None,
            unit_price: unit_price
                .ok_or_else(|| pricing::build_overflow_error(&format!("{path}options")))?,
            discount: Money::ZERO,
            tax_rate: self.config.get_tax_rate(entry.item),
            tax: Money::ZERO,
            took_stock: false,
            added_by: None,
        })
    }

    /// Returns an error for `path` if the item or any option of `line` is suspended at `at`.
    pub(in crate::domain) fn check_offered(
        &self,
        line: &Line,
        path: LinePath,
        at: Timestamp,
    ) -> Result<(), CommandError> {
        let suspended_option =
            line.options.iter().find(|option| !self.inventory.is_option_offered(&option.id, at));
        let (field, option_id) = match suspended_option {
            _ if !self.inventory.is_item_offered(&line.sku, at) => ("sku", None),
            Some(option) => ("options", Some(option.id.clone())),
            None => return Ok(()),
        };
        Err(CommandError::ItemUnavailable {
            path: format!("{path}{field}"),
            sku: line.sku.clone(),
            option_id,
        })
    }

    /// Returns an error if `lines` together require more units of any item than are in stock.
    fn check_stock(&self, lines: &[Line]) -> Result<(), CommandError> {
        let mut tracked_lines: Vec<&Line> = lines.iter().filter(|line| line.took_stock).collect();
        tracked_lines.sort_unstable_by_key(|line| &line.sku);
        for sku_lines in tracked_lines.chunk_by(|first, second| first.sku == second.sku) {
            let sku = &sku_lines[0].sku;
            let required_units = sku_lines.iter().map(|line| u64::from(line.quantity.0)).sum();
            let available = self.inventory.get_count(sku);
            if available.is_some_and(|count| count.0 < required_units) {
                return Err(CommandError::OutOfStock { sku: sku.clone(), available });
            }
        }
        Ok(())
    }
}
