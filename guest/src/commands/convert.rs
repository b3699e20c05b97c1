//! `convert`: rewrites the CRDs of the input for the other API, offline.

use crate::boundary::job::CrdApi;
use crate::report;
use crate::steps::{Run, load};
use applycrd_core::crd::convert;
use applycrd_core::manifest::print;

pub fn convert(run: &Run) {
    let bundle = load::load(run);
    let version = if run.job.convert_to == CrdApi::V1 { "v1" } else { "v1beta1" };
    for (index, object) in bundle.objects.iter().filter(|_| bundle.complete).enumerate() {
        let mut value = object.value();
        let lost = if object.id.is_crd() { convert::to(version, &mut value) } else { Vec::new() };
        if !lost.is_empty() {
            run.report.problem(object.warning(format!("does not convert exactly to {version}")).cause(lost.join("\n")));
        }
        report::document(format!("{}{}", if index == 0 { "" } else { "---\n" }, print::yaml(&value)));
    }
}
