//! `convert`: rewrites the CRDs of the input for the other API, offline.

use applycrd_core::crd::convert;
use applycrd_core::input::manifest::print;

use super::load::load;
use crate::boundary::host::Input;
use crate::boundary::job::{ConvertJob, CrdApi};
use crate::report;

/// Prints the input as YAML, with each CRD converted. It warns of what a conversion loses.
pub async fn convert(job: ConvertJob) {
    let bundle = load(Input::Manifests, &job.selection.into()).await;
    if !bundle.is_valid {
        return;
    }
    let version = if job.to == CrdApi::V1 {
        "v1"
    } else {
        "v1beta1"
    };
    for (index, object) in bundle.objects.iter().enumerate() {
        let mut value = object.value();
        let lost = if object.id.is_crd() {
            convert::to_api_version(version, &mut value)
        } else {
            Vec::new()
        };
        if !lost.is_empty() {
            let warning = object.warning(format!("does not convert exactly to {version}"));
            report::problem(warning.cause(lost.join("\n")));
        }
        let separator = if index == 0 { "" } else { "---\n" };
        report::document(format!("{separator}{}", print::yaml(&value)));
    }
}
