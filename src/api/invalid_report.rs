//! Turns an invalid report of a payment or a refund into a request that raises an alert, because the
//! money may have moved anyway.

use serde::Deserialize;
use serde_json::Value;

use super::json;
use crate::{
    domain::{
        CommandError, OrderId,
        alert::{AlertKind, UnrecordedMoney},
    },
    engine::{InvalidReport, OrderRequest, Request},
};

/// Returns the request that raises an alert of `kind` for `params`, and then fails with `error`.
/// Returns `error` itself if `params` has no amount.
///
/// The alert quotes only the fields that identify the money, because another might hold a card number.
pub fn build_invalid_report(
    kind: AlertKind,
    params: &str,
    error: CommandError,
) -> Result<Request, CommandError> {
    let fields = serde_json::from_str::<Value>(params).unwrap_or_default();
    if fields["amount"].is_null() {
        return Err(error);
    }
    let quote_field = |name: &str| json::truncate_middle(&fields[name].to_string());
    let order = quote_field("order_id");
    let payment = quote_field("payment_id");
    let amount = quote_field("amount");
    let description = if kind == AlertKind::RefundUnknown {
        let refund = quote_field("external_refund_id");
        format!("refund {refund} of {amount} from payment {payment} for order {order}")
    } else {
        format!("payment {payment} of {amount} for order {order}")
    };
    let money =
        UnrecordedMoney { kind, subject: "unreadable".into(), description, code: error.code() };
    let report = Box::new(InvalidReport { money, error });
    // If the order exists, its actor adds the currency.
    Ok(match OrderId::deserialize(&fields["order_id"]) {
        Ok(order_id) => Request::Order(order_id, OrderRequest::InvalidReport(report)),
        Err(_) => Request::InvalidReport(report),
    })
}
