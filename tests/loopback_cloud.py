"""A server on the loopback address that speaks the job protocol, and runs the Blackbird it receives."""

import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import xcc

import slaen_sf as sl

import strawberryfields as sf

TOKEN = "s3cret-token"


class Cloud(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.compiler, self.modes = "gaussian", 20
        self.jobs = []
        self.status_of = lambda number: "complete"
        self.faults = {}
        """For a request such as "GET /jobs/0", the (status, body) to answer with, once each."""
        self.requests = []
        self.rng = np.random.default_rng(0)

    def engine(self):
        connection = xcc.Connection(access_token=TOKEN, host="127.0.0.1", port=self.server_port, tls=False)
        return sf.RemoteEngine("bench", connection=connection)


class Handler(BaseHTTPRequestHandler):
    def parse_request(self):
        if not super().parse_request():
            return False
        self.server.requests.append(request := f"{self.command} {self.path}")
        if fault := next(self.server.faults.get(request, iter(())), None):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if fault[0] is not None:  # or else the line goes dead
                self.send(fault[1], fault[0])
        return not fault

    def do_GET(self):
        cloud, (_, kind, name, *rest) = self.server, self.path.split("/")
        if rest == ["specifications"]:
            self.reply(
                target=name, modes=cloud.modes, layout=None, compiler=[cloud.compiler], gate_parameters=None
            )
        elif kind == "devices":
            self.reply()
        elif rest == ["result"]:
            program = sf.io.loads(cloud.jobs[int(name)]["circuit"])
            samples = sf.Engine(sl.FastGaussian(cloud.rng)).run(program).samples
            np.savez(buffer := io.BytesIO(), samples * np.sqrt(2 / sf.hbar))  # a device has its own hbar
            self.send(buffer.getvalue())
        else:
            self.reply(id=name, status=cloud.jobs[int(name)]["status"], meta={"detail": "see the log book"})

    def do_POST(self):
        jobs = self.server.jobs
        jobs.append(self.body() | {"status": self.server.status_of(len(jobs))})
        self.reply(id=str(len(jobs) - 1), status="open")

    def do_PATCH(self):
        self.server.jobs[int(self.path.split("/")[2])].update(self.body())
        self.reply()

    def body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, **fields):
        self.send(json.dumps(fields).encode())

    def send(self, content, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with Cloud() as cloud:
        thread = threading.Thread(target=cloud.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield cloud
        finally:
            cloud.shutdown()
            thread.join()
