//! What client programs do of their own accord is no failure of the agent's.

use serde_json::{Value, json};

use crate::support::Site;

#[test]
fn a_reply_that_was_limited_to_one_token_is_not_cut() {
    let findings = |limit: u64| {
        let request =
            json!({"model": "m", "max_tokens": limit, "messages": [{"role": "user", "content": "ping"}]});
        let choice = json!({"message": {"role": "assistant", "content": "P"}, "finish_reason": "length"});
        let site = Site::new("episodes.quiet = '0s'");
        site.import(&[
            json!({"path": "/v1/chat/completions", "request": request, "response": {"choices": [choice]}}),
        ]);
        site.run_jobs(&["mine"]);
        let episode = site.rows("episodes").remove(0);
        Value::from_iter(episode["findings"].as_array().unwrap().iter().map(|it| it["kind"].clone()))
    };
    assert_eq!([findings(1), findings(100)], [json!([]), json!(["cut"])]);
}
