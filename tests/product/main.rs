//! Tests of the built binary, as its users run it. One crate, so that it is linked once.

mod commands;
mod destinations;
mod faults;
mod feedback;
mod layout;
mod logs;
mod plugins;
mod privacy;
mod proxy;
mod storage;
mod support;
mod telemetry;
mod training_api;
mod whole_loop;
