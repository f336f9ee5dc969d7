"""Runs another project's tests on a copy, where they can reach and change nothing else. Linux, as root."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "OPENAI_API_KEY": "dummy",
    "ANTHROPIC_API_KEY": "dummy",
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "LANGSMITH_TRACING": "false",
}


class Sandbox:
    """No network but loopback, its own processes, a read-only root, a scratch home, no capabilities."""

    def __init__(self, source, work, python, environment):
        """A variable that `environment` sets to None is left out."""
        self.work, self.python, self.environment = work, python, environment
        self.root = shutil.copytree(source, work / "copy", symlinks=True)
        self.log = work / "log"
        shutil.copytree(Path(__file__).parent, work / "plugin/labeller")
        (work / "home").mkdir()
        (work / "tmp").mkdir()

    def run_python(self, arguments, timeout, **variables):
        work = self.work
        import_path = [
            folder for folder in (work / "plugin", self.root / "src", self.root) if folder.is_dir()
        ]
        environment = {
            **ENVIRONMENT,
            "PATH": f"{self.python.parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": work / "home",
            "PYTHONPYCACHEPREFIX": work / "pyc",
            **self.environment,
            "PYTHONPATH": os.pathsep.join(map(str, import_path)),
            **variables,
        }
        settings = [f"{name}={value}" for name, value in environment.items() if value is not None]
        commands = [["set", "-e"], ["ip", "link", "set", "lo", "up"]]
        for folder, mode in ((self.python.parent.parent, "ro"), (work, "rw")):
            # What lies in /tmp has to be in the /tmp that will cover it.
            inner = work / folder.relative_to("/") if folder.is_relative_to("/tmp") else folder
            commands += [
                ["mkdir", "-p", inner],
                ["mount", "--bind", folder, inner],
                ["mount", "-o", f"remount,bind,{mode}", inner],
            ]
        powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        commands += [
            ["mount", "--rbind", work / "tmp", "/tmp"],
            ["mount", "-o", "remount,bind,ro", "/"],
            ["cd", self.root],
            [*powerless, "env", "-i", *settings, self.python, *arguments],
            ["exit"],  # Keeps the shell as the first process, which reaps the others.
        ]
        script = "\n".join(shlex.join(map(str, command)) for command in commands)
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with self.log.open("a") as log:
            command = ["timeout", "-s", "KILL", str(timeout), *unshare, "bash", "-c", script]
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False)
