"""A loopback mock of the Hub API endpoints that publishing and loading use."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

MODEL_API = "/api/models/owner/name"
ROUTES = []


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


class LfsPointer(str):
    """The OID of an LFS object, which outlives the commits that refer to it."""


class MockHub(ThreadingHTTPServer):
    """A server with one repository, owner/name."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None
        self.requests = []
        self.unhandled_requests = []
        self.failing_path = None
        self.ignores_lfs_deletion = False
        self.commits = {}
        self.parents = {}
        self.lfs_objects = {}
        self.lfs_paths = {}
        self.branches = {}
        self.tags = {}
        self.pull_requests = {}
        self.add_commit({})

    @property
    def head(self):
        return self.branches["main"]

    def add_commit(self, files, squash=False):
        commit = compute_sha256(repr((self.commits, files)).encode())[:40]
        self.commits[commit] = files
        self.parents[commit] = None if squash else self.branches.get("main")
        self.branches["main"] = commit
        return commit

    def get_files(self, commit):
        """Return the files of ``commit``, or none if no ref can reach it."""
        reachable = set()
        for refs in (self.branches, self.tags, self.pull_requests):
            for ancestor in refs.values():
                while ancestor:
                    reachable.add(ancestor)
                    ancestor = self.parents[ancestor]
        if commit not in reachable:
            return {}
        files = dict(self.commits[commit])
        for path, data in files.items():
            if isinstance(data, LfsPointer):
                files[path] = self.lfs_objects.get(data)
        return files

    def has_content(self, data):
        return data in self.lfs_objects.values() or any(
            data in self.get_files(commit).values() for commit in self.commits
        )


class RequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def dispatch_request(self):
        hub = self.server
        path = self.path.partition("?")[0]
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((path, self.body))
        self.status = 200
        self.response_headers = {}
        data = None
        for methods, pattern, handler in ROUTES:
            match = re.fullmatch(pattern, path)
            if match and self.command in methods:
                if hub.failing_path and hub.failing_path in path:
                    self.status = 400
                else:
                    data = handler(hub, self, *map(unquote, match.groups()))
                break
        else:
            self.status = 404
            hub.unhandled_requests.append((self.command, path))
        if not isinstance(data, bytes):
            data = json.dumps({} if data is None else data).encode()
        self.send_response(self.status)
        self.send_header("Content-Length", len(data))
        for name, value in self.response_headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = dispatch_request


def register_route(methods, pattern):
    return lambda handler: ROUTES.append((methods.split(), pattern, handler))


def is_private_requested(request):
    body = json.loads(request.body)
    return body.get("private", body.get("visibility") == "private")


@register_route("GET HEAD", r"/owner/name/resolve/(\w+)/(.+)")
def download_file(hub, request, revision, path):
    commit = (hub.branches | hub.tags).get(revision, revision)
    data = hub.get_files(commit).get(path)
    if data is None:
        request.status = 404
        data = b""
    request.response_headers = {
        "X-Repo-Commit": commit,
        "ETag": f'"{compute_sha256(data)}"',
    }
    return data


@register_route("POST", "/api/repos/create")
def create_repository(hub, request):
    if hub.private is None:
        hub.private = is_private_requested(request)
    return {"url": f"{hub.url}/owner/name"}


@register_route("PUT", f"{MODEL_API}/settings")
def update_settings(hub, request):
    hub.private = is_private_requested(request)


@register_route("POST", "/api/validate-yaml")
def validate_card(hub, request):
    return {}


@register_route("GET", f"{MODEL_API}(?:/revision/main)?")
def get_model_info(hub, request):
    return {
        "id": "owner/name",
        "sha": hub.head,
        "private": hub.private,
        "siblings": [{"rfilename": path} for path in hub.commits[hub.head]],
    }


@register_route("POST", f"{MODEL_API}/preupload/main")
def choose_upload_modes(hub, request):
    files = json.loads(request.body)["files"]
    for file in files:
        is_lfs = file["path"].endswith((".safetensors", ".png"))
        file["uploadMode"] = "lfs" if is_lfs else "regular"
        file["shouldIgnore"] = False
    return {"files": files}


@register_route("POST", r"/owner/name\.git/info/lfs/objects/batch")
def plan_lfs_uploads(hub, request):
    lfs_objects = json.loads(request.body)["objects"]
    for lfs_object in lfs_objects:
        if lfs_object["oid"] not in hub.lfs_objects:
            url = f"{hub.url}/lfs/{lfs_object['oid']}"
            lfs_object["actions"] = {"upload": {"href": url}}
    return {"transfer": "basic", "objects": lfs_objects}


@register_route("PUT", r"/lfs/(\w+)")
def upload_lfs_object(hub, request, oid):
    assert compute_sha256(request.body) == oid
    hub.lfs_objects[oid] = request.body


@register_route("POST", f"{MODEL_API}/commit/main")
def create_commit(hub, request):
    files = dict(hub.commits[hub.head])
    for operation in map(json.loads, request.body.splitlines()):
        value = operation["value"]
        if operation["key"] == "file":
            files[value["path"]] = base64.b64decode(value["content"])
        elif operation["key"] == "lfsFile":
            files[value["path"]] = LfsPointer(value["oid"])
            hub.lfs_paths[value["oid"]] = value["path"]
        elif operation["key"] == "deletedFile":
            del files[value["path"]]
    commit = hub.add_commit(files)
    return {
        "commitOid": commit,
        "commitUrl": f"{hub.url}/owner/name/commit/{commit}",
    }


@register_route("GET", f"{MODEL_API}/refs")
def list_refs(hub, request):
    refs_by_type = {"branches": hub.branches, "tags": hub.tags, "converts": {}}
    if "include_prs" in request.path:
        refs_by_type["pullRequests"] = hub.pull_requests
    return {
        ref_type: [
            {"name": name, "ref": name, "targetCommit": commit}
            for name, commit in refs.items()
        ]
        for ref_type, refs in refs_by_type.items()
    }


@register_route("DELETE", f"{MODEL_API}/(branch|tag)/(.+)")
def delete_ref(hub, request, ref_type, name):
    refs = hub.tags if ref_type == "tag" else hub.branches
    del refs[name]


@register_route("POST", f"{MODEL_API}/super-squash/main")
def squash_history(hub, request):
    hub.add_commit(hub.commits[hub.head], squash=True)


@register_route("GET", f"{MODEL_API}/lfs-files")
def list_lfs_files(hub, request):
    constants = {"oid": "0", "pushedAt": "2026-01-01T00:00:00.000Z", "size": 1}
    return [
        {"fileOid": oid, "filename": hub.lfs_paths[oid], **constants}
        for oid in hub.lfs_objects
    ]


@register_route("POST", f"{MODEL_API}/lfs-files/batch")
def delete_lfs_files(hub, request):
    if not hub.ignores_lfs_deletion:
        for oid in json.loads(request.body)["deletions"]["sha"]:
            del hub.lfs_objects[oid]
