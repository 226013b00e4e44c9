//! One row of the command table, and how it turns JSON parameters into a request.

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{access, invalid_report::build_invalid_report};
use crate::{
    domain::{CommandError, Identity, Role, alert::AlertKind},
    engine::{Request, RequestContext},
};

pub const IDEMPOTENCY_KEY_FIELD: &str = "idempotency_key";
pub const EXPECTED_VERSION_FIELD: &str = "expected_version";

pub struct Command {
    pub name: &'static str,
    pub http_method: &'static str,
    /// The HTTP path. Each `{field}` in it is one of the parameters.
    pub path: &'static str,
    /// The roles that may call the command, besides the admin.
    pub roles: &'static [Role],
    pub summary: &'static str,
    /// Example parameters, as JSON.
    pub example: &'static str,
    /// Whether events follow the result.
    pub is_streaming: bool,
    /// The alert that invalid parameters raise, if the command reports money that has moved.
    pub(super) invalid_report_alert: Option<AlertKind>,
    /// The fields added since the command's first release, each as its JSON when a request omits it.
    pub(super) added_defaults: &'static [&'static str],
    pub(super) key_requirement: KeyRequirement,
    /// The name and the schema of the field that identifies the command's target.
    pub(super) target: Option<(&'static str, SchemaFn)>,
    /// Whether the command accepts `expected_version`.
    pub(super) accepts_version: bool,
    pub(super) body_schema: SchemaFn,
    pub(super) result_schema: SchemaFn,
    pub(super) parse_params: Box<ParseFn>,
}

pub type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// Parses a command's JSON parameters, for the caller in the context.
type ParseFn = dyn Fn(&Command, &str, RequestContext) -> Result<(RequestContext, Request), CommandError>
    + Send
    + Sync;

/// Whether a command takes an idempotency key.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyRequirement {
    NotAllowed,
    Optional,
    Required,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EmptyParams {}

impl Command {
    /// Parses `params`, a JSON object. Fails if a field is invalid, or if `identity` may not send
    /// the request.
    pub fn parse(
        &self,
        params: &str,
        identity: Arc<Identity>,
    ) -> Result<(RequestContext, Request), CommandError> {
        access::check_role(self.name, self.roles, identity.caller.role)?;
        let money_report = self.invalid_report_alert.map(|kind| (kind, identity.clone()));
        let result = (self.parse_params)(self, params, RequestContext::new(identity));
        let (context, mut request) = match (result, money_report) {
            (Err(error), Some((alert_kind, identity))) => {
                (RequestContext::new(identity), build_invalid_report(alert_kind, params, error)?)
            }
            (result, _) => result?,
        };
        access::authorize_request(&mut request, &context.identity)?;
        Ok((context, request))
    }

    pub fn requires_key(&self) -> bool {
        self.key_requirement == KeyRequirement::Required
    }

    /// Returns the names of the parameters in `path`, in order.
    pub fn list_path_fields(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
    }

    /// For a write that would take effect twice if it were retried without an idempotency key.
    pub(super) fn with_required_key(self) -> Command {
        Command { key_requirement: KeyRequirement::Required, ..self }
    }

    /// For a report of money that has moved. Invalid parameters raise an alert of `kind`.
    pub(super) fn with_invalid_report_alert(self, kind: AlertKind) -> Command {
        Command { invalid_report_alert: Some(kind), ..self }
    }

    /// For a body that is also a stored type, and so cannot skip a field that is absent. The
    /// fingerprint omits `added_defaults`.
    pub(super) fn with_added_defaults(self, added_defaults: &'static [&'static str]) -> Command {
        Command { added_defaults, ..self }
    }

    /// For a subscription.
    pub(super) fn with_event_stream(self) -> Command {
        Command { is_streaming: true, ..self }
    }

    pub(super) fn with_docs(self, summary: &'static str, example: &'static str) -> Command {
        Command { summary, example, ..self }
    }
}
