"""A real Kubernetes API server on loopback. It has no node and no controller, so no pod runs."""

import json
import os
import secrets
import ssl
import urllib.error
import urllib.request

from installed import run
from monitoring import free_address, scratch_folder, start
from support import wait_for


class ApiServer:
    def __init__(self, cleanup):
        folder, self.token = scratch_folder(cleanup), secrets.token_hex()
        clients, peers, address = f"http://{free_address()}", f"http://{free_address()}", free_address()
        self.url, self.certificate = f"https://{address}", folder / "apiserver.crt"
        start(
            cleanup,
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
        start(
            cleanup,
            "kube-apiserver",
            f"--etcd-servers={clients}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={address.split(':')[1]}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={folder}/accounts.key",
            f"--service-account-signing-key-file={folder}/accounts.key",
            "--service-cluster-ip-range=10.0.0.0/24",
            # Controllers do the other half of their work.
            "--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection",
        )
        config = {
            "clusters": [
                {
                    "name": "test",
                    "cluster": {"server": self.url, "certificate-authority": str(self.certificate)},
                }
            ],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps(config))
        # Nothing of the caller's own, so that helm can reach no other cluster.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": f"{folder}/config"}
        wait_for("the API server", lambda: self.ask("/readyz") == "ok", 300)

    def ask(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        try:
            https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
            with urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(
                request, timeout=60
            ) as reply:
                return json.load(reply) if "json" in reply.headers["Content-Type"] else reply.read().decode()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path}: {error.read().decode()}") from None
        except OSError as error:
            raise AssertionError(f"no answer from the API server: {error}") from None

    def helm(self, *arguments):
        return run("helm", *arguments, env=self.environment)

    def define(self, group, kind, version="v1"):
        """A custom resource that may hold anything."""
        plural = kind.lower() + "s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.ask("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        wait_for(kind, lambda: kind in str(self.ask(f"/apis/{group}/{version}")))
