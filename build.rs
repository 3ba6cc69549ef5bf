//! Lists the Python files that `outrigger demo` carries, leaving out tests and whatever tools left there.

use std::path::Path;
use std::{env, fs, io};

const EMBEDDED: [&str; 4] = [
    "trainer/requirements.txt",
    "trainer/outrigger_trainer",
    "examples/support-desk/requirements.txt",
    "examples/support-desk/support_desk",
];
const EXTENSIONS: [&str; 5] = ["py", "txt", "toml", "json", "sql"];

fn main() -> io::Result<()> {
    let mut entries = Vec::new();
    for path in EMBEDDED {
        println!("cargo::rerun-if-changed={path}");
        list(Path::new(path), &mut entries)?;
    }
    entries.sort();
    let out = env::var_os("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&out).join("python_sources.rs"), format!("&[{}]", entries.concat()))
}

fn list(path: &Path, entries: &mut Vec<String>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| list(&entry?.path(), entries));
    }
    if path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|kept| extension == *kept)) {
        entries.push(format!(
            r#"({path:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#
        ));
    }
    Ok(())
}
