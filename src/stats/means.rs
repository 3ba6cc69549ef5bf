//! Means, over values that may be missing or that share a source.

use std::collections::BTreeMap;

/// Each source's mean, over its values that are known, in the order of the sources' names.
pub fn by_source<'a>(values: impl Iterator<Item = (&'a str, Option<f64>)>) -> Vec<f64> {
    let mut sources: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    for (source, value) in values {
        sources.entry(source).or_default().extend(value);
    }
    sources.values().filter_map(|values| mean(values)).collect()
}

/// The same, in the order that the sources first come.
pub fn by_source_in_order<'a>(values: impl Iterator<Item = (&'a str, Option<f64>)>) -> Vec<f64> {
    let mut sources: BTreeMap<&str, (usize, Vec<f64>)> = BTreeMap::new();
    for (place, (source, value)) in values.enumerate() {
        sources.entry(source).or_insert((place, Vec::new())).1.extend(value);
    }
    let in_order = BTreeMap::from_iter(sources.into_values());
    in_order.values().filter_map(|values| mean(values)).collect()
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// Of the values that are known.
pub fn known_mean(values: &[Option<f64>]) -> Option<f64> {
    mean(&values.iter().flatten().copied().collect::<Vec<_>>())
}
