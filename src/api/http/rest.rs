//! The REST interface: maps a request to a command, submits the command, and builds the response.

use std::sync::{Arc, LazyLock};

use hyper::{
    Method, StatusCode,
    header::{self, HeaderValue},
};
use indexmap::IndexMap;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::{
    authentication::{self, Authentication},
    guest_cookie, params, problem,
    request::{RequestBody, RequestHead},
    response::{self, HttpResponse},
    sse,
    state::HttpState,
};
use crate::{
    api::{COMMANDS, Command, access, json, redact_result},
    domain::{CommandError, Identity, Role, cart::MergeCart},
    engine::{Request, RequestContext},
    outbox::feeds::Subscription,
    protocol::{
        CommandResult, Response, Returns, WriteResult,
        outputs::{CartOutput, PlacedOutput},
    },
};

/// What a request costs the budget in addition to its body.
const REQUEST_OVERHEAD_BYTES: u32 = 2 << 10;
/// The initial capacity of a response's buffer. A cart gets as much again for each line.
const TYPICAL_RESPONSE_BYTES: usize = 256;

/// The commands at each path, one per HTTP method.
static ROUTER: LazyLock<matchit::Router<Vec<&Command>>> = LazyLock::new(|| {
    let mut commands_by_path = IndexMap::<_, Vec<_>>::new();
    for command in COMMANDS.iter() {
        commands_by_path.entry(command.path).or_default().push(command);
    }
    let mut router = matchit::Router::new();
    for (path, commands) in commands_by_path {
        router.insert(path, commands).expect("the paths in the command table do not conflict");
    }
    router
});

/// Executes the command that the method and path in `head` identify.
pub async fn handle_command(
    state: &HttpState,
    head: &RequestHead,
    body: &mut RequestBody,
) -> HttpResponse {
    let path = head.parts.uri.path();
    let Ok(route) = ROUTER.at(path) else {
        let error = CommandError::not_found("route", json::truncate_middle(path));
        return problem::build_error_response(&error);
    };
    let method = if head.parts.method == Method::HEAD { "GET" } else { head.parts.method.as_str() };
    let Some(command) = route.value.iter().find(|command| command.http_method == method) else {
        let allowed_methods = Vec::from_iter(route.value.iter().map(|command| command.http_method));
        return problem::build_method_not_allowed(&allowed_methods);
    };
    let mut handler =
        RequestHandler { state, head, command, path_params: route.params, set_cookie: None };
    let mut response = match handler.execute_command(body).await {
        Ok(response) => response,
        Err(error) if command.is_streaming => sse::build_error_response(&error),
        Err(error) => problem::build_error_response(&error),
    };
    if let Some(cookie) = handler.set_cookie {
        response.headers_mut().insert(header::SET_COOKIE, cookie);
    }
    response
}

/// Executes the read command `command_name` with the JSON `params`, as the caller in `head`.
pub async fn execute_internal_read(
    state: &HttpState,
    head: &RequestHead,
    command_name: &str,
    params: &str,
) -> CommandResult {
    let command = Command::find_by_name(command_name).expect("the command is in the table");
    let Authentication { identity, .. } =
        authentication::admit_request(state, head, command, None).await?;
    let budget_permit = Arc::new(acquire_budget(state, identity.caller.role)?);
    let (context, request) = command.parse(params, identity)?;
    submit_request(state, context, request, budget_permit).await
}

/// One request that has been matched to a command.
struct RequestHandler<'a> {
    state: &'a HttpState,
    head: &'a RequestHead,
    command: &'a Command,
    path_params: matchit::Params<'a, 'a>,
    /// The `Set-Cookie` value of the response. It is sent even if the command fails.
    set_cookie: Option<HeaderValue>,
}

impl RequestHandler<'_> {
    async fn execute_command(
        &mut self,
        body: &mut RequestBody,
    ) -> Result<HttpResponse, CommandError> {
        let RequestHandler { state, head, command, .. } = *self;
        let cart_id = self.path_params.get("cart_id");
        let Authentication { identity, expiry, new_guest_credential } =
            authentication::admit_request(state, head, command, cart_id).await?;
        let role = identity.caller.role;

        let mut budget_permit = acquire_budget(state, role)?;
        let limit_bytes = access::get_max_request_bytes(role);
        let body_bytes = body.read_to_end(limit_bytes, &mut budget_permit).await?;
        let budget_permit = Arc::new(budget_permit);
        let params = params::collect_params(command, &self.path_params, head, &body_bytes)?;
        let (context, request) = command.parse(&params, identity.clone())?;

        let merge_response = self.merge_guest_cart(identity, &budget_permit).await?;
        let result = submit_request(state, context, request, budget_permit.clone()).await;
        let mut response = match redact_result(result, role)?.downcast::<Subscription>() {
            Ok(subscription) => {
                let shutdown = state.shutdown.child_token();
                let stop = async move {
                    shutdown.run_until_cancelled(expiry.wait_until_expired()).await;
                };
                return Ok(sse::build_event_stream(subscription, head, stop));
            }
            Err(response) => response,
        };
        // A cart response also reports the adjustments of the implicit merge.
        if let Some(CartOutput { adjustments: adjustments @ None, .. }) = response.downcast_mut()
            && let Some(Ok(merge_output)) = merge_response.map(Response::downcast::<CartOutput>)
        {
            *adjustments = merge_output.adjustments.filter(|adjustments| !adjustments.is_empty());
        }
        if let Some(credential) = new_guest_credential {
            self.set_cookie = Some(guest_cookie::build_cookie(&state.settings, head, &credential));
        }
        Ok(self.serialize_response(&response, role))
    }

    /// If `identity` is a customer who also sent a guest cookie, merges the guest's cart into the
    /// customer's cart, and returns the response to the merge.
    async fn merge_guest_cart(
        &mut self,
        identity: Arc<Identity>,
        budget_permit: &Arc<OwnedSemaphorePermit>,
    ) -> Result<Option<Response>, CommandError> {
        let (Some(cart_id), Some(guest_cart_id)) = (&identity.cart_id, &identity.guest_cart_id)
        else {
            return Ok(None);
        };
        let merge = MergeCart { from: guest_cart_id.clone() };
        let request = Request::MergeCart(cart_id.clone(), merge, Returns::default());
        let context = RequestContext::new(identity);
        let response = submit_request(self.state, context, request, budget_permit.clone()).await?;
        // Otherwise the next user of this browser would be authenticated as the same guest.
        self.set_cookie = Some(guest_cookie::build_removal_cookie(&self.state.settings, self.head));
        Ok(Some(response))
    }

    /// Converts the engine's `response` to JSON, under the memory limits of `role`.
    fn serialize_response(&self, response: &Response, role: Role) -> HttpResponse {
        let cart_output = response.downcast_ref::<CartOutput>();
        let line_count = cart_output.map_or(0, |output| output.cart.iter_lines().len());
        let mut json = Vec::with_capacity(TYPICAL_RESPONSE_BYTES * (1 + line_count));
        response.write_json(&mut json);
        let limiter = &self.state.get_memory_limits(role).response_limiter;
        let mut http_response = response::build_json_response(json, limiter);
        if let Some(output) = response.downcast_ref::<WriteResult<PlacedOutput>>() {
            let location = format!("{}/{}", self.command.path, output.result.receipt.order_id);
            let location = location.try_into().expect("a route and a UUID are ASCII");
            *http_response.status_mut() = StatusCode::CREATED;
            http_response.headers_mut().insert(header::LOCATION, location);
        }
        http_response
    }
}

/// Acquires the fixed cost of a request from the budget of `role`, or fails with `Overloaded`.
fn acquire_budget(state: &HttpState, role: Role) -> Result<OwnedSemaphorePermit, CommandError> {
    let budget = state.get_memory_limits(role).request_budget.clone();
    budget.try_acquire_many_owned(REQUEST_OVERHEAD_BYTES).map_err(|_| CommandError::Overloaded)
}

/// Submits `request` to the engine, and waits for the result. `budget_permit` is held until the
/// engine responds, even if the client disconnects first.
async fn submit_request(
    state: &HttpState,
    context: RequestContext,
    request: Request,
    budget_permit: Arc<OwnedSemaphorePermit>,
) -> CommandResult {
    let engine = state.engine.get().ok_or(CommandError::Overloaded)?;
    let (sender, receiver) = oneshot::channel();
    engine.submit(context, request, move |result| {
        drop(budget_permit);
        let _ = sender.send(result);
    });
    // The callback is dropped without a result if the engine has stopped.
    receiver.await.unwrap_or(Err(CommandError::Overloaded))
}
