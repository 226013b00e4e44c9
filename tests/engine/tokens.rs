//! Issuing, rotating and revoking tokens.

use docket::domain::token::Digest;

use crate::harness::*;

fn build_terminal_token(store_id: &str) -> Value {
    json!({"name": "till", "role": "terminal", "store_id": store_id})
}

fn is_valid_token(engine: &TestEngine, token: &Value) -> bool {
    engine
        .token_cache
        .find_identity(&Digest::from_secret(token["token"].as_str().unwrap()))
        .is_some()
}

#[test]
fn secret_is_returned_once_and_never_logged() {
    let mut engine = TestEngine::with_store();
    let keyed_params = with_fields(build_terminal_token("s"), json!({"idempotency_key": "k"}));
    let token = engine.call_ok("token.create", keyed_params.clone());
    engine.crash_and_restart();
    assert!(is_valid_token(&engine, &token));
    let retry_result = engine.call_ok("token.create", keyed_params);
    assert_eq!(retry_result["token_id"], token["token_id"]);
    assert_eq!(retry_result["replayed"], json!(true));
    let secret = token["token"].as_str().unwrap();
    let log = engine.read_log_bytes().concat();
    for text in [
        retry_result.to_string(),
        engine.call_ok("token.list", json!({})).to_string(),
        String::from_utf8_lossy(&log).into(),
        hex::encode(&log),
    ] {
        assert!(!text.contains(secret));
    }
}

#[test]
fn token_cache_applies_changes_in_log_order() {
    let engine = TestEngine::with_store();
    let token_params =
        json!({"token_id": engine.call_ok("token.create", build_terminal_token("s"))["token_id"]});

    engine.disk.set_syncs_blocked(true);
    let rotation = engine.send_request("token.rotate", token_params.clone());
    let revocation = engine.send_request("token.revoke", token_params);
    engine.run_until_idle();
    engine.disk.set_syncs_blocked(false);
    let rotated_token = engine.wait_for_response(rotation).unwrap();
    engine.wait_for_response(revocation).unwrap();
    assert!(!is_valid_token(&engine, &rotated_token));
}

#[test]
fn rotate_keeps_name_and_revoke_frees_it() {
    let mut engine = TestEngine::with_store();
    engine.create_store("t");
    let first_token = engine.call_ok("token.create", build_terminal_token("s"));
    let other_token = engine.call_ok("token.create", build_terminal_token("t"));
    let token_params = json!({"token_id": first_token["token_id"]});
    let second_token = engine.call_ok("token.rotate", token_params.clone());
    assert_has_fields(&second_token, with_fields(token_params.clone(), build_terminal_token("s")));
    engine.call_expect_error("token.create", build_terminal_token("s"), "name_taken");
    assert_eq!(
        [&first_token, &second_token].map(|token| is_valid_token(&engine, token)),
        [false, true]
    );

    engine.disk.set_syncs_blocked(true);
    let revocation = engine.send_request("token.revoke", token_params.clone());
    engine.run_until_idle();
    assert!(
        is_valid_token(&engine, &second_token),
        "a revocation must not take effect before its commit"
    );
    engine.disk.set_syncs_blocked(false);
    engine.wait_for_response(revocation).unwrap();
    for _ in 0..2 {
        assert_eq!(
            [&first_token, &second_token, &other_token].map(|token| is_valid_token(&engine, token)),
            [false, false, true]
        );
        engine.call_expect_error("token.rotate", token_params.clone(), "not_found");
        engine.crash_and_restart();
    }
    engine.call_ok("token.create", build_terminal_token("s"));
}

#[test]
fn invalid_or_ambiguous_token_is_rejected() {
    let engine = TestEngine::with_store();
    for (fields, code) in [
        (json!({"store_id": null}), "invalid_request"),
        (json!({"role": "backend"}), "invalid_request"),
        (json!({"role": "customer", "store_id": null}), "invalid_request"),
        (json!({"role": "system", "store_id": null}), "invalid_request"),
        (json!({"name": "user:7"}), "invalid_request"),
        (json!({"name": "system"}), "name_taken"),
        (json!({"store_id": "none"}), "not_found"),
    ] {
        engine.call_expect_error(
            "token.create",
            with_fields(build_terminal_token("s"), fields),
            code,
        );
    }
}
