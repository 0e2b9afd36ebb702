//! IAM policies, which are stored and not enforced.

use pubscope_model::{Code, ResourceKind, Status};
use serde_json::{Value, json};

use super::{Broker, create_not_found_error};
use crate::Result;

impl Broker {
    pub fn get_policy(&self, kind: ResourceKind, name: &str) -> Result<Value> {
        self.build_resource_record(name).ok_or_else(|| create_not_found_error(kind, name))?;
        Ok(self.policies.get(name).cloned().unwrap_or(json!({ "etag": "ACAB" })))
    }

    /// Fails with `ABORTED` if `policy` has an `etag` that differs from the stored policy's.
    pub fn set_policy(&mut self, kind: ResourceKind, name: &str, mut policy: Value) -> Result<Value> {
        let current = self.get_policy(kind, name)?;
        let fields = policy
            .as_object_mut()
            .ok_or_else(|| Status::invalid_argument("policy is required and must be an object."))?;
        if let Some(etag) = fields.get("etag").filter(|etag| **etag != current["etag"]) {
            let message = format!(
                "policy.etag ({:.60}) does not match the current etag. Get the policy again and retry.",
                etag.to_string()
            );
            return Err(Status::new(Code::Aborted, message));
        }
        let new_etag = pubscope_model::base64::encode(&self.allocate_id().to_be_bytes());
        fields.insert("etag".into(), new_etag.into());
        self.policies.insert(name.into(), policy.clone());
        self.journal_resource(name);
        Ok(policy)
    }
}
