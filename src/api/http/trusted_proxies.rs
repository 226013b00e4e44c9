//! The `trusted_proxies` setting: the networks whose forwarding headers are trusted.

use std::{net::IpAddr, str::FromStr};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer};

use crate::domain::validation::deserialize_parsed;

const EXPECTED_NETWORK: &str =
    "an IP address or a network in trusted_proxies, such as \"10.0.0.0/8\"";

/// The `trusted_proxies` setting. Parsed from a string, it is a comma-separated list.
#[derive(Clone, PartialEq, Deserialize)]
pub struct TrustedProxies(Vec<Network>);

#[derive(Clone, PartialEq)]
struct Network(IpNet);

impl TrustedProxies {
    pub(super) fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|network| network.0.contains(&address))
    }
}

impl FromStr for TrustedProxies {
    type Err = String;
    fn from_str(list: &str) -> Result<TrustedProxies, String> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let networks = entries.map(|entry| {
            Network::parse(entry).ok_or_else(|| format!("{entry:?} is not {EXPECTED_NETWORK}"))
        });
        networks.collect::<Result<_, _>>().map(TrustedProxies)
    }
}

impl Network {
    fn parse(text: &str) -> Option<Network> {
        let parse_host = || Some(text.parse::<IpAddr>().ok()?.to_canonical().into());
        text.parse().ok().or_else(parse_host).map(Network)
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, EXPECTED_NETWORK, Network::parse)
    }
}
