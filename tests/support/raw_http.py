"""Uploads that are sent by hand, to control each byte."""

import socket
from urllib.parse import urlsplit

PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'


def begin_upload(server, *headers):
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60)
    lines = [
        "POST /gender HTTP/1.1",
        "Host: 127.0.0.1",
        "Content-Type: multipart/form-data; boundary=b",
        *headers,
    ]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def status_of(connection):
    return int(connection.recv(4096).split()[1])
