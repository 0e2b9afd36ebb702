//! The names of the resources that pubscope creates for internal use.

/// The project of the internal resources, which keeps them out of the user's lists and teardown code.
pub const INTERNAL_PROJECT_ID: &str = "pubscope-shadows";
/// The id prefix of the internal resources on Google Cloud, where they must be in the user's project.
pub const TEMPORARY_PREFIX: &str = "pubscope-temp-";

/// Returns whether the full `name` is that of an internal resource, which never counts as a subscriber.
pub fn is_internal_resource(name: &str) -> bool {
    crate::ResourceName::split(name)
        .is_some_and(|name| name.project == INTERNAL_PROJECT_ID || name.id.starts_with(TEMPORARY_PREFIX))
}
