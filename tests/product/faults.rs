//! Whatever goes wrong on the learning side, every call succeeds.

use std::process::Command;

use crate::support::scripted_model::ScriptedModel;
use crate::support::{Sidecar, Site, call_id, disk, eventually, hotel};

/// Makes calls with some bulk that does not compress, and gives their ids.
fn calls(sidecar: &Sidecar, count: u64) -> Vec<String> {
    let call = |room| {
        let (mut request, mut random) = (hotel::opening("dim", room), fastrand::Rng::with_seed(room));
        request["messages"][0]["name"] =
            (0..20_000).map(|_| random.alphanumeric()).collect::<String>().into();
        call_id(&sidecar.chat(&request).error_for_status().unwrap())
    };
    (0..count).map(call).collect()
}

#[test]
fn a_locked_store_is_waited_for() {
    let (site, model) = (Site::new(""), ScriptedModel::start());
    let holder = site.serve(&model.url);
    let waiting = site.start(&model.url, &[]);
    let ids = calls(&waiting, 5);
    assert_eq!([waiting.admin("/healthz").status(), waiting.admin("/readyz").status()], [200, 503]);
    drop(holder);
    assert!(ids.iter().all(|id| waiting.call(id)["outcome"] == "ok"));
}

#[test]
fn a_corrupt_store_is_reported_and_left_as_it_is() {
    let (site, model) = (Site::new(""), ScriptedModel::start());
    site.import(&[hotel::corrected_episode("dim", 1)]);
    site.run(&["backup", "seals-the-span.tar"]);
    for (path, _) in disk::files(site.path("outrigger-data/segments")) {
        std::fs::write(path, "noise").unwrap();
    }
    site.write("outrigger-data/routing.json", "noise");
    let sidecar = site.start(&model.url, &[]);
    calls(&sidecar, 5);
    eventually("a warning", || sidecar.log().find(".segment is damaged; restore it from a backup"));
    assert!(sidecar.log().contains("base models answer every call"));
    assert_eq!(disk::holding(site.path("outrigger-data"), "noise").len(), 2);
}

#[test]
fn a_stalled_store_holds_up_neither_calls_nor_the_exit() {
    let (site, model) = (Site::new(""), ScriptedModel::start());
    std::fs::create_dir(site.path("outrigger-data")).unwrap();
    // Opening a pipe that nobody writes to blocks for ever, as a hung mount does.
    assert!(Command::new("mkfifo").arg(site.path("outrigger-data/format")).status().unwrap().success());
    let sidecar = site.start(&model.url, &[]);
    calls(&sidecar, 20);
    assert_eq!(sidecar.admin("/readyz").status(), 503);
    sidecar.terminate();
    sidecar.await_exit();
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_refuses_writes_loses_counted_records_until_it_has_room() {
    use rustix::process::{Resource, Rlimit, prlimit};

    let (site, model) = (Site::new(""), ScriptedModel::start());
    let serve = site.serve_command(&model.url);
    // With this signal ignored, a write past the limit on file size fails as it does on a full disk.
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"]).arg(serve.get_program()).args(serve.get_args());
    let sidecar = site.spawn(shell.current_dir(site.path(""))).ready();
    let limit_files =
        |current| prlimit(Some(sidecar.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    let early = calls(&sidecar, 1).remove(0);
    sidecar.call(&early);
    site.flush();

    limit_files(Some(4096));
    let mut made = 1;
    eventually("a counted loss", || {
        made += calls(&sidecar, 10).len() as u32;
        (sidecar.metric("calls_dropped") > 0).then_some(())
    });
    eventually("the queue to empty", || {
        (sidecar.metric("calls_dropped") + sidecar.metric("calls_recorded") == made).then_some(())
    });

    limit_files(None);
    let recorded = sidecar.metric("calls_recorded");
    let late = eventually("recording to resume", || {
        calls(&sidecar, 1).pop().filter(|_| sidecar.metric("calls_recorded") > recorded)
    });
    assert_eq!([sidecar.call(&early)["outcome"].take(), sidecar.call(&late)["outcome"].take()], ["ok", "ok"]);
}

#[test]
fn an_exporter_that_is_dead_or_silent_costs_no_call_and_no_record() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for endpoint in ["http://127.0.0.1:0".into(), format!("http://{}", silent.local_addr().unwrap())] {
        let (site, model) = (Site::new(""), ScriptedModel::start());
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.as_str()),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "4"),
            ("OTEL_BSP_SCHEDULE_DELAY", "1"),
        ];
        let sidecar = site.start(&model.url, &variables).ready();
        calls(&sidecar, 30);
        sidecar.await_metric("calls_recorded", 30);
    }
}
