//! The requests that keep a set: the record on its parent, and a member's label.

use serde_json::json;

use super::{MUST_BE_ABSENT, Method, Request, Save, to_bytes};
use crate::input::applyset::ApplySet;
use crate::model::annotations::PART_OF;
use crate::observed::LiveObject;
use crate::observed::set_record::{Parent, Record};

const MANAGER: &str = "applycrd-applyset";

/// Writes the record over the parent that was read. None if that holds it already.
pub fn write_record(set: &ApplySet, record: &Record, parent: Option<&Parent>) -> Option<Request> {
    if parent.is_some_and(|parent| parent.holds(record)) {
        return None;
    }
    let body = record.manifest(
        set,
        parent.map_or(MUST_BE_ABSENT, |parent| &parent.resource_version),
    );
    let mut request = Request::by(
        MANAGER,
        &set.parent,
        Method::Apply { force: true },
        to_bytes(&body),
    );
    // A restore keeps our own record by --applyset, but cannot remake another tool's.
    let is_foreign = parent.is_some_and(|parent| parent.objection(set, &[]).is_some());
    // The restore of a project's backup has no --applyset, so it needs the record from before the run.
    let begins_run = parent.is_some_and(|parent| {
        parent.record.last_run.changed_at != record.last_run.changed_at
            || parent.record.release != record.release
    });
    let begins_project_run = set.bundle.is_some() && begins_run;
    if is_foreign || begins_project_run {
        request.saves.push(Save::ReadNow);
    }
    Some(request)
}

/// Takes the set's label off a member.
pub fn leave_set(member: &LiveObject) -> Request {
    let body = json!({"metadata": {"uid": member.uid, "labels": {PART_OF: null}}});
    Request {
        saves: vec![Save::ReadNow],
        ..Request::by(MANAGER, &member.target, Method::MergePatch, to_bytes(&body))
    }
}
