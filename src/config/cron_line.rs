//! Cron lines with crontab's meaning, which differs from the `cron` crate's in two ways: Sunday is
//! 0 or 7, and a line that restricts both day fields fires when either matches.

use std::str::FromStr;

use chrono::{NaiveDateTime, TimeDelta};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};
use cron::{Schedule, TimeUnitSpec};
use serde::Deserialize;

use crate::model::Time;

const DAYS: [&str; 8] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun"];

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeZone(Tz);

impl TryFrom<String> for TimeZone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known = TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(&name));
        known.copied().map(Self).ok_or(format!("{name:?} is no time zone; give one such as \"Europe/Oslo\""))
    }
}

/// Five fields, six with seconds first, or a name such as `@hourly`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct CronLine(Vec<Schedule>);

impl CronLine {
    /// When the clocks change, a line that fires in every hour keeps its pace. Any other fires at the end of a
    /// time that is skipped, and once in a time that is repeated.
    pub fn next_after(&self, time: Time, TimeZone(zone): TimeZone) -> Option<Time> {
        let local = time.with_timezone(&zone);
        let next = |schedule: &Schedule| {
            let on_the_wall = schedule.after(&local.naive_local().and_utc()).map(|it| it.naive_utc());
            let once = on_the_wall.filter_map(|it| first_instant(it, zone)).find(|it| *it > time);
            let at_its_pace = schedule.after(&local.fixed_offset()).next().map(|it| it.to_utc());
            let is_soon = |it: &Time| schedule.hours().is_all() && *it - time <= TimeDelta::hours(1);
            at_its_pace.filter(is_soon).or(once)
        };
        self.0.iter().filter_map(next).min()
    }
}

/// When a zone's clocks first show this time or a later one.
fn first_instant(time: NaiveDateTime, zone: Tz) -> Option<Time> {
    let after_the_gap = || GapInfo::new(&time, &zone)?.end;
    time.and_local_timezone(zone).earliest().or_else(after_the_gap).map(|it| it.to_utc())
}

impl TryFrom<String> for CronLine {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let schedules = translate(&line.to_lowercase())
            .and_then(|lines| lines.iter().map(|line| Schedule::from_str(line).ok()).collect());
        schedules.map(Self).ok_or(format!(
            "{line:?} is not a cron line; give five fields (minute 0-59, hour 0-23, day 1-31, month 1-12, \
             weekday 0-7), such as \"*/10 * * * *\""
        ))
    }
}

/// The crate's lines that, together, fire when `line` does.
fn translate(line: &str) -> Option<Vec<String>> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [second, minute, hour, day, month, weekday] = match fields[..] {
        [name] if name.starts_with('@') => return Some(vec![name.into()]),
        [minute, hour, day, month, weekday] => ["0", minute, hour, day, month, weekday],
        _ => fields.try_into().ok()?,
    };
    let weekdays = weekday.split(',').map(day_names).collect::<Option<Vec<_>>>()?.concat().join(",");
    let on = |day: &str, weekdays: &str| format!("{second} {minute} {hour} {day} {month} {weekdays}");
    let either_day = !day.starts_with('*') && !weekday.starts_with('*');
    Some(if either_day { vec![on(day, "*"), on("*", &weekdays)] } else { vec![on(day, &weekdays)] })
}

/// Spells out one item of the weekday field, since the names mean the same everywhere.
fn day_names(item: &str) -> Option<Vec<&'static str>> {
    let number = |day: &str| DAYS.iter().position(|name| *name == day).or_else(|| day.parse().ok());
    let (range, step) = item.split_once('/').unwrap_or((item, "1"));
    let (first, last) = match range.split_once('-') {
        _ if range == "*" => (0, 6),
        Some((first, "sun")) => (number(first)?, if number(first)? == 0 { 0 } else { 7 }),
        Some((first, last)) => (number(first)?, number(last)?),
        None if range == item => (number(range)?, number(range)?),
        None => return None,
    };
    let step = step.parse().ok().filter(|step| *step > 0)?;
    Some(DAYS.get(first..=last).filter(|days| !days.is_empty())?.iter().copied().step_by(step).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next three firings after noon on Thursday 1 January 2026.
    fn firings(line: &str) -> String {
        firings_in("UTC", "2026-01-01T12:00:00Z", line)
    }

    /// In UTC.
    fn firings_in(zone: &str, after: &str, line: &str) -> String {
        let line = CronLine::try_from(line.to_owned()).unwrap();
        let zone = zone.to_owned().try_into().unwrap();
        let times = std::iter::successors(after.parse().ok(), |time| line.next_after(*time, zone));
        times.skip(1).take(3).map(|time| time.format("%a %-d %T").to_string()).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn lines_mean_what_they_do_in_crontab() {
        for (line, expected) in [
            ("*/20 * * * *", "Thu 1 12:20:00, Thu 1 12:40:00, Thu 1 13:00:00"),
            ("0 3 * * 1-5", "Fri 2 03:00:00, Mon 5 03:00:00, Tue 6 03:00:00"),
            ("0 3 * * 0", "Sun 4 03:00:00, Sun 11 03:00:00, Sun 18 03:00:00"),
            ("0 3 * * 6-7", "Sat 3 03:00:00, Sun 4 03:00:00, Sat 10 03:00:00"),
            ("0 3 * JAN Sat-Sun", "Sat 3 03:00:00, Sun 4 03:00:00, Sat 10 03:00:00"),
            ("0 3 7 * mon", "Mon 5 03:00:00, Wed 7 03:00:00, Mon 12 03:00:00"),
            ("*/5 * * * * *", "Thu 1 12:00:05, Thu 1 12:00:10, Thu 1 12:00:15"),
            ("@daily", "Fri 2 00:00:00, Sat 3 00:00:00, Sun 4 00:00:00"),
        ] {
            assert_eq!(firings(line), expected, "{line}");
        }
    }

    #[test]
    fn a_change_of_the_clocks_drops_no_run_and_doubles_none() {
        for (after, line, expected) in [
            ("2026-03-28T00:00:00Z", "30 2 * * *", "Sat 28 01:30:00, Sun 29 01:00:00, Mon 30 00:30:00"),
            ("2026-10-24T00:00:00Z", "30 2 * * *", "Sat 24 00:30:00, Sun 25 00:30:00, Mon 26 01:30:00"),
            ("2026-10-25T00:10:00Z", "*/30 * * * *", "Sun 25 00:30:00, Sun 25 01:00:00, Sun 25 01:30:00"),
            ("2026-03-29T00:10:00Z", "*/30 * * * *", "Sun 29 00:30:00, Sun 29 01:00:00, Sun 29 01:30:00"),
            ("2026-10-23T12:00:00Z", "0 * * * mon", "Sun 25 23:00:00, Mon 26 00:00:00, Mon 26 01:00:00"),
        ] {
            assert_eq!(firings_in("europe/oslo", after, line), expected, "{line} after {after}");
        }
    }

    #[test]
    fn impossible_lines_are_refused() {
        for line in ["", "61 * * * *", "* * * * 8", "* * * * 5-1", "* * * * */0", "@sometimes"] {
            assert!(CronLine::try_from(line.to_owned()).is_err(), "{line}");
        }
    }
}
