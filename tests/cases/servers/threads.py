"""threads.py PORT: a service with a thread for each connection. The requests are:

    TIME         when the client sent it; answered at once
    compute MS   runs Python code for that long; replies with its tid, and with each of the other
                 threads' waits for the interpreter meanwhile
"""

import socket
import sys
import threading
import time

waits_ns: list[int] = []


def note_wait(ready_ns: int) -> int:
    """Logs the time since the thread could have run, if a switch interval has passed."""
    now_ns = time.monotonic_ns()
    if now_ns - ready_ns >= sys.getswitchinterval() * 1e9:
        waits_ns.append(now_ns - ready_ns)
    return now_ns


def compute(length_ms: int) -> str:
    waits_ns.clear()
    deadline = time.monotonic() + length_ms / 1000
    while time.monotonic() < deadline:
        sum(i * i for i in range(500))
    return " ".join(map(str, [threading.get_native_id(), *waits_ns]))


def serve(connection: socket.socket) -> None:
    replied_ns = 0
    while request := connection.recv(64):
        if request.startswith(b"compute "):
            connection.sendall(compute(int(request.split()[1])).encode())
            continue
        received_ns = note_wait(max(int(request), replied_ns))
        connection.sendall(b"ok")
        replied_ns = note_wait(received_ns)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],)).start()
