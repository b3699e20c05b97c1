//! Functions on lists, and on lists as sets.

use std::cmp::Ordering;
use std::mem::discriminant;

use super::Answer;
use crate::cel::compare::{Set, equal, order, scalar_order};
use crate::cel::operators::arithmetic;
use crate::cel::value::Value::{Bool, Int};
use crate::cel::value::{List, TOO_DEEP, Value};
use crate::cel::{Budget, Outcome, Unevaluable};

/// The most levels that `flatten` removes. Each is one more pass over the items. Real rules flatten
/// one or two.
const MAX_FLATTEN_LEVELS: i64 = 32;

/// Calls `lists.range` or a function whose first argument is a list, if one matches.
pub fn call<'a>(name: &str, arguments: &[Value<'a>], budget: &mut Budget) -> Answer<'a> {
    let (list, rest) = match (name, arguments) {
        ("lists.range", [Int(end @ 0..)]) => {
            budget.spend(usize::try_from(*end).unwrap_or(usize::MAX))?;
            return Value::list((0..*end).map(Int).collect()).map(Some);
        }
        (_, [Value::List(list), rest @ ..]) => (list, rest),
        _ => return Ok(None),
    };
    Ok(Some(match (name, rest) {
        ("indexOf", [wanted]) => index_of(list, wanted, 0..list.len(), budget)?,
        ("lastIndexOf", [wanted]) => index_of(list, wanted, (0..list.len()).rev(), budget)?,
        ("min", []) => extreme(list, Ordering::Less, budget)?,
        ("max", []) => extreme(list, Ordering::Greater, budget)?,
        ("sum", []) => sum(list, budget)?,
        ("isSorted", []) => Bool(is_sorted(list, budget)?),
        ("first" | "last", []) if list.len() == 0 => Value::Optional(None),
        ("first", []) => Value::optional(Some(list.get(0, budget)?))?,
        ("last", []) => Value::optional(Some(list.get(list.len() - 1, budget)?))?,
        ("reverse", []) => Value::list(list.items(budget)?.into_iter().rev().collect())?,
        ("slice", [Int(start), Int(end)])
            if 0 <= *start && start <= end && *end <= list.len() as i64 =>
        {
            let items = (*start..*end).map(|index| list.get(index as usize, budget));
            Value::list(items.collect::<Outcome<_>>()?)?
        }
        ("sort", []) => {
            let items = list.items(budget)?;
            let pairs = items.into_iter().map(|item| (item.clone(), item)).collect();
            sort_by_key(pairs, budget)?
        }
        ("distinct", []) => distinct(list, budget)?,
        ("flatten", []) => flatten(list, 1, budget)?,
        ("flatten", [Int(levels @ 0..)]) => flatten(list, *levels, budget)?,
        ("optional.unwrap" | "unwrapOpt", []) => present_values(list, budget)?,
        ("sets.contains", [Value::List(other)]) => {
            Bool(count_shared(list, other, budget)? == other.len())
        }
        ("sets.intersects", [Value::List(other)]) => Bool(count_shared(list, other, budget)? > 0),
        ("sets.equivalent", [Value::List(other)]) => Bool(
            count_shared(list, other, budget)? == other.len()
                && count_shared(other, list, budget)? == list.len(),
        ),
        _ => return Ok(None),
    }))
}

fn index_of<'a>(
    list: &List<'a>,
    wanted: &Value<'a>,
    indices: impl Iterator<Item = usize>,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    for index in indices {
        if equal(&list.get(index, budget)?, wanted, budget)? {
            return Ok(Value::count(index));
        }
    }
    Ok(Int(-1))
}

/// The least item if `better` is `Less`, or the greatest if it is `Greater`.
fn extreme<'a>(list: &List<'a>, better: Ordering, budget: &mut Budget) -> Outcome<Value<'a>> {
    let mut best = list.get(0, budget)?;
    for item in list.items(budget)? {
        if order(&item, &best, budget)? == better {
            best = item;
        }
    }
    Ok(best)
}

fn sum<'a>(list: &List<'a>, budget: &mut Budget) -> Outcome<Value<'a>> {
    let mut items = list.items(budget)?.into_iter();
    let first = items.next().unwrap_or(Int(0));
    items.try_fold(first, |total, item| arithmetic("+", &total, &item, budget))
}

fn is_sorted(list: &List<'_>, budget: &mut Budget) -> Outcome<bool> {
    for pair in list.items(budget)?.windows(2) {
        if order(&pair[0], &pair[1], budget)?.is_gt() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Sorts pairs of an item and its key by the key, and returns the list of the items.
pub fn sort_by_key<'a>(
    mut pairs: Vec<(Value<'a>, Value<'a>)>,
    budget: &mut Budget,
) -> Outcome<Value<'a>> {
    let comparisons = pairs.len().max(2).ilog2() as usize;
    for (_, key) in &pairs {
        // Sorting may panic unless the order is total, which rules out NaN and a mix of types.
        if discriminant(key) != discriminant(&pairs[0].1) || scalar_order(key, key).is_none() {
            return Err(Unevaluable::Failed("the items of a list have no order"));
        }
        budget.spend(comparisons)?;
        budget.spend_bytes(key.text_bytes().saturating_mul(comparisons))?;
    }
    pairs.sort_by(|a, b| scalar_order(&a.1, &b.1).unwrap_or(Ordering::Equal));
    Value::list(pairs.into_iter().map(|(item, _)| item).collect())
}

fn distinct<'a>(list: &List<'a>, budget: &mut Budget) -> Outcome<Value<'a>> {
    let mut seen = Set::default();
    let mut kept = Vec::new();
    for item in list.items(budget)? {
        if seen.insert(item.clone(), budget)? {
            kept.push(item);
        }
    }
    Value::list(kept)
}

fn flatten<'a>(list: &List<'a>, levels: i64, budget: &mut Budget) -> Outcome<Value<'a>> {
    if levels > MAX_FLATTEN_LEVELS {
        return Err(TOO_DEEP);
    }
    let mut items = list.items(budget)?;
    for _ in 0..levels {
        budget.spend(1 + items.len())?;
        for item in std::mem::take(&mut items) {
            match item {
                Value::List(inner) => items.extend(inner.items(budget)?),
                other => items.push(other),
            }
        }
    }
    Value::list(items)
}

fn present_values<'a>(list: &List<'a>, budget: &mut Budget) -> Outcome<Value<'a>> {
    let mut values = Vec::new();
    for item in list.items(budget)? {
        let Value::Optional(inner) = item else {
            return Err(Unevaluable::no_overload("optional.unwrap"));
        };
        if let Some(value) = inner {
            values.push(Value::clone(&value));
        }
    }
    Value::list(values)
}

/// How many items of `other` are in `list`.
fn count_shared<'a>(list: &List<'a>, other: &List<'a>, budget: &mut Budget) -> Outcome<usize> {
    let mut set = Set::default();
    set.insert_all(list, budget)?;
    set.count_in(other, budget)
}
