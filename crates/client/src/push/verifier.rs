//! Verifying that Google sent a push request.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use pubscope_model::{Code, RawJsonObject, SignedDuration, Status, Timestamp, base64};

use crate::runtime::{lock, now};
use crate::{Client, Error, Result, crypto};

const GOOGLE_JWKS_URL: &str = "https://www.googleapis.com/oauth2/v3/certs";
const JWKS_CACHE_TTL: SignedDuration = SignedDuration::from_seconds(3_600);
/// A token with an unknown key id causes a refresh of the keys, but at most this often.
const JWKS_MIN_REFRESH_INTERVAL: SignedDuration = SignedDuration::from_seconds(30);
const CLOCK_SKEW_SECONDS: i64 = 60;

/// The reason for rejecting a token. Its text completes "The push request's token …".
#[derive(Debug, thiserror::Error)]
enum TokenError {
    /// There is no `Authorization` header with the `Bearer` scheme.
    #[error("is missing")]
    Missing,
    /// The token does not parse, or `alg` is not `RS256`.
    #[error("is not an RS256 JSON Web Token")]
    Malformed,
    /// `kid` is not in the key set.
    #[error("is signed with a key that is not Google's")]
    UnknownKey,
    /// The signature does not match the key `kid`.
    #[error("has a bad signature")]
    InvalidSignature,
    /// `iss` is not `accounts.google.com`.
    #[error("was not issued by Google")]
    WrongIssuer,
    /// `aud` differs from the verifier's audience, or that is empty.
    #[error("is for another audience")]
    WrongAudience,
    /// `email` differs from the verifier's, or `email_verified` is not true.
    #[error("is from another service account")]
    WrongEmail,
    /// `exp` is in the past.
    #[error("has expired")]
    Expired,
    /// `iat` is in the future.
    #[error("is not valid yet")]
    NotYetValid,
}

impl TokenError {
    fn into_client_error(self) -> Error {
        Status::new(Code::Unauthenticated, format!("The push request's token {self}.")).into()
    }
}

/// A JSON Web Token. Its fields are untrusted until the signature is verified.
struct Token<'a> {
    key_id: String,
    claims: RawJsonObject,
    /// The encoded header and claims, which the signature covers.
    signing_input: &'a str,
    signature: Vec<u8>,
}

impl<'a> Token<'a> {
    fn from_authorization(authorization: Option<&'a str>) -> Result<Self, TokenError> {
        match authorization.and_then(|header| header.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                Self::parse(token).ok_or(TokenError::Malformed)
            }
            _ => Err(TokenError::Missing),
        }
    }

    fn parse(token: &'a str) -> Option<Self> {
        let decode_part = |part: &str| RawJsonObject::parse(&base64::decode(part)?).ok();
        let (signing_input, signature) = token.rsplit_once('.')?;
        let (header, claims) = signing_input.split_once('.')?;
        let header = decode_part(header)?;
        if header.get_string("alg") != "RS256" {
            return None;
        }
        Some(Self {
            key_id: header.get_string("kid"),
            claims: decode_part(claims)?,
            signing_input,
            signature: base64::decode(signature)?,
        })
    }
}

#[derive(Default)]
struct KeyCache {
    /// JSON Web Keys.
    keys: Vec<RawJsonObject>,
    fetch_time: Timestamp,
}

/// Verifies the OpenID Connect token of an authenticated push request. Reuse it, since it caches Google's keys.
#[derive(Clone)]
pub struct Verifier {
    audience: String,
    email: String,
    keys_url: String,
    key_cache: Arc<Mutex<KeyCache>>,
}

impl Verifier {
    /// `audience` and `email` are those of the subscription's `oidcToken`. The audience defaults to the endpoint's URL.
    pub fn new(audience: &str, email: &str) -> Self {
        Self {
            audience: audience.into(),
            email: email.into(),
            keys_url: GOOGLE_JWKS_URL.into(),
            key_cache: Arc::default(),
        }
    }

    /// Fetches the JSON Web Key Set from `url`, for tests that sign their own tokens.
    pub fn with_keys_url(self, url: &str) -> Self {
        Self { keys_url: url.into(), ..self }
    }

    /// Returns the modulus and the exponent of the cached key `key_id`.
    fn find_cached_key(&self, key_id: &str) -> Option<(Vec<u8>, Vec<u8>)> {
        let key_cache = lock(&self.key_cache);
        let key = key_cache.keys.iter().find(|key| key.get_string("kid") == key_id)?;
        let modulus = base64::decode(&key.get_string("n"))?;
        let exponent = base64::decode(&key.get_string("e"))?;
        Some((modulus, exponent))
    }

    async fn refresh_keys(&self, key_id: &str) -> Result<()> {
        let age = now() - lock(&self.key_cache).fetch_time;
        if age > JWKS_CACHE_TTL || (age > JWKS_MIN_REFRESH_INTERVAL && self.find_cached_key(key_id).is_none()) {
            let client = Client::new(&self.keys_url, "");
            let response = client.send_json_request("GET", "", Bytes::new()).await?;
            let key_set: RawJsonObject = client.parse_response(&response)?;
            *lock(&self.key_cache) = KeyCache { keys: key_set.get("keys").unwrap_or_default(), fetch_time: now() };
        }
        Ok(())
    }

    fn validate_claims(&self, claims: &RawJsonObject) -> Result<(), TokenError> {
        let issuer = claims.get_string("iss");
        if issuer != "accounts.google.com" && issuer != "https://accounts.google.com" {
            return Err(TokenError::WrongIssuer);
        }
        if self.audience.is_empty() || claims.get_string("aud") != self.audience {
            return Err(TokenError::WrongAudience);
        }
        if !claims.is_true("email_verified") || claims.get_string("email") != self.email {
            return Err(TokenError::WrongEmail);
        }
        let now_seconds = now().as_seconds();
        if claims.get_integer("exp") <= now_seconds - CLOCK_SKEW_SECONDS {
            return Err(TokenError::Expired);
        }
        if claims.get_integer("iat") > now_seconds + CLOCK_SKEW_SECONDS {
            return Err(TokenError::NotYetValid);
        }
        Ok(())
    }

    async fn verify_token(&self, token: &Token<'_>) -> Result<(), TokenError> {
        let (modulus, exponent) = self.find_cached_key(&token.key_id).ok_or(TokenError::UnknownKey)?;
        if !crypto::verify(&modulus, &exponent, token.signing_input.as_bytes(), &token.signature).await {
            return Err(TokenError::InvalidSignature);
        }
        self.validate_claims(&token.claims)
    }

    /// Verifies the signature, issuer, audience, email and expiry of the token in an `Authorization` header.
    ///
    /// # Errors
    ///
    /// `UNAUTHENTICATED` if the token is missing or fails a check. The error of the request if Google's keys cannot be
    /// fetched.
    pub async fn verify(&self, authorization: Option<&str>) -> Result<()> {
        let token = Token::from_authorization(authorization).map_err(TokenError::into_client_error)?;
        self.refresh_keys(&token.key_id).await?;
        self.verify_token(&token).await.map_err(TokenError::into_client_error)
    }
}
