"""The part of GitHub's REST API that we use, on loopback, as its reference describes it."""

import datetime as dt
import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

TOKEN = "made-up-token"
BOT = "hound-bot"
REPO = "acme/torch"
APP_ID = 42


class Clock:
    """In place of `time`, so that waiting takes none."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@dataclass
class Answer:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


def refusal(status, message, **headers):
    return Answer(status, {"message": message}, {k.replace("_", "-"): str(v) for k, v in headers.items()})


class GitHub:
    def __init__(self, clock):
        self.clock = clock
        self.url = ""
        self.name = REPO
        self.issues = {}
        self.comments = {}
        self.requests = []
        """The time, method and path of each."""
        self.gone = {}
        """The answer for an issue's number, once it is deleted or transferred."""
        self.is_app = False
        self.app_key = None
        """The public key of the app that is installed, if one is."""
        self.expiries = {TOKEN: float("inf")}
        self.statuses = []
        self.remaining, self.reset = 5000, 3600
        self.stopped = threading.Event()
        self._hooks = []
        self._ids = 0
        self._lock = threading.Lock()

    def intercept(self, method, path, hook, times=1):
        """`hook` gets a function that carries the request out, and returns the answer, or None for none."""
        self._hooks += [(method, path, hook)] * times

    def sent(self, *methods):
        return [(method, path) for _, method, path in self.requests if not methods or method in methods]

    def add_issue(self, user, title="", body="", **more):
        number = len(self.issues) + 1
        self.issues[number] = {"id": self._id(), "number": number, "user": {"login": user}, "state": "open"}
        self.issues[number] |= {"title": title, "body": body, "updated_at": _now(), **more}
        return self.issues[number]

    def add_pull_request(self, head="0" * 40, earlier=()):
        base = {"repo": {"html_url": f"https://example.invalid/{self.name}"}}
        commits = [{"sha": each} for each in (*earlier, head)]
        issue = self.add_issue(
            "contributor", pull_request={"commits": commits}, head={"sha": head}, base=base
        )
        return issue["number"]

    def add_comment(self, number, user, body):
        key = self._id()
        self.comments[key] = {"id": key, "issue": number, "user": user and {"login": user}, "body": body}
        return self.comments[key]

    def answer(self, method, target, headers, body):
        parts = urlsplit(target)
        path = parts.path.removeprefix("/api/v3")

        def carry_out():
            with self._lock:
                return self._limited(method, path, dict(parse_qsl(parts.query)), headers, body)

        with self._lock:
            self.requests.append((self.clock.now, method, path))
            hook = next((each for each in self._hooks if each[0] == method and path.endswith(each[1])), None)
            if hook:
                self._hooks.remove(hook)
        return hook[2](carry_out) if hook else carry_out()

    def _limited(self, method, path, query, headers, body):
        token = headers["Authorization"].removeprefix("Bearer ")
        if path.endswith(("/installation", "/access_tokens")):
            return self._for_app(method, token)
        if self.clock.now >= self.expiries.get(token, 0):
            return refusal(401, "Bad credentials")
        if headers["X-GitHub-Api-Version"] != "2022-11-28" or not headers["User-Agent"]:
            return refusal(400, "Bad Request")
        if self.clock.now >= self.reset:
            self.remaining, self.reset = 5000, self.reset + 3600
        if self.remaining:
            self.remaining -= 1
            answer = self._route(method, path, query, body)
        else:
            answer = refusal(403, "API rate limit exceeded for user ID 1.")
        answer.headers |= {"x-ratelimit-remaining": self.remaining, "x-ratelimit-reset": self.reset}
        return answer

    def _for_app(self, method, token):
        if self.app_key is None:
            return refusal(404, "Not Found")
        claim = jwt.decode(token, self.app_key, ["RS256"], issuer=str(APP_ID))
        assert claim["exp"] - claim["iat"] <= 600
        if method == "GET":
            url = f"{self.url}/app/installations/1/access_tokens"
            return Answer(200, {"app_slug": "hound", "access_tokens_url": url})
        self.expiries[token := f"hourly-{self._id()}"] = self.clock.now + 3600
        return Answer(201, {"token": token})

    def _route(self, method, path, query, body):
        if path == "/user":
            refused = refusal(403, "Resource not accessible by integration")
            return refused if self.is_app else Answer(200, {"login": BOT})
        if len(body.get("body", "")) > 65536:
            return refusal(422, "Body is too long (maximum is 65536 characters)")
        if self.name != REPO and path.startswith(f"/repos/{REPO}"):
            return Answer(301, {}, {"Location": self.url + path.replace(REPO, self.name)})
        rest = path.removeprefix(f"/repos/{self.name}")
        if method == "POST" and rest.startswith("/statuses/"):
            self.statuses.append(body | {"sha": rest.removeprefix("/statuses/")})
            return Answer(201, body)
        number = int(found[0]) if (found := re.search(r"\d+", rest)) else None
        issue, comment = self.issues.get(number), self.comments.get(number)
        match method, re.sub(r"\d+", "N", rest):
            case "GET", "":
                return Answer(200, {"url": self._repo_url})
            case "GET", "/issues":
                return self._page(path, query, self._listed(query), self._issue)
            case "POST", "/issues":
                return Answer(201, self._issue(self.add_issue(BOT, **body)))
            case _, "/issues/N" if number in self.gone:
                return self.gone[number]
            case "GET", "/issues/N" if issue:
                return Answer(200, self._issue(issue))
            case "PATCH", "/issues/N" if issue:
                issue |= body | {"updated_at": _now()}
                return Answer(200, self._issue(issue))
            case "GET", "/pulls/N" if issue and "pull_request" in issue:
                return Answer(200, self._issue(issue))
            case "GET", "/pulls/N/commits" if issue and "pull_request" in issue:
                return self._page(path, query, issue["pull_request"]["commits"], dict)
            case "GET", "/issues/N/comments" if issue:
                listed = [each for each in self.comments.values() if each["issue"] == number]
                return self._page(path, query, listed, self._comment)
            case "POST", "/issues/N/comments" if issue:
                return Answer(201, self._comment(self.add_comment(number, self._login, body["body"])))
            case "PATCH", "/issues/comments/N" if comment:
                comment |= body
                return Answer(200, self._comment(comment))
            case "DELETE", "/issues/comments/N" if comment:
                del self.comments[number]
                return Answer(204)
        return refusal(404, "Not Found")

    def _listed(self, query):
        return [
            issue
            for issue in reversed(self.issues.values())
            if query.get("state", "open") in ("all", issue["state"])
            and query.get("creator") in (None, issue["user"]["login"])
            and issue["updated_at"] >= query.get("since", "")
            and issue["number"] not in self.gone
        ]

    def _page(self, path, query, items, shown):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        following = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        links = {"Link": following} if page * size < len(items) else {}
        return Answer(200, [shown(item) for item in items[(page - 1) * size : page * size]], links)

    def _issue(self, issue):
        url = f"{self._repo_url}/issues/{issue['number']}"
        return issue | {"url": url, "html_url": url, "comments_url": f"{url}/comments"}

    def _comment(self, comment):
        return comment | {"url": f"{self._repo_url}/issues/comments/{comment['id']}"}

    @property
    def _login(self):
        return "hound[bot]" if self.app_key else BOT

    @property
    def _repo_url(self):
        return f"{self.url}/repos/{self.name}"

    def _id(self):
        self._ids += 1
        return 1000 + self._ids


def _now():
    return f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}"


def lose_the_answer(carry_out):
    carry_out()


@contextmanager
def serve(clock):
    github = GitHub(clock)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
            answer = github.answer(self.command, self.path, self.headers, json.loads(sent or "{}"))
            if answer is None:
                return
            content = b"" if answer.body is None else json.dumps(answer.body).encode()
            self.send_response_only(answer.status)
            own = {"Date": formatdate(clock.now, usegmt=True), "Content-Length": len(content)}
            for name, value in (own | answer.headers).items():
                self.send_header(name, str(value))
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PATCH = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        github.url = f"http://127.0.0.1:{server.server_port}/api/v3"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield github
        finally:
            github.stopped.set()
            server.shutdown()
