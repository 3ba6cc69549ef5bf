//! The environment that outrigger's wheel was installed in.

use std::path::PathBuf;
use std::process::Command;

/// Exits with 0 only if each `name==version` is installed. PyTorch's builds add such as `+cpu` to theirs.
const HAS_ALL: &str = "import sys; from importlib.metadata import version
pins = (pin.split('==') for pin in sys.argv[1:])
sys.exit(any(version(name).split('+')[0] != wanted for name, wanted in pins))";

/// None unless this binary is in a virtual environment that has all of these, as with the wheel's extra.
pub fn environment_with(requirements: &[&str]) -> Option<PathBuf> {
    let binary = std::env::current_exe().ok()?.canonicalize().ok()?;
    let environment = binary.parent()?.parent().filter(|folder| folder.join("pyvenv.cfg").exists())?;
    let mut check = Command::new(environment.join("bin/python"));
    check.args(["-I", "-c", HAS_ALL]).args(requirements).env_remove("OUTRIGGER_TOKEN");
    check.output().ok()?.status.success().then(|| environment.into())
}
