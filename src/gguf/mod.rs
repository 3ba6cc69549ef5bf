//! Turns a PEFT adapter into the GGUF file that llama.cpp and Ollama load. No I/O.

mod convert;
mod file;
mod peft;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use convert::{convert, probe};

/// What conversion needs to know of the model that the server runs.
#[derive(Debug, Default, PartialEq)]
pub struct BaseModel {
    pub architecture: String,
    /// Its whole-number settings, such as `llama.attention.head_count`. Of one that is set for each layer, the
    /// largest, since a layer with no attention has 0 heads.
    pub settings: BTreeMap<String, u64>,
    /// Each tensor's shape, in GGUF's order: a projection's inputs come before its outputs.
    pub tensors: BTreeMap<String, Vec<usize>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error(
        "outrigger cannot convert adapters for the architecture {0:?}; serve the model with vLLM or SGLang, \
         or convert them in adapters.load_command"
    )]
    Architecture(String),
    #[error("its config sets {0}, which GGUF cannot express; train a plain LoRA")]
    Setting(&'static str),
    #[error("its tensor {name} {fault}")]
    Tensor { name: String, fault: String },
    #[error("{0}")]
    Malformed(&'static str),
}

impl ConvertError {
    fn tensor(name: &str, fault: impl Into<String>) -> Self {
        Self::Tensor { name: name.into(), fault: fault.into() }
    }
}

/// Its values are stored row by row.
#[derive(Clone, Debug, PartialEq)]
struct Matrix {
    columns: usize,
    values: Vec<f32>,
}

impl Matrix {
    fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    fn with_rows(&self, rows: impl Iterator<Item = usize>) -> Self {
        let values = rows.flat_map(|row| &self.values[row * self.columns..][..self.columns]);
        Self { columns: self.columns, values: values.copied().collect() }
    }
}

/// What is added to one projection's weights: `b` times `a`, with no further scale.
#[derive(Clone, Debug, PartialEq)]
struct Update {
    a: Matrix,
    b: Matrix,
}
