//! The folders and repositories that tasks are made from.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Pattern, count};
use crate::model::DEFAULT_AGENT;

const EXTENSIONS: [&str; 6] = ["md", "markdown", "mdx", "txt", "rst", "adoc"];
const TEST_FILES: [&str; 4] = [
    r"(^|/)(tests?|specs?|__tests__|testdata)/",
    r"(^|/)test_[^/]*$",
    r"([._-](tests?|spec)|Tests?)\.[^/.]+$",
    r"(^|/)(conftest\.py|pytest\.ini|tests?\.[^/.]+)$",
];

table! {
    Documents {
        folder: PathBuf = PathBuf::new(),
        agent: String = DEFAULT_AGENT.into(),
        model: Option<String> = None,
        extensions: Vec<String> = EXTENSIONS.map(Into::into).into(),
        max_files: NonZeroUsize = count(1000),
        max_file_kib: NonZeroUsize = count(256),
    }
}

table! {
    Repository {
        path: PathBuf = PathBuf::new(),
        agent: String = DEFAULT_AGENT.into(),
        model: Option<String> = None,
        branch: String = "HEAD".into(),
        commits: NonZeroUsize = count(100),
        /// Git's pathspecs.
        paths: Vec<String> = Vec::new(),
        test_files: Vec<Pattern> = TEST_FILES.map(|it| Pattern(it.parse().expect("it is valid"))).into(),
        test_command: Vec<String> = Vec::new(),
        #[serde(with = "humantime_serde")]
        time_limit: Duration = Duration::from_mins(5),
        /// The names of the variables that the command inherits, besides `PATH`.
        pass_env: Vec<String> = Vec::new(),
        concurrency: NonZeroUsize = count(2),
    }
}

impl Documents {
    pub fn reads(&self, path: &Path) -> bool {
        let is_wanted = |wanted: &String| {
            path.extension()
                .is_some_and(|own| own.eq_ignore_ascii_case(wanted.trim_start_matches(['*', '.'])))
        };
        self.extensions.iter().any(is_wanted)
    }
}

impl Repository {
    pub fn is_test(&self, path: &str) -> bool {
        self.test_files.iter().any(|Pattern(pattern)| pattern.is_match(path))
    }

    /// All that decides whether a reply passes a commit's tests.
    pub fn test_setup(&self) -> impl Serialize + '_ {
        let patterns: Vec<_> = self.test_files.iter().map(|Pattern(pattern)| pattern.as_str()).collect();
        (&self.paths, patterns, &self.test_command, self.time_limit, &self.pass_env)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_usual_test_files_are_known() {
        let table = Repository::default();
        for path in [
            "tests/a.rs",
            "a/test_b.py",
            "a_test.go",
            "a.spec.ts",
            "ATest.java",
            "src/tests.rs",
            "conftest.py",
        ] {
            assert!(table.is_test(path), "{path}");
        }
        for path in ["src/latest.rs", "contest/a.py", "attest_a.py", "testing.md"] {
            assert!(!table.is_test(path), "{path}");
        }
    }

    #[test]
    fn the_documented_tables_hold_the_defaults() {
        let page = include_str!("../../docs/sources.md");
        let block = |number: usize| -> Config {
            toml::from_str(page.split("```toml").nth(number).unwrap().split("```").next().unwrap()).unwrap()
        };
        let documents = Documents { folder: PathBuf::new(), ..block(1).documents["help"].clone() };
        assert_eq!(format!("{documents:?}"), format!("{:?}", Documents::default()));
        let repository = Repository {
            path: PathBuf::new(),
            test_command: Vec::new(),
            ..block(2).repositories["app"].clone()
        };
        assert_eq!(format!("{repository:?}"), format!("{:?}", Repository::default()));
    }
}
