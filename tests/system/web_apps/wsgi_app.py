"""A WSGI app that takes 100 ms for a call, and prints each record."""

import os
import time


def app(environ, start_response):
    value = environ["wsgi.input"].read()
    time.sleep(0.1)
    os.write(1, value + b"\n")  # one write, since the workers share the file
    start_response("204 No Content", [])
    return []
