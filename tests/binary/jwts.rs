//! Customer JWTs: their claims, their headers, and the keys that verify them.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use parking_lot::Mutex;
use rcgen::KeyPair;

use crate::harness::*;

/// Returns a JWT that is signed with `pair` and has the key id `kid`, and the JWK that verifies it.
fn sign_token(pair: &KeyPair, algorithm: Algorithm, kid: &str) -> (String, Value) {
    let read_key = match algorithm {
        Algorithm::ES256 | Algorithm::ES384 => EncodingKey::from_ec_pem,
        Algorithm::EdDSA => EncodingKey::from_ed_pem,
        _ => EncodingKey::from_rsa_pem,
    };
    let key = read_key(pair.serialize_pem().as_bytes()).unwrap();
    let header = Header { kid: Some(kid.into()), ..Header::new(algorithm) };
    let mut jwk = if algorithm == Algorithm::EdDSA {
        // `Jwk::from_encoding_key` rejects rcgen's Ed25519 keys.
        json!({"kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(pair.public_key_raw())})
    } else {
        json!(Jwk::from_encoding_key(&key, algorithm).unwrap())
    };
    jwk["kid"] = json!(kid);
    (jsonwebtoken::encode(&header, &build_claims(json!({})), &key).unwrap(), jwk)
}

/// Returns a JWT that is signed with a new P-256 key, and that key's JWK.
fn sign_with_new_key(kid: &str) -> (String, Value) {
    let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    sign_token(&pair, Algorithm::ES256, kid)
}

/// Asserts that `token` is `unauthenticated` on both interfaces, with `expected` in the message.
#[track_caller]
fn assert_unauthenticated(server: &TestServer, token: &str, expected: &str) {
    assert!(!is_token_accepted(server, token));
    let response = server.connect_unauthenticated().call("hello", json!({"token": token}));
    assert!(response["error"]["message"].as_str().unwrap().contains(expected), "{response}");
}

/// A login service's JWKS endpoint.
struct KeyProvider {
    flag: String,
    /// The endpoint responds with 503 while this is `None`.
    keys: Arc<Mutex<Option<Value>>>,
}

impl KeyProvider {
    fn start(keys: Option<Value>) -> KeyProvider {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let flag = format!("--auth-jwt-jwks-url=http://{}/keys", listener.local_addr().unwrap());
        let keys = Arc::new(Mutex::new(keys));
        let published_keys = keys.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let keys = published_keys.lock().clone();
                let status = if keys.is_some() { "200 OK" } else { "503 Service Unavailable" };
                let body = json!({"keys": keys});
                let _ = write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}");
            }
        });
        KeyProvider { flag, keys }
    }

    fn set_keys(&self, keys: Option<Value>) {
        *self.keys.lock() = keys;
    }
}

#[test]
fn jwt_requires_valid_signature_times_issuer_and_audience() {
    let server = TestServer::start_with_store(&[
        JWT_SECRET_FLAG,
        "--auth-jwt-issuer=login",
        "--auth-jwt-audience=docket",
    ]);
    let sign_claims = |secret: &str, overrides: Value| {
        let defaults = json!({"iss": "login", "aud": ["other", "docket"]});
        sign_hs256_jwt(secret.as_bytes(), merge_objects(&defaults, overrides))
    };
    let now = get_current_timestamp();
    assert!(is_token_accepted(&server, &sign_claims(JWT_SECRET, json!({}))));
    assert!(is_token_accepted(
        &server,
        &sign_claims(JWT_SECRET, json!({"exp": now as f64 + 600.5, "nbf": now as f64 - 0.5}))
    ));
    assert!(!is_token_accepted(&server, &sign_claims("another secret", json!({}))));
    let encoded_claims = sign_claims(JWT_SECRET, json!({})).split('.').nth(1).unwrap().to_string();
    assert!(
        !is_token_accepted(&server, &format!("eyJhbGciOiJub25lIn0.{encoded_claims}.")),
        "alg: none"
    );
    for (claim, value) in [
        ("exp", json!(now - 60)),
        ("exp", json!(null)),
        ("nbf", json!(now + 600)),
        ("sub", json!(null)),
        ("sub", json!("")),
        ("iss", json!("other")),
        ("iss", json!(null)),
        ("aud", json!("other")),
        ("aud", json!(null)),
    ] {
        assert!(
            !is_token_accepted(&server, &sign_claims(JWT_SECRET, json!({claim: value}))),
            "{claim}: {value}"
        );
    }

    let mut expiring_client = server.connect_unauthenticated();
    expiring_client.call_ok(
        "hello",
        json!({"token": sign_claims(JWT_SECRET, json!({"exp": get_current_timestamp() - 2}))}),
    );
    assert_eq!(expiring_client.call_ok("cart.get", json!({"cart_id": "me"}))["cart_id"], "user:u");
    assert_eq!(
        expiring_client.read_response(),
        None,
        "the connection must close when its JWT expires"
    );
}

#[test]
fn public_key_verifies_signatures_and_is_never_used_as_hmac_secret() {
    for (key_type, algorithm) in [
        (&rcgen::PKCS_RSA_SHA256, Algorithm::RS256),
        (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256),
        (&rcgen::PKCS_ECDSA_P384_SHA384, Algorithm::ES384),
        (&rcgen::PKCS_ED25519, Algorithm::EdDSA),
    ] {
        let directory = create_temp_directory();
        let [pair, other_pair] = [(); 2].map(|()| KeyPair::generate_for(key_type).unwrap());
        let pem_file = directory.path().join("login.pem");
        let jwks_file = directory.path().join("jwks.json");
        let (token, jwk) = sign_token(&pair, algorithm, "k");
        fs::write(&pem_file, pair.public_key_pem()).unwrap();
        fs::write(&jwks_file, json!({"keys": [{"kty": "unheard of"}, jwk]}).to_string()).unwrap();
        for flag in [
            format!("--auth-jwt-public-key-file={}", pem_file.display()),
            format!("--auth-jwt-jwks-file={}", jwks_file.display()),
        ] {
            let server = TestServer::start_with_store(&[&flag]);
            assert!(is_token_accepted(&server, &token));
            assert!(!is_token_accepted(&server, &sign_token(&other_pair, algorithm, "k").0));
            assert!(!is_token_accepted(
                &server,
                &sign_hs256_jwt(pair.public_key_pem().as_bytes(), json!({}))
            ));
        }
    }
}

#[test]
fn jwks_is_fetched_and_refetched_after_rotation() {
    let provider = KeyProvider::start(None);
    let server = TestServer::start_with_store(&[&provider.flag]);
    let (old_token, old_jwk) = sign_with_new_key("old");
    let (new_token, new_jwk) = sign_with_new_key("new");
    assert_eq!(
        server.request_http("GET /v1/carts/me", &[&format_bearer_header(&old_token)], "").status,
        503
    );
    provider.set_keys(Some(json!([old_jwk])));
    assert!(is_token_accepted(&server, &old_token));
    provider.set_keys(Some(json!([new_jwk])));
    assert!(
        is_token_accepted(&server, &new_token),
        "a new key must be accepted immediately, even directly after a fetch"
    );
    assert!(!is_token_accepted(&server, &old_token));
}

#[test]
fn unknown_kid_returns_overloaded_while_provider_is_down() {
    let (old_token, old_jwk) = sign_with_new_key("old");
    let (new_token, new_jwk) = sign_with_new_key("new");
    let provider = KeyProvider::start(Some(json!([old_jwk])));
    let server = TestServer::start_with_store(&[&provider.flag]);
    assert!(is_token_accepted(&server, &old_token));

    provider.set_keys(None);
    assert_eq!(
        server.request_http("GET /v1/carts/me", &[&format_bearer_header(&new_token)], "").status,
        503
    );
    let response = server.connect_unauthenticated().call("hello", json!({"token": new_token}));
    assert_eq!(response["error"]["data"]["code"], "overloaded");
    assert!(is_token_accepted(&server, &old_token));
    assert_unauthenticated(&server, &sign_with_new_key("old").0, "signature does not match");

    provider.set_keys(Some(json!([old_jwk, new_jwk])));
    assert!(is_token_accepted(&server, &new_token));
}

#[test]
fn jwk_integers_may_have_a_leading_zero() {
    for (key_type, algorithm, members) in [
        (&rcgen::PKCS_RSA_SHA256, Algorithm::RS256, ["n", "e"]),
        (&rcgen::PKCS_ECDSA_P256_SHA256, Algorithm::ES256, ["x", "y"]),
    ] {
        let pair = KeyPair::generate_for(key_type).unwrap();
        let (token, mut jwk) = sign_token(&pair, algorithm, "k");
        for member in members {
            let mut integer = URL_SAFE_NO_PAD.decode(jwk[member].as_str().unwrap()).unwrap();
            integer.insert(0, 0);
            jwk[member] = json!(URL_SAFE_NO_PAD.encode(integer));
        }
        let server = TestServer::start_with_store(&[&KeyProvider::start(Some(json!([jwk]))).flag]);
        assert!(is_token_accepted(&server, &token), "{algorithm:?}");
    }
}

#[test]
fn jwk_verifies_only_its_declared_algorithm() {
    let pair = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let (token, rs256_jwk) = sign_token(&pair, Algorithm::RS256, "rs256");
    let (ps512_token, mut unrestricted_jwk) = sign_token(&pair, Algorithm::PS512, "any");
    unrestricted_jwk.as_object_mut().unwrap().remove("alg").unwrap();
    let provider = KeyProvider::start(Some(json!([rs256_jwk, unrestricted_jwk])));
    let server = TestServer::start_with_store(&[&provider.flag]);
    assert!(is_token_accepted(&server, &token));
    assert!(is_token_accepted(&server, &ps512_token));
    for algorithm in [Algorithm::PS512, Algorithm::RS384] {
        let (token, _) = sign_token(&pair, algorithm, "rs256");
        assert_unauthenticated(&server, &token, "not the alg of the key");
    }
}

#[test]
fn jwt_issued_for_another_purpose_is_rejected() {
    let server = TestServer::start_with_store(&[JWT_SECRET_FLAG]);
    let key = EncodingKey::from_secret(JWT_SECRET.as_bytes()).unwrap();
    let sign_with_type = |typ: Option<&str>| {
        let header = Header { typ: typ.map(String::from), ..Header::default() };
        jsonwebtoken::encode(&header, &build_claims(json!({})), &key).unwrap()
    };
    for typ in [None, Some("JWT"), Some("JOSE"), Some("at+jwt"), Some("application/AT+JWT")] {
        assert!(is_token_accepted(&server, &sign_with_type(typ)), "{typ:?}");
    }
    for typ in ["logout+jwt", "application/Logout+JWT", "secevent+jwt", "dpop+jwt"] {
        assert_unauthenticated(&server, &sign_with_type(Some(typ)), "typ");
    }
    let events = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    assert_unauthenticated(
        &server,
        &sign_hs256_jwt(JWT_SECRET.as_bytes(), json!({"events": events})),
        "logout",
    );
    assert!(is_token_accepted(
        &server,
        &sign_hs256_jwt(JWT_SECRET.as_bytes(), json!({"events": ["concert"]}))
    ));
}

#[test]
fn unsupported_algorithm_is_named_in_error() {
    let server = TestServer::start_with_store(&[JWT_SECRET_FLAG]);
    for algorithm in ["ES512", "ES256K", "none"] {
        let header = URL_SAFE_NO_PAD.encode(json!({"alg": algorithm}).to_string());
        let expected = format!("alg {algorithm:?} is not supported");
        assert_unauthenticated(&server, &format!("{header}.e30.AA"), &expected);
    }
}

#[test]
fn unsupported_key_is_named_in_error() {
    let short_modulus = URL_SAFE_NO_PAD.encode([0xff; 128]);
    let mut es512_jwk = sign_with_new_key("k").1;
    es512_jwk["alg"] = json!("ES512");
    let directory = create_temp_directory();
    for (jwk, expected) in [
        (json!({"kid": "k", "kty": "RSA", "n": short_modulus, "e": "AQAB"}), "1024 bits"),
        (json!({"kid": "k", "kty": "EC", "crv": "P-521", "x": "AA", "y": "AA"}), "P-521"),
        (json!({"kid": "k", "kty": "OKP", "crv": "Ed448", "x": "AA"}), "Ed448"),
        (json!({"kid": "k", "kty": "oct", "k": "AA"}), "\"oct\""),
        (es512_jwk, "ES512"),
    ] {
        fs::write(directory.path().join("jwks.json"), json!({"keys": [jwk]}).to_string()).unwrap();
        let arguments =
            ["serve", ANY_PORT_FLAGS[0], ANY_PORT_FLAGS[1], "--auth-jwt-jwks-file=jwks.json"];
        let message = run_docket_expecting(directory.path(), &arguments, 2);
        assert!(message.contains("key \"k\"") && message.contains(expected), "{message}");

        let server = TestServer::start_with_store(&[&KeyProvider::start(Some(json!([jwk]))).flag]);
        assert_unauthenticated(&server, &sign_with_new_key("k").0, "is not supported");
        assert!(server.process.wait_for_log("key \"k\" is not supported").contains(expected));
    }

    let pair = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    fs::write(directory.path().join("login.pem"), pair.public_key_pem()).unwrap();
    let arguments =
        ["serve", ANY_PORT_FLAGS[0], ANY_PORT_FLAGS[1], "--auth-jwt-public-key-file=login.pem"];
    assert!(run_docket_expecting(directory.path(), &arguments, 2).contains("P-521"));
}

#[test]
fn audience_accepts_string_or_list_from_file_variable_and_flag() {
    let audiences = ["web", "app", "web,app"];
    for (value, toml_value, expected) in [
        (r#"["web", "app"]"#, r#"["web", "app"]"#, [true, true, false]),
        ("web,app", r#""web,app""#, [false, false, true]),
    ] {
        for source in ["file", "variable", "flag"] {
            let directory = create_temp_directory();
            let config = format!("[auth.jwt]\naudience = {toml_value}");
            fs::write(directory.path().join("docket.toml"), config).unwrap();
            let mut serve = create_command(DOCKET_BINARY, directory.path());
            serve.args(["serve", SMALL_SEGMENTS_FLAG, JWT_SECRET_FLAG]).args(ANY_PORT_FLAGS);
            match source {
                "file" => serve.arg("--config=docket.toml"),
                "variable" => serve.env("DOCKET_AUTH_JWT_AUDIENCE", value),
                _ => serve.args(["--auth-jwt-audience", value]),
            };
            let process = ServerProcess::spawn(&mut serve);
            let server = TestServer { process, directory, flags: Vec::new() }.with_store();
            let actual = audiences.map(|aud| {
                is_token_accepted(
                    &server,
                    &sign_hs256_jwt(JWT_SECRET.as_bytes(), json!({"aud": aud})),
                )
            });
            assert_eq!(actual, expected, "{value} in the {source}");
        }
    }
}
