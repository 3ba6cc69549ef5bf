//! A sandbox that speaks the Model Context Protocol, over streamable HTTP.

mod http;
mod idle;
mod sandbox;
mod session;

pub(super) use sandbox::McpSandboxes;
