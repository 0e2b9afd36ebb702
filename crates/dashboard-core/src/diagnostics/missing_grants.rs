use std::collections::BTreeSet;

use pubscope_formats::format;
use pubscope_inspection::MissingGrant;

use super::{Diagnosis, Diagnostic, Severity, SuggestedAction};

pub fn check(grants: &[MissingGrant]) -> Option<Diagnostic> {
    if grants.is_empty() {
        return None;
    }
    let roles: Vec<&str> = grants.iter().map(|grant| grant.role.as_str()).collect();
    let commands: Vec<&str> = grants.iter().map(|grant| grant.command.as_str()).collect();
    let groups: BTreeSet<&str> = grants.iter().flat_map(|grant| &grant.groups).map(String::as_str).collect();
    let through_groups = if groups.is_empty() {
        String::new()
    } else {
        format!(", or it belongs to one of the groups that have it ({})", format::format_name_list(groups))
    };
    let description = format!(
        "Pub/Sub's service agent has no {} on the resource or its project. Unless a folder grants it{through_groups}, \
         attempts are not counted and nothing is forwarded.",
        roles.join(" or ")
    );
    Some(Diagnostic::new(
        Severity::Critical,
        Diagnosis::MissingGrants,
        description,
        SuggestedAction::Copy(commands.join("\n")),
    ))
}
