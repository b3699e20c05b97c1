//! The privileges that a change gains and loses, for `diff` and `check`.
//!
//! Rights are compared for each subject, so rules that only move between its roles are no change.

use std::collections::{BTreeMap, BTreeSet};

use applycrd_privileges::roles::{self, Binding};
use applycrd_privileges::words::{self, Statement};
use applycrd_privileges::{Key, Kind, Privilege, Privileges, name_of};
use serde_json::{Value, json};

use super::diff::one_line;
use crate::model::identity::Identity;
use crate::model::kinds::RBAC;

/// The privileges of some objects at one time, by the objects' names.
#[derive(Default)]
pub struct Holdings(BTreeMap<String, Holding>);

struct Holding {
    /// `None` for a role that has too many rules to compare.
    privileges: Option<Privileges>,
    /// Its kind and its labels, by which a selector may pick a ClusterRole.
    head: Value,
    is_namespace: bool,
    /// Whether it is a ClusterRole whose rules a controller fills in.
    is_aggregated: bool,
    grant: Option<Grant>,
}

/// What a binding gives.
struct Grant {
    role: Identity,
    role_name: String,
    subjects: Vec<String>,
    /// Such as `in all namespaces`.
    scope: String,
}

const CLUSTER_ADMIN: &str = "ClusterRole cluster-admin";
const EVERYWHERE: &str = "in all namespaces";

impl Grant {
    fn of(object: &Value) -> Self {
        let binding = Binding::of(object);
        let namespace = object["metadata"]["namespace"].as_str();
        let role = json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": binding.role_kind,
            "metadata": {
                "name": binding.role_name,
                "namespace": if binding.role_kind == "Role" { namespace } else { None },
            },
        });
        Self {
            role: Identity::of(&role),
            role_name: name_of(&role),
            subjects: binding.subjects,
            scope: match namespace {
                _ if object["kind"] == "ClusterRoleBinding" => EVERYWHERE.into(),
                Some(namespace) => format!("in namespace {namespace}"),
                None => "in the binding's namespace".into(),
            },
        }
    }
}

impl Holdings {
    /// Adds an object, if it is of a kind that can hold a privilege.
    pub fn add(&mut self, object: &Value) {
        let Some(kind) = Kind::of(object) else { return };
        let holding = Holding {
            privileges: Privileges::of(object).ok(),
            head: json!({"kind": object["kind"], "metadata": {"labels": object["metadata"]["labels"]}}),
            is_namespace: kind == Kind::Namespace,
            is_aggregated: object["aggregationRule"].is_object(),
            grant: (kind == Kind::Binding).then(|| Grant::of(object)),
        };
        self.0.insert(name_of(object), holding);
    }

    fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.0.values().filter_map(|holding| holding.grant.as_ref())
    }

    fn privileges(&self, name: &str) -> Option<&Privileges> {
        self.0.get(name)?.privileges.as_ref()
    }

    /// The names of the roles that each subject has, by the subject and the scope.
    fn roles_of_subjects(&self) -> BTreeMap<(&str, &str), BTreeSet<&str>> {
        let mut roles = BTreeMap::<_, BTreeSet<_>>::new();
        for grant in self.grants() {
            for subject in &grant.subjects {
                let held = roles.entry((subject.as_str(), grant.scope.as_str()));
                held.or_default().insert(grant.role_name.as_str());
            }
        }
        roles
    }
}

/// The roles that a binding names, and that neither side has.
pub fn outside_roles(before: &Holdings, after: &Holdings) -> Vec<Identity> {
    let mut roles = BTreeMap::new();
    for grant in before.grants().chain(after.grants()) {
        let is_known = [before, after]
            .iter()
            .any(|side| side.0.contains_key(&grant.role_name));
        let is_role = grant.role.kind == "ClusterRole" || grant.role.kind == "Role";
        if !is_known && is_role && grant.role.is_addressable() {
            roles.insert(&grant.role_name, grant.role.clone());
        }
    }
    roles.into_values().collect()
}

/// One thing that someone can do now and could not before, or the reverse.
#[derive(Debug, Clone, PartialEq)]
pub struct PrivilegeChange {
    /// Whether it is gained. Otherwise it is lost.
    pub is_gain: bool,
    /// The subject or the object that holds it.
    holder: String,
    statement: Statement,
}

impl PrivilegeChange {
    /// Whether it is a gain by which its holder can come by far more rights.
    pub fn is_route_to_admin(&self) -> bool {
        self.is_gain && self.statement.is_route_to_admin
    }

    /// The change as a sentence.
    pub fn sentence(&self) -> String {
        let can = if self.is_gain {
            "can now"
        } else {
            "can no longer"
        };
        format!("{} {can} {}", self.holder, self.statement.text)
    }

    fn message(&self) -> String {
        let route = if self.is_route_to_admin() {
            " (a route to admin)"
        } else {
            ""
        };
        format!("{}{route}", self.sentence())
    }

    fn word(&self) -> &'static str {
        if self.is_gain { "gained" } else { "lost" }
    }

    /// The change as a line of `diff --summary` or `check`.
    pub fn line(&self) -> String {
        format!("{}: {}\n", self.word(), one_line(&self.message()))
    }

    /// The change as an item of `privileges` in `-o json`.
    pub fn json(&self) -> Value {
        json!({"change": self.word(), "object": self.holder, "message": self.message()})
    }
}

/// What is gained, with the routes to admin first, and then what is lost.
pub fn changes(mut before: Holdings, mut after: Holdings) -> Vec<PrivilegeChange> {
    let all = before.0.values().chain(after.0.values());
    let phrases = all
        .flat_map(|holding| &holding.privileges)
        .flat_map(Privileges::phrases);
    let selected = roles::selected_keys(phrases);
    for holding in before.0.values_mut().chain(after.0.values_mut()) {
        if let Some(privileges) = &mut holding.privileges {
            privileges.add_selected_labels(&holding.head, &selected);
        }
    }

    let mut changes = Vec::new();
    for (is_gain, base, other) in [(true, &before, &after), (false, &after, &before)] {
        let mut comparison = Comparison {
            base,
            other,
            found: Vec::new(),
            reported_for_subjects: BTreeSet::new(),
        };
        comparison.compare_subjects();
        comparison.compare_objects();
        changes.extend(
            comparison
                .found
                .into_iter()
                .map(|(holder, statement)| PrivilegeChange {
                    is_gain,
                    holder,
                    statement,
                }),
        );
    }
    changes.sort_by_key(|change| (!change.is_gain, !change.is_route_to_admin()));
    changes
}

/// Finds what `other` allows beyond `base`.
struct Comparison<'a> {
    base: &'a Holdings,
    other: &'a Holdings,
    /// Each statement, with its holder.
    found: Vec<(String, Statement)>,
    /// The permissions that a statement about a subject has named, each with its role.
    reported_for_subjects: BTreeSet<(&'a str, &'a Privilege)>,
}

impl<'a> Comparison<'a> {
    fn compare_subjects(&mut self) {
        let (base, other) = (self.base, self.other);
        let earlier = base.roles_of_subjects();
        for ((subject, scope), roles) in other.roles_of_subjects() {
            let scopes = [scope, EVERYWHERE].map(|scope| earlier.get(&(subject, scope)));
            let held = BTreeSet::from_iter(scopes.into_iter().flatten().flatten().copied());
            if held.contains(CLUSTER_ADMIN) {
                continue;
            }
            let is_held = |privilege: &Privilege| {
                let mut held = held.iter().filter_map(|role| base.privileges(role));
                held.any(|privileges| privileges.covers(privilege))
            };
            let mut gained = Privileges::default();
            let mut statements = Vec::new();
            for role in roles {
                if !held.contains(role) {
                    statements.extend(self.describe_opaque_role(role));
                }
                for privilege in other.privileges(role).iter().flat_map(|rules| &rules.0) {
                    let is_given = matches!(privilege, Privilege::Permission(permission) if scope == EVERYWHERE || !permission.needs_cluster_binding());
                    if is_given && !is_held(privilege) {
                        gained.0.insert(privilege.clone());
                        self.reported_for_subjects.insert((role, privilege));
                    }
                }
            }
            statements.extend(words::of_permissions(gained.permissions()));
            for statement in statements {
                let text = format!("{} {scope}", statement.text);
                self.found
                    .push((subject.into(), Statement { text, ..statement }));
            }
        }
    }

    /// Names a role that is newly bound, if its rules do not tell all that it gives.
    fn describe_opaque_role(&self, role: &str) -> Option<Statement> {
        let is_aggregated = self
            .other
            .0
            .get(role)
            .is_some_and(|role| role.is_aggregated);
        let why = match self.other.privileges(role) {
            None => "whose rules are unknown",
            Some(_) if is_aggregated => "which takes the rules of other ClusterRoles",
            Some(rules) if rules.permissions().next().is_none() => "which has no rules",
            Some(_) => return None,
        };
        Some(Statement {
            is_route_to_admin: role == CLUSTER_ADMIN,
            text: format!("use {role}, {why},"),
        })
    }

    fn compare_objects(&mut self) {
        let bound = self
            .other
            .grants()
            .filter(|grant| !grant.subjects.is_empty());
        let bound = BTreeSet::from_iter(bound.map(|grant| &grant.role_name));
        for (name, holding) in &self.other.0 {
            let Some(privileges) = &holding.privileges else {
                let statement = Statement {
                    is_route_to_admin: true,
                    text: "have any right, since it has too many rules to compare".into(),
                };
                self.found.push((name.clone(), statement));
                continue;
            };
            let earlier = self.base.privileges(name);
            let mut gained = privileges.beyond(earlier.unwrap_or(&Privileges::default()));
            gained.0.retain(|privilege| match privilege {
                // A role that exists may have other bindings, which are not known here.
                Privilege::Permission(_) if earlier.is_some() => {
                    !self.reported_for_subjects.contains(&(name, privilege))
                }
                Privilege::Permission(_) => !bound.contains(name),
                Privilege::Phrase(Key::Bindings, _) => false,
                // For a new Namespace, only `privileged` is reported.
                Privilege::Phrase(_, level) if holding.is_namespace => {
                    earlier.is_some() || level == "privileged"
                }
                _ => true,
            });
            for statement in gained.in_words() {
                self.found.push((name.clone(), statement));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn role(name: &str, resources: &str) -> String {
        format!(
            "kind: ClusterRole, metadata: {{name: {name}}}, rules: [{{apiGroups: [''], resources: [{resources}], verbs: [get]}}]"
        )
    }

    fn binding(role: &str) -> String {
        format!(
            "kind: ClusterRoleBinding, metadata: {{name: {role}}}, roleRef: {{kind: ClusterRole, name: {role}}}, \
             subjects: [{{kind: ServiceAccount, namespace: ns, name: a}}]"
        )
    }

    fn lines(before: &[String], after: &[String]) -> String {
        let [before, after] = [before, after].map(|objects| {
            let mut holdings = Holdings::default();
            for object in objects {
                holdings.add(&yaml(&format!("{{apiVersion: {RBAC}/v1, {object}}}")));
            }
            holdings
        });
        changes(before, after)
            .iter()
            .map(PrivilegeChange::line)
            .collect()
    }

    #[test]
    fn a_subject_gains_and_loses_by_meaning() {
        let before = [role("r", "nodes, pods"), binding("r")];
        let split = [
            role("s", "pods"),
            binding("s"),
            role("r", "nodes"),
            binding("r"),
        ];
        assert!(!lines(&before, &split).contains("gained"));
        assert_eq!(
            lines(&before, &[role("r", "events, pods, secrets"), binding("r")]),
            "gained: ServiceAccount ns/a can now get secrets in all namespaces (a route to admin)\n\
             gained: ServiceAccount ns/a can now get events in all namespaces\n\
             lost: ServiceAccount ns/a can no longer get nodes in all namespaces\n"
        );
    }

    #[test]
    fn an_unknown_role_and_an_unbound_one_are_named() {
        assert_eq!(
            lines(&[], &[binding("other"), role("r", "pods")]),
            "gained: ServiceAccount ns/a can now use ClusterRole other, whose rules are unknown, in all namespaces\n\
             gained: ClusterRole r can now allow its holders to get pods\n"
        );
    }
}
