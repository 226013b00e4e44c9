//! Callers and their roles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CallerName, validation::display_by_wire_name};

/// The sender of a command, as the log records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub role: Role,
    /// The `actor` in timelines.
    pub name: CallerName,
}

/// The role of a caller, which determines the commands that it may call.
// The discriminants are hashed into stored idempotency keys, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The engine itself, when it acts on a timeout.
    System = 0,
    Admin = 1,
    Backend = 2,
    Payments = 3,
    Terminal = 4,
    Kiosk = 5,
    Display = 6,
    Viewer = 7,
    Customer = 8,
    Guest = 9,
}

display_by_wire_name!(Role);

impl Caller {
    /// Returns the caller of the commands that the engine issues itself.
    pub fn system() -> Caller {
        Caller { role: Role::System, name: "system".into() }
    }

    /// Returns the caller that the admin token authenticates.
    pub fn admin() -> Caller {
        Caller { role: Role::Admin, name: "admin".into() }
    }
}

impl Role {
    /// Returns whether this is a customer or a guest.
    pub fn is_shopper(self) -> bool {
        matches!(self, Role::Customer | Role::Guest)
    }

    /// Returns whether a store's `customer_cancel_until` applies to this role.
    pub fn cancels_as_customer(self) -> bool {
        !matches!(self, Role::Admin | Role::Terminal)
    }

    /// Returns whether this is an in-store device that takes payments.
    pub fn is_point_of_sale(self) -> bool {
        matches!(self, Role::Terminal | Role::Kiosk)
    }
}
