//! Identifies the caller of a request by a bearer token or a guest cookie, or creates a new guest.

use std::{borrow::Cow, sync::Arc};

use hyper::header;

use super::{forwarding, guest_cookie, request::RequestHead, sse, state::HttpState};
use crate::{
    api::{Command, auth::Expiry},
    domain::{CommandError, Identity, Role, cart::CartId},
};

/// The authenticated caller of a request.
pub struct Authentication {
    pub identity: Arc<Identity>,
    /// When the caller's credential stops being valid.
    pub expiry: Expiry,
    /// The credential to store in the cookie, if this request created a guest.
    pub new_guest_credential: Option<String>,
}

impl Authentication {
    fn for_guest(cart_id: CartId, new_guest_credential: Option<String>) -> Authentication {
        let identity = Arc::new(Identity::from_cart_id(cart_id));
        Authentication { identity, expiry: Expiry::Never, new_guest_credential }
    }
}

/// Returns true if `command`, sent to the cart `me` without a credential, creates a guest.
pub fn can_create_guest(command: &Command) -> bool {
    command.name == "cart.get"
}

/// Checks that the server accepts commands, authenticates the caller in `head`, and applies the
/// caller's rate limit. `path_cart_id` is the `cart_id` path parameter, if `command` has one.
pub async fn admit_request(
    state: &HttpState,
    head: &RequestHead,
    command: &Command,
    path_cart_id: Option<&str>,
) -> Result<Authentication, CommandError> {
    if !state.is_ready() || head.connection.is_over_limit {
        return Err(CommandError::Overloaded);
    }
    let guest_cart_id = guest_cookie::list_credentials(head)
        .find_map(|credential| state.authenticator.verify_guest_credential(&credential));
    let authentication = match (find_token(head, command)?, guest_cart_id) {
        (Some(token), guest_cart_id) => {
            authenticate_token(state, head, &token, guest_cart_id).await?
        }
        (None, Some(guest_cart_id)) => {
            if command.http_method != "GET" && guest_cookie::is_cross_site(&state.settings, head) {
                let message = "the request's origin is not in cors.origins, \
                               so it cannot write with a guest cookie";
                return Err(CommandError::forbidden(message));
            }
            Authentication::for_guest(guest_cart_id, None)
        }
        (None, None) if can_create_guest(command) && path_cart_id == Some("me") => {
            let client_address = forwarding::get_client_address(&state.settings, head);
            let (cart_id, credential) = state.authenticator.create_guest(client_address)?;
            Authentication::for_guest(cart_id, Some(credential))
        }
        (None, None) => {
            let message = if command.roles.contains(&Role::Guest) {
                "no credential: send a bearer token, or GET /v1/carts/me to obtain a guest cookie"
            } else {
                "no credential: send the header `Authorization: Bearer <token>`"
            };
            return Err(CommandError::Unauthenticated { message });
        }
    };
    state.authenticator.check_rate_limit(&authentication.identity)?;
    Ok(authentication)
}

/// Verifies `token`. A customer's identity also gets `guest_cart_id`, from the guest cookie.
async fn authenticate_token(
    state: &HttpState,
    head: &RequestHead,
    token: &str,
    guest_cart_id: Option<CartId>,
) -> Result<Authentication, CommandError> {
    let (mut identity, expiry) = state.authenticator.authenticate_credential(token.trim()).await?;
    // Proxies and browsers log URLs.
    let is_token_in_url = !head.has_header(header::AUTHORIZATION);
    if is_token_in_url && identity.caller.role == Role::Admin {
        return Err(CommandError::Unauthenticated {
            message: "a token with the admin role is not accepted as access_token; \
                      send it in the Authorization header, or use another role's token",
        });
    }
    if identity.caller.role == Role::Customer {
        Arc::make_mut(&mut identity).guest_cart_id = guest_cart_id;
    }
    Ok(Authentication { identity, expiry, new_guest_credential: None })
}

/// Returns the token from the `Authorization` header, or from the query if `command` is streaming.
fn find_token<'a>(
    head: &'a RequestHead,
    command: &Command,
) -> Result<Option<Cow<'a, str>>, CommandError> {
    if !head.has_header(header::AUTHORIZATION) {
        if !command.is_streaming {
            return Ok(None);
        }
        let parameter = head.parse_query().find(|(name, _)| name == sse::TOKEN_QUERY_PARAMETER);
        return Ok(parameter.map(|(_, token)| token));
    }
    match head.get_header(header::AUTHORIZATION).and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(Some(token.into())),
        _ => Err(CommandError::Unauthenticated {
            message: "invalid Authorization header: expected `Bearer <token>`",
        }),
    }
}
