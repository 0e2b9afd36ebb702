//! Self-signed JSON Web Tokens from a service account key. Google accepts them without an OAuth token exchange.

use std::sync::{Arc, Mutex};

use pubscope_model::{RawJsonObject, SignedDuration, Timestamp, base64};

use super::{Credentials, build_bearer_headers, create_unauthenticated_error};
use crate::runtime::{lock, now};
use crate::{Result, crypto};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_LIFETIME_SECONDS: i64 = 3_600;
const TOKEN_RENEWAL_AGE: SignedDuration = SignedDuration::from_seconds(3_000);
/// Tokens are backdated by this much, in case the local clock is ahead of Google's.
const CLOCK_SKEW_SECONDS: i64 = 10;

struct ServiceAccountKey {
    email: String,
    id: Option<String>,
    pkcs8: Vec<u8>,
}

struct CachedToken {
    token: String,
    sign_time: Timestamp,
}

impl ServiceAccountKey {
    fn parse(json: &str) -> Option<Self> {
        let file = RawJsonObject::parse(json.as_bytes()).ok()?;
        let pem: String = file.get("private_key")?;
        let base64_lines = pem.split('\n').filter(|line| !line.starts_with("-----"));
        let base64_key: String = base64_lines.map(str::trim_ascii).collect();
        let pkcs8 = base64::decode(&base64_key).unwrap_or_default();
        Some(Self { email: file.get("client_email")?, id: file.get("private_key_id"), pkcs8 })
    }

    fn build_unsigned_token(&self) -> String {
        let mut header = RawJsonObject::default().with_string_field("alg", "RS256").with_string_field("typ", "JWT");
        if let Some(key_id) = &self.id {
            header = header.with_string_field("kid", key_id);
        }
        let issue_seconds = now().as_seconds() - CLOCK_SKEW_SECONDS;
        let claims = RawJsonObject::default()
            .with_string_field("iss", &self.email)
            .with_string_field("sub", &self.email)
            .with_string_field("scope", SCOPE)
            .with_raw_field("iat", &issue_seconds)
            .with_raw_field("exp", &(issue_seconds + TOKEN_LIFETIME_SECONDS));
        let encode_part = |part: RawJsonObject| base64::encode_url(part.to_string().as_bytes());
        format!("{}.{}", encode_part(header), encode_part(claims))
    }

    async fn sign_token(&self) -> Result<String> {
        let unsigned_token = self.build_unsigned_token();
        let Some(signature) = crypto::sign(&self.pkcs8, unsigned_token.as_bytes()).await else {
            return Err(create_unauthenticated_error(
                "The service account's private_key is not an RSA key in PKCS #8.",
            ));
        };
        Ok(format!("{unsigned_token}.{}", base64::encode_url(&signature)))
    }
}

impl Credentials {
    /// Parses the contents of a key file. Store it in a server's or an edge runtime's secrets, never in a web page.
    ///
    /// # Errors
    ///
    /// `UNAUTHENTICATED` unless `json` is an object with `client_email` and `private_key`. An invalid private key fails
    /// only at the first request.
    pub fn from_service_account_key(json: &str) -> Result<Self> {
        let Some(key) = ServiceAccountKey::parse(json) else {
            let message = "A service account key must be JSON with client_email and private_key.";
            return Err(create_unauthenticated_error(message));
        };
        let key = Arc::new(key);
        let cache = Arc::new(Mutex::new(CachedToken { token: String::new(), sign_time: Timestamp::EPOCH }));
        Ok(Self::from_headers(move || {
            let key = key.clone();
            let cache = cache.clone();
            async move {
                if now() - lock(&cache).sign_time > TOKEN_RENEWAL_AGE {
                    let token = key.sign_token().await?;
                    *lock(&cache) = CachedToken { token, sign_time: now() };
                }
                build_bearer_headers(&lock(&cache).token)
            }
        }))
    }
}
