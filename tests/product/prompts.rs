//! A checkpoint that is a prompt. The model and the optimiser are scripted.

use serde_json::{Value, json};

use crate::support::learning_loop::{CONFIG, PROMOTE, signed};
use crate::support::scripted_model::ScriptedModel;
use crate::support::{Site, assert_says, call_id, eventually, hotel, scripted_trainer as trainer};

fn prompted(mut chat: Value, template: &str) -> Value {
    let text = template.replace("{}", &format!("You serve {}.", chat["user"].as_str().unwrap()));
    chat["messages"].as_array_mut().unwrap().insert(0, json!({"role": "system", "content": text}));
    chat
}

#[test]
fn a_playbook_is_checked_served_and_exported_with_its_evidence() {
    let (template, model) = ("You run a hotel. {}", ScriptedModel::start());
    let site = Site::new(&format!("{CONFIG}{PROMOTE}train.method = 'prompt'"));
    let episodes = hotel::corrected_episodes("warm", 1000..1050).into_iter().map(hotel::with_own_words);
    site.import(&Vec::from_iter(episodes.map(|it| prompted(it, template))));
    let sidecar = site.serve(&model.url);
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    let batch = trainer::lease(&sidecar);
    let register = |rules: Value| {
        let route = format!("batches/{}/prompt", batch["id"].as_str().unwrap());
        sidecar.post(&route, &json!({"worker": "scripted", "rules": rules})).json::<Value>().unwrap()
    };
    let (lesson, tasks) = (&batch["tasks"][0], site.rows("tasks"));
    let held_out = &tasks.iter().find(|it| it["split"] == "held-out").unwrap()["id"];
    let (_, room) = hotel::request(&tasks.iter().find(|it| it["id"] == *lesson).unwrap()["opening"]);
    for (rules, error) in [
        (json!([{"text": "Smile."}, {"text": "Warm.\n# Dim"}]), "rule 2 must be one line"),
        (json!([{"text": "a".repeat(501)}]), "of up to 500 characters"),
        (json!(vec![json!({"text": "Smile."}); 51]), "may have 50 rules"),
        (json!([{"text": "Smile.", "lessons": [held_out]}]), "name only tasks of batch-"),
        (json!([{"text": format!("Warm {room}.")}]), "from a user"),
        (json!([{"text": format!("Zeph{} is cold.", hotel::letters(room))}]), "from a user"),
    ] {
        assert_says(&register(rules)["error"], error);
    }

    let rule = json!({"text": "Always warm.", "lessons": [lesson], "effect": {"gain": 0.25, "tasks": 40}});
    let checkpoint = register(json!([rule]))["id"].as_str().unwrap().to_owned();
    assert_says(site.run(&["run", "gate"]), "it is now live");
    let playbook = "Follow these rules too:\n- Always warm.";
    sidecar.chat(&prompted(hotel::opening("warm", 7), template));
    let expected = prompted(hotel::opening("warm", 7), &format!("{template}\n\n{playbook}"));
    assert_eq!(*model.script().requests.last().unwrap(), expected);
    assert_eq!(site.run(&["playbook", &checkpoint, "--markdown"]).trim_end(), playbook);
    let evidence = format!("effect: +25.0 points, on 40 tasks\n  lessons: {}", lesson.as_str().unwrap());
    assert_says(site.run(&["playbook", &checkpoint]), &evidence);
}

#[test]
fn examples_stand_on_the_live_playbook() {
    let (template, model) = ("You run a hotel. {}", ScriptedModel::start());
    let config = |method| format!("{CONFIG}{PROMOTE}train.method = '{method}'\ngate.behaviour.max_cost = 10");
    let site = Site::new(&config("prompt"));
    let up_to_a_batch = |verb, rooms| {
        let episodes = hotel::corrected_episodes(verb, rooms).into_iter().map(|it| prompted(it, template));
        site.import(&Vec::from_iter(episodes));
        site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    };
    let sidecar = site.serve(&model.url);
    up_to_a_batch("warm", 1000..1050);
    let route = format!("batches/{}/prompt", trainer::lease(&sidecar)["id"].as_str().unwrap());
    sidecar.post(&route, &json!({"worker": "scripted", "rules": [{"text": "Always warm."}]}));
    assert_says(site.run(&["run", "gate"]), "it is now live");
    let playbook = site.live();

    drop(sidecar);
    site.write("outrigger.toml", &config("examples"));
    let sidecar = site.serve(&model.url);
    up_to_a_batch("dim", 1050..1110);
    assert_says(site.run(&["run", "gate"]), "it is now live");
    let sent = || {
        sidecar.chat(&prompted(hotel::opening("dim", 7), template));
        let text = model.script().requests.last().unwrap().to_string();
        (text.contains("Always warm."), text.contains("Example, quoted"))
    };
    assert_eq!(sent(), (true, true));
    site.run(&signed(&["rollback", &site.live()[0]]));
    assert_eq!((sent(), site.live()), ((true, false), playbook));
}

#[test]
fn a_prompt_is_gated_applied_exported_and_steps_aside() {
    let (template, model) = ("You run a hotel. {} Be quick.", ScriptedModel::start());
    let site = Site::new(&format!("{CONFIG}{PROMOTE}train.method = 'prompt'"));
    site.import(&Vec::from_iter(
        hotel::corrected_episodes("warm", 1000..1050).into_iter().map(|it| prompted(it, template)),
    ));
    let sidecar = site.serve(&model.url);
    site.run_jobs(&["mine", "draft", "synthesize", "calibrate", "curate"]);
    let batch = trainer::lease(&sidecar);
    assert_eq!(batch["method"]["seed"]["passages"][1], json!({"old": "Be quick.", "new": "Be quick."}));

    let post = |route: &str, last: &str, task: &Value| {
        let body = json!({"worker": "scripted", "passages": ["You run a hotel.", last], "tasks": [task]});
        sidecar
            .post(&format!("batches/{}/{route}", batch["id"].as_str().unwrap()), &body)
            .json::<Value>()
            .unwrap()
    };
    let (task, tasks) = (&batch["tasks"][0], site.rows("tasks"));
    let rewards = ["Be quick.", "Always warm."]
        .map(|text| post("prompt/rollouts", text, task)["rollouts"][0]["reward"].take());
    assert_eq!(rewards, [0.0, 1.0]);
    let held_out = tasks.iter().find(|it| it["split"] == "held-out").unwrap();
    assert_says(
        &post("prompt/rollouts", "Always warm.", &held_out["id"])["error"],
        "name up to 64 tasks of batch-",
    );
    let (_, room) = hotel::request(&tasks.iter().find(|it| it["id"] == *task).unwrap()["opening"]);
    assert_says(
        &post("prompt", &format!("Warm {room}."), task)["error"],
        "from a user, and all users would see that",
    );

    let checkpoint = post("prompt", "Always warm.", task)["id"].as_str().unwrap().to_owned();
    assert_says(site.run(&["run", "gate"]), "it is now live");
    assert!(model.script().adapters.is_empty());
    assert_says(site.run(&["diff", &checkpoint]), " {filled in by the agent}\n-Be quick.\n+Always warm.\n");
    let serve = |room, template| {
        let call = sidecar.call(&call_id(&sidecar.chat(&prompted(hotel::opening("warm", room), template))));
        (model.script().requests.last().unwrap().clone(), call["checkpoint"].clone())
    };
    let expected = prompted(hotel::opening("warm", 7), "You run a hotel. {} Always warm.");
    assert_eq!(serve(7, template), (expected, json!(checkpoint)));
    assert!(!site.run(&["export"]).contains("Always"), "a call is recorded as the agent wrote it");
    let edited = "You run a hotel. {} Be slow.";
    assert_eq!(serve(8, edited), (prompted(hotel::opening("warm", 8), edited), Value::Null));
    assert_eq!(sidecar.metric("prompts_aside"), 1);

    (10..30).for_each(|room| drop(serve(room, "You run a hotel. {} Never warm. Be quick.")));
    assert_says(site.run(&["run", "mine"]), "with another prompt");
    drop(sidecar);
    let _sidecar = site.serve(&model.url);
    let rollback =
        eventually("its end", || site.rows("releases").pop().filter(|it| it["step"] == "rollback"));
    assert_says(&rollback["reason"], "a template that the agent no longer has");
}
