//! RSA keys, generated for each test run.

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{self, KeyPair as _, UnparsedPublicKey};
use pubscope_model::base64;
use serde_json::{Value, json};

pub struct TestKey(KeyPair);

impl TestKey {
    pub fn generate() -> Self {
        Self(KeyPair::generate(KeySize::Rsa2048).unwrap())
    }

    pub fn to_pem(&self) -> String {
        let der: Pkcs8V1Der = self.0.as_der().unwrap();
        let text = base64::encode(der.as_ref());
        let lines: Vec<&str> = text.as_bytes().chunks(64).map(|line| str::from_utf8(line).unwrap()).collect();
        format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"))
    }

    pub fn to_jwk(&self, key_id: &str) -> Value {
        let PublicKeyComponents::<Vec<u8>> { n, e } = self.0.public_key().into();
        json!({ "kty": "RSA", "kid": key_id, "n": base64::encode_url(&n), "e": base64::encode_url(&e) })
    }

    pub fn sign_token(&self, header: &Value, claims: &Value) -> String {
        let text = [header, claims].map(|part| base64::encode_url(part.to_string().as_bytes())).join(".");
        let mut signature = vec![0; self.0.public_modulus_len()];
        self.0.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature).unwrap();
        format!("{text}.{}", base64::encode_url(&signature))
    }

    /// Returns the header and the claims of `token`. Panics unless this key signed it.
    pub fn verify_token(&self, token: &str) -> (Value, Value) {
        let (text, signature) = token.rsplit_once('.').unwrap();
        let public_key = UnparsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, self.0.public_key());
        public_key.verify(text.as_bytes(), &base64::decode(signature).unwrap()).unwrap();
        let (header, claims) = text.split_once('.').unwrap();
        let parse = |part| serde_json::from_slice(&base64::decode(part).unwrap()).unwrap();
        (parse(header), parse(claims))
    }
}
