//! The valid API tokens, by digest, for any thread to look up.
//!
//! Changes take effect in the log's order, after their records are committed and before their
//! responses are sent. Authentication therefore never reveals a change that a crash could undo.

use std::{collections::VecDeque, sync::Arc};

use docket_wal::Lsn;
use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{
    domain::{
        Caller, Identity, Role, TokenId,
        token::{Digest, Token},
    },
    storage::secrets::generate_secret,
};

/// Clones share the same tokens.
#[derive(Clone, Default)]
pub struct TokenCache(Arc<RwLock<TokenTable>>);

/// Its channel closes when the token is revoked or rotated.
pub type RevocationSignal = watch::Receiver<()>;

#[derive(Default)]
struct TokenTable {
    /// The changes that have not taken effect, in the log's order.
    staged_changes: VecDeque<(Lsn, Token)>,
    digests_by_id: HashMap<TokenId, Digest>,
    entries: HashMap<Digest, TokenEntry>,
}

struct TokenEntry {
    identity: Arc<Identity>,
    revocation_sender: watch::Sender<()>,
}

impl TokenCache {
    /// Returns the identity of the valid token with `digest`.
    pub fn find_identity(&self, digest: &Digest) -> Option<(Arc<Identity>, RevocationSignal)> {
        let table = self.0.read();
        let entry = table.entries.get(digest)?;
        Some((entry.identity.clone(), entry.revocation_sender.subscribe()))
    }

    /// Returns the secret of a new viewer token, which is not logged and lasts until the process exits.
    pub fn create_viewer_secret(&self) -> String {
        let secret = generate_secret();
        let caller = Caller { role: Role::Viewer, name: "viewer".into() };
        self.0.write().insert_entry(Digest::from_secret(&secret), caller.into());
        secret
    }

    /// Queues `token`, as the record at `lsn` left it, for [`TokenCache::apply_committed`].
    pub(super) fn stage_change(&self, lsn: Lsn, token: Token) {
        self.0.write().staged_changes.push_back((lsn, token));
    }

    /// Makes the staged changes through `committed_lsn` take effect.
    pub(super) fn apply_committed(&self, committed_lsn: Lsn) {
        let mut table = self.0.write();
        while let Some((_, token)) =
            table.staged_changes.pop_front_if(|(lsn, _)| *lsn <= committed_lsn)
        {
            table.apply_change(&token);
        }
    }
}

impl TokenTable {
    fn apply_change(&mut self, token: &Token) {
        if let Some(old_digest) = self.digests_by_id.remove(&token.token_id) {
            self.entries.remove(&old_digest);
        }
        if let Some(digest) = token.digest {
            self.digests_by_id.insert(token.token_id, digest);
            self.insert_entry(digest, token.to_identity());
        }
    }

    fn insert_entry(&mut self, digest: Digest, identity: Identity) {
        let entry =
            TokenEntry { identity: Arc::new(identity), revocation_sender: watch::Sender::new(()) };
        self.entries.insert(digest, entry);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Timestamp;

    #[test]
    fn changes_take_effect_in_log_order_whichever_response_is_sent_first() {
        let cache = TokenCache::default();
        let digest = Digest::from_secret("secret");
        let rotated_token = Token {
            token_id: TokenId(uuid::Uuid::nil()),
            name: "viewer".into(),
            role: Role::Viewer,
            store_id: None,
            issued_at: Timestamp(0),
            digest: Some(digest),
        };
        cache.stage_change(Lsn(1), rotated_token.clone());
        cache.stage_change(Lsn(2), Token { digest: None, ..rotated_token });
        // The response to the revocation is sent before a late response to the rotation.
        for (committed_lsn, is_valid) in [(0, false), (1, true), (2, false), (1, false)] {
            cache.apply_committed(Lsn(committed_lsn));
            assert_eq!(
                cache.find_identity(&digest).is_some(),
                is_valid,
                "at record {committed_lsn}"
            );
        }
    }
}
