"""A real kube-apiserver on etcd. It has no nodes, so it validates and stores but runs nothing."""

import json
import os
import subprocess

from stage import free_address, wait_for

TOKEN = "only-for-this-test"


class ApiServer:
    def __init__(self, stage):
        folder = stage.folder
        store, peer, self.address = free_address(), free_address(), free_address()
        self.cache = folder / "kubectl"
        key = folder / "accounts.key"
        subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True)
        (folder / "tokens.csv").write_text(f"{TOKEN},admin,1,system:masters\n")
        stage.start(
            "etcd",
            ["etcd", f"--data-dir={folder}/etcd", f"--listen-peer-urls=http://{peer}"]
            + [f"--{kind}-client-urls=http://{store}" for kind in ("listen", "advertise")],
            r"(ready to serve)",
        )
        server, _ = stage.start(
            "kube-apiserver",
            [
                "kube-apiserver",
                f"--etcd-servers=http://{store}",
                f"--cert-dir={folder}/certificates",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                f"--secure-port={self.address.split(':')[1]}",
                f"--token-auth-file={folder}/tokens.csv",
                f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}",
                "--service-account-issuer=weir-test",
                "--service-cluster-ip-range=10.0.0.0/24",
            ],
            r"(Serving securely)",
        )
        stage.callback(server.kill)
        wait_for("the API", lambda: self.attempt("get", "--raw=/readyz").returncode == 0)
        self.kubectl("create", "-f", os.environ["KEDA_DEFINITION"])
        self.kubectl("wait", "--for=condition=established", "crd", "--all")

    def attempt(self, *arguments, text=None):
        return subprocess.run(
            ["kubectl", "--kubeconfig=/dev/null", f"--server=https://{self.address}"]
            + ["--insecure-skip-tls-verify", f"--token={TOKEN}", "--warnings-as-errors"]
            + [f"--cache-dir={self.cache}", *arguments],
            input=text,
            capture_output=True,
            text=True,
            check=False,
        )

    def kubectl(self, *arguments, text=None):
        result = self.attempt(*arguments, text=text)
        assert result.returncode == 0, f"kubectl {arguments}: {result.stderr}"
        return result.stdout

    def apply(self, path):
        """Returns the objects as the server stored them, by "Kind/name"."""
        space = path.split("/")[-1]
        self.kubectl("create", "namespace", space)
        self.kubectl("label", "namespace", space, "pod-security.kubernetes.io/warn=restricted")
        text = subprocess.check_output(["kustomize", "build", path], text=True)
        apply = ["apply", "-n", space, "--validate=strict", "-o", "json", "-f", "-"]
        stored = json.loads(self.kubectl(*apply, text=text))["items"]
        for good, bad in [
            ("preStop", "preStopp"),
            ("runAsNonRoot: true", "runAsNonRoot: false"),
        ]:
            broken = text.replace(good, bad)
            refusal = self.attempt(*apply, "--dry-run=server", text=broken)
            assert refusal.returncode != 0, f"the server let {bad} pass"
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in stored}
