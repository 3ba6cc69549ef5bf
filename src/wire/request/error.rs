//! Why a request could not be read.

/// It is logged, so it never quotes the body.
#[derive(Debug, thiserror::Error)]
pub enum WireError {
    #[error("the request is not JSON: {0}")]
    Syntax(String),
    #[error(
        "the request has a missing or mistyped value at line {line} column {column}; \
         it must be an object with a list of `messages`, each with a `role`"
    )]
    Shape { line: usize, column: usize },
    #[error("in the request, {place} must be {expected}")]
    Field { place: String, expected: &'static str },
}

impl WireError {
    pub(super) fn field(place: impl Into<String>, expected: &'static str) -> Self {
        Self::Field { place: place.into(), expected }
    }
}

impl From<serde_json::Error> for WireError {
    fn from(error: serde_json::Error) -> Self {
        // The text of a data error quotes the value.
        if error.is_data() {
            Self::Shape { line: error.line(), column: error.column() }
        } else {
            Self::Syntax(error.to_string())
        }
    }
}
