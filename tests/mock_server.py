"""A mock of a server with OpenAI's chat API. tests/server/ has a real one."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def texts_in(question):
    """The quotations that have lines of their own."""
    return list(map(json.loads, re.findall(r'^".*"$', question, re.MULTILINE)))


def reply(content, finish_reason="stop"):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    return 200, json.dumps({"choices": [choice]}), {}


class Handler(BaseHTTPRequestHandler):
    """The server's `answer` gives the model's answer, or a status, a body and headers."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.questions.append(question := body["messages"][0]["content"])
        self.server.seen.append((self.path, self.headers["Authorization"], body))
        self.server.headers = self.headers
        answer = self.server.answer(question)
        if isinstance(answer, str):
            answer = reply(json.dumps({"answer": answer}))
        status, text, headers = answer
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            for each in ({"Content-Length": len(text.encode())} | headers).items():
                self.send_header(*each)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(answer=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.questions, server.seen = answer, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
