//! Describes a route from its handler's signature, so that the description cannot differ from the code.

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use bytes::Bytes;
use utoipa::openapi::path::{self, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{Content, Ref, RefOr, Required, ResponseBuilder, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::error::ApiError;
use super::services::Services;
use crate::model::{BatchId, Job};

pub const JSON: &str = "application/json";
/// The name of the response that every failure refers to.
pub const ERROR_RESPONSE: &str = "Error";
const OCTETS: &str = "application/octet-stream";

/// An OpenAPI operation as it is put together, with the schemas that it refers to.
#[derive(Default)]
pub struct Operation {
    pub spec: path::Operation,
    pub schemas: Vec<(String, RefOr<Schema>)>,
}

impl Operation {
    pub fn at(path: &str) -> Self {
        let mut operation = Self::default();
        for name in path.split('/').filter_map(parameter_name) {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            operation
                .add_parameter(parameter.required(Required::True).schema(Some(String::schema())).build());
        }
        operation
    }

    pub fn refer_to<T: ToSchema>(&mut self) -> RefOr<Schema> {
        self.schemas.push((T::name().into(), T::schema()));
        T::schemas(&mut self.schemas);
        Ref::from_schema_name(T::name()).into()
    }

    fn add_parameter(&mut self, parameter: path::Parameter) {
        self.spec.parameters.get_or_insert_default().push(parameter.into());
    }

    /// For a path whose one parameter takes only certain words.
    pub fn narrow_path(&mut self, words: RefOr<Schema>) {
        if let Some(RefOr::T(parameter)) = self.spec.parameters.iter_mut().flatten().next() {
            parameter.schema = Some(words);
        }
        self.fails(StatusCode::BAD_REQUEST, INVALID);
    }

    /// With no schema, the body is a file, which may be empty.
    pub fn takes(&mut self, media_type: &str, schema: Option<RefOr<Schema>>) {
        let required = schema.is_some().then_some(Required::True);
        let body = RequestBodyBuilder::new().required(required).content(media_type, Content::new(schema));
        self.spec.request_body = Some(body.build().into());
        self.fails(StatusCode::BAD_REQUEST, INVALID);
    }

    pub fn gives(&mut self, media_type: &str, schema: Option<RefOr<Schema>>) {
        self.responds(
            StatusCode::OK,
            ResponseBuilder::new().description("Done.").content(media_type, Content::new(schema)),
        );
    }

    pub fn responds(&mut self, status: StatusCode, response: ResponseBuilder) {
        self.spec.responses.responses.insert(status.as_str().into(), response.build().into());
    }

    pub fn fails(&mut self, status: StatusCode, cause: &str) {
        let mut error = Ref::from_response_name(ERROR_RESPONSE);
        error.description = cause.into();
        self.spec.responses.responses.insert(status.as_str().into(), RefOr::Ref(error));
    }
}

const INVALID: &str = "The request cannot be read, or a value in it is not allowed.";

pub fn parameter_name(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

/// An argument of a handler.
pub trait Input {
    fn describe(_: &mut Operation) {}
}

/// What a handler returns.
pub trait Output {
    fn describe(operation: &mut Operation);
}

/// A handler whose arguments and result can all be described.
pub trait Signature<Inputs> {
    fn describe(operation: &mut Operation);
}

macro_rules! signatures {
    ($(($($input:ident),*))*) => {$(
        impl<Handler, Pending, $($input: Input),*> Signature<($($input,)*)> for Handler
        where
            Handler: Fn($($input),*) -> Pending,
            Pending: Future<Output: Output>,
        {
            fn describe(operation: &mut Operation) {
                $($input::describe(operation);)*
                Pending::Output::describe(operation);
            }
        }
    )*};
}

signatures!(()(A)(A, B)(A, B, C)(A, B, C, D));

impl<T> Input for Extension<T> {}

impl<T> Input for State<T> {}

impl Input for Services {
    fn describe(operation: &mut Operation) {
        operation.fails(StatusCode::SERVICE_UNAVAILABLE, "The store is not open, or takes no writes.");
    }
}

macro_rules! paths_of_ids {
    ($($ids:ty),*) => {$(
        impl Input for Path<$ids> {
            fn describe(operation: &mut Operation) {
                operation.fails(StatusCode::NOT_FOUND, "There is no such record.");
            }
        }
    )*};
}

paths_of_ids!(String, BatchId, (String, String));

impl Input for Path<Job> {
    fn describe(operation: &mut Operation) {
        operation.narrow_path(Job::schema());
    }
}

impl<T: IntoParams> Input for Query<T> {
    fn describe(operation: &mut Operation) {
        T::into_params(|| Some(ParameterIn::Query)).into_iter().for_each(|it| operation.add_parameter(it));
        operation.fails(StatusCode::BAD_REQUEST, INVALID);
    }
}

impl<T: ToSchema> Input for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.refer_to::<T>();
        operation.takes(JSON, Some(schema));
        operation.fails(StatusCode::PAYLOAD_TOO_LARGE, "The body has more than 2 MB.");
        operation.fails(StatusCode::UNSUPPORTED_MEDIA_TYPE, "The content type is not JSON.");
        operation.fails(StatusCode::UNPROCESSABLE_ENTITY, "A field is missing or of the wrong type.");
    }
}

impl Input for Bytes {
    fn describe(operation: &mut Operation) {
        operation.takes(OCTETS, None);
    }
}

impl Input for Body {
    fn describe(operation: &mut Operation) {
        operation.takes(OCTETS, None);
    }
}

impl<T: Output> Output for Result<T, ApiError> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
        operation.fails(StatusCode::INTERNAL_SERVER_ERROR, "It failed by no fault of the request.");
    }
}

impl<T: ToSchema> Output for Json<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.refer_to::<T>();
        operation.gives(JSON, Some(schema));
    }
}

impl Output for String {
    fn describe(operation: &mut Operation) {
        operation.gives("text/plain", Some(String::schema()));
    }
}

impl Output for Vec<u8> {
    fn describe(operation: &mut Operation) {
        operation.gives(OCTETS, None);
    }
}

impl Output for Body {
    fn describe(operation: &mut Operation) {
        operation.gives("*/*", None);
    }
}
