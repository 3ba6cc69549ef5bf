//! One declaration of a route, from which come both its handling and its description.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::routing::{MethodFilter, MethodRouter, on};
use utoipa::openapi::HttpMethod;

use super::admin::Admin;
use super::operation::{Operation, Signature, parameter_name};

pub struct Route {
    pub handler: MethodRouter<Arc<Admin>>,
    pub description: Description,
}

/// All that is needed to describe a route, which is put off until somebody asks.
pub struct Description {
    pub method: HttpMethod,
    pub path: &'static str,
    verb: &'static str,
    name: Option<&'static str>,
    summary: &'static str,
    details: Option<&'static str>,
    signature: fn(&mut Operation),
    failures: Vec<(StatusCode, String)>,
}

macro_rules! methods {
    ($($verb:ident $method:ident $filter:ident),*) => {$(
        pub fn $verb<H, T: 'static, Inputs>(path: &'static str, handler: H, summary: &'static str) -> Route
        where
            H: Handler<T, Arc<Admin>> + Signature<Inputs>,
        {
            let description = Description {
                method: HttpMethod::$method,
                path,
                verb: stringify!($verb),
                name: None,
                summary,
                details: None,
                signature: H::describe,
                failures: Vec::new(),
            };
            Route { handler: on(MethodFilter::$filter, handler), description }
        }
    )*};
}

methods!(get Get GET, post Post POST, put Put PUT, delete Delete DELETE);

impl Route {
    /// Sets the operation's id, which otherwise follows from the method and the path.
    pub fn named(mut self, name: &'static str) -> Self {
        self.description.name = Some(name);
        self
    }

    pub fn details(mut self, details: &'static str) -> Self {
        self.description.details = Some(details);
        self
    }

    /// Names a failure that the handler's signature does not show.
    pub fn fails(mut self, status: StatusCode, cause: &str) -> Self {
        self.description.failures.push((status, cause.into()));
        self
    }

    /// In the place of the usual 2 MB.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.handler = self.handler.layer(DefaultBodyLimit::max(bytes));
        self.fails(StatusCode::PAYLOAD_TOO_LARGE, &format!("The body has more than {} MiB.", bytes >> 20))
    }
}

impl Description {
    pub fn operation(&self) -> Operation {
        let mut operation = Operation::at(self.path);
        (self.signature)(&mut operation);
        self.failures.iter().for_each(|(status, cause)| operation.fails(*status, cause));
        operation.spec.operation_id = Some(self.name.map_or_else(|| self.default_name(), Into::into));
        operation.spec.summary = Some(self.summary.into());
        operation.spec.description = self.details.map(Into::into);
        operation
    }

    /// Such as `get_tasks_by_id`.
    fn default_name(&self) -> String {
        let word = |segment: &str| match parameter_name(segment) {
            Some(name) => format!("by_{name}"),
            None => segment.replace(['-', '.'], "_"),
        };
        format!("{}{}", self.verb, Vec::from_iter(self.path.split('/').map(word)).join("_"))
    }
}
