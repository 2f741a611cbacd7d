"""The HTTP server and the scripted model behind vllm-server.py and sglang-server.py."""

import asyncio
import json
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np

CONTEXT_LENGTH = 64


def script(max_tokens, stop_tokens):
    """Tokens 97, 98 and so on, and whether a stop token ended them."""
    tokens = []
    while len(tokens) < max_tokens:
        tokens.append(97 + len(tokens))
        if tokens[-1] in stop_tokens:
            return tokens, True
    return tokens, False


def candidates(token, count):
    """The sampled token, then its runners-up, as (id, logprob)."""
    return [(token + rank, -token / 128 - rank) for rank in range(count)]


def experts(start, end, dtype):
    """Rows of three layers by two experts, numbered on from 232, so that position 4 needs more than a byte."""
    return np.arange(232 + 6 * start, 232 + 6 * end).reshape(-1, 3, 2).astype(dtype)


def spell(tokens):
    return bytes(tokens).decode()


def refuse_unknown(given, known):
    if unknown := set(given) - set(known):
        raise ValueError(f"unknown fields: {sorted(unknown)}")


def serve(routes):
    """A route takes the body and returns JSON text, or a list of server-sent events. Prints the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            try:
                status, reply = 200, asyncio.run(routes[self.path](json.loads(body or "null")))
            except Exception:
                status, reply = 400, json.dumps({"error": {"message": traceback.format_exc(-3)}})
            self.send_response(status)
            self.send_header("content-type", "text/event-stream" if isinstance(reply, list) else "application/json")
            self.end_headers()
            self.wfile.write("".join(reply).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
