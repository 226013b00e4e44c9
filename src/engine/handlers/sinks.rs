//! `sink.list`, `sink.retry` and `sink.discard`.
//!
//! A retry or a discard is a two-phase commit with the sink's thread. The sink saves its cursor,
//! reports what the command would do, and pauses. The engine logs that. The sink applies the command
//! once the record is committed, or at the next startup after a crash.

use std::rc::Rc;

use crate::{
    domain::{CommandError, Label},
    engine::{
        Clock, RequestContext, Shared, log_appender::LogAppender, record_writer::RecordWriter,
    },
    outbox::sinks::{DeadLetterCommand, DeadLetterResult, PreparedCommand, Shipper, SinkList},
    protocol::WriteResult,
    storage::{RecordPayload, StateMachine},
};

pub struct SinkHandler {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub log: Rc<LogAppender>,
    pub shipper: Shared<Shipper>,
}

type SinkResult = Result<WriteResult<DeadLetterResult>, CommandError>;

impl SinkHandler {
    pub fn list_sinks(&self) -> SinkList {
        self.shipper.borrow().list_sinks(self.clock.now())
    }

    /// Queues `command` for the sink called `name`, behind that sink's earlier commands. The future
    /// completes when the result is committed.
    pub fn resolve_dead_letters(
        self: &Rc<Self>,
        context: RequestContext,
        name: Label,
        command: DeadLetterCommand,
    ) -> impl Future<Output = SinkResult> + use<> {
        let preparation = match self.find_cached_result(&context, &name) {
            Some(cached_result) => Err(cached_result),
            None => Ok(self.shipper.borrow().prepare_command(name, command)),
        };
        let handler = self.clone();
        async move {
            let result = match preparation {
                Err(cached_result) => cached_result,
                Ok(preparation) => match preparation.await {
                    Ok(prepared) => handler.commit_command(context, prepared).await,
                    Err(error) => Err(error),
                },
            };
            let dependency_lsn = handler.state.borrow().alerts.last_lsn;
            handler.log.wait_for_commit(dependency_lsn).await;
            result
        }
    }

    async fn commit_command(
        &self,
        context: RequestContext,
        prepared: PreparedCommand,
    ) -> SinkResult {
        let command = prepared.command.clone();
        // A request with the same key may have been logged while this one waited for the sink.
        if let Some(cached_result) = self.find_cached_result(&context, &command.name) {
            return cached_result;
        }
        let result = DeadLetterResult { name: command.name.clone(), events: command.event_count };
        let mut record = context.into_record(self.clock.now(), RecordPayload::Sink(command.into()));
        let lsn = self.writer.append_and_apply(&mut record)?;
        self.log.wait_for_commit(lsn).await;
        prepared.commit(lsn).await;
        Ok(WriteResult::new(result))
    }

    /// Returns the result of the request if its key has already been sent to the sink called `name`.
    fn find_cached_result(&self, context: &RequestContext, name: &Label) -> Option<SinkResult> {
        let state = self.state.borrow();
        let event_count = context.find_cached_result(&state.alerts.sinks.get(name)?.keys);
        Some(event_count.transpose()?.map(|&events| {
            WriteResult::new_replayed(DeadLetterResult { name: name.clone(), events })
        }))
    }
}
