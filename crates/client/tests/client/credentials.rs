//! Service account keys and token callbacks.

use futures::TryStreamExt;
use pubscope_client::runtime::now;
use pubscope_client::{Client, Code, Credentials, Message, SignedDuration, Topic};
use pubscope_model::Status;
use serde_json::{Value, json};

use crate::support::keys::TestKey;
use crate::support::server::{Operation, Server};
use crate::support::*;

const EMAIL: &str = "robot@app.example";

fn connect_with_key(server: &Server, key_file: &Value) -> Client {
    server.connect().with_credentials(Credentials::from_service_account_key(&key_file.to_string()).unwrap())
}

/// Sends a request, and returns its bearer token.
async fn capture_token(server: &Server, client: &Client) -> String {
    client.get::<Topic>(TOPIC).await.unwrap();
    let headers = server.get_requests(Operation::Get).pop().unwrap().headers;
    let (_, authorization) = headers.iter().find(|(name, _)| name == "authorization").unwrap();
    authorization.strip_prefix("Bearer ").unwrap().into()
}

/// Returns a client whose token callback fails for the next `seconds`.
fn connect_with_failing_callback(server: &Server, seconds: i64) -> Client {
    let recovery_time = now() + SignedDuration::from_seconds(seconds);
    server.connect().with_credentials(Credentials::from_token(move || async move {
        match now() < recovery_time {
            true => Err(Status::new(Code::Unauthenticated, "The token service is down.").into()),
            false => Ok("token".into()),
        }
    }))
}

#[tokio::test(start_paused = true)]
async fn a_service_account_signs_a_token_and_renews_it_before_expiry() {
    let server = Server::start(create_config(), &[]).await;
    let key = TestKey::generate();
    let client = connect_with_key(
        &server,
        &json!({ "client_email": EMAIL, "private_key": key.to_pem(), "private_key_id": "k1" }),
    );
    let token = capture_token(&server, &client).await;
    let (header, claims) = key.verify_token(&token);
    assert_eq!(header, json!({ "alg": "RS256", "typ": "JWT", "kid": "k1" }));
    let issue_time = claims["iat"].as_i64().unwrap();
    let scope = "https://www.googleapis.com/auth/cloud-platform";
    assert_eq!(
        claims,
        json!({ "iss": EMAIL, "sub": EMAIL, "scope": scope, "iat": issue_time, "exp": issue_time + 3_600 })
    );
    assert!((0..60).contains(&(now().as_seconds() - issue_time)));

    sleep_seconds(2_900).await;
    assert_eq!(capture_token(&server, &client).await, token);
    sleep_seconds(200).await;
    let (_, renewed_claims) = key.verify_token(&capture_token(&server, &client).await);
    assert!(renewed_claims["exp"].as_i64().unwrap() > now().as_seconds() + 3_500);
}

#[tokio::test(start_paused = true)]
async fn a_key_needs_only_an_email_and_a_private_key() {
    let server = Server::start(create_config(), &[]).await;
    let key = TestKey::generate();
    let client = connect_with_key(&server, &json!({ "client_email": EMAIL, "private_key": key.to_pem() }));
    assert_eq!(key.verify_token(&capture_token(&server, &client).await).0, json!({ "alg": "RS256", "typ": "JWT" }));
}

#[tokio::test(start_paused = true)]
async fn an_invalid_key_fails_at_once_and_is_not_quoted() {
    let server = Server::start(create_config(), &[]).await;
    assert!(Credentials::from_service_account_key(r#"{"client_email":"a"}"#).is_err());
    let client = connect_with_key(&server, &json!({ "client_email": EMAIL, "private_key": "c2VjcmV0" }));
    let start_time = now();
    let error = client.publish(TOPIC, &[Message::new("x")]).await.unwrap_err();
    assert_eq!(error.code(), Code::Unauthenticated);
    assert_eq!(now(), start_time);
    assert!(!error.to_string().contains("c2VjcmV0"));
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_reports_and_retries_a_failing_token_callback() {
    let server = Server::start(create_config(), &create_messages(1, "")).await;
    let errors = Recorder::default();
    let client = connect_with_failing_callback(&server, 5);
    let mut stream = client.subscriber_with(SUBSCRIPTION, errors.create_options()).messages();
    assert_eq!(stream.try_next().await.unwrap().unwrap().data, "0");
    assert_eq!(errors.get_codes(), [Code::Unauthenticated]);
}

#[tokio::test(start_paused = true)]
async fn a_publish_retries_a_failing_token_callback_for_a_minute() {
    let server = Server::start(create_config(), &[]).await;
    let messages = create_messages(1, "");
    connect_with_failing_callback(&server, 50).publish(TOPIC, &messages).await.unwrap();
    let error = connect_with_failing_callback(&server, 80).publish(TOPIC, &messages).await.unwrap_err();
    assert_eq!((error.code(), error.to_string()), (Code::Unauthenticated, "The token service is down.".into()));
}
