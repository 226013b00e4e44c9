//! Builds a row of the command table from a function that creates its request.
//!
//! The types of that function give the command's schemas: its body from the parameter, and its result
//! from the [`Returns`] marker that the request's variant requires.

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    command::{Command, EXPECTED_VERSION_FIELD, IDEMPOTENCY_KEY_FIELD, KeyRequirement, SchemaFn},
    common_fields::CommonFieldsSeed,
    json,
};
use crate::{
    domain::{
        CommandError, Identity, Role,
        cart::{CartId, CartSelector},
        order::OrderCommand,
    },
    engine::{OrderRequest, Request, RequestContext, StoreRequest},
    protocol::{CommandOutput, Returns},
    storage::KeyedRequest,
};

/// A command's parameters, other than its target, idempotency key and expected version.
pub trait Body: Serialize + DeserializeOwned + JsonSchema + 'static {}
impl<T: Serialize + DeserializeOwned + JsonSchema + 'static> Body for T {}

/// A command that has no target or parameters yet.
pub struct CommandBuilder {
    name: &'static str,
    route: &'static str,
    roles: &'static [Role],
}

/// Starts a command. `route` is an HTTP method and a path. `roles` may call it, besides the admin.
pub fn define_command(
    name: &'static str,
    route: &'static str,
    roles: &'static [Role],
) -> CommandBuilder {
    CommandBuilder { name, route, roles }
}

impl CommandBuilder {
    /// For a write to the order in the field `order_id`.
    pub fn for_order<B: Body>(
        self,
        build_command: impl Fn(B) -> OrderCommand + Send + Sync + 'static,
    ) -> Command {
        let command = self.for_target("order_id", move |order_id, body, returns| {
            Request::Order(order_id, OrderRequest::Write(build_command(body), returns))
        });
        Command { accepts_version: true, ..command }
    }

    /// For a request to the store in the field `store_id`.
    pub fn for_store<B: Body, O: CommandOutput>(
        self,
        build_request: impl Fn(B, Returns<O>) -> StoreRequest + Send + Sync + 'static,
    ) -> Command {
        self.for_target("store_id", move |store_id, body, returns| {
            Request::Store(store_id, build_request(body, returns))
        })
    }

    /// For a request to the cart in the field `cart_id`, where `me` is the caller's own.
    pub fn for_cart<B: Body, O: CommandOutput>(
        self,
        build_request: impl Fn(CartId, B, Returns<O>) -> Request + Send + Sync + 'static,
    ) -> Command {
        let command = self.build(Some("cart_id"), move |selector, body, identity, returns| {
            let CartSelector(cart_id) = require_field(selector, "cart_id")?;
            let Some(cart_id) = cart_id.or_else(|| identity.cart_id.clone()) else {
                let role = identity.caller.role;
                let message = format!("only a customer or a guest can use `me`, not role `{role}`");
                return Err(CommandError::invalid_request("cart_id", message));
            };
            Ok(build_request(cart_id, body, returns))
        });
        Command { accepts_version: command.http_method != "GET", ..command }
    }

    /// For a request to the target whose id is in `field`.
    pub fn for_target<I: DeserializeOwned + JsonSchema, B: Body, O: CommandOutput>(
        self,
        field: &'static str,
        build_request: impl Fn(I, B, Returns<O>) -> Request + Send + Sync + 'static,
    ) -> Command {
        self.build(Some(field), move |id, body, _, returns| {
            Ok(build_request(require_field(id, field)?, body, returns))
        })
    }

    pub fn without_target<B: Body, O: CommandOutput>(
        self,
        build_request: impl Fn(B, Returns<O>) -> Request + Send + Sync + 'static,
    ) -> Command {
        self.build(None, move |_: Option<()>, body, _, returns| Ok(build_request(body, returns)))
    }

    fn build<I: DeserializeOwned + JsonSchema, B: Body, O: CommandOutput>(
        self,
        target_field: Option<&'static str>,
        build_request: impl Fn(Option<I>, B, &Identity, Returns<O>) -> Result<Request, CommandError>
        + Send
        + Sync
        + 'static,
    ) -> Command {
        let parse_params = move |command: &Command, params: &str, context: RequestContext| {
            let accepts_key = command.key_requirement != KeyRequirement::NotAllowed;
            let field_names = [
                target_field,
                accepts_key.then_some(IDEMPOTENCY_KEY_FIELD),
                command.accepts_version.then_some(EXPECTED_VERSION_FIELD),
            ];
            let (common_fields, body) =
                json::parse_json(CommonFieldsSeed::<I, B>::new(field_names), params)?;
            let version = common_fields.version.flatten().map(|version| version.0);
            let key = common_fields.key.flatten();
            let key =
                key.map(|key| KeyedRequest::new(key, compute_fingerprint(command, version, &body)));
            let request =
                build_request(common_fields.id, body, &context.identity, Returns::default())?;
            if command.requires_key() {
                require_field(key.as_ref(), IDEMPOTENCY_KEY_FIELD)?;
            }
            Ok((context.with_conditions(key, version), request))
        };
        let Some((http_method, path)) = self.route.split_once(' ') else {
            panic!("route {:?} must be an HTTP method and a path", self.route)
        };
        let is_read = http_method == "GET";
        Command {
            name: self.name,
            http_method,
            path,
            roles: self.roles,
            summary: "",
            example: "{}",
            is_streaming: false,
            invalid_report_alert: None,
            added_defaults: &[],
            key_requirement: if is_read {
                KeyRequirement::NotAllowed
            } else {
                KeyRequirement::Optional
            },
            target: target_field.map(|field| (field, I::json_schema as SchemaFn)),
            accepts_version: false,
            body_schema: B::json_schema,
            result_schema: Returns::<O>::build_schema,
            parse_params: Box::new(parse_params),
        }
    }
}

fn require_field<T>(value: Option<T>, field: &str) -> Result<T, CommandError> {
    value.ok_or_else(|| CommandError::invalid_request(field, "missing required field"))
}

/// Hashes a request, to distinguish a retry from a reuse of its idempotency key.
///
/// The log stores fingerprints, so a request must hash the same in every release. An optional field
/// that is added later must therefore be skipped when absent, or be in the command's `added_defaults`.
fn compute_fingerprint(command: &Command, version: Option<u64>, body: &impl Serialize) -> u64 {
    let mut json = Vec::with_capacity(256);
    serde_json::to_writer(&mut json, &(command.name, version, body))
        .expect("a body has only string map keys");
    // Quotes inside a JSON string are escaped, so each of these matches only a field.
    for field in command.added_defaults {
        if let Some(start) = memchr::memmem::find(&json, field.as_bytes()) {
            json.drain(start..start + field.len());
        }
    }
    xxhash_rust::xxh3::xxh3_64(&json)
}
