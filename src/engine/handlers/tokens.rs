//! The `token.*` commands, and `caller.get`.

use std::rc::Rc;

use docket_wal::Lsn;

use crate::{
    domain::{
        CommandError, Identity, TokenId,
        token::{CreateToken, Digest, TokenCommand},
    },
    engine::{
        Clock, RequestContext, Shared, TokenCache, id_generator::IdGenerator,
        log_appender::LogAppender, record_writer::RecordWriter,
    },
    protocol::{
        WriteResult,
        outputs::{TokenListOutput, TokenOutput},
        stats::CallerInfo,
    },
    storage::{RecordPayload, StateMachine, secrets::generate_secret},
};

pub struct TokenHandler {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub log: Rc<LogAppender>,
    pub ids: Rc<IdGenerator>,
    pub token_cache: TokenCache,
    pub is_read_only: bool,
}

impl TokenHandler {
    /// Returns the last record that changed a token.
    pub fn get_last_lsn(&self) -> Lsn {
        self.state.borrow().tokens.last_lsn
    }

    pub fn list_tokens(&self) -> TokenListOutput {
        TokenListOutput(self.state.borrow().tokens.tokens.by_id.values().cloned().collect())
    }

    pub fn describe_caller(&self, identity: &Identity) -> CallerInfo {
        CallerInfo {
            name: identity.caller.name.clone(),
            role: identity.caller.role,
            store_id: identity.store_id.clone(),
            now: self.clock.now(),
            read_only: self.is_read_only,
        }
    }

    /// Creates, rotates or revokes a token. Call [`TokenHandler::wait_until_effective`] before
    /// responding. A retry does not get the secret, because it is never stored.
    pub fn write_token(
        &self,
        context: RequestContext,
        command: TokenCommand,
    ) -> Result<WriteResult<TokenOutput>, CommandError> {
        let state = self.state.borrow();
        if let Some(token) = context.find_cached_result(&state.tokens.keys)? {
            return Ok(WriteResult::new_replayed(TokenOutput {
                token: token.clone(),
                secret: None,
            }));
        }
        if let TokenCommand::Create(CreateToken { store_id: Some(store_id), .. }) = &command {
            state.get_store(store_id)?;
        }
        let now = self.clock.now();
        let secret = generate_secret();
        let token_id = TokenId(self.ids.generate_uuid(now));
        let digest = Digest::from_secret(&secret);
        let token = Box::new(state.tokens.tokens.decide(command, token_id, digest, now)?);
        drop(state);
        let payload = RecordPayload::Token(token.clone());
        self.writer.append_and_apply(&mut context.into_record(now, payload))?;
        Ok(WriteResult::new(TokenOutput { secret: token.digest.map(|_| secret), token }))
    }

    /// Completes when every record appended so far is committed, and authentication reflects it.
    pub async fn wait_until_effective(&self) {
        let last_lsn = self.log.get_last_lsn();
        self.log.wait_for_commit(last_lsn).await;
        self.token_cache.apply_committed(last_lsn);
    }
}
