"""Plays the kubelet for a pod's weir container: the image's files as a read-only root, the
manifest's user, mounts, variables, command, probes and hook, and weir as PID 1.

Pods share this machine's network, so each gets its own admin port."""

import json
import os
import signal
import subprocess
import time
import urllib.error
from pathlib import Path

from stage import BUILD, fetch, free_address, wait_for


def publish(folder, files):
    """Updates a volume as the kubelet does: by swapping the link that its files go through."""
    version = folder / f"..{time.monotonic_ns()}"
    version.mkdir(parents=True)
    (folder / "..next").symlink_to(version.name)
    for name, text in files.items():
        (version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..next").rename(folder / "..data")


class Pod:
    def __init__(self, stage, name, workload, volumes, variables):
        """`volumes` has the folder of each ConfigMap and Secret. `variables` adds to the manifest's."""
        self.spec = workload["spec"]["template"]["spec"]
        self.container, *self.others = self.spec["containers"]
        self.address = free_address()
        home = stage.folder / f"{name}-{time.monotonic_ns()}"
        home.mkdir()
        self.log_path = home / "log"

        assert self.container["securityContext"]["readOnlyRootFilesystem"]
        user = self.spec["securityContext"]
        self.sandbox = ["bwrap", "--unshare-user", "--unshare-pid", "--as-pid-1"]
        self.sandbox += ["--die-with-parent", "--cap-drop", "ALL", "--clearenv"]
        self.sandbox += ["--uid", str(user["runAsUser"]), "--gid", str(user["runAsGroup"])]
        self.sandbox += ["--ro-bind", BUILD / "image", "/", "--proc", "/proc", "--dev", "/dev"]
        self.sandbox += ["--chdir", self.container["workingDir"]]
        sources = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = home if "emptyDir" in sources[mount["name"]] else volumes[mount["name"]]
            how = "--ro-bind" if mount.get("readOnly") else "--bind"
            self.sandbox += [how, folder, mount["mountPath"]]
        self.sandbox += ["--bind", stage.folder, "/tmp"]  # the scripted plugin and its ledger

        variables = {"PATH": "/usr/bin", "WEIR_ADMIN_LISTEN": self.address, **variables}
        self.check_port(volumes)
        for variable in self.container.get("env", []):
            assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name"
            variables[variable["name"]] = name
        for pair in variables.items():
            self.sandbox += ["--setenv", *pair]

        with self.log_path.open("w") as log:
            command = self.container["command"] + self.container["args"]
            self.process = subprocess.Popen(self.sandbox + command, stdout=log, stderr=log)
        stage.callback(self.process.wait)
        stage.callback(self.process.kill)
        wait_for(f"{name}'s startup probe", lambda: self.passes("startupProbe"))

    def check_port(self, volumes):
        """The kubelet comes to the pod's own address, at the port that each probe names."""
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        config = (volumes["config"] / "runtime.conf").read_text().splitlines()
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            assert f"listen = :{ports[self.container[probe]['httpGet']['port']]}" in config

    def passes(self, probe):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            fetch(f"http://{self.address}{self.container[probe]['httpGet']['path']}")
        except (urllib.error.URLError, ConnectionError):
            return False
        return True

    def execute(self, *command):
        return subprocess.check_output(self.sandbox + list(command), text=True)

    def status(self):
        return json.loads(self.execute("weir", "status", "--json"))

    def running(self, lane):
        """How many partitions the lane has."""
        lanes = {each["name"]: each for each in self.status()["lanes"]}
        return len(lanes[lane]["partitions"])

    def logged(self, text):
        return [line for line in self.log_path.read_text().splitlines() if text in line]

    def pid(self):
        wrapper = self.process.pid
        return int(Path(f"/proc/{wrapper}/task/{wrapper}/children").read_text())

    def delete(self):
        self.execute(*self.container["lifecycle"]["preStop"]["exec"]["command"])
        assert self.passes("livenessProbe") and not self.passes("readinessProbe")
        os.kill(self.pid(), signal.SIGTERM)
        status = self.process.wait(self.spec["terminationGracePeriodSeconds"])
        assert status == 0, self.log_path.read_text()
