"""A stand-in for the W&B server on the loopback address. It keeps what it receives."""

import gzip
import itertools
import json
import math
import re
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlparse

import numpy as np
import yaml

PROJECT = {"id": "p", "internalId": "p", "name": "lab", "entity": {"id": "e", "name": "team"}}
LAST_PAGE = {"__typename": "PageInfo", "endCursor": None, "hasNextPage": False}
WHEN = "2020-01-01T00:00:00"


def connection(nodes, start=0):
    edges = [{"node": node, "cursor": str(index)} for index, node in enumerate(nodes, start)]
    return {"edges": edges, "pageInfo": LAST_PAGE, "totalCount": len(edges)}


def axis(spec):
    if spec.get("distribution") == "q_uniform":
        return np.arange(spec["min"], spec["max"], spec["q"]).tolist()
    return spec.get("values") or [spec["value"]]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        with self.server.mutex:
            status, answer = self.server.answer(
                self.command, unquote(urlparse(self.path).path), body
            )
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = serve


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.mutex = threading.Lock()
        self.runs = defaultdict(lambda: {"history": [], "summary": {}, "config": {}})
        self.files, self.artifacts, self.bodies, self.unknown = {}, {}, [], set()
        self.sweep, self.waiting, self.handed = None, [], 0
        self.down_from = None  # a word; from the first request that has it, all get an error
        self.down = False
        self.failing = set()  # operations that are refused
        self.stops = lambda run: False  # whether the server stops a run, as its Hyperband does
        self.tells_stops = False  # in the reply to the file stream, and not through the agent
        self.looks_after = 0  # seconds of a run before which no stop comes
        self.most_calls = None  # (calls, seconds): any beyond that are refused and counted
        self.calls, self.refused = [], 0
        self.deleted = set()  # runs that are still listed, but gone when they are asked for
        self.ended = False  # the sweep, whatever is still waiting
        self.page, self.expected, self.sweeps, self.downloads = 50, 0, 0, 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # clients do hang up
            super().handle_error(request, address)

    def answer(self, method, path, body):
        self.bodies.append(body)
        self.down |= self.down_from is not None and self.down_from.encode() in body
        if self.down:
            return 500, {}
        if method == "PUT":
            self.files[path] = body
            return 200, {}
        if method == "GET":
            self.downloads += 1
            return (200, self.files[path]) if path in self.files else (404, {})
        request = json.loads(body)
        if path.endswith("/file_stream"):
            return 200, self.stream(self.runs[path.split("/")[-2]], request)
        name = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
        self.calls.append((time.monotonic(), name))
        calls, seconds = self.most_calls or (math.inf, 0)
        if sum(when > time.monotonic() - seconds for when, _ in self.calls) > calls:
            self.refused += 1
            return 429, {"errors": [{"message": "rate limit exceeded"}]}
        self.query, given = request["query"], request.get("variables") or {}
        if self.deleted & {given.get("run"), given.get("name")}:
            return 200, {"data": {"project": {"run": None}}}
        if name in self.failing:
            return 400, {"errors": [{"message": "not now"}]}
        if not hasattr(self, name):
            self.unknown.add(name)
            return 200, {"data": {}}
        return 200, {"data": getattr(self, name)(given)}

    def stream(self, run, request):
        lines = {
            name: [json.loads(line) for line in part["content"]]
            for name, part in request.get("files", {}).items()
            if "json" in name
        }
        run["history"] += lines.get("wandb-history.jsonl", [])
        run["summary"] = lines.get("wandb-summary.json", [run["summary"]])[-1]
        if request.get("preempting"):
            run["state"] = "preempting"
        if request.get("complete"):
            run["exit"] = request.get("exitcode") or 0
            # Exit code 0 means completed, and only a run that was marked is handed out again.
            if run["exit"] and run.get("state") == "preempting":
                run["state"] = "preempted"
                self.waiting.insert(0, run["order"] | {"type": "resume"})
            else:
                run["state"] = "failed" if run["exit"] else "finished"
        return {
            "exitcode": None,
            "limits": {},
            "stopped": self.tells_stops and self.is_stopped(run),
        }

    def is_stopped(self, run):
        began = run.setdefault("began", time.monotonic())
        return time.monotonic() - began >= self.looks_after and bool(self.stops(run))

    def Viewer(self, _):
        user = {"id": "u", "name": "u", "username": "u", "email": "u@example.org", "entity": "team"}
        user |= {"admin": False, "flags": "{}", "deletedAt": None}
        return {"viewer": user | {"apiKeys": connection([]), "teams": connection([])}}

    GetViewer = GetDefaultEntity = Viewer

    def ServerFeaturesQuery(self, _):
        return {"serverInfo": {"features": []}}

    def UpsertSweep(self, given):
        self.sweep, self.sweeps = given["config"], self.sweeps + 1
        parameters = yaml.safe_load(self.sweep)["parameters"]
        self.waiting = [
            {
                "type": "run",
                "args": {k: {"value": v} for k, v in zip(parameters, point, strict=True)},
            }
            for point in itertools.product(*map(axis, parameters.values()))
        ]
        self.expected = len(self.waiting)
        return {
            "upsertSweep": {
                "sweep": {"name": f"s{self.sweeps}", "project": PROJECT},
                "configValidationWarnings": [],
            }
        }

    def GetSweep(self, _):
        sweep = {
            "__typename": "Sweep",
            "id": "s",
            "name": f"s{self.sweeps}",
            "displayName": "s",
            "method": "grid",
        }
        sweep |= {
            "state": "RUNNING" if self.waiting and not self.ended else "FINISHED",
            "description": "",
            "bestLoss": None,
            "config": self.sweep,
        }
        sweep |= {
            "createdAt": WHEN,
            "updatedAt": WHEN,
            "runCount": 0,
            "runCountExpected": self.expected,
        }
        return {
            "project": {
                "sweep": sweep | {"runs": connection([]), "controller": None, "scheduler": None}
            }
        }

    SweepWithRuns = GetSweep

    def CreateAgent(self, _):
        return {"createAgent": {"agent": {"id": "agent"}}}

    def Heartbeat(self, given):
        running = json.loads(given.get("runState") or "{}")
        commands = [
            {"type": "stop", "run_id": n}
            for n in running
            if not self.tells_stops and self.is_stopped(self.runs[n])
        ]
        if not running:
            commands = [{"type": "exit"}]
            if self.waiting:
                self.handed += "run_id" not in self.waiting[0]
                program = yaml.safe_load(self.sweep).get("program", "")
                order = {"run_id": f"run{self.handed}", "program": program} | self.waiting.pop(0)
                commands = [order]
                run = self.runs[order["run_id"]]
                run |= {"order": order, "sweep": f"s{self.sweeps}", "state": "running"}
                run["config"] |= {name: spec["value"] for name, spec in order["args"].items()}
        return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(commands)}}

    def UpsertBucket(self, given):
        name = given.get("name") or given["id"]
        run = self.runs[name]
        run |= {"started": True} | {
            key: given[key]
            for key in ("groupName", "sweep", "displayName", "tags", "jobType")
            if given.get(key)
        }
        run["config"] |= {
            k: v.get("value") for k, v in json.loads(given.get("config") or "{}").items()
        }
        bucket = {"id": name, "name": name, "displayName": name, "config": given.get("config")}
        bucket |= {"project": PROJECT, "sweepName": run.get("sweep"), "historyLineCount": 0}
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def RunResumeStatus(self, given):
        run, bucket = self.runs[given["name"]], None
        if run.get("started"):
            bucket = {"id": given["name"], "name": given["name"], "displayName": "a run"}
            bucket |= {"summaryMetrics": json.dumps(run["summary"]), "config": "{}", "tags": []}
            bucket |= {"historyTail": json.dumps([json.dumps(row) for row in run["history"][-1:]])}
            bucket |= {"historyLineCount": len(run["history"]), "logLineCount": 0}
            bucket |= {"eventsLineCount": 0, "eventsTail": "[]", "wandbConfig": '{"t": {}}'}
        return {"model": PROJECT | {"bucket": bucket}}

    def RunStoppedStatus(self, given):
        """Only for the trial's own question, so that the agent's signal is what stops a run."""
        asked = self.runs.get(given.get("run"))
        return {"project": {"run": {"stopped": bool(asked and self.is_stopped(asked))}}}

    def CreateRunFiles(self, given):
        files = [
            {"name": name, "uploadUrl": f"{self.url}/run/{given['run']}/{quote(name)}"}
            for name in given["files"]
        ]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}

    def ArtifactType(self, _):
        return {"project": {"artifact": None}}

    def CreateArtifact(self, given):
        """One with the same name and digest stays with the run that logged it first."""
        keys = ("artifactCollectionName", "digest")
        same = [
            n for n, a in self.artifacts.items() if all(a[k] == given["input"][k] for k in keys)
        ]
        name = same[0] if same else f"a{len(self.artifacts)}"
        self.artifacts.setdefault(name, given["input"])
        artifact = {
            "id": name,
            "digest": given["input"]["digest"],
            "state": "COMMITTED" if same else "PENDING",
        }
        return {
            "createArtifact": {
                "artifact": artifact | {"artifactSequence": {"latestArtifact": None}}
            }
        }

    def CreateArtifactManifest(self, given):
        name = given.get("input", given)["artifactID"]
        file = {"id": name, "uploadUrl": f"{self.url}/manifest/{name}", "uploadHeaders": []}
        return {"createArtifactManifest": {"artifactManifest": {"id": name, "file": file}}}

    def CreateArtifactFiles(self, given):
        nodes = [
            {
                "name": file["name"],
                "uploadUrl": f"{self.url}/artifact/{file['artifactID']}/{quote(file['name'])}",
                "uploadHeaders": [],
                "artifact": {"id": file["artifactID"]},
            }
            for file in given["input"]["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": connection(nodes)}}

    def CommitArtifact(self, given):
        self.artifacts[given["artifactID"]]["committed"] = True
        return {"commitArtifact": {"artifact": {"id": given["artifactID"], "digest": ""}}}

    def node(self, name):
        run = self.runs[name]
        node = {"id": name, "name": name, "sweepName": run["sweep"], "state": run.get("state")}
        config = json.dumps({key: {"value": value} for key, value in run["config"].items()})
        node |= {"config": config} if re.search(r"\bconfig\b", self.query) else {}
        return node | {"tags": [], "createdAt": WHEN, "projectId": "1"}

    def Run(self, given):
        return {"project": {"run": self.node(given["name"])}}

    def Runs(self, given):
        sweep = re.search(r"s\d+", given["filters"])[0]
        names = [name for name, run in self.runs.items() if run.get("sweep") == sweep]
        start = int(given.get("cursor") or -1) + 1
        page = connection(map(self.node, names[start : start + self.page]), start)
        page["pageInfo"] = LAST_PAGE | {"hasNextPage": start + self.page < len(names)}
        project = {"internalId": "p", "runCount": len(names), "readOnly": False}
        return {"project": project | {"runs": page}}

    def RunOutputArtifacts(self, given):
        blank = dict.fromkeys(("description", "metadata", "historyStep", "commitHash", "updatedAt"))
        blank |= {"__typename": "Artifact", "versionIndex": 0, "ttlDurationSeconds": 0, "size": 0}
        blank |= {"ttlIsInherited": False, "tags": [], "aliases": []}
        blank |= {"fileCount": 1, "createdAt": WHEN, "digestAlgorithm": "MANIFEST_MD5"}
        nodes = [
            blank
            | {
                "id": name,
                "digest": made["digest"],
                "state": "COMMITTED" if made.get("committed") else "PENDING",
                "artifactType": {"name": made["artifactTypeName"]},
            }
            | {
                "artifactSequence": {
                    "__typename": "ArtifactSequence",
                    "name": name,
                    "project": PROJECT,
                }
            }
            for name, made in self.artifacts.items()
            if made["runName"] == given["run"]
        ]
        return {"project": {"run": {"artifacts": connection(nodes)}}}

    def FetchArtifactManifest(self, given):
        if f"/manifest/{given['id']}" not in self.files:
            return {"artifact": {"currentManifest": None}}
        return {
            "artifact": {
                "currentManifest": {"file": {"directUrl": f"{self.url}/manifest/{given['id']}"}}
            }
        }

    def stored(self, artifact):
        start = f"/artifact/{artifact}/"
        return {
            path.removeprefix(start): self.url + quote(path)
            for path in self.files
            if path.startswith(start)
        }

    def GetArtifactMembershipFileUrls(self, given):
        urls = self.stored(given["collection"])
        nodes = [
            {"__typename": "File", "name": name, "directUrl": url} for name, url in urls.items()
        ]
        found = {
            "__typename": "ArtifactSequence",
            "artifactMembership": {"files": connection(nodes)},
        }
        return {"project": {"artifactCollection": found}}
