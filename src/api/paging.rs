//! Lists, a page at a time.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use utoipa::openapi::schema::{ArrayBuilder, ObjectBuilder, SchemaType, Type};
use utoipa::openapi::{Ref, RefOr, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::error::ApiError;
use crate::store::{self, Record};

const PAGE_SIZE: usize = 200;

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `after` of the next page, if there may be one.
    pub next: Option<String>,
}

impl<T> Page<T> {
    pub(super) fn whole(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

#[derive(Deserialize, IntoParams)]
pub struct PageQuery {
    /// The `next` of the page before.
    #[serde(default)]
    pub after: String,
}

/// One page of a table, with each record shown as any number of items.
pub fn page<R: Record, Items: IntoIterator>(
    records: impl Iterator<Item = store::Result<R>>,
    show: impl Fn(R) -> store::Result<Items>,
) -> Result<Page<Items::Item>, ApiError> {
    let records = records.take(PAGE_SIZE).collect::<store::Result<Vec<R>>>()?;
    let next = records.get(PAGE_SIZE - 1).map(Record::key);
    let items = records.into_iter().map(show).collect::<store::Result<Vec<_>>>()?;
    Ok(Page { items: items.into_iter().flatten().collect(), next })
}

/// Written out because the derived form gives every list one name, and repeats the item's schema in it.
impl<T: ToSchema> ToSchema for Page<T> {
    fn name() -> Cow<'static, str> {
        format!("{}Page", T::name()).into()
    }

    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((T::name().into(), T::schema()));
        T::schemas(schemas);
    }
}

impl<T: ToSchema> PartialSchema for Page<T> {
    fn schema() -> RefOr<Schema> {
        page_schema(&T::name())
    }
}

fn page_schema(item: &str) -> RefOr<Schema> {
    let next = ObjectBuilder::new()
        .schema_type(SchemaType::from_iter([Type::String, Type::Null]))
        .description(Some("The `after` of the next page, if there may be one."));
    ObjectBuilder::new()
        .property("items", ArrayBuilder::new().items(Ref::from_schema_name(item)))
        .required("items")
        .property("next", next)
        .required("next")
        .into()
}
