//! How a body is made from a record.

use std::collections::BTreeMap;

/// Declares bodies, each with a `From` that takes the fields of the same names. A field that is followed by
/// `= function` goes through that function. Every field is always sent, if only as null.
macro_rules! bodies {
    ($(
        $(#[$attribute:meta])*
        pub struct $body:ident from $record:path {
            $($(#[$field_attribute:meta])* $field:ident: $kind:ty $(= $convert:path)?,)*
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(serde::Serialize, utoipa::ToSchema)]
        pub struct $body {
            $($(#[$field_attribute])* #[schema(required = true)] pub $field: $kind,)*
        }

        impl From<$record> for $body {
            fn from(record: $record) -> Self {
                Self { $($field: $($convert)?(record.$field),)* }
            }
        }
    )*};
}
pub(crate) use bodies;

pub fn each<Record, Body: From<Record>>(records: Vec<Record>) -> Vec<Body> {
    records.into_iter().map(Body::from).collect()
}

pub fn optional<Record, Body: From<Record>>(record: Option<Record>) -> Option<Body> {
    record.map(Body::from)
}

pub fn values<Key: Ord, Record, Body: From<Record>>(records: BTreeMap<Key, Record>) -> BTreeMap<Key, Body> {
    records.into_iter().map(|(key, record)| (key, record.into())).collect()
}
