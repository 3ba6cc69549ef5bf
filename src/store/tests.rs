use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::segment::Segment;
use super::*;
use crate::model::{Id, Message, Preamble, PreambleId, Side, Split};

fn write(store: &Store, key: &str, text: &str) {
    let record = Preamble {
        id: PreambleId::with_suffix(key),
        system: vec![Message::assistant(text.into(), Vec::new())],
        tools: Vec::new(),
    };
    let put = |_: &Span, changes: &mut Changes| {
        changes.put(&record);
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

fn reopen(store: Store) -> Store {
    let folder = store.0.folder.clone();
    store.flush().unwrap();
    drop(store);
    // sled's threads let go of its lock a little later.
    std::iter::repeat_with(|| Store::open(&folder))
        .find(|opened| !matches!(opened, Err(StoreError::Locked(_))))
        .unwrap()
        .unwrap()
}

#[test]
fn a_table_behaves_like_a_sorted_map() {
    let ((store, _folder), mut expected) = (Store::temporary(), BTreeMap::new());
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
    assert_eq!(reopen(store).count::<Side>(), expected.len());
}

#[test]
fn the_archive_behaves_like_a_sorted_map_through_seals_and_restarts() {
    let ((mut store, _folder), mut expected) = (Store::temporary(), BTreeMap::new());
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..12 {
        for _ in 0..random.usize(..120) {
            let (key, text) = (
                random.u8(..).to_string(),
                (0..random.usize(..2000)).map(|_| random.alphanumeric()).collect::<String>(),
            );
            write(&store, &key, &text);
            expected.insert(format!("preamble-{key}"), text);
        }
        if random.bool() {
            seal(&store);
        } else {
            store = reopen(store);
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
        assert_eq!(folder::entries(&store.0.folder.segments()).unwrap().len(), contents(&store, "").len());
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
    let path = folder::entries(&store.0.folder.segments()).unwrap().remove(0);
    let read = || Arc::new(Segment::open(&path)?).entries().collect::<Result<Vec<_>>>();
    let (whole, expected) = (fs::read(&path).unwrap(), read().unwrap());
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
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("format"), "2").unwrap();
    let error = Store::open(&DataFolder::new(folder.path()).unwrap()).err().unwrap();
    assert!(error.to_string().contains(r#"has format "2", and this build reads format 1"#), "{error}");
}
