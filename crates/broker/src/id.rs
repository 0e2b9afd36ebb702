//! The internal id of a resource.

/// Identifies one instance of a topic, subscription or snapshot. A resource recreated under the same name gets a new
/// id.
pub type InstanceId = u64;
