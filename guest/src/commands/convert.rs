//! `convert`: rewrites the CRDs of the input for the other API, offline.

use applycrd_core::crd::convert;
use applycrd_core::input::manifest::print;

use super::load;
use crate::boundary::host::Input;
use crate::boundary::job::{ConvertJob, CrdApi};
use crate::report;

pub async fn convert(job: ConvertJob) {
    let bundle = load(Input::Manifests, &job.selection.into()).await;
    if !bundle.is_sound {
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
            convert::to(version, &mut value)
        } else {
            Vec::new()
        };
        if !lost.is_empty() {
            report::problem(
                object
                    .warning(format!("does not convert exactly to {version}"))
                    .cause(lost.join("\n")),
            );
        }
        report::document(format!(
            "{}{}",
            if index == 0 { "" } else { "---\n" },
            print::yaml(&value)
        ));
    }
}
