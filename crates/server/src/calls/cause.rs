//! Finds the resource that a failed call lacked, and what the caller probably meant.

use pubscope_broker::Broker;
use pubscope_inspection::LikelyCause;
use pubscope_model::{Code, ResourceKind, ResourceName};

use super::call::Call;

const MAX_NAMED_PROJECTS: usize = 5;
/// These limit the time for which the edit distances hold the broker's lock.
const MAX_COMPARED_IDS: usize = 2_000;
const MAX_COMPARED_ID_BYTES: usize = 80;

#[derive(Default)]
pub(crate) struct Diagnosis {
    pub(super) missing_resource: Option<String>,
    pub(super) likely_cause: Option<LikelyCause>,
}

fn iter_resources(broker: &Broker, kind: ResourceKind) -> impl Iterator<Item = ResourceName<'_>> {
    broker.iter_resource_names(kind).filter_map(|name| ResourceName::split(name))
}

fn find_similar_resource<'a>(broker: &'a Broker, missing: ResourceName) -> Option<ResourceName<'a>> {
    if missing.id.len() > MAX_COMPARED_ID_BYTES {
        return None;
    }
    let max_distance = (missing.id.len() / 4).clamp(1, 3);
    let missing_id = missing.id.to_lowercase();
    let candidates = iter_resources(broker, missing.kind)
        .filter(|other| other.project == missing.project && other.id.len().abs_diff(missing.id.len()) <= max_distance)
        .take(MAX_COMPARED_IDS)
        .map(|other| (strsim::osa_distance(&missing_id, &other.id.to_lowercase()), other));
    let (distance, closest) = candidates.min_by_key(|(distance, _)| *distance)?;
    (distance <= max_distance).then_some(closest)
}

fn find_likely_cause(broker: &Broker, missing: ResourceName) -> Option<LikelyCause> {
    let name = missing.to_string();
    let namesakes = iter_resources(broker, missing.kind).filter(|other| other.id == missing.id);
    let projects: Vec<String> = namesakes.take(MAX_NAMED_PROJECTS).map(|other| other.project.into()).collect();
    if !projects.is_empty() {
        return Some(LikelyCause::WrongProject { name, projects });
    }
    for kind in [ResourceKind::Topic, ResourceKind::Subscription] {
        let existing = ResourceName { kind, ..missing }.to_string();
        if broker.has_resource(kind, &existing) {
            return Some(LikelyCause::WrongKind { name, existing });
        }
    }
    let existing = find_similar_resource(broker, missing)?.to_string();
    Some(LikelyCause::Misspelled { name, existing })
}

pub(crate) fn diagnose_failure(broker: &Broker, call: Call, code: Code) -> Diagnosis {
    let addressed = call.method.get_required_kind().map(|kind| (kind, call.resource));
    let mut required = addressed.into_iter().chain(call.references.iter().map(|(kind, name)| (*kind, name.as_str())));
    let Some((kind, name)) = required.find(|(kind, name)| !broker.has_resource(*kind, name)) else {
        return Diagnosis::default();
    };
    match (code, ResourceName::parse(kind, name)) {
        (Code::NotFound, Ok(missing)) => {
            Diagnosis { missing_resource: Some(name.into()), likely_cause: find_likely_cause(broker, missing) }
        }
        (Code::InvalidArgument, Err(_)) => {
            let existing = iter_resources(broker, kind).find(|other| other.id == name);
            let likely_cause = existing.map(|existing| LikelyCause::IncompleteName { existing: existing.to_string() });
            Diagnosis { missing_resource: None, likely_cause }
        }
        _ => Diagnosis::default(),
    }
}
