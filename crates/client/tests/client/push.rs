//! Verifying and parsing push requests. The signing keys come from a loopback HTTP server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use pubscope_client::Code;
use pubscope_client::push::{self, Verifier};
use pubscope_client::runtime::now;
use serde_json::{Value, json};

use crate::support::Recorder;
use crate::support::keys::TestKey;

const AUDIENCE: &str = "https://app.example/push";
const EMAIL: &str = "pusher@app.example";

/// Returns a verifier whose key server publishes the last of `key_sets`, and a list with an item for each request.
fn start_key_server(key_sets: Recorder<Value>) -> (Verifier, Recorder<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let verifier = Verifier::new(AUDIENCE, EMAIL).with_keys_url(&format!("http://{}", listener.local_addr().unwrap()));
    let requests = Recorder::default();
    let server_requests = requests.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
            server_requests.push(());
            let body = json!({ "keys": key_sets.to_vec().pop() }).to_string();
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    (verifier, requests)
}

/// Returns an `Authorization` header with valid claims, except for `overrides`.
fn create_authorization(key: &TestKey, algorithm: &str, key_id: &str, overrides: Value) -> String {
    let seconds = now().as_seconds();
    let mut claims = json!({
        "iss": "https://accounts.google.com", "aud": AUDIENCE, "email": EMAIL, "email_verified": true,
        "iat": seconds, "exp": seconds + 3_600,
    });
    claims.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    format!("Bearer {}", key.sign_token(&json!({ "alg": algorithm, "kid": key_id }), &claims))
}

#[tokio::test]
async fn only_a_valid_token_is_accepted() {
    let key = TestKey::generate();
    let key_sets = Recorder::default();
    key_sets.push(json!([key.to_jwk("k1")]));
    let (verifier, requests) = start_key_server(key_sets);
    let with_claims = |overrides| create_authorization(&key, "RS256", "k1", overrides);
    verifier.verify(Some(&with_claims(json!({})))).await.unwrap();
    verifier.verify(Some(&with_claims(json!({ "iss": "accounts.google.com" })))).await.unwrap();

    let cases = [
        ("is missing", "Basic abc".to_owned()),
        ("not an RS256", "Bearer a.b".to_owned()),
        ("not an RS256", create_authorization(&key, "none", "k1", json!({}))),
        ("not Google's", create_authorization(&key, "RS256", "k2", json!({}))),
        ("bad signature", create_authorization(&TestKey::generate(), "RS256", "k1", json!({}))),
        ("not issued by Google", with_claims(json!({ "iss": "https://other.example" }))),
        ("another audience", with_claims(json!({ "aud": "other" }))),
        ("another service account", with_claims(json!({ "email": "other@app.example" }))),
        ("another service account", with_claims(json!({ "email_verified": false }))),
        ("has expired", with_claims(json!({ "exp": now().as_seconds() - 3_600 }))),
        ("not valid yet", with_claims(json!({ "iat": now().as_seconds() + 3_600 }))),
    ];
    for (expected_text, authorization) in cases {
        let error = verifier.verify(Some(&authorization)).await.unwrap_err();
        assert_eq!(error.code(), Code::Unauthenticated);
        assert!(error.to_string().contains(expected_text), "expected \"{expected_text}\" in \"{error}\"");
    }
    assert_eq!(requests.get_count(), 1);
}

#[tokio::test]
async fn a_rotated_key_is_fetched_after_the_refresh_interval() {
    let key = TestKey::generate();
    let key_sets = Recorder::default();
    key_sets.push(json!([]));
    let (verifier, _) = start_key_server(key_sets.clone());
    let authorization = create_authorization(&key, "RS256", "new", json!({}));
    verifier.verify(Some(&authorization)).await.unwrap_err();

    key_sets.push(json!([key.to_jwk("new")]));
    // The clock runs during requests, since a paused one would skip ahead to their timeouts.
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(31)).await;
    tokio::time::resume();
    verifier.verify(Some(&authorization)).await.unwrap();
}

#[test]
fn wrapped_and_unwrapped_requests_are_parsed() {
    let body = br#"{"subscription":"s","message":{"data":"aGk=","messageId":"9"},"deliveryAttempt":2}"#;
    let wrapped = push::parse(&[], body).unwrap();
    assert_eq!(wrapped.message.data, "hi");
    assert_eq!(wrapped.delivery_attempt, Some(2));

    let headers = [("X-Goog-Pubsub-Message-Id", "10"), ("Region", "eu"), ("Host", "app.example")];
    let unwrapped = push::parse(&headers, b"raw").unwrap().message;
    assert_eq!(unwrapped.data, "raw");
    assert_eq!(unwrapped.attributes.iter().collect::<Vec<_>>(), [("region", "eu")]);
    assert_eq!(push::parse(&[], b"raw").unwrap_err().code(), Code::InvalidArgument);
}
