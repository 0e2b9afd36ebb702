//! Resource names, such as `projects/P/topics/T`, and the rules for their parts.

use std::fmt;
use std::ops::RangeInclusive;

use crate::Status;

const RESOURCE_ID_LENGTH: RangeInclusive<usize> = 3..=255;
const MAX_PROJECT_ID_LENGTH: usize = 255;

/// The type of a Pub/Sub resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResourceKind {
    /// A [`Topic`](crate::Topic).
    Topic,
    /// A [`Subscription`](crate::Subscription).
    Subscription,
    /// A [`Snapshot`](crate::Snapshot).
    Snapshot,
    /// A [`Schema`](crate::Schema).
    Schema,
}

impl ResourceKind {
    /// Returns the collection segment of a resource name, such as `topics`.
    pub fn get_collection_name(self) -> &'static str {
        match self {
            Self::Topic => "topics",
            Self::Subscription => "subscriptions",
            Self::Snapshot => "snapshots",
            Self::Schema => "schemas",
        }
    }

    /// Returns the lower-case singular name, such as `topic`.
    pub fn get_singular_name(self) -> &'static str {
        self.get_collection_name().strip_suffix('s').unwrap_or_default()
    }

    /// Returns the kind for a collection segment, such as `topics`.
    pub fn from_collection(collection: &str) -> Option<Self> {
        [Self::Topic, Self::Subscription, Self::Snapshot, Self::Schema]
            .into_iter()
            .find(|kind| kind.get_collection_name() == collection)
    }

    /// Returns the full name for `id` in `project`. An `id` that starts with `projects/` is returned unchanged.
    pub fn format_name(self, project: &str, id: &str) -> String {
        if id.starts_with("projects/") { id.into() } else { ResourceName { project, kind: self, id }.to_string() }
    }
}

/// The parts of a full resource name, `projects/PROJECT/COLLECTION/ID`. `Display` writes the full name.
///
/// ```
/// use pubscope_model::{ResourceKind, ResourceName};
///
/// let name = ResourceName::parse(ResourceKind::Topic, "projects/shop/topics/orders")?;
/// assert_eq!(name.project, "shop");
/// assert_eq!(name.id, "orders");
/// assert_eq!(name.to_string(), "projects/shop/topics/orders");
/// # Ok::<(), pubscope_model::Status>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceName<'a> {
    /// The project id.
    pub project: &'a str,
    /// The kind that the collection segment names.
    pub kind: ResourceKind,
    /// The resource id: everything after the collection segment.
    pub id: &'a str,
}

impl<'a> ResourceName<'a> {
    /// Splits `name` without validating its ids. Returns `None` unless it has the form of a full name.
    pub fn split(name: &'a str) -> Option<Self> {
        let (project, rest) = name.strip_prefix("projects/")?.split_once('/')?;
        let (collection, id) = rest.split_once('/')?;
        Some(Self { project, kind: ResourceKind::from_collection(collection)?, id })
    }

    /// Splits and validates the full `name` of a resource of `kind`.
    ///
    /// # Errors
    /// `INVALID_ARGUMENT` if `name` is malformed, is of another kind, or has an invalid project id or resource id.
    pub fn parse(kind: ResourceKind, name: &'a str) -> Result<Self, Status> {
        let parts = Self::split(name).filter(|parts| parts.kind == kind).ok_or_else(|| {
            let kind_name = kind.get_singular_name();
            let collection = kind.get_collection_name();
            Status::invalid_argument(format!(
                "\"{name}\" is not a {kind_name} name. Write it as projects/PROJECT/{collection}/ID."
            ))
        })?;
        validate_project_id(parts.project)?;
        validate_id(kind, parts.id)?;
        Ok(parts)
    }
}

impl fmt::Display for ResourceName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "projects/{}/{}/{}", self.project, self.kind.get_collection_name(), self.id)
    }
}

/// Returns the last segment of a resource name.
pub fn get_resource_id(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

/// Checks the id of a topic, subscription, snapshot or schema.
///
/// # Errors
/// `INVALID_ARGUMENT` unless `id` is 3 to 255 ASCII letters, digits and `-_.~+%`, starts with a letter, and does not
/// start with `goog`.
pub fn validate_id(kind: ResourceKind, id: &str) -> Result<(), Status> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.~+%".contains(c);
    let violation = if let Some(character) = id.chars().find(|&c| !is_allowed(c)) {
        let description = if character == ' ' { "a space".into() } else { format!("\"{character}\"") };
        format!("can't contain {description}. Use letters, digits and - _ . ~ + %")
    } else if !RESOURCE_ID_LENGTH.contains(&id.len()) {
        let (min_length, max_length) = RESOURCE_ID_LENGTH.into_inner();
        format!("must be {min_length} to {max_length} characters long, not {}", id.len())
    } else if !id.starts_with(|c: char| c.is_ascii_alphabetic()) {
        "must start with a letter".into()
    } else if id.starts_with("goog") {
        "can't start with \"goog\"".into()
    } else {
        return Ok(());
    };
    Err(Status::invalid_argument(format!("The {} id {} {violation}.", kind.get_singular_name(), quote_id(id))))
}

/// Checks that `project` is safe as one path segment. Google's stricter rules don't apply, since emulators ignore them.
///
/// # Errors
/// `INVALID_ARGUMENT` unless `project` is 1 to 255 ASCII letters, digits and `-_.:`, and is not all dots.
pub fn validate_project_id(project: &str) -> Result<(), Status> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    let is_empty_or_dots = project.chars().all(|c| c == '.');
    if project.len() > MAX_PROJECT_ID_LENGTH || is_empty_or_dots || !project.chars().all(is_allowed) {
        return Err(Status::invalid_argument(format!(
            "A project id is 1 to {MAX_PROJECT_ID_LENGTH} letters, digits, hyphens, underscores, dots and colons, \
             not {}.",
            quote_id(project)
        )));
    }
    Ok(())
}

/// Quotes `id` for an error message. An invalid id can have any length, so a long one is truncated.
fn quote_id(id: &str) -> String {
    const MAX_QUOTED_CHARACTERS: usize = 40;
    match id.char_indices().nth(MAX_QUOTED_CHARACTERS) {
        Some((end, _)) => format!("\"{}…\"", &id[..end]),
        None => format!("\"{id}\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_error_names_the_value_and_the_limit() {
        let get_error = |id: &str| validate_id(ResourceKind::Topic, id).unwrap_err().message;
        assert_eq!(get_error("ab"), r#"The topic id "ab" must be 3 to 255 characters long, not 2."#);
        assert_eq!(get_error("1ab"), r#"The topic id "1ab" must start with a letter."#);
        assert!(get_error(&"é".repeat(300)).starts_with(&format!("The topic id \"{}…\" can't", "é".repeat(40))));
        assert!(validate_project_id("a/b").unwrap_err().message.ends_with(r#"not "a/b"."#));
    }
}
