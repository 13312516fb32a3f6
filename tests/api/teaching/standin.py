"""An OpenAI-compatible server on loopback that answers by rule, or fails as it is told to."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def by_keyword(text):
    return {"label": "rain" if any(w in text for w in ("rain", "wet", "umbrella")) else "sun"}


def completion(content, finish_reason="stop", usage=None, **message):
    """Give a status and a body, as a rule may."""
    content = json.dumps(content) if isinstance(content, dict) else content
    message |= {"role": "assistant", "content": content}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


class StandIn(ThreadingHTTPServer):
    """`rule` gives a reply's content for a text or a record, or else a status and a body."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        self.error_headers = {"Retry-After-Ms": "1"}
        self.rule, self.requests, self.keys = by_keyword, [], set()
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that has timed out is gone."""

    def stall(self, text):
        self.released.wait(60)
        return by_keyword(text)

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.keys.add(self.headers["Authorization"])
        asked = json.loads(body["messages"][-1]["content"])
        said = self.server.rule(asked.get("fields") or asked["text"])
        said = said if isinstance(said, tuple) else completion(said)
        data = json.dumps(said[1]).encode()
        self.send_response(said[0] if self.path == "/v1/chat/completions" else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        for name, value in self.server.error_headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
