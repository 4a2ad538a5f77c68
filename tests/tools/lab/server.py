"""A file server on 127.0.0.1:8000 that can misbehave. It is enough of S3 and the Hub to fetch from.

Its modes are any HTTP status, the keys of WRONG_BODIES, and:

    stall, stall-body    goes silent, before the headers or half way through the body
    close, reset         hangs up before the headers, in order or with a TCP reset
    cut, cut-chunked     hangs up half way through a body whose end the client would know
    cut-unsized          the same with no length given, so that the client cannot tell
    slow                 sends the whole body, over two seconds
"""

import hashlib
import mimetypes
import socket
import struct
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PAGE = "<html>\n<head><title>{0}</title></head>\n<body><h1>{0}</h1></body>\n</html>\n"
WRONG_BODIES = {  # What gateways send with status 200 while the service behind them is down.
    "page": (PAGE.format("Down for maintenance").encode(), "text/html"),
    "empty": (b"", "text/plain"),
    "json-error": (b'{"error": {"message": "overloaded"}}', "application/json"),
    "json-null": (b"null", "application/json"),
}
S3_CODES = {403: "AccessDenied", 404: "NoSuchKey", 500: "InternalError", 503: "SlowDown"}
FILES = {  # Served unless the case has its own.
    "/items.json": str([{"id": n, "score": n / 8} for n in range(200)]).replace("'", '"').encode(),
    "/table.csv": b"id,x,label\n" + b"".join(b"%d,0.%03d,1\n" % (n, n) for n in range(501)),
    "/bucket/shard.bin": bytes(range(256)) * 1024,
    "/v1/chat": b'{"choices": [{"message": {"content": "42"}}], "usage": {"total_tokens": 9}}',
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        mode, path = self.server.lab.next_mode(), urlsplit(self.path).path
        file = self.server.lab.root / path.lstrip("/")
        body = file.read_bytes() if file.is_file() else FILES.get(path)
        self.close_connection = True
        if mode == "stall":
            self.rfile.read()  # Until the client gives up.
        elif mode == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        elif mode == "close":
            return
        elif mode in WRONG_BODIES:
            self.reply(200, *WRONG_BODIES[mode])
        elif mode.isdigit():
            self.reject(HTTPStatus(int(mode)))
        elif self.command == "PUT":
            self.reply(200, b"", "text/plain")
        elif body is None:
            self.reject(HTTPStatus.NOT_FOUND)
        else:
            self.reply(200, body, mimetypes.guess_type(path)[0] or "application/json", mode)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def reject(self, status):
        if self.headers.get("Authorization", "").startswith("AWS4"):
            code = S3_CODES.get(status, status.phrase.replace(" ", ""))
            xml = f"<Error><Code>{code}</Code><Message>{status.phrase}</Message></Error>"
            self.reply(status, xml.encode(), "application/xml")
        else:
            self.reply(status, PAGE.format(f"{status:d} {status.phrase}").encode(), "text/html")

    def reply(self, status, body, content_type, mode=""):
        headers = {"Content-Type": content_type, "Connection": "close", "X-Repo-Commit": "a" * 40}
        headers["ETag"] = f'"{hashlib.md5(body).hexdigest()}"'
        if mode == "cut-chunked":
            headers["Transfer-Encoding"] = "chunked"
            body = b"%x\r\n%b" % (len(body), body)
        elif mode != "cut-unsized":
            headers["Content-Length"] = len(body)
        if status == 404:
            headers["X-Error-Code"] = "EntryNotFound"
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "HEAD":
            return
        self.wfile.write(body[: len(body) // 2])
        if mode == "stall-body":
            self.rfile.read()
        elif not mode.startswith("cut"):
            time.sleep(2 if mode == "slow" else 0)
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *arguments):
        pass


class Server:
    def __init__(self, root):
        self.root, self.mode, self.good_answers = root, None, 0
        self.start()

    def start(self):
        self.listener = ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
        self.listener.lab = self
        threading.Thread(target=self.listener.serve_forever, args=[0.05], daemon=True).start()

    def stop(self):
        self.listener.shutdown()
        self.listener.server_close()

    def next_mode(self):
        self.good_answers -= 1
        return self.mode if self.mode and self.good_answers < 0 else ""
