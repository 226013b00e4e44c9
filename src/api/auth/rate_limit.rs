//! Rate limits on the calls of each customer or guest, and on new guests from each IP address.

use std::{
    hash::Hash,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};

use crate::domain::{Caller, CallerName, CommandError};

/// The /64 prefix, which an ISP assigns to one subscriber.
const IPV6_SUBSCRIBER_MASK: u128 = u128::MAX << 64;

/// The `[limits]` section of the settings. The burst size of each limit is one minute's quota.
#[derive(confique::Config, Clone, Copy, PartialEq)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct RateLimitConfig {
    /// The maximum number of calls per minute by each customer or guest
    #[config(default = 300, layer_attr(arg(long = "limits-calls-per-minute")))]
    #[config(layer_attr(arg(env = "DOCKET_LIMITS_CALLS_PER_MINUTE", value_name = "N")))]
    pub calls_per_minute: NonZeroU32,

    /// The maximum number of new guests per minute from each IP address
    #[config(default = 60, layer_attr(arg(long = "limits-new-guests-per-minute")))]
    #[config(layer_attr(arg(env = "DOCKET_LIMITS_NEW_GUESTS_PER_MINUTE", value_name = "N")))]
    pub new_guests_per_minute: NonZeroU32,
}

pub struct CallerRateLimiter {
    calls: DefaultKeyedRateLimiter<CallerName>,
    new_guests: DefaultKeyedRateLimiter<IpAddr>,
}

impl CallerRateLimiter {
    pub fn new(config: RateLimitConfig) -> CallerRateLimiter {
        CallerRateLimiter {
            calls: RateLimiter::keyed(Quota::per_minute(config.calls_per_minute)),
            new_guests: RateLimiter::keyed(Quota::per_minute(config.new_guests_per_minute)),
        }
    }

    /// Counts one call by `caller`. Only customers and guests are limited.
    pub fn check_call_rate(&self, caller: &Caller) -> Result<(), CommandError> {
        if !caller.role.is_shopper() {
            return Ok(());
        }
        check_quota(&self.calls, &caller.name, "too many calls from this caller")
    }

    /// Counts one new guest from `address`. All IPv6 addresses in a /64 share one quota.
    pub fn check_new_guest_rate(&self, address: IpAddr) -> Result<(), CommandError> {
        let key = match address.to_canonical() {
            IpAddr::V6(address) => {
                Ipv6Addr::from_bits(address.to_bits() & IPV6_SUBSCRIBER_MASK).into()
            }
            address => address,
        };
        check_quota(&self.new_guests, &key, "too many new guests from this address")
    }

    /// Removes the callers and addresses whose quota is fully replenished.
    pub fn remove_idle_keys(&self) {
        self.calls.retain_recent();
        self.new_guests.retain_recent();
    }
}

/// Consumes one unit of the quota of `key`, or returns `RateLimited` with `message`.
fn check_quota<K: Clone + Eq + Hash>(
    limiter: &DefaultKeyedRateLimiter<K>,
    key: &K,
    message: &'static str,
) -> Result<(), CommandError> {
    limiter.check_key(key).map_err(|not_until| {
        let retry_after_seconds = not_until.wait_time_from(limiter.clock().now()).as_secs() + 1;
        CommandError::RateLimited { message, retry_after_seconds }
    })
}
