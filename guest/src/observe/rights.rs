//! Asks the server which rights this user lacks, with few questions.

use std::collections::{BTreeSet, HashMap};

use applycrd_core::check::rights::Right;
use applycrd_core::model::access::{Access, Policy};
use applycrd_core::model::problem::Problem;

use crate::cluster::Cluster;

/// Returns the needed rights that this user lacks. Each of `grants` is needed unless the user holds
/// all of the rights beside it.
pub async fn missing(
    cluster: &Cluster,
    needed: BTreeSet<Right>,
    grants: Vec<(Right, BTreeSet<Right>)>,
) -> Result<BTreeSet<Right>, Problem> {
    let unasked = |problem| Problem {
        title: "cannot ask the server about this user's rights".into(),
        ..problem
    };
    cluster.demand(&Access::review()).map_err(unasked)?;
    let mut reviews = Reviews {
        cluster,
        answers: HashMap::new(),
    };
    let missing = async {
        let may_do_everything = reviews
            .denied([Right::everything()].into())
            .await?
            .is_empty();
        if may_do_everything {
            return Ok(BTreeSet::new());
        }
        let mut missing = reviews.denied(needed).await?;
        let ungranted = reviews
            .denied(grants.iter().map(|(right, _)| right.clone()).collect())
            .await?;
        for (right, alternatives) in grants {
            if ungranted.contains(&right) && !reviews.denied(alternatives).await?.is_empty() {
                missing.insert(right);
            }
        }
        Ok(missing)
    };
    missing.await.map_err(unasked)
}

struct Reviews<'a> {
    cluster: &'a Cluster,
    answers: HashMap<Right, bool>,
}

impl Reviews<'_> {
    /// Returns those of the rights that the server denies. One question about any name usually
    /// settles all the objects of a kind.
    async fn denied(&mut self, mut rights: BTreeSet<Right>) -> Result<BTreeSet<Right>, Problem> {
        for question in [Right::for_any_name, Right::clone] {
            let new: BTreeSet<_> = rights
                .iter()
                .map(question)
                .filter(|right| !self.answers.contains_key(right))
                .collect();
            let answers = self
                .cluster
                .run_all(new.iter().map(|right| self.cluster.authorization(right)))
                .await;
            for (right, answer) in new.into_iter().zip(answers) {
                self.answers.insert(right, answer?.is_some());
            }
            rights.retain(|right| !self.answers[&question(right)]);
        }
        Ok(rights)
    }
}
