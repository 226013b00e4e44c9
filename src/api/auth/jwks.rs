//! Caches the JWK set at `auth.jwt.jwks_url`, which is fetched on first use and after it expires.

use std::{sync::Arc, time::Duration};

use anyhow::ensure;
use parking_lot::RwLock;
use reqwest::{Url, redirect::Policy};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{Instant, sleep_until},
};

use super::keys::KeySet;

/// Bounds how long a key is accepted after the provider removes it.
const CACHE_TTL: Duration = Duration::from_mins(5);
/// Limits the rate of fetches that tokens with an unknown `kid` can cause.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct RemoteKeySet {
    url: Url,
    client: reqwest::Client,
    /// The result of the last successful fetch.
    cache: RwLock<Arc<KeySet>>,
    /// Locked while a fetch is in progress.
    last_fetch: Arc<Mutex<Option<FetchOutcome>>>,
}

#[derive(Clone, Copy)]
struct FetchOutcome {
    ended_at: Instant,
    succeeded: bool,
}

impl RemoteKeySet {
    /// `url` must use `https`, unless its host is a loopback address.
    pub fn new(url: &str) -> anyhow::Result<Arc<RemoteKeySet>> {
        let url = Url::parse(url)?;
        let is_local = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && is_local),
            "expected an https URL"
        );
        // Connections are not pooled, because the next fetch may run on another thread's runtime.
        let builder = reqwest::Client::builder().pool_max_idle_per_host(0).timeout(FETCH_TIMEOUT);
        let builder = if is_local {
            builder.no_proxy().redirect(Policy::none())
        } else {
            builder.https_only(true)
        };
        Ok(Arc::new(RemoteKeySet {
            url,
            client: builder.build()?,
            cache: RwLock::default(),
            last_fetch: Arc::default(),
        }))
    }

    /// Returns the cached keys. Refreshes them first if they have expired and no fetch is in
    /// progress. If the refresh fails, returns the expired keys.
    pub async fn get_cached_keys(self: &Arc<Self>) -> Arc<KeySet> {
        if let Ok(last_fetch) = self.last_fetch.clone().try_lock_owned()
            && last_fetch.is_none_or(|fetch| fetch.ended_at.elapsed() >= CACHE_TTL)
        {
            self.refresh_cache(last_fetch).await;
        }
        self.read_cache()
    }

    /// Returns the keys from a fetch that ended after `requested_at`, or `None` if it failed.
    /// Concurrent callers share one fetch.
    pub async fn get_current_keys(self: &Arc<Self>, requested_at: Instant) -> Option<Arc<KeySet>> {
        let last_fetch = self.last_fetch.clone().lock_owned().await;
        let succeeded = match *last_fetch {
            Some(fetch) if fetch.ended_at >= requested_at => fetch.succeeded,
            _ => self.refresh_cache(last_fetch).await,
        };
        succeeded.then(|| self.read_cache())
    }

    fn read_cache(&self) -> Arc<KeySet> {
        self.cache.read().clone()
    }

    /// Returns true if the fetch succeeded. The fetch runs as a separate task, so that a client's
    /// disconnection does not cancel it.
    async fn refresh_cache(
        self: &Arc<Self>,
        mut last_fetch: OwnedMutexGuard<Option<FetchOutcome>>,
    ) -> bool {
        let remote_keys = self.clone();
        let task = tokio::spawn(async move {
            if let Some(fetch) = *last_fetch {
                sleep_until(fetch.ended_at + MIN_FETCH_INTERVAL).await;
            }
            let result =
                remote_keys.fetch_keys().await.map(|key_set| remote_keys.write_cache(key_set));
            if let Err(error) = &result {
                tracing::warn!("cannot fetch auth.jwt.jwks_url: {error:#}");
            }
            let succeeded = result.is_ok();
            *last_fetch = Some(FetchOutcome { ended_at: Instant::now(), succeeded });
            succeeded
        });
        task.await.unwrap_or(false)
    }

    fn write_cache(&self, key_set: KeySet) {
        if key_set.unsupported_keys != self.read_cache().unsupported_keys {
            key_set.log_unsupported_keys("jwks_url");
        }
        *self.cache.write() = Arc::new(key_set);
    }

    async fn fetch_keys(&self) -> anyhow::Result<KeySet> {
        let body = async {
            self.client.get(self.url.clone()).send().await?.error_for_status()?.bytes().await
        };
        KeySet::parse(&body.await.map_err(reqwest::Error::without_url)?)
    }
}
