"""A plugin's author at a shell, in a folder outside the repository."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
BINARY = Path(os.environ.get("OUTRIGGER_BINARY") or REPOSITORY / "target/release/outrigger")
PATIENCE = 600


@dataclass
class Author:
    home: Path

    def shell(self, *command, status=0, cwd=None, **variables):
        """Gives stdout, or all that was said if the command is meant to fail."""
        # A developer's own config or collector must not reach the test.
        own = ("OUTRIGGER_", "OTEL_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        done = subprocess.run(
            command,
            cwd=cwd or self.home,
            env=kept | variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status == 0 else done.stdout + done.stderr

    def outrigger(self, *arguments, **options):
        return self.shell(BINARY.absolute(), *arguments, **options)

    def new(self, folder, language):
        self.outrigger("plugin", "new", folder, "--lang", language)
        return self.home / folder

    def with_data(self, *arguments, **options):
        return self.outrigger(*arguments, "--data-dir=data", "--config=config.toml", **options)

    def configure(self, text):
        (self.home / "config.toml").write_text(text)

    def import_log(self, conversations):
        lines = (json.dumps({"id": key, "messages": value}) for key, value in conversations.items())
        (self.home / "log.jsonl").write_text("\n".join(lines))
        self.with_data("import", "log.jsonl")

    def mine(self):
        """Gives the run's id."""
        return json.loads(self.with_data("run", "mine", "--json"))["id"]

    def episodes(self):
        rows = map(json.loads, self.with_data("episodes", "--json").splitlines())
        return {row["external_id"]: row for row in rows}

    def findings(self, plugin):
        """The plugin's stored findings, by episode."""
        episodes = self.episodes()
        assert not any(row["plugin_errors"] for row in episodes.values()), episodes
        return {
            key: [finding for finding in row["findings"] if finding["plugin"]["name"] == plugin]
            for key, row in episodes.items()
        }
