//! Which model protocol a call speaks.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// OpenAI's chat completions.
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

impl Protocol {
    /// How its path ends.
    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => "chat/completions",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    /// Goes by how the path ends, since each vendor has its own prefix.
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.split_once('?').map_or(path, |(path, _)| path);
        let mut segments = path.trim_end_matches('/').rsplit('/');
        match (segments.next()?, segments.next(), segments.next()) {
            ("completions", Some("chat"), _) => Some(Self::Chat),
            ("responses", ..) => Some(Self::Responses),
            // These are the messages of a stored object, and no model is called.
            ("messages", _, Some("threads" | "completions" | "conversations")) => None,
            ("messages", ..) => Some(Self::Messages),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Protocol;

    #[test]
    fn only_paths_that_call_a_model_have_a_protocol() {
        for (path, protocol) in [
            ("/openai/deployments/d/chat/completions?api-version=1", Some(Protocol::Chat)),
            ("/v1/responses/", Some(Protocol::Responses)),
            ("/anthropic/v1/messages", Some(Protocol::Messages)),
            ("/v1/completions", None),
            ("/v1/responses/resp_1", None),
            ("/v1/messages/count_tokens", None),
            ("/v1/threads/thread_1/messages", None),
            ("/v1/chat/completions/chatcmpl-1/messages", None),
            ("", None),
        ] {
            assert_eq!(Protocol::of_path(path), protocol, "{path}");
        }
    }
}
