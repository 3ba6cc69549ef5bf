//! What a new user runs first: `report`, `init` and `completions`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Site, assert_says, hotel};

fn lines(episodes: &[Value]) -> String {
    episodes.iter().map(|episode| format!("{episode}\n")).collect()
}

#[test]
fn a_report_is_one_page_of_all_the_logs_failures_whose_text_stays_text() {
    let site = Site::new("");
    site.write(
        "one.jsonl",
        &lines(&[hotel::corrected_episodes("dim", 0..9), hotel::good_episodes(100..110)].concat()),
    );
    let hostile = lines(&hotel::corrected_episodes("warm", 20..24)).replace("warm", "<script>warm</script>");
    site.write("two.jsonl", &format!("\u{feff}{}\r\nnot JSON\r\n", hostile.replace('\n', "\r\n")));

    let said = site.run(&["report", "one.jsonl", "two.jsonl"]);
    assert_says(&said, "13 of 23 episodes probably failed");
    assert_eq!(said.lines().nth(1), Some("     9  missed dim"));
    assert_says(&said, "The agent does something else where users want dim. Say in the tool's description");
    let page = fs::read_to_string(site.path("outrigger-report.html")).unwrap();
    for text in ["missed &lt;script&gt;warm&lt;/script&gt;", "No, that is wrong", "1 lines could not be read"]
    {
        assert_says(&page, text);
    }
    assert!(["<script", "src=", "http://", "https://", "url("].iter().all(|it| !page.contains(it)));
    assert!(!site.path("outrigger-data").exists());

    assert_says(site.fail(&["report", "one.jsonl", "--output", "./one.jsonl"]), "is one of the logs");
    assert_says(site.fail(&["report", "none.jsonl"]), "cannot read none.jsonl");
    assert_eq!(fs::read_to_string(site.path("outrigger-report.html")).unwrap(), page);
}

#[test]
fn the_config_of_init_loads_as_it_is_and_with_every_setting_switched_on() {
    let site = Site::new("");
    assert_says(site.fail(&["init"]), "cannot create outrigger.toml");
    fs::remove_file(site.path("outrigger.toml")).unwrap();
    site.run(&["init", "--upstream", "http://127.0.0.1:1/v1"]);
    let text = fs::read_to_string(site.path("outrigger.toml")).unwrap();
    assert_says(&text, "\nupstream = \"http://127.0.0.1:1/v1\"\n");
    site.import(&hotel::good_episodes(0..1));
    assert_says(site.run(&["status"]), "or let `serve` run it at");

    site.write("outrigger.toml", &text.replace("\n# ", "\n"));
    assert_says(site.run(&["status"]), "judge judge is new");
}

#[test]
fn colour_is_left_out_on_request_and_a_closed_pipe_is_no_error() {
    let site = Site::new("");
    site.import(&hotel::good_episodes(0..1));
    let is_coloured = |environment: &[(&str, &str)]| {
        site.command(&["status"]).envs(environment.iter().copied()).output().unwrap().stdout.contains(&0x1b)
    };
    let forced = ("CLICOLOR_FORCE", "1");
    assert_eq!(
        [is_coloured(&[]), is_coloured(&[forced]), is_coloured(&[forced, ("NO_COLOR", "1")])],
        [false, true, false]
    );

    assert_says(site.run(&["completions", "bash"]), "--admin-listen");
    for arguments in [&["completions", "zsh"][..], &["status"], &["episodes"], &["inbox"], &["export"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = site.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]), "{arguments:?}");
    }
}

#[test]
fn a_later_command_keeps_the_variables_that_the_folder_was_served_with() {
    let site = Site::new("");
    drop(site.start("http://127.0.0.1:1", &[("OUTRIGGER__PRIVACY__PSEUDONYMS", "true")]).ready());
    site.write("log.jsonl", &hotel::corrected_episode("dim", 1).to_string());
    assert!(
        site.command(&["import", "log.jsonl"])
            .env_remove("OUTRIGGER_CONFIG")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_says(site.run(&["export"]), "[user:");
}

#[test]
fn serve_keeps_the_config_that_its_folder_was_served_with() {
    let site = Site::new("privacy.pseudonyms = true");
    drop(site.serve("http://127.0.0.1:1"));
    let _sidecar =
        site.spawn(site.serve_command("http://127.0.0.1:1").env_remove("OUTRIGGER_CONFIG")).ready();
    site.import(&[hotel::corrected_episode("dim", 1)]);
    assert_says(site.run(&["export"]), "[user:");
    assert_says(site.run(&["episodes", "1"]), "dim room 1");
}

#[test]
fn review_serves_the_pages_of_a_folder_that_no_sidecar_holds() {
    let site = Site::new("");
    site.import(&[hotel::corrected_episode("dim", 1)]);
    let mut review = site.command(&["review"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(review.stdout.take().unwrap()).lines();
    let link = lines.next().unwrap().unwrap().replace("the review pages are at ", "");
    let (url, token) = link.split_once("/#token=").unwrap();
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let texts = ["inbox", "api/v1/search/episodes"]
        .map(|path| http.get(format!("{url}/{path}")).bearer_auth(token).send().and_then(|it| it.text()));
    review.kill().and_then(|()| review.wait()).unwrap();
    let [page, episodes] = texts.map(Result::unwrap);
    assert_says(page, "/assets/main.js");
    assert_says(episodes, "dim room 1");
}
