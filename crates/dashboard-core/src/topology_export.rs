//! Reading a project's resources for a topology file.

use pubscope_client::{Client, Code, Result, Topology};
use pubscope_formats::topology::Export;
use pubscope_model::{DELETED_SCHEMA, DELETED_TOPIC, Schema, limits};

use crate::catalog::Catalog;

/// Unless `keeps_external_systems`, push endpoints, export destinations and ingestion sources are left out, so that a
/// copy never touches production's.
pub async fn export_topology(client: &Client, keeps_external_systems: bool) -> Result<Export> {
    let catalog = Catalog::load(client, None).await?;
    let mut topology = Topology {
        topics: catalog.topics().into(),
        subscriptions: catalog.subscriptions().into(),
        schemas: Vec::new(),
    };
    topology.subscriptions.retain(|subscription| subscription.topic != DELETED_TOPIC && !subscription.detached);
    for subscription in &mut topology.subscriptions {
        // The emulator allows shorter deadlines than anything else does.
        subscription.ack_deadline_seconds =
            subscription.ack_deadline_seconds.max(*limits::ACK_DEADLINE_SECONDS.start());
    }
    let mut schema_names = match client.list::<Schema>().await {
        Err(error) if matches!(error.code(), Code::PermissionDenied | Code::Unimplemented) => Vec::new(),
        schemas => schemas?.into_iter().map(|schema| schema.name).collect(),
    };
    for topic in &mut topology.topics {
        topic.schema_settings.take_if(|settings| settings.schema == DELETED_SCHEMA);
        if let Some(settings) = &mut topic.schema_settings {
            // Only the latest revision is copied, and it gets a new id.
            settings.first_revision_id = Default::default();
            settings.last_revision_id = Default::default();
            if !schema_names.contains(&settings.schema) {
                schema_names.push(settings.schema.clone());
            }
        }
    }
    for name in schema_names {
        let Schema { schema_type, definition, .. } = client.schema_revision(&name, "").await?;
        topology.schemas.push(Schema { name, schema_type, definition, ..Schema::default() });
    }
    let mut export = Export::from(topology);
    if !keeps_external_systems {
        export.omit_external_fields();
    }
    Ok(export)
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use pubscope_formats::topology::{UnknownFields, format_as_gcloud_script, format_as_yaml, parse_topology_file};
    use pubscope_model::route::ApiMethod;
    use serde_json::json;

    use super::*;
    use crate::test_support::{PROJECT, SUBSCRIPTION, TOPIC, TestServer, create_config};

    #[tokio::test(start_paused = true)]
    async fn an_export_names_no_external_system_unless_requested() {
        let destinations = [
            ("pushConfig", "pushEndpoint"),
            ("bigqueryConfig", "table"),
            ("cloudStorageConfig", "bucket"),
            ("pubsubExportConfig", "topic"),
        ];
        for (field, key) in destinations {
            let server = TestServer::with_subscriptions(&[&create_config()]);
            let subscription = json!({ "name": SUBSCRIPTION, "topic": TOPIC, field: { key: "https://production" } });
            let response = json!({ "subscriptions": [subscription] });
            server.intercept(move |request| {
                (request.is_call(ApiMethod::List) && request.target.contains("/subscriptions"))
                    .then(|| Ok(response.clone()))
            });
            let safe_export = export_topology(&server.connect(), false).await.unwrap();
            for text in [format_as_yaml(&safe_export, PROJECT), format_as_gcloud_script(&safe_export, PROJECT)] {
                assert!(!text.contains("production"), "{text}");
                assert!(text.contains(&format!("# Left out: {field} of workers")), "{text}");
            }
            let yaml = format_as_yaml(&export_topology(&server.connect(), true).await.unwrap(), PROJECT);
            let topology = parse_topology_file(yaml.as_bytes(), UnknownFields::PassThrough).unwrap();
            assert_eq!(json!(topology.subscriptions[0])[field][key], "https://production");
        }
    }

    #[test]
    fn tags_survive_an_import() {
        let topology =
            parse_topology_file(b"topics:\n  - name: orders\n    tags: {123/team: shop}\n", UnknownFields::Reject)
                .unwrap();
        assert_eq!(topology.topics[0].extra_fields["tags"], json!({ "123/team": "shop" }));
    }
}
