//! The agent's own model as judge and writer, where the operator has set no other.

use crate::config::{Config, Model, ModelProtocol};
use crate::model::OwnModel;
use crate::wire::Protocol;

/// With several upstreams, one agent's episodes would go to another's vendor.
pub fn may_use_own_model(config: &Config) -> bool {
    config.judges.own_model
        && config.models.is_empty()
        && config.upstream.is_some()
        && config.upstreams.is_empty()
}

/// It has the key and the prices of rollouts.
pub(super) fn described(config: &Config, own: &OwnModel) -> Option<Model> {
    let prices = config.rollouts.prices();
    Some(Model {
        protocol: match own.api.as_ref().map_or(Protocol::Chat, |api| api.protocol()) {
            Protocol::Chat => ModelProtocol::OpenAi,
            Protocol::Responses => ModelProtocol::Responses,
            Protocol::Messages => ModelProtocol::Anthropic,
        },
        api_key_env: config.rollouts.api_key_env.clone(),
        input_price: prices.input,
        output_price: prices.output,
        ..Model::at(config.upstream.clone().filter(|_| may_use_own_model(config))?, own.model.clone())
    })
}
