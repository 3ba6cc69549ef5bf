use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::json;

use super::error::{Result, StoreError};
use super::expiry::Limits;
use super::folder;
use super::folder::DataFolder;
use super::segment::Segment;
use super::state::Store;
use super::tables::Owner;
use super::transaction::Transaction;
use crate::model::{
    EpisodeId, HackId, Id, Label, Message, Mined, Preamble, PreambleId, Rubric, Side, Split, Time, World,
    WorldContent, WorldId,
};

fn write(store: &Store, key: &str, text: &str) {
    let record = Preamble {
        id: PreambleId::with_suffix(key),
        system: vec![Message::assistant(text.into(), Vec::new())],
        tools: Vec::new(),
    };
    let put = |transaction: &mut Transaction| {
        transaction.put_preamble(&record);
        Ok(())
    };
    store.archive().write(put).unwrap();
}

fn contents(store: &Store, after: &str) -> Vec<(String, String)> {
    let pair = |record: Preamble| (record.id.to_string(), record.system[0].text());
    store.archive().after(after).map(|record| pair(record.unwrap())).collect()
}

fn seal(store: &Store) {
    store.archive().with_all_sealed(|_| Ok(())).unwrap();
}

#[test]
fn a_table_behaves_like_a_sorted_map() {
    let (store, _folder) = Store::temporary();
    let mut expected = BTreeMap::new();
    for neighbour in ["side", "side.", "side0", "sides/a"] {
        store.state().unwrap().insert(neighbour, "not ours").unwrap();
    }
    let mut random = fastrand::Rng::with_seed(1);
    for step in 0..500 {
        let key: String =
            (0..random.usize(1..4)).map(|_| ['a', '/', '\0', '🦀'][random.usize(..4)]).collect();
        let side = Side { split_key: key.clone(), split: [Split::Train, Split::HeldOut][random.usize(..2)] };
        if random.bool() {
            store.put(&side).unwrap();
            expected.insert(key.clone(), side.split);
        } else {
            store.remove::<Side>(&key).unwrap();
            expected.remove(&key);
        }
        if step % 200 == 199 {
            store.scrub().unwrap();
        }
        assert_eq!(store.get::<Side>(&key).unwrap().map(|side| side.split), expected.get(&key).copied());
        assert_eq!(store.count::<Side>(), expected.len());
        let later: Vec<_> = store.after::<Side>(&key).map(|side| side.unwrap().split_key).collect();
        assert_eq!(later, expected.keys().filter(|other| **other > key).cloned().collect::<Vec<_>>());
    }
    assert_eq!(store.reopened().count::<Side>(), expected.len());
}

#[test]
fn the_archive_behaves_like_a_sorted_map_through_seals_and_restarts() {
    let (mut store, _folder) = Store::temporary();
    let mut expected = BTreeMap::new();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..12 {
        for _ in 0..random.usize(..120) {
            let key = random.u8(..).to_string();
            let text = (0..random.usize(..2000)).map(|_| random.alphanumeric()).collect::<String>();
            write(&store, &key, &text);
            expected.insert(format!("preamble-{key}"), text);
        }
        if random.bool() {
            seal(&store);
        } else {
            store = store.reopened();
        }
        let after = format!("preamble-{}", random.u8(..));
        assert_eq!(
            contents(&store, &after),
            expected.clone().into_iter().filter(|(key, _)| *key > after).collect::<Vec<_>>()
        );
        for key in (0..256).map(|number| format!("preamble-{number}")) {
            let found = store.archive().get::<Preamble>(&key).unwrap().map(|record| record.system[0].text());
            assert_eq!(found.as_ref(), expected.get(&key));
        }
    }
}

#[test]
fn retention_removes_the_oldest_segments_by_size_and_by_age() {
    let (store, _folder) = Store::temporary();
    for key in ["a", "b", "c"] {
        write(&store, key, "text");
        seal(&store);
    }
    let left = |limits| {
        store.archive().tend(limits, chrono::Utc::now()).unwrap();
        assert_eq!(folder::entries(&store.folder().segments()).unwrap().len(), contents(&store, "").len());
        contents(&store, "").into_iter().map(|(key, _)| key).collect::<Vec<_>>()
    };
    assert_eq!(left(Limits::NONE).len(), 3);
    assert_eq!(
        left(Limits { bytes: store.archive().bytes() - 1, ..Limits::NONE }),
        ["preamble-b", "preamble-c"]
    );
    assert_eq!(left(Limits { age: TimeDelta::zero(), ..Limits::NONE }).len(), 0);
}

#[test]
fn a_segment_with_any_byte_changed_is_refused_or_still_right() {
    let (store, _folder) = Store::temporary();
    write(&store, "a", "some text");
    seal(&store);
    let path = folder::entries(&store.folder().segments()).unwrap().remove(0);
    let read = || Arc::new(Segment::open(&path)?).entries().collect::<Result<Vec<_>>>();
    let whole = fs::read(&path).unwrap();
    let expected = read().unwrap();
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0x55;
        for damaged in [&changed[..], &whole[..at]] {
            fs::write(&path, damaged).unwrap();
            assert!(
                matches!(read(), Err(StoreError::Damaged { .. })) || read().unwrap() == expected,
                "byte {at}"
            );
        }
    }
}

#[test]
fn files_that_a_kill_cut_short_while_the_store_opened_do_no_harm() {
    let (store, _folder) = Store::temporary();
    write(&store, "kept", "text");
    let before = contents(&store, "");
    let databases = [store.folder().states(), store.folder().spans()].map(|it| folder::entries(&it).unwrap());
    for database in databases.concat().iter().filter(|path| path.is_dir()) {
        fs::write(database.join("snap.7FFFFFFFFFFFFFFF.generating"), "").unwrap();
    }
    let new_span = store.folder().spans().join("999999999999999-new");
    fs::create_dir(&new_span).unwrap();
    fs::write(new_span.join("conf"), "segment_size: 524288\nuse_compression: false\nversion: 0.34\n")
        .unwrap();
    assert_eq!(contents(&store.reopened(), ""), before);
}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "3").unwrap();
    let error = Store::open(&DataFolder::new(folder.path()).unwrap()).err().unwrap();
    assert!(error.to_string().contains(r#"has format "3", and this build reads format 2"#), "{error}");
}

fn mined(number: u32, agent: &str, seconds: i64, has_label: bool) -> Mined {
    let at = Time::from_timestamp(seconds, 0).unwrap();
    let label = has_label.then(|| json!({"failed": true, "source": "person"}));
    let mined = json!({
        "episode": EpisodeId::of(&number), "agent": agent, "user_keys": [], "last_call": "call-1", "at": at,
        "feedback": [], "first_mined_at": at, "miners": [], "findings": [], "label": label,
        "side": {"split_key": "key", "split": "train"},
    });
    serde_json::from_value(mined).unwrap()
}

#[test]
fn the_indexes_agree_with_the_table_through_changes_and_a_restore() {
    let (store, _folder) = Store::temporary();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let number = random.u32(..40);
        let agent = ["desk", "desk/2"][number as usize % 2];
        match random.u8(..4) {
            0 => store.remove::<Mined>(EpisodeId::of(&number)).unwrap(),
            _ => store.put(&mined(number, agent, random.i64(-5..20), random.bool())).unwrap(),
        }
    }
    let (restored, _other_folder) = Store::temporary();
    restored.restore(restored.unpack(store.back_up().unwrap()).unwrap()).unwrap();

    let mut all: Vec<Mined> = store.all().map(Result::unwrap).collect();
    all.sort_by_key(|it| std::cmp::Reverse((it.at, it.episode.clone())));
    let only = |is_wanted: fn(&Mined) -> bool| Vec::from_iter(all.iter().filter(|it| is_wanted(it)).cloned());
    let labelled = only(|it| it.label.is_some());
    for store in [store, restored] {
        assert_eq!(Vec::from_iter(store.mined_newest_first().map(Result::unwrap)), all);
        assert_eq!(Vec::from_iter(store.mined_of("desk").map(Result::unwrap)), only(|it| it.agent == "desk"));
        assert_eq!(Vec::from_iter(store.mined_with_labels().map(Result::unwrap)), labelled);
        assert_eq!(store.state().unwrap().scan_prefix("index/").count(), all.len() + labelled.len());
    }
}

#[test]
fn format_1_gains_its_indexes_and_the_hack_that_holds_a_rubric_back() {
    let (store, _folder) = Store::temporary();
    let episode = mined(1, "desk", 5, false);
    let rubric = json!({
        "id": "rubric-1", "agent": "desk", "mode": "mode-1", "mode_key": "key", "failure_mode": "key", "version": 1,
        "criteria": [], "state": "drafted", "drafted_from": [], "tried_on": [], "trials": [],
        "audit": {"passed": 0, "failed": 0, "unscored": 0},
        "red_team": {"scoring": "", "inputs": "", "tried": 1, "held_back": "it pays hack-07, of the kind `empty`; mend it"},
    });
    for (key, record) in
        [(format!("mined/{}", episode.episode), json!(episode)), ("rubric/rubric-1".into(), rubric)]
    {
        store.state().unwrap().insert(key, record.to_string().as_bytes()).unwrap();
    }
    fs::write(store.folder().format(), "1").unwrap();

    let store = store.reopened();
    assert_eq!(Vec::from_iter(store.mined_of("desk").map(Result::unwrap)), [episode]);
    let tried = store.require::<Rubric>("rubric-1").unwrap().red_team.unwrap();
    assert_eq!(tried.paid_hack, Some(HackId::with_suffix("07")));
    assert_eq!(fs::read_to_string(store.folder().format()).unwrap(), "2");
}

#[test]
fn an_owners_records_go_from_every_table_with_their_parts() {
    let (store, _folder) = Store::temporary();
    for number in [1, 2] {
        let episode = EpisodeId::of(&number);
        let world = json!({
            "id": WorldId::of(&number), "agent": "desk", "plugin": {"name": "", "hash": ""},
            "created_at": Time::default(), "fitted_on": [EpisodeId::of(&9), episode], "asks_a_model": false,
            "inputs": "", "fidelity": {"calls": 0, "answered": 0, "matched": 0}, "tools": {},
        });
        store.put(&serde_json::from_value::<World>(world).unwrap()).unwrap();
        store.put(&WorldContent { id: WorldId::of(&number), bytes: Default::default() }).unwrap();
        store.put(&mined(number, "desk", 0, true)).unwrap();
        store.put(&Label { episode, failed: true, at: Time::default() }).unwrap();
    }
    let counts = || {
        [
            store.count::<World>(),
            store.count::<WorldContent>(),
            store.count::<Mined>(),
            store.count::<Label>(),
        ]
    };
    let first = [EpisodeId::of(&1)].into();
    store.remove_data_of(Owner::Task, &first).unwrap();
    assert_eq!(counts(), [2; 4]);
    store.remove_data_of(Owner::Episode, &first).unwrap();
    assert_eq!(counts(), [1; 4]);
    assert!(store.get::<WorldContent>(WorldId::of(&2)).unwrap().is_some());
}
