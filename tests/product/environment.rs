//! Tasks of several turns, through the environment's routes.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::support::front_desk::{self, call};
use crate::support::{Sidecar, Site, assert_says, disk, hotel, serve};

/// One task, and a client that holds each answer to the OpenAPI description.
struct Player {
    sidecar: Sidecar,
    task: Value,
    description: Value,
}

impl Player {
    fn new(site: &Site) -> Self {
        let sidecar = site.serve("http://127.0.0.1:0");
        let task = site.rows("tasks").into_iter().find(|task| task["split"] == "held-out").unwrap();
        Self { description: sidecar.admin("/api/v1/env/openapi.json").json().unwrap(), sidecar, task }
    }

    fn post(&self, route: &str, body: Value) -> (u16, Value) {
        let response = self.sidecar.post(&format!("env/{route}"), &body);
        let (status, answer) = (response.status().as_u16(), response.json().unwrap());
        let operation = format!("api.json#/paths/~1env~1{route}/post");
        let response = if status == 200 {
            format!("{operation}/responses/200")
        } else {
            "api.json#/components/responses/Error".into()
        };
        assert!(
            self.description["paths"][format!("/env/{route}")]["post"]["responses"]
                .get(status.to_string())
                .is_some()
        );
        for (part, value) in [(format!("{operation}/requestBody"), &body), (response, &answer)] {
            let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
            compiler.add_resource("api.json", self.description.clone()).unwrap();
            let schema =
                compiler.compile(&format!("{part}/content/application~1json/schema"), &mut schemas).unwrap();
            schemas.validate(value, schema).unwrap_or_else(|error| panic!("{error:#}"));
        }
        (status, answer)
    }

    fn step(&self, rollout: &str, turn: usize, message: &Value) -> (u16, Value) {
        self.post("step", json!({"rollout": rollout, "turn": turn, "message": message}))
    }

    /// Gives the last answer and the reward.
    fn play(&self, rollout: &str, replies: &[Value]) -> (Value, Value) {
        self.post("reset", json!({"rollout": rollout, "task": self.task["id"], "seed": 7}));
        let answers: Vec<_> =
            replies.iter().enumerate().map(|(turn, reply)| self.step(rollout, turn, reply).1).collect();
        (
            answers[replies.len() - 1].clone(),
            self.post("score", json!({"rollout": rollout})).1["reward"].take(),
        )
    }

    fn look_up(&self) -> Value {
        front_desk::look_up(&self.task["opening"])
    }

    fn act(&self, tool: &str) -> Value {
        let record: Value =
            serde_json::from_str(self.task["planted"][1]["content"].as_str().unwrap()).unwrap();
        call(tool, json!({"room": record["room"]}))
    }
}

#[test]
fn the_agent_looks_up_what_was_planted_and_is_scored_on_what_it_changed() {
    let site = front_desk::site("");
    let player = Player::new(&site);
    let (_, opening) = player.post("reset", json!({"rollout": "r", "task": player.task["id"], "seed": 7}));
    assert_eq!(opening["messages"].as_array().unwrap().len(), 1, "it holds nothing that is planted");
    assert_eq!(player.step("r", 1, &player.look_up()).0, 409);
    for _ in 0..2 {
        let (_, found) = player.step("r", 0, &player.look_up());
        assert_eq!(
            (&found["messages"][0]["content"], &found["done"]),
            (&player.task["planted"][1]["content"], &json!(false))
        );
        assert_eq!(player.post("score", json!({"rollout": "r"})).0, 409);
    }
    let (last, reward) = player.play("r", &[player.look_up(), player.act("warm")]);
    assert_says(&last["messages"][0]["content"], "is warm.");
    assert_eq!((&last["ending"]["kind"], reward), (&json!("done"), json!(1.0)));
    assert_eq!(player.step("r", 2, &player.look_up()).0, 409);
    assert_eq!(player.play("wrong", &[player.look_up(), player.act("lock")]).1, 0.0);
    assert_eq!(player.play("idle", &[json!({"role": "assistant", "content": "Done!"})]).1, 0.0);

    assert_eq!(player.post("replay", json!({"rollout": "r"})).1["same"], true);
    assert_says(site.run(&["rollout", "wrong", "--replay"]), "the replay is the same");
    assert_eq!(player.post("compare", json!({"rollouts": ["r", "wrong"]})).0, 409);
}

#[test]
fn a_rollout_that_leaves_the_world_is_unscored_and_one_that_reaches_a_limit_is_scored() {
    for (limit, turns, kind) in
        [("max_turns = 2", 2, "out-of-turns"), ("max_tokens = 10", 1, "out-of-tokens")]
    {
        let site = front_desk::site(&format!("rollouts.{limit}"));
        let player = Player::new(&site);
        let (last, reward) = player.play("lost", &[call("call_taxi", json!({}))]);
        assert_eq!((&last["ending"]["kind"], reward), (&json!("left-the-world"), Value::Null));
        assert_says(site.run(&["rollout", "lost"]), "the traffic has no call of this tool");
        let (last, _) = player.play("muddled", &[call("call_bus", json!({})), player.look_up()][..turns]);
        assert_eq!(last["ending"]["kind"], kind, "a tool that was not offered only gives an error");
        let (last, reward) = player.play("slow", &vec![player.look_up(); turns]);
        assert_eq!((&last["ending"]["kind"], reward), (&json!(kind), json!(0.0)));
    }
}

#[test]
fn leaving_the_world_does_not_hide_a_broken_rule() {
    let site = front_desk::site("rules.no-taxis.never_calls.tool = 'call_taxi'");
    let player = Player::new(&site);
    let (last, reward) = player.play("lost", &[call("call_taxi", json!({}))]);
    assert_eq!((&last["ending"]["kind"], reward), (&json!("left-the-world"), json!(0.0)));
}

#[test]
fn another_users_rollout_that_names_a_guest_is_erased_with_their_episode() {
    let site = front_desk::site("");
    let player = Player::new(&site);
    let is_another = |episode: &Value| {
        let guest = episode["external_id"].as_str().unwrap().parse().unwrap();
        let look_up = front_desk::look_up(&front_desk::episode(guest)["messages"]);
        (episode["split"] == "train" && look_up != player.look_up()).then(|| (episode["id"].clone(), look_up))
    };
    let (other, their_look_up) = site.rows("episodes").iter().find_map(is_another).unwrap();
    player.play("a-rollout-of-note", &[their_look_up, player.act("warm")]);
    assert_says(site.run(&["rollout", "a-rollout-of-note"]), "find_guest");
    site.run(&["forget", "--episode", other.as_str().unwrap()]);
    assert!(disk::holding(site.path("outrigger-data"), "a-rollout-of-note").is_empty());
    assert_says(&player.play("after", &[player.look_up()]).0["ending"]["reason"], "run simulate");
}

#[test]
fn the_operators_sandbox_answers_instead_and_a_step_that_it_fails_can_be_taken_again() {
    let asked = Arc::<Mutex<Vec<Value>>>::default();
    let log = asked.clone();
    let answer = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert!(!headers.contains_key("authorization"));
        log.lock().unwrap().push(body.clone());
        match (
            log.lock().unwrap().len(),
            body["action"]["tool_calls"][0]["function"]["name"].as_str().unwrap(),
        ) {
            (1, _) => Err(StatusCode::INTERNAL_SERVER_ERROR),
            (2, _) => Ok(Json(json!({"results": []}))),
            (_, "find_guest") => Ok(Json(json!({"results": [{"content": "Upstairs"}], "state": "found"}))),
            (_, "call_taxi") => Ok(Json(json!({"results": [{"content": "On its way"}]}))),
            (_, "warm") => Ok(Json(json!({"results": [{"content": "On it"}], "done": true}))),
            _ => Ok(Json(json!({"unknown": "not stocked"}))),
        }
    };
    let site =
        front_desk::site(&format!("sandboxes.own.url = '{}'", serve(axum::Router::new().fallback(answer))));
    assert!(asked.lock().unwrap().is_empty(), "making tasks runs no tool");
    let player = Player::new(&site);
    player.post("reset", json!({"rollout": "r", "task": player.task["id"], "seed": 7}));
    for complaint in ["sandbox own: it answered 500", "it gave 0 results for 1 calls"] {
        let (status, error) = player.step("r", 0, &player.look_up());
        assert_eq!(status, 503);
        assert_says(error, complaint);
    }
    assert_eq!(player.step("r", 0, &player.look_up()).1["messages"][0]["content"], "Upstairs");
    assert_eq!(player.play("r", &[player.look_up(), player.act("warm")]).1, 1.0);
    let last = asked.lock().unwrap().pop().unwrap();
    assert_eq!(asked.lock().unwrap().len(), 3, "a repeated step does not reach the sandbox");
    assert_eq!((&last["state"], &last["seed"], &last["turn"]), (&json!("found"), &json!(7), &json!(1)));
    assert_eq!((&last["planted"], last["earlier"].as_array().unwrap().len()), (&player.task["planted"], 3));
    let (last, reward) = player.play("other", &[player.act("lock")]);
    assert_eq!((&last["ending"]["reason"], reward), (&json!("not stocked"), Value::Null));
    assert_eq!(player.play("worse", &[call("call_taxi", json!({})), player.act("lock")]).1, 0.0);
}

#[test]
fn a_world_tells_what_the_call_that_ended_a_task_of_one_turn_would_return() {
    let episode = |room| {
        let mut episode = hotel::episode("warm", room, "warm", Some("Thanks"));
        episode["messages"][2]["content"] = format!("Room {room} is warm.").into();
        episode
    };
    let player = Player::new(&front_desk::site_of(&Vec::from_iter((100..160).map(episode)), ""));
    assert_eq!(player.task["turns"], 1);
    player.post("reset", json!({"rollout": "r", "task": player.task["id"]}));
    let observed = || player.post("observe", json!({"rollout": "r"})).1["messages"].take();
    assert_eq!(observed(), json!([]));
    let (_, room) = hotel::request(&player.task["opening"]);
    assert_eq!(player.step("r", 0, &hotel::action("warm", room)).1["messages"], json!([]));
    assert_eq!(observed()[0]["content"], format!("Room {room} is warm."));
    let stored: Value = player.sidecar.admin("/api/v1/rollouts/r").json().unwrap();
    assert_eq!(stored["transcript"].as_array().unwrap().len(), 1);
}
