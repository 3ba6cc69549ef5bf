//! Times that pass while the sidecar is down.

use std::time::Duration;

use chrono::{TimeDelta, Timelike};

use crate::support::{Site, eventually};

#[test]
fn missed_times_are_made_up_once_in_the_zone_of_the_config() {
    let site =
        Site::new("time_zone = 'Asia/Kolkata'\nschedule.mine = '@yearly'\nschedule.gate = '* * * * * *'");
    let runs = |job: &str| {
        site.rows("runs").iter().filter(|run| run["job"] == job && run["state"] == "done").count()
    };
    let sidecar = site.serve("http://127.0.0.1:1");
    eventually("a scheduled run", || (runs("gate") > 0).then_some(()));
    drop(sidecar);

    // Two times of this line pass now. `draft` has them too, but was not scheduled before.
    let local = |seconds| chrono::Utc::now() + TimeDelta::minutes(330) + TimeDelta::seconds(seconds);
    let at = std::iter::repeat_with(|| local(1)).find(|at| at.second() < 59).unwrap();
    let line = format!("{}-{} {} {} * * *", at.second(), at.second() + 1, at.minute(), at.hour());
    std::thread::sleep(Duration::from_secs(3));
    let lines = [("OUTRIGGER__SCHEDULE__MINE", line.as_str()), ("OUTRIGGER__SCHEDULE__DRAFT", &line)];
    for _ in 0..2 {
        let before = runs("gate");
        let _sidecar = site.start("http://127.0.0.1:1", &lines).ready();
        eventually("more scheduled runs", || (runs("gate") > before + 1).then_some(()));
        assert_eq!([runs("mine"), runs("draft")], [1, 0]);
    }
}
