//! Tests of the built binary, as its users run it. One crate, so that it is linked once.

mod commands;
mod destinations;
mod faults;
mod feedback;
mod judges;
mod judging_faults;
mod labels;
mod layout;
mod logs;
mod plugin_models;
mod plugins;
mod privacy;
mod proxy;
mod replay;
mod rubrics;
mod rules;
mod sandbox;
mod storage;
mod support;
mod telemetry;
mod training_api;
mod whole_loop;
mod worlds;
