//! The admin calls, with resources as the REST API's JSON.

use js_sys::{Array, Promise};
use pubscope_client::{AdminRequest, Bytes, Client, RawJsonObject, ResourceKind, Result};
use pubscope_model::Status;
use wasm_bindgen::prelude::*;

use crate::Core;
use crate::convert::spawn_promise;

async fn run_admin_operation(
    client: &Client,
    operation: &str,
    collection: &str,
    name: &str,
    json: &str,
    update_mask: &str,
) -> Result<Vec<Bytes>> {
    let body = RawJsonObject::parse(json.as_bytes())
        .map_err(|_| Status::invalid_argument("The options must be an object."))?;
    let kind = ResourceKind::from_collection(collection).unwrap_or(ResourceKind::Topic);
    let request = match operation {
        "createWithTopic" => {
            client.create_with_topic_from(body.with_string_field("name", name)).await?;
            return Ok(Vec::new());
        }
        "create" => AdminRequest::Create(body),
        "update" => AdminRequest::Update(body, update_mask),
        "delete" => AdminRequest::Delete,
        "seek" => AdminRequest::Seek(body),
        "commit" => AdminRequest::Commit(body),
        "list" => AdminRequest::List,
        "subscriptions" => AdminRequest::Subscriptions,
        "revisions" => AdminRequest::Revisions,
        _ if kind == ResourceKind::Schema => AdminRequest::Revision(""),
        _ => AdminRequest::Get,
    };
    client.send_admin_request(kind, name, request).await
}

#[wasm_bindgen]
impl Core {
    /// Returns the response, or each page of a list. `update_mask` names an update's fields.
    #[wasm_bindgen(js_name = admin, unchecked_return_type = "Promise<string[]>")]
    pub fn send_admin_request(
        &self,
        operation: String,
        collection: String,
        name: String,
        json: String,
        update_mask: String,
    ) -> Promise {
        let client = self.client.clone();
        spawn_promise(async move {
            let pages = run_admin_operation(&client, &operation, &collection, &name, &json, &update_mask).await?;
            let pages: Array = pages.iter().map(|page| JsValue::from(&*String::from_utf8_lossy(page))).collect();
            Ok(pages.into())
        })
    }
}
