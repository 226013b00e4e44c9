//! Computes an order's charges: each line's discount and tax, and the total.

use std::cmp::Reverse;

use super::{
    CommandError, Money,
    order::{Charges, Line},
    tax::{Rate, TaxMethod, TaxScope},
};

/// The order-level inputs to [`compute_charges`].
pub struct PricingInputs {
    pub discount: Money,
    pub tax_method: TaxMethod,
    /// The sum of the fees. Neither fees nor `tip` are discounted or taxed.
    pub fees: u128,
    pub tip: Money,
}

/// Returns the error for an amount that exceeds the range of [`Money`], naming the field at `path`.
pub fn build_overflow_error(path: &str) -> CommandError {
    CommandError::invalid_request(path, "the order's total must be less than 2^53")
}

/// Sets `discount` and `tax` on each of `lines`, and returns the order's charges.
pub fn compute_charges(
    lines: &mut [Line],
    inputs: &PricingInputs,
) -> Result<Charges, CommandError> {
    let PricingInputs { discount, tax_method, fees, tip } = *inputs;
    let subtotal = lines.iter().map(|line| line.unit_price.to_u128() * u128::from(line.quantity.0));
    let subtotal = Money::from_u128(subtotal.sum()).ok_or_else(|| build_overflow_error("lines"))?;
    if discount > subtotal {
        return Err(CommandError::invalid_request(
            "discount",
            format_args!("{discount} exceeds the subtotal of {subtotal}"),
        ));
    }
    if discount > Money::ZERO {
        allocate_discount(discount, subtotal, lines);
    }
    let tax = tax_method.assign_taxes(lines);
    let added_tax = if tax_method.included { 0 } else { tax.to_u128() };
    let mut total = Money::ZERO;
    let lines_cost = subtotal.to_u128() - discount.to_u128() + added_tax;
    for (path, amount) in [("lines", lines_cost), ("fees", fees), ("tip", tip.to_u128())] {
        total =
            Money::from_u128(total.to_u128() + amount).ok_or_else(|| build_overflow_error(path))?;
    }
    Ok(Charges { subtotal, tax, tax_method, total })
}

/// Allocates `discount` to the units of `lines` in proportion to their prices, by the largest
/// remainder method. Equal remainders are resolved in favor of the earlier line.
fn allocate_discount(discount: Money, subtotal: Money, lines: &mut [Line]) {
    let mut unallocated = discount.0;
    let mut remainders = Vec::with_capacity(lines.len());
    for (index, line) in lines.iter_mut().enumerate() {
        let dividend = discount.to_u128() * line.unit_price.to_u128();
        line.discount = Money((dividend / subtotal.to_u128()) as u64 * u64::from(line.quantity.0));
        unallocated -= line.discount.0;
        remainders.push((Reverse(dividend % subtotal.to_u128()), index));
    }
    remainders.sort_unstable();
    for (_, index) in remainders {
        let increment = unallocated.min(lines[index].quantity.0.into());
        lines[index].discount.0 += increment;
        unallocated -= increment;
    }
}

impl TaxMethod {
    /// Sets `tax` on each of `lines` from the line's total minus its discount, and returns the sum
    /// of the taxes. No rate exceeds 100%, so the sum is at most the subtotal.
    pub fn assign_taxes(self, lines: &mut [Line]) -> Money {
        let mut taxed_lines = Vec::from_iter(lines.iter_mut().filter(|line| line.tax_rate.0 > 0));
        taxed_lines.sort_by_key(|line| line.tax_rate);
        let groups = taxed_lines.chunk_by_mut(|first, second| {
            self.scope == TaxScope::Order && first.tax_rate == second.tax_rate
        });
        Money(groups.map(|group| self.assign_group_tax(group)).sum())
    }

    /// Computes the tax on `lines`, which all have the same rate, rounds it once and allocates it
    /// by the largest remainder method. Equal remainders are resolved in favor of the earlier line.
    /// Returns the rounded tax.
    fn assign_group_tax(self, lines: &mut [&mut Line]) -> u64 {
        let rate = lines[0].tax_rate.0;
        let divisor = u128::from(Rate::HUNDRED_PERCENT + if self.included { rate } else { 0 });
        let get_dividend =
            |line: &Line| (line.get_total().to_u128() - line.discount.to_u128()) * u128::from(rate);
        let dividend = lines.iter().map(|line| get_dividend(line)).sum();
        let tax = self.rounding.divide(dividend, divisor) as u64;
        let mut unallocated = tax;
        for line in lines.iter_mut() {
            line.tax = Money((get_dividend(line) / divisor) as u64);
            unallocated -= line.tax.0;
        }
        lines.sort_by_key(|line| Reverse(get_dividend(line) % divisor));
        for line in &mut lines[..unallocated as usize] {
            line.tax.0 += 1;
        }
        tax
    }
}

/// Returns the cost of `share_units` out of `total_units` that together cost `amount`. If `amount`
/// is not divisible by `total_units`, the more expensive units are counted first.
pub fn compute_unit_share(amount: u64, total_units: u8, share_units: u8) -> Money {
    let total_units = u64::from(total_units);
    let share_units = u64::from(share_units);
    Money(amount / total_units * share_units + share_units.min(amount % total_units))
}
